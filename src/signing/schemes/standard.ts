import { createBodyHmac, includesSignature, type SchemeDefinition, type SignedMessage } from './scheme.js';

export const STANDARD_SECRET_PREFIX = 'whsec_';
/** The minimum length of the decoded part of a `whsec_` secret. */
export const MIN_KEY_BYTES = 16;

export const STANDARD_HEADERS = {
  signatureHeader: 'webhook-signature',
  timestampHeader: 'webhook-timestamp',
  idHeader: 'webhook-id',
};

/** The Standard Webhooks scheme. During a rotation overlap, its header has one signature for each secret. */
export const STANDARD_SCHEME: SchemeDefinition = {
  name: 'standard',
  description: 'Standard Webhooks `v1` signatures, separated by spaces.',
  ...STANDARD_HEADERS,
  createSigner(secrets) {
    const keys = secrets.map(decodeStandardKey);
    return (message) => keys.map((key) => computeSignature(key, message)).join(' ');
  },
  verifySignature: (headerValue, message, secret) =>
    includesSignature(
      splitStandardSignatures(headerValue),
      computeSignature(decodeStandardKey(secret), message),
    ),
};

/** Returns the Base64-decoded part of a `whsec_` secret, or the UTF-8 bytes of any other secret. */
export function decodeStandardKey(secret: string): Buffer {
  return secret.startsWith(STANDARD_SECRET_PREFIX)
    ? Buffer.from(secret.slice(STANDARD_SECRET_PREFIX.length), 'base64')
    : Buffer.from(secret);
}

/** Also splits at the comma that joins repeated headers. */
export function splitStandardSignatures(headerValue: string): string[] {
  return headerValue.split(/,?\s+/);
}

/** Returns `v1,` and the Base64 HMAC-SHA256 of `{id}.{timestamp}.{body}`. */
function computeSignature(key: Buffer, { id, timestamp, body }: SignedMessage): string {
  return `v1,${createBodyHmac(key, `${id}.${timestamp}.`, body).digest('base64')}`;
}
