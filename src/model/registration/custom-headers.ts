import { STANDARD_HEADERS } from '../../signing/schemes/standard.js';
import { createInvalidInputError, quoteText, setFieldProblem } from '../errors.js';
import { isRecord } from '../validation.js';

export type CustomHeaders = Readonly<Record<string, string>>;

const MAX_HEADERS = 64;
const MAX_HEADER_BYTES = 16_384;
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const PRINTABLE = /^[\t\x20-\x7e]*$/;
const RESERVED =
  /^(?:host|content-(?:length|type|encoding)|user-agent|transfer-encoding|connection|keep-alive|upgrade|te|trailer|expect|proxy-.*|__proto__)$/i;
const STANDARD_HEADER_NAMES = new Set(Object.values(STANDARD_HEADERS));

/** `signatureHeaderNames` are lower-case names that are reserved in addition to those of HTTP. */
export function parseHeaders(
  value: unknown,
  subject: string,
  signatureHeaderNames: ReadonlySet<string> = STANDARD_HEADER_NAMES,
): CustomHeaders {
  if (!isRecord(value) || Object.keys(value).length > MAX_HEADERS) {
    throw createInvalidInputError(
      `${subject} must be an object of at most ${MAX_HEADERS} names and their values.`,
    );
  }
  const headers = new Map<string, [string, string]>();
  let bytes = 0;
  for (const [rawName, rawValue] of Object.entries(value)) {
    const name = rawName.trim();
    const headerSubject = `${subject}: ${quoteText(name)}`;
    // The message omits the name, because users often paste a whole "Name: token" line as the name.
    if (!TOKEN.test(name))
      throw createInvalidInputError(`${subject}: a name may contain only letters, digits and dashes.`);
    if (RESERVED.test(name) || signatureHeaderNames.has(name.toLowerCase()))
      throw createReservedHeaderError(subject, name);
    if (typeof rawValue !== 'string')
      throw createInvalidInputError(`${headerSubject} must have a string as its value.`);
    bytes += name.length + rawValue.length;
    if (bytes > MAX_HEADER_BYTES)
      throw createInvalidInputError(
        `${subject} are over the limit of ${MAX_HEADER_BYTES} characters in total.`,
      );
    const text = rawValue.trim();
    if (!PRINTABLE.test(text))
      throw createInvalidInputError(
        `${headerSubject} must have a value of printable ASCII. Encode other text.`,
      );
    if ((headers.get(name.toLowerCase())?.[1] ?? text) !== text)
      throw createInvalidInputError(`${headerSubject} is given twice. Keep one.`);
    headers.set(name.toLowerCase(), [name, text]);
  }
  return Object.freeze(Object.fromEntries(headers.values()));
}

/** The new value of each named header. `null` removes the header. */
export type HeaderChanges = Readonly<Record<string, string | null>>;

export function parseHeaderChanges(value: unknown, subject: string): HeaderChanges {
  if (!isRecord(value))
    throw createInvalidInputError(`${subject} must be an object of header names and their values or null.`);
  const entries = Object.entries(value);
  return {
    ...Object.fromEntries(entries.flatMap(([name, text]) => (text === null ? [[name.trim(), null]] : []))),
    ...parseHeaders(Object.fromEntries(entries.filter(([, text]) => text !== null)), subject),
  };
}

export function createReservedHeaderError(subject: string, name: string): Error {
  const message = `${quoteText(name)} is reserved for the sender. Choose another name.`;
  return setFieldProblem(createInvalidInputError(`${subject}: ${message}`), 'headers', message);
}

export function omitHeaders(headers: CustomHeaders, names: readonly string[]): CustomHeaders {
  const dropped = new Set(names.map((name) => name.toLowerCase()));
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !dropped.has(name.toLowerCase())));
}
