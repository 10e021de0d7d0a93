import { createBodyHmac, includesSignature, type SchemeDefinition, type SignedMessage } from './scheme.js';

/** Returns Stripe's scheme. During a rotation overlap, its header has one `v1` for each secret. */
export function createStripeScheme(signatureHeader = 'Stripe-Signature'): SchemeDefinition {
  return {
    name: 'stripe',
    description:
      '`t={timestamp},v1={signature}`, with one `v1` for each secret in force. The signature is the hex ' +
      'HMAC-SHA256 of `{timestamp}.{body}`, keyed with the secret as typed.',
    signatureHeader,
    createSigner: (secrets) => (message) =>
      `t=${message.timestamp},${secrets.map((secret) => `v1=${computeDigest(secret, message)}`).join()}`,
    parseTimestamp: (headerValue) => listValues(headerValue, 't')[0] ?? '',
    verifySignature: (headerValue, message, secret) =>
      includesSignature(listValues(headerValue, 'v1'), computeDigest(secret, message)),
  };
}

function computeDigest(secret: string, { timestamp, body }: SignedMessage): string {
  return createBodyHmac(secret, `${timestamp}.`, body).digest('hex');
}

/** Returns the value of each `{key}={value}` item in `headerValue`. */
function listValues(headerValue: string, key: string): string[] {
  return headerValue
    .toLowerCase()
    .split(',')
    .map((item) => item.trim())
    .filter((item) => item.startsWith(`${key}=`))
    .map((item) => item.slice(key.length + 1));
}
