import { RESPONSE_SNIPPET_BYTES, type TransportResult } from '../model/delivery/transport-result.js';
import { getErrorMessage } from '../model/errors.js';
import { isRecord, IsIntInRange, parseDto, ValidateWith } from '../model/validation.js';

/** A status code, a response, or an error that simulates a connection failure. A `body` other than a string or Buffer is serialized as JSON. */
export type StubAnswer =
  number | Error | { status?: number; headers?: Record<string, string>; body?: unknown };

class StubResponseDto {
  @IsIntInRange(200, 999) status: number = 200;
  @ValidateWith(isRecord, 'must be an object') headers: Record<string, string> = {};
  body: unknown = '';
}

export function toTransportResult(stub: StubAnswer, maxBodyBytes = RESPONSE_SNIPPET_BYTES): TransportResult {
  if (Error.isError(stub)) return { failure: 'connection', message: getErrorMessage(stub) };
  const response = typeof stub === 'number' ? { status: stub } : stub;
  const { status, headers, body } = parseDto(StubResponseDto, response, 'A response for respondWith');
  const responseHeaders = new Headers(headers);
  const bytes = Buffer.from(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  return {
    status,
    retryAfter: responseHeaders.get('retry-after') ?? undefined,
    location: responseHeaders.get('location') ?? undefined,
    body: bytes.subarray(0, maxBodyBytes),
    isTruncated: bytes.length > maxBodyBytes || undefined,
  };
}
