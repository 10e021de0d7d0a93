import { createBuiltInScheme, type BuiltInSignature } from './schemes/built-in-schemes.js';
import type { CustomVerifier } from './schemes/custom.js';
import { PUBLIC_KEY_PATTERN } from './schemes/ed25519.js';
import type { SchemeDefinition } from './schemes/scheme.js';
import { DEFAULT_HEADER_PREFIX } from './schemes/nextpdf.js';
import {
  decodeStandardKey,
  MIN_KEY_BYTES,
  STANDARD_SCHEME,
  STANDARD_SECRET_PREFIX,
} from './schemes/standard.js';

/** Node's `request.headers`, a Fetch `Headers` or a plain object. Names may be in any letter case. */
export type WebhookHeaders =
  | Iterable<readonly [name: string, value: string]>
  | Readonly<Record<string, string | number | readonly string[] | undefined>>;

/** One secret, or several during a rotation. Empty and `undefined` entries are ignored. */
export type WebhookSecrets = string | readonly (string | undefined)[];

/** The verification settings, which do not depend on the request. */
export interface VerifySettings {
  /** Required unless `publicKey` is set. */
  secret?: WebhookSecrets | undefined;
  /** The endpoint's `whpk_` key for the `ed25519` scheme, or several during a rotation. */
  publicKey?: WebhookSecrets | null | undefined;
  /** The schemes to accept. Default: each built-in scheme whose usual header the request has. */
  signatures?: readonly (BuiltInSignature | CustomVerifier)[] | undefined;
  /** The maximum difference between the signed timestamp and the current time. Default: 300,000. */
  toleranceMs?: number | undefined;
  /** The sender's `headerPrefix`. Default: `X-NextPDF`. */
  headerPrefix?: string | undefined;
}

/** A request and its verification settings. */
export interface VerifyOptions extends VerifySettings {
  /** The body exactly as it arrived, before any JSON parser. */
  body: string | Uint8Array | ArrayBuffer;
  headers: WebhookHeaders;
}

export interface ParsedSettings {
  readonly secrets: string[];
  readonly publicKeys: string[];
  readonly schemes: (SchemeDefinition | CustomVerifier)[] | undefined;
  readonly toleranceMs: number;
  readonly headerPrefix: string;
}

// The errors below are caused by the receiver's code, not by the request. They are TypeErrors so that they produce a
// 500 response, which the sender retries. A 401 would dead-letter the delivery.

export function parseSettings({
  secret,
  publicKey,
  signatures,
  toleranceMs = 300_000,
  headerPrefix: rawHeaderPrefix = DEFAULT_HEADER_PREFIX,
}: VerifySettings): ParsedSettings {
  if (typeof toleranceMs !== 'number' || !(toleranceMs >= 0))
    throw new TypeError('toleranceMs must be a number of milliseconds, 0 or more.');
  if (typeof rawHeaderPrefix !== 'string' || rawHeaderPrefix.trim() === '')
    throw new TypeError(`headerPrefix must be the prefix of the sender's header names, such as X-NextPDF.`);
  const headerPrefix = rawHeaderPrefix.trim().replace(/-$/, '');
  const publicKeys = parsePublicKeys(publicKey);
  const secrets = parseSecrets(secret, publicKeys.length === 0);
  const schemes = signatures === undefined ? undefined : parseSignatures(signatures, headerPrefix);
  const settings = { secrets, publicKeys, schemes, toleranceMs, headerPrefix };
  if (schemes?.every((scheme) => getVerificationKeys(settings, scheme).length === 0))
    throw new TypeError(
      'No scheme in signatures has a key. ed25519 requires publicKey, and the others require secret.',
    );
  return settings;
}

export function getVerificationKeys(
  settings: ParsedSettings,
  scheme: SchemeDefinition | CustomVerifier,
): string[] {
  return 'usesKeyPair' in scheme ? settings.publicKeys : settings.secrets;
}

