import { createHmac, timingSafeEqual, type Hmac } from 'node:crypto';

/** The schemes that the `signatureSchemes` option accepts, in the order in which their headers are sent. */
export const DEFAULT_FORMAT_SCHEMES = ['nextpdf', 'standard', 'ed25519'] as const;
/** The name of a signature scheme of the default format. */
export type SignatureScheme = (typeof DEFAULT_FORMAT_SCHEMES)[number];
/** The name of a built-in signature scheme. */
export type BuiltInSchemeName = SignatureScheme | 'stripe' | 'github';

export type BodyParts = readonly (string | Uint8Array)[];

/** The keys in force, newest first. There are two during a rotation overlap. */
export type SigningKeys = readonly [current: string, ...previous: string[]];

/** The parts of a request that a signature can cover. */
export interface SignedMessage {
  readonly id: string;
  /** Unix seconds. */
  readonly timestamp: string;
  readonly body: BodyParts;
}

/** The headers and algorithm of one signature scheme, shared by the sender, `verifyWebhook` and the OpenAPI document. */
export interface SchemeDefinition {
  readonly name: BuiltInSchemeName;
  /** Describes the value of `signatureHeader` to a receiver, in Markdown. */
  readonly description: string;
  readonly signatureHeader: string;
  /** Set if the signed timestamp has its own header. */
  readonly timestampHeader?: string;
  /** Set if the signature covers the delivery id. */
  readonly idHeader?: string;
  /** If true, it signs with private keys and verifies with a public key. Otherwise both use the secret. */
  readonly usesKeyPair?: true;
  /** Returns a function that computes the value of `signatureHeader`. */
  createSigner(keys: SigningKeys): (message: SignedMessage) => string;
  /** Set if the signed timestamp is part of the value of `signatureHeader`. */
  parseTimestamp?(headerValue: string): string;
  /** Whether `headerValue` contains a signature of `message` that is valid for `key`. */
  verifySignature(headerValue: string, message: SignedMessage, key: string): boolean;
}

/** Returns an HMAC-SHA256 that has been updated with `prefix` and then `body`. */
export function createBodyHmac(key: string | Uint8Array, prefix: string, body: BodyParts): Hmac {
  const hmac = createHmac('sha256', key).update(prefix);
  for (const part of body) hmac.update(part);
  return hmac;
}

/** Compares each of `receivedSignatures` with `expectedSignature` in constant time. */
export function includesSignature(receivedSignatures: readonly string[], expectedSignature: string): boolean {
  const expected = Buffer.from(expectedSignature);
  return receivedSignatures
    .map((signature) => Buffer.from(signature))
    .some((signature) => signature.length === expected.length && timingSafeEqual(signature, expected));
}

/** Returns the members of a `SchemeDefinition` whose header holds one signature: `sha256=` and a hex digest. */
export function defineSingleDigestScheme(
  computeDigest: (secret: string, message: SignedMessage) => string,
): Pick<SchemeDefinition, 'createSigner' | 'verifySignature'> {
  return {
    // Every receiver has the previous secret, so that one signs until the overlap ends.
    createSigner: (secrets) => (message) => `sha256=${computeDigest(secrets.at(-1)!, message)}`,
    verifySignature: (headerValue, message, secret) =>
      includesSignature([headerValue.toLowerCase()], `sha256=${computeDigest(secret, message)}`),
  };
}
