import { unescape } from 'node:querystring';

const MASK = '[hidden]';
/** A path segment of this length or more is treated as a token. */
const MIN_TOKEN_LENGTH = 16;
/** A shorter query value, such as the 1 of `v=1`, occurs in unrelated text too often to be masked there. */
const MIN_ECHO_LENGTH = 3;

/** Splits an absolute or relative URL as RFC 3986 appendix B does. It matches every string. */
const URL_PARTS = /^((?:[^/?#]*:)?\/\/[^/?#]*)?([^?#]*)(?:\?([^#]*))?(?:#(.*))?$/s;
const ABSOLUTE_URL = /https?:\/\/[^\s"<>]+/gi;
/** A word other than an error code in parentheses, which can contain a slash. */
const WORD = /(?<![^\s"<>])(?!\(ERR_[A-Z\d_/]+\)\.$)[^\s"<>]+/g;
const TOKEN_CANDIDATE = new RegExp(String.raw`[\w%+=-]{${MIN_TOKEN_LENGTH},}`, 'g');

/** Replaces the user info, long path segments, query values and fragment of `url` with the result of `replace`. */
function replaceTokens(url: string, replace: (token: string) => string): string {
  const [, origin = '', path = '', query, fragment] = URL_PARTS.exec(url)!;
  const segments = path
    .split('/')
    .map((segment) => (segment.length < MIN_TOKEN_LENGTH ? segment : replace(segment)));
  // A parameter without a value, such as base64 with its padding, may itself be the token.
  const parameters = query?.split('&').map((parameter) => {
    const [, name = '', value = parameter] = /^([^=]*=)([^=].*)$/s.exec(parameter) ?? [];
    return name + (value && replace(value));
  });
  return (
    origin.replace(/(?<=\/\/).+(?=@)/s, replace) +
    segments.join('/') +
    (parameters ? `?${parameters.join('&')}` : '') +
    (fragment === undefined ? '' : `#${fragment && replace(fragment)}`)
  );
}

/** Masks the parts of an absolute or relative URL that can hold a token. */
export function maskUrl(url: string): string {
  return replaceTokens(url, () => MASK);
}

/** Masks each http or https URL in text that a user wrote, and leaves the rest unchanged. */
export function maskAbsoluteUrls(text: string): string {
  return text.replace(ABSOLUTE_URL, maskUrl);
}

/**
 * Masks text that a receiver controls, which can repeat the request URL in whole or in part: relative URLs,
 * and long identifiers with digits and lowercase letters, which covers a token of an earlier endpoint URL.
 */
export function maskReceiverText(text: string): string {
  return text.replace(WORD, (word) =>
    /[/?]/.test(word)
      ? maskUrl(word)
      : word.replace(TOKEN_CANDIDATE, (run) => (/\d/.test(run) && /[a-z]/.test(run) ? MASK : run)),
  );
}

/** Masks each token of `url` that occurs in `text`, percent-encoded or decoded. */
export function maskEchoedTokens(text: string, url: string): string {
  const tokens: string[] = [];
  replaceTokens(url, (token) => {
    tokens.push(token, unescape(token), unescape(token.replaceAll('+', ' ')), encodeURIComponent(token));
    return token;
  });
  const patterns = tokens
    .filter((token) => token.length >= MIN_ECHO_LENGTH)
    // Longest first, because one token can contain another.
    .sort((first, second) => second.length - first.length)
    .map((token) =>
      token.length < MIN_TOKEN_LENGTH
        ? String.raw`(?<![a-z\d])${RegExp.escape(token)}(?![a-z\d])`
        : RegExp.escape(token),
    );
  return patterns.length === 0 ? text : text.replace(new RegExp(patterns.join('|'), 'gi'), MASK);
}
