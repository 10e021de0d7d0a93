import type { HttpResponse, TransportError, TransportResult } from '../../model/delivery/transport-result.js';
import { coerceNumber, isRecord } from '../../model/validation.js';

export const MAX_TOKEN_RESPONSE_BYTES = 65_536;
const MAX_TOKEN_LENGTH = 16_384;
const HEADER_SAFE_TOKEN = /^[\x21-\x7e]+$/;
const DEFAULT_LIFETIME_MS = 5 * 60_000;
const MAX_LIFETIME_MS = 24 * 3_600_000;
const MAX_EXPIRY_MARGIN_MS = 60_000;
const EXPIRY_MARGIN_RATIO = 0.2;

/** The error codes of RFC 6749 and RFC 8707. Any other text from the server is omitted, because it may contain a secret. */
const ERROR_HINTS = new Map([
  ['invalid_client', 'Check clientId and clientSecret.'],
  ['invalid_scope', 'Check scopes.'],
  ['invalid_target', 'Check audience.'],
  ['invalid_request', 'Check scopes and audience.'],
  ['invalid_grant', "Check the client's settings on the server."],
  ['access_denied', "Check the client's settings on the server."],
  ['unauthorized_client', 'Allow the client_credentials grant for this client.'],
  ['unsupported_grant_type', 'Enable the client_credentials grant on the server.'],
]);

export interface AccessToken {
  readonly value: string;
  /** Unix milliseconds, shortly before the token expires. */
  readonly refreshAt: number;
}

export function createTokenError(cause: string, failure: TransportError['failure'] = 'auth'): TransportError {
  return { failure, message: `The OAuth2 token request failed. ${cause}` };
}

/** `requestedAt` is when the request started, in Unix milliseconds. */
export function parseTokenResponse(
  result: TransportResult,
  requestedAt: number,
): AccessToken | TransportError {
  // The kind of failure is kept, so that a hanging token server is classified as a hanging endpoint is.
  if ('failure' in result) return createTokenError(result.message, result.failure);
  if (result.status >= 300) return createTokenError(describeErrorResponse(result));
  if (result.isTruncated)
    return result.body.length >= MAX_TOKEN_RESPONSE_BYTES
      ? createTokenError(`The response is over the limit of ${MAX_TOKEN_RESPONSE_BYTES} bytes.`)
      : createTokenError('The response is incomplete.');
  const fields = parseJsonObject(result.body);
  if (!fields) return createTokenError('The response is not a JSON object. Check tokenUrl.');
  const { access_token: value, token_type: type, expires_in: expiresIn } = fields;
  if (typeof value !== 'string' || value === '') return createTokenError('The response has no access_token.');
  if (value.length > MAX_TOKEN_LENGTH || !HEADER_SAFE_TOKEN.test(value))
    return createTokenError(
      `The access_token must be at most ${MAX_TOKEN_LENGTH} printable ASCII characters, without spaces.`,
    );
  if (typeof type === 'string' && type.toLowerCase() !== 'bearer')
    return createTokenError('The token_type is not Bearer.');
  const seconds = coerceNumber(expiresIn);
  const lifetimeMs =
    typeof seconds === 'number' && seconds >= 0
      ? Math.min(seconds * 1000, MAX_LIFETIME_MS)
      : DEFAULT_LIFETIME_MS;
  const marginMs = Math.min(lifetimeMs * EXPIRY_MARGIN_RATIO, MAX_EXPIRY_MARGIN_MS);
  return { value, refreshAt: requestedAt + lifetimeMs - marginMs };
}

function describeErrorResponse({ status, body }: HttpResponse): string {
  const summary = `The token server returned ${status}`;
  if (status < 400) return `${summary}, a redirect that was not followed. Set tokenUrl to the final URL.`;
  const code = parseJsonObject(body)?.error;
  return typeof code === 'string' && ERROR_HINTS.has(code)
    ? `${summary} (${code}). ${ERROR_HINTS.get(code)}`
    : `${summary}.`;
}

function parseJsonObject(body: Uint8Array): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(new TextDecoder().decode(body));
    return isRecord(value) ? value : undefined;
  } catch {
    // The message of a SyntaxError quotes the body, which may contain a token.
    return undefined;
  }
}
