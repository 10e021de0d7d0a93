import { createBodyHmac, defineSingleDigestScheme, type SchemeDefinition } from './scheme.js';

/** Returns GitHub's scheme. It signs no timestamp, so a receiver cannot detect a replayed request by its age. */
export function createGithubScheme(signatureHeader = 'X-Hub-Signature-256'): SchemeDefinition {
  return {
    name: 'github',
    description: '`sha256=` and the hex HMAC-SHA256 of the body, keyed with the secret as typed.',
    signatureHeader,
    ...defineSingleDigestScheme((secret, { body }) => createBodyHmac(secret, '', body).digest('hex')),
  };
}
