import type { WebhookBody } from './body.js';
import { BUILT_IN_SCHEME_NAMES, createBuiltInScheme } from './schemes/built-in-schemes.js';
import type { CustomVerifier } from './schemes/custom.js';
import type { SchemeDefinition } from './schemes/scheme.js';
import {
  assertStandardSecrets,
  getVerificationKeys,
  normalizeHeaders,
  parseSettings,
  toBodyBuffer,
  type ParsedSettings,
  type VerifyOptions,
} from './verify-options.js';

interface ParsedRequest extends ParsedSettings {
  readonly body: Buffer;
  readonly headers: Map<string, string>;
}

/** Why a request was rejected. These values are stable; error messages may change. */
export type VerificationFailure =
  'missing_header' | 'malformed_header' | 'timestamp_out_of_range' | 'signature_mismatch' | 'invalid_json';

/** The request failed verification. The message contains no secret and no text from the request. */
export class WebhookVerificationError extends Error {
  override readonly name = 'WebhookVerificationError';

  constructor(
    readonly reason: VerificationFailure,
    message: string,
  ) {
    super(message);
  }
}

/**
 * Verifies a request's signature and timestamp, and returns its JSON body. One valid signature of any accepted scheme
 * is sufficient, because during a rotation the schemes are signed with different secrets. `Body` is the type of a
 * format other than the default one.
 *
 * @throws {WebhookVerificationError} if the request is invalid.
 * @throws {TypeError} if `options` is invalid, such as a parsed `body` or a missing `secret`.
 */
export function verifyWebhook<Data = unknown, Body = WebhookBody<Data>>(
  options: VerifyOptions,
): NoInfer<Body> {
  const request = parseRequest(options);
  assertValidSignature(request, request.schemes ?? detectSchemes(request));
  return parseJson(request.body) as Body;
}

/** Like `verifyWebhook`, for a body that is not JSON. It accepts the `github` scheme only if `signatures` lists it. */
export function verifyWebhookSignature(options: VerifyOptions): void {
  const request = parseRequest(options);
  // Another scheme's digest is also a `github` digest of `{timestamp}.{body}`, which only JSON parsing would reject.
  assertValidSignature(
    request,
    request.schemes ?? detectSchemes(request).filter(({ name }) => name !== 'github'),
  );
}

function parseRequest(options: VerifyOptions): ParsedRequest {
  return {
    ...parseSettings(options),
    body: toBodyBuffer(options.body),
    headers: normalizeHeaders(options.headers),
  };
}

/** Returns the built-in schemes whose usual header the request has, or those of the default format if it has none. */
function detectSchemes(request: ParsedRequest): SchemeDefinition[] {
  const usableSchemes = BUILT_IN_SCHEME_NAMES.map((scheme) =>
    createBuiltInScheme({ scheme }, request.headerPrefix, 'scheme'),
  ).filter((scheme) => getVerificationKeys(request, scheme).length > 0);
  const schemes = usableSchemes.filter((scheme) => hasSignatureHeader(request, scheme));
  if (schemes.length === 0) return usableSchemes.filter(({ timestampHeader }) => timestampHeader);
  // `github` signs no timestamp, so it must not accept a request whose timestamp another scheme rejects.
  const hasInvalidTimestamp = schemes.some((scheme) => {
    const timestamp = readTimestamp(request, scheme);
    return timestamp !== undefined && checkTimestamp(timestamp, scheme.signatureHeader, request.toleranceMs);
  });
  return hasInvalidTimestamp ? schemes.filter(({ name }) => name !== 'github') : schemes;
}

function hasSignatureHeader({ headers }: ParsedRequest, { signatureHeader }: SchemeDefinition): boolean {
  return headers.has(signatureHeader.toLowerCase());
}

