import { types } from 'node:util';
import { createBuiltInScheme } from '../../signing/schemes/built-in-schemes.js';
import type { CustomScheme } from '../../signing/schemes/custom.js';
import type { SchemeDefinition } from '../../signing/schemes/scheme.js';
import { STANDARD_HEADERS } from '../../signing/schemes/standard.js';
import { createInvalidInputError, getErrorMessage, quoteText } from '../errors.js';
import { serializeData } from '../event/event-data.js';
import { parseJsonLosslessly } from '../event/lossless-json.js';
import type { StoredEvent } from '../event/payload.js';
import { parseHeaders } from '../registration/custom-headers.js';
import { IsOptionalNonNull, parseDto, ValidateWith } from '../validation.js';
import {
  callSynchronously,
  JSON_CONTENT_TYPE,
  listSchemeHeaderNames,
  resolveSchemes,
  type FormatEvent,
  type ResolvedFormat,
  type WebhookFormat,
} from './format.js';

const MAX_DESCRIPTION_LENGTH = 2048;
const CONTENT_TYPE = /^[\w.+-]+\/[\w.+-]+(?: *;[ -~]*)?$/;
const utf8 = new TextDecoder();

const IsFunction = (): PropertyDecorator =>
  ValidateWith((value) => typeof value === 'function', 'must be a function');

class FormatDto {
  @IsOptionalNonNull()
  @ValidateWith(
    (value) => typeof value === 'string' && value.length <= MAX_DESCRIPTION_LENGTH,
    `must be a string of at most ${MAX_DESCRIPTION_LENGTH} characters`,
  )
  description?: string;
  @IsFunction() buildBody!: WebhookFormat['buildBody'];
  @ValidateWith(
    (value) => typeof value === 'string' && CONTENT_TYPE.test(value),
    "must be a media type, like 'application/xml; charset=utf-8'",
  )
  contentType: string = JSON_CONTENT_TYPE;
  @IsOptionalNonNull() @IsFunction() buildHeaders?: WebhookFormat['buildHeaders'];
  @ValidateWith(Array.isArray, "must be an array, like [{ scheme: 'stripe' }]")
  signatures: unknown[] = [{ scheme: 'standard' }];
}

/** Validates one entry of the `formats` option. */
export function resolveCustomFormat(
  name: string,
  definition: unknown,
  { headerPrefix, maxPayloadBytes }: { headerPrefix: string; maxPayloadBytes: number },
  subject: string,
): ResolvedFormat {
  const { description, contentType, buildBody, buildHeaders, signatures } = parseDto(
    FormatDto,
    definition,
    subject,
    {
      contentType: (value) => (typeof value === 'string' ? value.trim() : value),
    },
  );
  const schemes = signatures.flatMap((signature, index) =>
    isCustomScheme(signature)
      ? []
      : parseBuiltInScheme(signature, headerPrefix, `${subject}: signatures[${index}]`),
  );
  assertDistinctHeaders(schemes, subject);
  return {
    name,
    description: description ?? null,
    contentType,
    ...resolveSchemes(schemes),
    customSchemes: signatures.filter(isCustomScheme),
    buildHeaders: buildHeaders?.bind(definition),
    buildBody: (event) =>
      serializeBody(
        callSynchronously('buildBody', () => buildBody.call(definition, toFormatEvent(event))),
        maxPayloadBytes,
      ),
  };
}

function isCustomScheme(signature: unknown): signature is CustomScheme {
  return typeof (signature as Partial<CustomScheme> | null)?.sign === 'function';
}

function parseBuiltInScheme(signature: unknown, headerPrefix: string, subject: string): SchemeDefinition {
  let scheme: SchemeDefinition;
  try {
    scheme = createBuiltInScheme(signature, headerPrefix, subject);
  } catch (error) {
    throw createInvalidInputError(getErrorMessage(error));
  }
  parseHeaders({ [scheme.signatureHeader]: '' }, `${subject}: header`, new Set());
  return scheme;
}

/** Only `standard` and `ed25519` may share headers. */
function assertDistinctHeaders(schemes: readonly SchemeDefinition[], subject: string): void {
  const isStandardFamily = ({ idHeader }: SchemeDefinition): boolean =>
    idHeader === STANDARD_HEADERS.idHeader;
  const schemesByHeader = new Map<string, SchemeDefinition[]>();
  for (const scheme of schemes) {
    for (const headerName of listSchemeHeaderNames(scheme)) {
      const others = schemesByHeader.getOrInsert(headerName.toLowerCase(), []);
      if (others.some((other) => other === scheme || !isStandardFamily(other) || !isStandardFamily(scheme)))
        throw createInvalidInputError(
          `${subject}: two signatures use the header ${quoteText(headerName)}. Remove one, or set its header.`,
        );
      others.push(scheme);
    }
  }
}

/** The data is parsed for each format, so that one format's changes to it cannot reach another. */
function toFormatEvent({ id, tenantId, type, jobId, occurredAt, data }: StoredEvent): FormatEvent {
  return {
    id,
    tenantId,
    type,
    jobId,
    occurredAt: new Date(occurredAt),
    data: parseJsonLosslessly(utf8.decode(data)),
  };
}

function serializeBody(body: unknown, maxBytes: number): Uint8Array | undefined {
  if (body === undefined) return undefined;
  const source = types.isAnyArrayBuffer(body) ? new Uint8Array(body) : body;
  if (typeof source !== 'string' && !ArrayBuffer.isView(source))
    return serializeData(body, maxBytes, 'The built body');
  const content =
    typeof source === 'string' ? source : new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (Buffer.byteLength(content) > maxBytes)
    throw new RangeError(`The built body is over the limit of ${maxBytes} bytes (maxPayloadBytes).`);
  // Bytes are copied, because the application may reuse its buffer.
  return Buffer.from(content);
}
