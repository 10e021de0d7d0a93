import { classifyResponse } from '../model/delivery/outcome.js';
import { RESPONSE_SNIPPET_BYTES, type TransportResult } from '../model/delivery/transport-result.js';
import { toSingleLine } from '../model/errors.js';
import { listAuthenticationSecrets } from '../model/registration/authentication.js';
import type { RegistrationRecord } from '../model/registration/secret-rotation.js';

const REDACTION_MARKER = '[hidden]';
/** A shorter value, such as "1", would match unrelated text in most responses. */
const MIN_REDACTED_LENGTH = 6;
const MIN_DERIVED_PATTERN_LENGTH = 8;
const HTML_ENTITIES: Readonly<Record<string, string>> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" };

type Range = [start: number, end: number];

interface Encoding {
  /** The character with which every escape sequence starts. */
  readonly prefix: string;
  readonly sequence: RegExp;
  /** Matches an escape sequence that the end of the text has truncated. */
  readonly truncatedSequence: RegExp;
  /** Returns the one UTF-16 code unit that `sequence` encodes. */
  decodeSequence(sequence: string): string;
}

/** Percent-encoding, JSON and HTML. Encoders differ in which characters they escape, so the text is decoded. */
const ENCODINGS: readonly Encoding[] = [
  {
    prefix: '%',
    sequence: /%[\da-f]{2}/gi,
    truncatedSequence: /%[\da-f]?$/i,
    decodeSequence: (sequence) => decodeHex(sequence.slice(1)),
  },
  {
    prefix: '\\',
    sequence: /\\(?:u[\da-f]{4}|["'/\\])/gi,
    truncatedSequence: /\\(?:u[\da-f]{0,3})?$/i,
    decodeSequence: (sequence) => (sequence.length > 2 ? decodeHex(sequence.slice(2)) : sequence.slice(1)),
  },
  {
    prefix: '&',
    sequence: /&(?:#x[\da-fA-F]{1,4}|#\d{1,5}|amp|lt|gt|quot|apos);/g,
    truncatedSequence: /&#?\w{0,5}$/,
    decodeSequence: (sequence) =>
      HTML_ENTITIES[sequence.slice(1, -1)] ?? String.fromCharCode(Number(`0${sequence.slice(2, -1)}`)),
  },
];

const patternCache = new WeakMap<readonly string[], readonly string[]>();
const latestValuesWithTokens = new WeakMap<readonly string[], readonly string[]>();
const utf8 = new TextDecoder();

/** Returns the registration's secrets and header values, each also JSON-escaped and without a scheme such as "Bearer". */
export function listRedactedValues(record: RegistrationRecord): string[] {
  const { secret, overlap, headers } = record;
  const variants = [
    secret,
    overlap?.secret ?? '',
    ...Object.values(headers),
    ...listAuthenticationSecrets(record),
  ]
    .flatMap((value) => [value, value.slice(value.indexOf(' ') + 1)])
    .flatMap((value) => [value, JSON.stringify(value).slice(1, -1)])
    .flatMap((value) => [value, value.replaceAll('/', '\\/')]);
  return [...new Set(variants)].filter((variant) => variant.length >= MIN_REDACTED_LENGTH);
}

/** Returns `secrets` and `accessTokens`. It returns the same array for the same tokens, so that their patterns stay cached. */
export function addAccessTokens(
  secrets: readonly string[],
  accessTokens: readonly string[],
): readonly string[] {
  const tokens = accessTokens.filter((token) => token.length >= MIN_REDACTED_LENGTH);
  const latest = latestValuesWithTokens.get(secrets) ?? secrets;
  if (tokens.every((token) => latest.includes(token))) return latest;
  // An endpoint may also quote the token of an earlier attempt.
  const values = [...secrets, ...latest.slice(secrets.length).slice(-1), ...tokens];
  latestValuesWithTokens.set(secrets, values);
  return values;
}

/** Returns the reason for a failed attempt as one line, or `null` for a success. */
export function formatAttemptError(result: TransportResult, secrets: readonly string[] = []): string | null {
  if ('failure' in result) return toSingleLine(result.message);
  if (classifyResponse(result) === 'succeeded') return null;
  const summary = `The endpoint returned ${result.status}`;
  if (result.status < 300 || result.status >= 400) return `${summary}.`;
  // The user info and query of a redirect target often contain credentials.
  const target = redactSecrets(result.location ?? '', secrets)
    .replace(/[?#].*/s, '')
    .replace(/\/\/[^/]*@/, '//')
    .slice(0, 300);
  return toSingleLine(
    `${summary}, a redirect${target ? ` to ${target}` : ''} that was not followed. Register the final URL.`,
  );
}

/** Returns the start of the response body as text that both stores accept, with `secrets` redacted. */
export function redactResponseBody(result: TransportResult, secrets: readonly string[]): string | null {
  if ('failure' in result) return null;
  if (result.body.length === 0) return '';
  let decoded = utf8.decode(result.body);
  // Truncation may have split a multibyte character.
  if (result.isTruncated) decoded = decoded.replace(/\uFFFD$/, '');
  const text = redactSecrets(decoded, secrets, result.isTruncated).replaceAll('\0', '\uFFFD');
  if (Buffer.byteLength(text) <= RESPONSE_SNIPPET_BYTES) return text;
  // Each invalid byte became U+FFFD, which takes three bytes, so the text is truncated again.
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(RESPONSE_SNIPPET_BYTES)).read);
}

/**
 * Replaces each of `secrets` in `text` with the marker, also where it is escaped or Base64-encoded.
 * If `isTruncated`, a suffix of `text` that is a prefix of a secret is removed.
 */
export function redactSecrets(text: string, secrets: readonly string[], isTruncated = false): string {
  const patterns = patternCache.getOrInsertComputed(secrets, listPatterns);
  const ranges = findMatches(text, patterns);
  let endIndex = isTruncated ? findPartialMatch(text, patterns) : text.length;
  for (const encoding of ENCODINGS) {
    if (!text.includes(encoding.prefix)) continue;
    const { decoded, offsets } = decodeText(
      isTruncated ? text.replace(encoding.truncatedSequence, '') : text,
      encoding,
    );
    for (const [start, end] of findMatches(decoded, patterns)) ranges.push([offsets[start]!, offsets[end]!]);
    if (isTruncated) endIndex = Math.min(endIndex, offsets[findPartialMatch(decoded, patterns)]!);
  }
  let redacted = '';
  let index = 0;
  for (const [start, end] of ranges.sort(([first], [second]) => first - second)) {
    if (start > endIndex) break;
    if (start >= index) redacted += text.slice(index, start) + REDACTION_MARKER;
    index = Math.max(index, end);
  }
  return redacted + text.slice(index, endIndex);
}

function listPatterns(secrets: readonly string[]): string[] {
  const derivedPatterns = secrets
    .flatMap((secret) => {
      if (!/^basic /i.test(secret)) return [secret];
      const credentials = Buffer.from(secret.slice('basic '.length), 'base64').toString();
      return [secret, credentials, credentials.slice(credentials.indexOf(':') + 1)];
    })
    .flatMap((secret) => (secret.length < MIN_DERIVED_PATTERN_LENGTH ? [] : [secret]))
    .flatMap((secret) => {
      const bytes = Buffer.from(secret);
      return [
        secret,
        secret.replaceAll(' ', '+'),
        bytes.toString('latin1'),
        // Headers are sent as latin1, and the response is decoded as UTF-8.
        Buffer.from(secret, 'latin1').toString(),
        bytes.toString('base64').replace(/=+$/, ''),
        bytes.toString('base64url'),
      ];
    });
  return [...new Set([...secrets, ...derivedPatterns])].filter(Boolean);
}

function findMatches(text: string, patterns: readonly string[]): Range[] {
  const ranges: Range[] = [];
  for (const pattern of patterns) {
    for (let index = text.indexOf(pattern); index >= 0; index = text.indexOf(pattern, index + pattern.length))
      ranges.push([index, index + pattern.length]);
  }
  return ranges;
}

/** Returns the index of the longest suffix of `text` that is a prefix of a pattern, or `text.length` if there is none. */
function findPartialMatch(text: string, patterns: readonly string[]): number {
  let matchIndex = text.length;
  for (const pattern of patterns) {
    let index = text.indexOf(pattern[0]!, text.length - pattern.length);
    while (index >= 0 && !pattern.startsWith(text.slice(index))) index = text.indexOf(pattern[0]!, index + 1);
    if (index >= 0) matchIndex = Math.min(matchIndex, index);
  }
  return matchIndex;
}

/** `offsets[i]` is the index in `text` of `decoded[i]`. Its last element is `text.length`. */
function decodeText(text: string, encoding: Encoding): { decoded: string; offsets: number[] } {
  const offsets: number[] = [];
  let index = 0;
  const decoded = text.replace(encoding.sequence, (sequence: string, start: number) => {
    while (index <= start) offsets.push(index++);
    index = start + sequence.length;
    return encoding.decodeSequence(sequence);
  });
  while (index <= text.length) offsets.push(index++);
  return { decoded, offsets };
}

function decodeHex(digits: string): string {
  return String.fromCharCode(Number.parseInt(digits, 16));
}
