import { ED25519_SCHEME } from './ed25519.js';
import { createGithubScheme } from './github.js';
import { createNextpdfScheme } from './nextpdf.js';
import type { BuiltInSchemeName, SchemeDefinition, SignatureScheme } from './scheme.js';
import { STANDARD_SCHEME } from './standard.js';
import { createStripeScheme } from './stripe.js';

/** Selects a built-in scheme. `header` renames the signature header. */
export type BuiltInSignature =
  | { readonly scheme: SignatureScheme; readonly header?: undefined }
  | { readonly scheme: 'stripe' | 'github'; readonly header?: string | undefined };

const FACTORIES: Record<BuiltInSchemeName, (headerPrefix: string, header?: string) => SchemeDefinition> = {
  standard: () => STANDARD_SCHEME,
  ed25519: () => ED25519_SCHEME,
  nextpdf: (headerPrefix) => createNextpdfScheme(headerPrefix),
  stripe: (_headerPrefix, header) => createStripeScheme(header),
  github: (_headerPrefix, header) => createGithubScheme(header),
};

export const BUILT_IN_SCHEME_NAMES = Object.keys(FACTORIES) as BuiltInSchemeName[];

/** @throws {TypeError} if `signature` is invalid. The message starts with `subject`. */
export function createBuiltInScheme(
  signature: unknown,
  headerPrefix: string,
  subject: string,
): SchemeDefinition {
  const { scheme, header, ...unknownFields } = Object(signature) as Record<string, unknown>;
  const name = BUILT_IN_SCHEME_NAMES.find(
    (candidate) => typeof scheme === 'string' && candidate === scheme.trim().toLowerCase(),
  );
  if (!name)
    throw new TypeError(
      `${subject} must be a custom scheme, or an object whose scheme is one of ${BUILT_IN_SCHEME_NAMES.join(', ')}.`,
    );
  const [unknownField] = Object.keys(unknownFields);
  if (unknownField !== undefined)
    throw new TypeError(`${subject}: ${JSON.stringify(unknownField)} is not known. Use scheme and header.`);
  if (header === undefined) return FACTORIES[name](headerPrefix);
  if (name !== 'stripe' && name !== 'github')
    throw new TypeError(`${subject}: header applies only to the schemes stripe and github, not to ${name}.`);
  if (typeof header !== 'string' || header.trim() === '')
    throw new TypeError(`${subject}: header must be a header name, such as X-Acme-Signature.`);
  return FACTORIES[name](headerPrefix, header.trim());
}