/** Applies the rule for `whsec_` secrets if `schemes` includes `standard`, or if the schemes are not known. */
export function assertStandardSecrets({
  secrets,
  schemes,
}: Pick<ParsedSettings, 'secrets' | 'schemes'>): void {
  if (schemes && !schemes.includes(STANDARD_SCHEME)) return;
  if (
    secrets.some(
      (secret) =>
        secret.startsWith(STANDARD_SECRET_PREFIX) && decodeStandardKey(secret).length < MIN_KEY_BYTES,
    )
  )
    throw new TypeError(
      `The secret starts with whsec_, but the rest is not base64 of ${MIN_KEY_BYTES} bytes or more. Copy the complete secret. ` +
        'If the sender does not use the standard scheme, list its schemes in signatures.',
    );
}

function parseSecrets(input: WebhookSecrets | undefined, isRequired: boolean): string[] {
  const secrets = [input].flat().filter((secret): secret is string => Boolean(secret));
  if (
    (isRequired && secrets.length === 0) ||
    secrets.some((secret) => typeof secret !== 'string' || secret.trim() === '')
  )
    throw new TypeError(
      "The secret is missing. Pass the endpoint's signing secret as a string, or a list of them.",
    );
  // A public key that is used as an HMAC key would let anyone forge a signature.
  if (secrets.some((secret) => PUBLIC_KEY_PATTERN.test(secret.trim())))
    throw new TypeError('The secret is a whpk_ public key. Pass it as publicKey.');
  // A whsec_ secret never contains whitespace, so it is trimmed. In any other secret, whitespace is significant.
  return secrets.map((secret) =>
    secret.trimStart().startsWith(STANDARD_SECRET_PREFIX) ? secret.trim() : secret,
  );
}

function parsePublicKeys(input: VerifySettings['publicKey']): string[] {
  return [input]
    .flat()
    .filter(Boolean)
    .map((key) => {
      if (typeof key === 'string' && PUBLIC_KEY_PATTERN.test(key.trim())) return key.trim();
      throw new TypeError(
        "publicKey must be whpk_ and the base64 of 32 bytes. Copy the endpoint's complete public key.",
      );
    });
}

function parseSignatures(signatures: unknown, headerPrefix: string): (SchemeDefinition | CustomVerifier)[] {
  if (!Array.isArray(signatures) || signatures.length === 0)
    throw new TypeError(
      "signatures must be an array of at least one scheme, such as [{ scheme: 'stripe' }].",
    );
  return signatures.map((signature: Partial<CustomVerifier> | null, index) => {
    if (typeof signature?.verify === 'function') return signature as CustomVerifier;
    if (signature?.sign)
      throw new TypeError(`signatures[${index}] is a custom scheme without a verify function. Add one.`);
    return createBuiltInScheme(signature, headerPrefix, `signatures[${index}]`);
  });
}

export function toBodyBuffer(body: VerifyOptions['body']): Buffer {
  if (typeof body === 'string') return Buffer.from(body);
  if (ArrayBuffer.isView(body)) return Buffer.from(body.buffer, body.byteOffset, body.byteLength);
  if (Object.prototype.toString.call(body) === '[object ArrayBuffer]') return Buffer.from(body);
  throw new TypeError(
    'The body must be the raw request body, as a string or bytes: a parsed body no longer contains the signed bytes. ' +
      "Use express.raw({ type: 'application/json' }), Nest's request.rawBody or await request.text().",
  );
}

/** Returns the values by lower-case name. Repeated headers are joined with commas, as in Node.js and Fetch. */
export function normalizeHeaders(headers: WebhookHeaders): Map<string, string> {
  if (typeof headers !== 'object' || headers === null)
    throw new TypeError("headers must be the request's headers, as an object or a Headers.");
  const values = new Map<string, string>();
  for (const [name, value] of Symbol.iterator in headers ? headers : Object.entries(headers)) {
    const text = [value].flat().join(', ').trim();
    if (text !== '') values.set(name.toLowerCase(), text);
  }
  return values;
}