function assertValidSignature(request: ParsedRequest, schemes: (SchemeDefinition | CustomVerifier)[]): void {
  assertStandardSecrets({ secrets: request.secrets, schemes });
  const missingHeaders = new Set<string>();
  let firstError: WebhookVerificationError | undefined;
  for (const scheme of schemes) {
    if (getVerificationKeys(request, scheme).length === 0) continue;
    if (!('verify' in scheme) && !hasSignatureHeader(request, scheme)) {
      missingHeaders.add(scheme.signatureHeader);
      continue;
    }
    const error =
      'verify' in scheme ? checkCustomSignature(request, scheme) : checkSignature(request, scheme);
    if (!error) return;
    firstError ??= error;
  }
  throw (
    firstError ??
    new WebhookVerificationError(
      'missing_header',
      missingHeaders.size > 0
        ? `The request has no signature: it lacks ${[...missingHeaders].join(' and ')}. If the sender uses another header, set signatures.`
        : "The request has only a github signature. To accept it, pass signatures: [{ scheme: 'github' }].",
    )
  );
}

function checkCustomSignature(
  { body, headers, secrets, toleranceMs }: ParsedRequest,
  scheme: CustomVerifier,
): WebhookVerificationError | undefined {
  const isValid: unknown = scheme.verify({
    body,
    headers: Object.fromEntries(headers),
    secrets,
    toleranceMs,
  });
  if (typeof isValid !== 'boolean')
    throw new TypeError("A custom scheme's verify must return a boolean synchronously.");
  return isValid
    ? undefined
    : new WebhookVerificationError('signature_mismatch', 'The custom scheme rejected the signature.');
}

function checkSignature(
  request: ParsedRequest,
  scheme: SchemeDefinition,
): WebhookVerificationError | undefined {
  const { signatureHeader, timestampHeader, idHeader } = scheme;
  const getHeader = (name = ''): string => request.headers.get(name.toLowerCase()) ?? '';
  const missingHeader = [timestampHeader, idHeader].find((name) => name && !getHeader(name));
  if (missingHeader)
    return new WebhookVerificationError('missing_header', `The ${missingHeader} header is missing.`);

  // Dots separate the signed fields. A dot in the id would make one signature valid for different field boundaries.
  const id = idHeader ? getHeader(idHeader) : '';
  if (id.includes('.'))
    return new WebhookVerificationError('malformed_header', `The ${idHeader} header contains a dot.`);
  const timestamp = readTimestamp(request, scheme);
  const timestampError =
    timestamp !== undefined &&
    checkTimestamp(timestamp, timestampHeader ?? signatureHeader, request.toleranceMs);
  if (timestampError) return timestampError;

  const message = { id, timestamp: timestamp ?? '', body: [request.body] };
  const keys = getVerificationKeys(request, scheme);
  if (keys.some((key) => scheme.verifySignature(getHeader(signatureHeader), message, key))) return undefined;
  return new WebhookVerificationError(
    'signature_mismatch',
    `The signature in ${signatureHeader} does not match. Check the ${scheme.usesKeyPair ? 'public key' : 'secret'}, and that the body is the bytes that arrived.`,
  );
}

/** Returns `undefined` if the scheme signs no timestamp. */
function readTimestamp({ headers }: ParsedRequest, scheme: SchemeDefinition): string | undefined {
  const headerValue = headers.get((scheme.timestampHeader ?? scheme.signatureHeader).toLowerCase()) ?? '';
  return scheme.timestampHeader ? headerValue : scheme.parseTimestamp?.(headerValue);
}

function checkTimestamp(
  timestamp: string,
  headerName: string,
  toleranceMs: number,
): WebhookVerificationError | undefined {
  if (!/^\d{1,15}$/.test(timestamp))
    return new WebhookVerificationError(
      'malformed_header',
      `The ${headerName} header has no Unix timestamp in seconds.`,
    );
  const ageSeconds = Math.floor(Date.now() / 1000) - Number(timestamp);
  if (Math.abs(ageSeconds) * 1000 <= toleranceMs) return undefined;
  return new WebhookVerificationError(
    'timestamp_out_of_range',
    `The timestamp is ${Math.abs(ageSeconds)} s ${ageSeconds > 0 ? 'old' : 'in the future'}, outside the tolerance of ${toleranceMs / 1000} s. The request is a replay, or a clock is wrong.`,
  );
}

function parseJson(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    throw new WebhookVerificationError('invalid_json', 'The signature is valid, but the body is not JSON.');
  }
}
