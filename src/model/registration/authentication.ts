import { createInvalidInputError, validateField } from '../errors.js';
import type { Target } from './credentials.js';
import {
  buildClientAuthorization,
  toOAuth2View,
  type OAuth2Input,
  type OAuth2Settings,
} from './oauth2-settings.js';
import { buildTlsSettings, type TlsInput, type TlsSettings } from './tls-settings.js';

/** How a registration's requests authenticate to its endpoint, in addition to their signatures. */
export interface Authentication {
  readonly auth?: OAuth2Settings | undefined;
  readonly tls?: TlsSettings | undefined;
}

interface AuthenticationChanges {
  readonly auth?: OAuth2Input | null | undefined;
  readonly tls?: TlsInput | null | undefined;
}

/**
 * Applies a change of `auth`, `tls` or the `target`. A new `auth` or `tls` replaces the stored one, but may omit its
 * secret. A stored client secret or private key is never used for an origin for which it was not passed.
 */
export function resolveAuthentication(
  current: Authentication & Target,
  target: Target,
  changes: AuthenticationChanges,
  subject: string,
): Authentication {
  const auth = validateField('auth', subject, () => resolveAuth(current, target, changes.auth, subject));
  const tls = validateField('tls', subject, () =>
    resolveTls(current, { ...target, auth }, changes.tls, subject),
  );
  return { auth, tls };
}

function resolveAuth(
  current: Authentication & Target,
  target: Target,
  change: AuthenticationChanges['auth'],
  subject: string,
): OAuth2Settings | undefined {
  const input = change === undefined ? current.auth : change;
  if (!input) return undefined;
  if (Object.keys(target.headers).some((name) => name.toLowerCase() === 'authorization'))
    throw createInvalidInputError(
      `${subject}: auth cannot be combined with an Authorization header or a user in url. Keep one.`,
    );
  const movedField = findMovedField(
    current.url,
    target.url,
    !isSameOrigin(input.tokenUrl, current.auth?.tokenUrl),
  );
  const clientSecret =
    change?.clientSecret ??
    reuseStoredSecret(current.auth?.clientSecret, ['auth', 'clientSecret'], movedField, subject);
  return { ...toOAuth2View(input), clientSecret };
}

function resolveTls(
  current: Authentication & Target,
  { url, auth }: Authentication & Target,
  change: AuthenticationChanges['tls'],
  subject: string,
): TlsSettings | undefined {
  if (change === null || !(change ?? current.tls)) return undefined;
  if (!url.startsWith('https:')) throw createInvalidInputError(`${subject}: tls requires an https url.`);
  // Token requests also present the client certificate.
  const hasNewTokenOrigin =
    auth !== undefined &&
    ![current.url, current.auth?.tokenUrl].some((known) => isSameOrigin(auth.tokenUrl, known));
  const movedField = findMovedField(current.url, url, hasNewTokenOrigin);
  const key =
    change?.key?.toString() ?? reuseStoredSecret(current.tls?.key, ['tls', 'key'], movedField, subject);
  return change ? buildTlsSettings(change, key, `${subject}: tls`) : current.tls;
}

/** Returns the client secret, its Basic credentials and each line of the private key, for redaction. */
export function listAuthenticationSecrets({ auth, tls }: Authentication): string[] {
  return [
    ...(auth ? [auth.clientSecret, buildClientAuthorization(auth)] : []),
    ...(tls?.key.split('\n').filter((line) => !line.startsWith('-')) ?? []),
  ];
}

/** Returns the name of the URL field whose origin has changed, if any. */
function findMovedField(storedUrl: string, url: string, hasNewTokenOrigin: boolean): string | undefined {
  if (!isSameOrigin(url, storedUrl)) return 'url';
  return hasNewTokenOrigin ? 'auth.tokenUrl' : undefined;
}

function reuseStoredSecret(
  storedSecret: string | undefined,
  [field, secretField]: [string, string],
  movedField: string | undefined,
  subject: string,
): string {
  if (storedSecret === undefined)
    throw createInvalidInputError(`${subject}: ${field}: ${secretField} is missing.`);
  if (movedField === undefined) return storedSecret;
  throw createInvalidInputError(
    `${subject}: ${movedField} has a different origin, for which the stored ${field} must not be used. ` +
      `Pass ${field} again in the same call, with its ${secretField}, or remove it with ${field}: null.`,
  );
}

function isSameOrigin(first: string, second: string | undefined): boolean {
  return second !== undefined && new URL(first).origin === new URL(second).origin;
}
