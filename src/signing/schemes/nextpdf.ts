import { createBodyHmac, defineSingleDigestScheme, type BodyParts, type SchemeDefinition } from './scheme.js';

export const DEFAULT_HEADER_PREFIX = 'X-NextPDF';

/** Returns the NextPDF scheme with header names that start with `headerPrefix`. */
export function createNextpdfScheme(headerPrefix: string): SchemeDefinition {
  return {
    name: 'nextpdf',
    description: '`sha256=` and the hex HMAC-SHA256 of `{timestamp}.{body}`, keyed with the secret as typed.',
    signatureHeader: `${headerPrefix}-Signature`,
    timestampHeader: `${headerPrefix}-Timestamp`,
    ...defineSingleDigestScheme((secret, { timestamp, body }) =>
      computeNextpdfDigest(secret, timestamp, body),
    ),
  };
}

/** Returns the lower-case hex HMAC-SHA256 of `{timestamp}.{body}`. The key is the whole secret, not decoded. */
export function computeNextpdfDigest(secret: string, timestamp: number | string, body: BodyParts): string {
  return createBodyHmac(secret, `${timestamp}.`, body).digest('hex');
}
