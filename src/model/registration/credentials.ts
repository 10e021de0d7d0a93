import { createInvalidInputError, quoteText } from '../errors.js';
import { omitHeaders, type CustomHeaders } from './custom-headers.js';
import { parseEndpointUrl } from './endpoint-url.js';
import type { RegistrationChanges } from './registration.dto.js';

/** Where a registration's requests go, and the credentials that are sent there. */
export interface Target {
  /** Without a user name or password. */
  readonly url: string;
  readonly headers: CustomHeaders;
  /** Whether the `Authorization` header came from the URL's user name and password. Format 1 did not record it. */
  readonly hasUrlCredentials?: boolean | undefined;
}

/**
 * Applies a change of `url` or `headers`. Stored headers and credentials never move to another origin, and credentials
 * from the URL survive a change of `headers`. To remove them, pass `url` without them and `headers: null`.
 */
export function resolveTarget(current: Target, changes: RegistrationChanges, subject: string): Target {
  const { href: url, authorization: newCredentials } =
    changes.url === undefined
      ? { href: current.url, authorization: undefined }
      : parseEndpointUrl(changes.url, subject);
  const storedCredentials = getUrlCredentials(current);
  const storedHeaders = storedCredentials ? omitHeaders(current.headers, ['authorization']) : current.headers;
  const isSameOrigin = new URL(url).origin === new URL(current.url).origin;
  if (!isSameOrigin && changes.headers === undefined) {
    const unconfirmedHeaders = newCredentials
      ? omitHeaders(current.headers, ['authorization'])
      : current.headers;
    assertNoStoredHeaders(unconfirmedHeaders, subject);
  }

  const explicitAuthorization = Object.entries(changes.headers ?? {}).find(
    ([name]) => name.toLowerCase() === 'authorization',
  )?.[1];
  if (newCredentials && explicitAuthorization !== undefined && explicitAuthorization !== newCredentials)
    throw createInvalidInputError(
      `${subject} has both a user in its url and an Authorization header. Keep one.`,
    );
  const isCleared = changes.url !== undefined && changes.headers === null;
  const keepsCredentials =
    isSameOrigin && !isCleared && (explicitAuthorization ?? storedCredentials) === storedCredentials;
  const credentials = newCredentials ?? (keepsCredentials ? storedCredentials : undefined);
  const headers = changes.headers === undefined ? storedHeaders : (changes.headers ?? {});
  return {
    url,
    headers: credentials
      ? { ...omitHeaders(headers, ['authorization']), Authorization: credentials }
      : headers,
    hasUrlCredentials: credentials !== undefined,
  };
}

function getUrlCredentials({
  headers: { Authorization: value },
  hasUrlCredentials,
}: Target): string | undefined {
  return (hasUrlCredentials ?? value?.startsWith('Basic ')) ? value : undefined;
}

function assertNoStoredHeaders(headers: CustomHeaders, subject: string): void {
  const names = Object.keys(headers).map(quoteText);
  if (names.length === 0) return;
  throw createInvalidInputError(
    `${subject}: url has a different origin, which must not receive the stored credentials or headers (${names.join(', ')}). ` +
      'Pass them again in the same call, or remove them with headers: null.',
  );
}
