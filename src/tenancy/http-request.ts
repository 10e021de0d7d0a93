import type { IncomingHttpHeaders } from 'node:http';
import { HttpException } from '@nestjs/common';
import { isRecord } from '../model/validation.js';

/** The properties that Express and Fastify requests have in common. */
export interface HttpRequest {
  readonly method: string;
  readonly headers: IncomingHttpHeaders;
  readonly params?: unknown;
  readonly query?: unknown;
  readonly body?: unknown;
}

const STATUS_BY_CODE = { unauthorized: 401, forbidden: 403, unsupported_media_type: 415 } as const;

/** Creates an HTTP-only error whose response has the same shape as that of a `WebhookError`. */
export function createHttpError(code: keyof typeof STATUS_BY_CODE, message: string): HttpException {
  return new HttpException({ statusCode: STATUS_BY_CODE[code], code, message }, STATUS_BY_CODE[code]);
}

export function getField(part: unknown, name: string): unknown {
  return isRecord(part) ? part[name] : undefined;
}

export function hasBody({ headers }: Pick<HttpRequest, 'headers'>): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
}

export function isJson({ headers }: Pick<HttpRequest, 'headers'>): boolean {
  return /^application\/json\s*(?:;|$)/i.test(headers['content-type'] ?? '');
}
