import { createPrivateKey, createPublicKey, generateKeyPairSync, sign, verify } from 'node:crypto';
import type { SchemeDefinition, SignedMessage } from './scheme.js';
import { splitStandardSignatures, STANDARD_HEADERS } from './standard.js';

const PUBLIC_KEY_PREFIX = 'whpk_';
/** `whpk_` and the Base64 of 32 bytes. */
export const PUBLIC_KEY_PATTERN = /^whpk_[A-Za-z\d+/]{43}=?$/;
const SIGNATURE_PREFIX = 'v1a,';
/** Each verification hashes the whole body, so an unauthenticated request must not choose their number. */
const MAX_VERIFIED_SIGNATURES = 8;

/** The asymmetric Standard Webhooks scheme. It shares its headers with `STANDARD_SCHEME`. */
export const ED25519_SCHEME: SchemeDefinition = {
  name: 'ed25519',
  description:
    'Standard Webhooks `v1a` signatures, separated by spaces: the Base64 Ed25519 signature of `{id}.{timestamp}.{body}`.',
  ...STANDARD_HEADERS,
  usesKeyPair: true,
  createSigner(privateKeys) {
    const keys = privateKeys.map((key) =>
      createPrivateKey({ key, encoding: 'base64', format: 'der', type: 'pkcs8' }),
    );
    return (message) => {
      const content = buildSignedContent(message);
      return keys.map((key) => SIGNATURE_PREFIX + sign(null, content, key).toString('base64')).join(' ');
    };
  },
  verifySignature(headerValue, message, publicKey) {
    const x = Buffer.from(publicKey.slice(PUBLIC_KEY_PREFIX.length), 'base64').toString('base64url');
    const key = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x } });
    const content = buildSignedContent(message);
    return splitStandardSignatures(headerValue)
      .filter((signature) => signature.startsWith(SIGNATURE_PREFIX))
      .slice(0, MAX_VERIFIED_SIGNATURES)
      .some((signature) =>
        verify(null, content, key, Buffer.from(signature.slice(SIGNATURE_PREFIX.length), 'base64')),
      );
  },
};

/** Returns a `whpk_` public key, and the private key as Base64 PKCS #8. */
export function generateEd25519KeyPair(): { publicKey: string; privateKey: string } {
  const { publicKey, privateKey } = generateKeyPairSync('ed25519', {
    publicKeyEncoding: { format: 'der', type: 'spki' },
    privateKeyEncoding: { format: 'der', type: 'pkcs8' },
  });
  return {
    // The raw key is the last 32 bytes of an Ed25519 SubjectPublicKeyInfo.
    publicKey: PUBLIC_KEY_PREFIX + publicKey.subarray(-32).toString('base64'),
    privateKey: privateKey.toString('base64'),
  };
}

function buildSignedContent({ id, timestamp, body }: SignedMessage): Buffer {
  return Buffer.concat(
    [`${id}.${timestamp}.`, ...body].map((part) => (typeof part === 'string' ? Buffer.from(part) : part)),
  );
}
