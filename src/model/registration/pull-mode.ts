import { hash, randomBytes } from 'node:crypto';

export const REGISTRATION_MODES = ['push', 'pull'] as const;
/** `push` sends each delivery to the registration's `url`. With `pull`, a consumer receives and acknowledges them. */
export type RegistrationMode = (typeof REGISTRATION_MODES)[number];

const PULL_TOKEN_PREFIX = 'whpull_';

export function generatePullToken(): string {
  return PULL_TOKEN_PREFIX + randomBytes(32).toString('base64url');
}

export function computePullTokenDigest(token: string): string {
  return hash('sha256', token, 'base64url');
}

/** A stored registration has the digest of a pull token exactly if its mode is `pull`. */
export function isPullEndpoint({ pullTokenDigest }: { readonly pullTokenDigest?: string | null }): boolean {
  return typeof pullTokenDigest === 'string';
}
