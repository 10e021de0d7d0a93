import { unescape } from 'node:querystring';
import { createInvalidInputError } from '../errors.js';

export const MAX_URL_LENGTH = 2048;

export interface EndpointUrl {
  readonly href: string;
  /** The `Authorization` header for the URL's user name and password, if it has them. */
  readonly authorization: string | undefined;
}

/** Error messages never include the URL, which may contain a password or token. */
export function parseEndpointUrl(value: unknown, subject: string): EndpointUrl {
  const text = typeof value === 'string' ? value.trim() : '';
  const createLengthError = (): Error =>
    createInvalidInputError(`${subject} is over the limit of ${MAX_URL_LENGTH} characters.`);
  if (text.length > MAX_URL_LENGTH) throw createLengthError();
  const url = URL.parse(text);
  if (!url)
    throw createInvalidInputError(`${subject} must be an absolute URL, like https://example.com/hooks.`);
  const credentials =
    url.username || url.password ? `${unescape(url.username)}:${unescape(url.password)}` : undefined;
  url.username = '';
  url.password = '';
  if (url.href.length > MAX_URL_LENGTH) throw createLengthError();
  return {
    href: url.href,
    authorization: credentials && `Basic ${Buffer.from(credentials).toString('base64')}`,
  };
}
