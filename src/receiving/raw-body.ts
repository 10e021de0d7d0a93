import type { IncomingHttpHeaders } from 'node:http';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { InternalServerErrorException, Logger, PayloadTooLargeException } from '@nestjs/common';
import { hasBody } from '../tenancy/http-request.js';

export interface RawRequest {
  headers: IncomingHttpHeaders;
  rawBody?: Buffer;
  body?: unknown;
}

/** The limit for a body that no parser of the application has read. */
const MAX_UNPARSED_BODY_BYTES = 2 * 2 ** 20;

const MISSING_RAW_BODY_MESSAGE =
  '@VerifyWebhook() needs the raw body, which this request lacks. Create the application with NestFactory.create(AppModule, { rawBody: true }), and add no JSON parser of your own before it.';

/** Returns the lower-case type and subtype of a `Content-Type` value. */
export function getMediaType(contentType: string): string {
  return contentType.split(';', 1)[0]!.trim().toLowerCase();
}

export function isJsonMediaType(mediaType: string): boolean {
  return /^application\/(?:.+\+)?json$/.test(mediaType);
}

/** Resolves with `undefined` if the request has no body. `isParsed` is false if `request.body` is unset or has the raw bytes. */
export async function readRawBody(
  request: RawRequest,
): Promise<{ body: Buffer; isParsed: boolean } | undefined> {
  if (request.rawBody) return { body: request.rawBody, isParsed: !Buffer.isBuffer(request.body) };
  if (!hasBody(request)) return undefined;
  // Express does not read a body whose media type has no parser, such as application/cloudevents+json.
  if (request instanceof Readable && !request.readableDidRead) {
    if (!(Number(request.headers['content-length']) <= MAX_UNPARSED_BODY_BYTES))
      throw new PayloadTooLargeException(
        `A body without a registered parser requires a Content-Length of at most ${MAX_UNPARSED_BODY_BYTES}.`,
      );
    request.rawBody = await buffer(request);
    return { body: request.rawBody, isParsed: false };
  }
  new Logger('VerifyWebhook').error(MISSING_RAW_BODY_MESSAGE);
  // The sender retries a 500, so the delivery can succeed after the configuration is fixed.
  throw new InternalServerErrorException(MISSING_RAW_BODY_MESSAGE);
}
