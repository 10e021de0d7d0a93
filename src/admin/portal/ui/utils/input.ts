// Parses values as users type or paste them.
import { parseJson } from './json.js';

/** An error about one form field. A `message` that starts with a space follows the field's label. */
export class InputError extends Error {
  constructor(
    readonly field: string | undefined,
    message: string,
  ) {
    super(message);
  }
}

/** Removes white space and invisible characters, such as zero-width spaces, from both ends. */
export function trimPasted(text = ''): string {
  return text.replace(/^[\s\p{Cf}]+/u, '').replace(/(?<![\s\p{Cf}])[\s\p{Cf}]+$/u, '');
}

/** Removes invisible characters and enclosing quotes, and adds `https://` if the scheme is missing. */
export function normalizeUrl(input: string): string {
  const text = trimPasted(input)
    .replaceAll(/\p{Cf}/gu, '')
    .replace(/^["'“‘<](.*)["'”’>]$/, '$1')
    .replace(/^(https?)(?::\/*|\/\/)/i, '$1://');
  return text === '' || /^[a-z][a-z\d+.-]*:\/\//i.test(text) ? text : `https://${text.replace(/^\/\//, '')}`;
}

export function parseUrl(field: string, input: string): string {
  const url = normalizeUrl(input);
  if (/\s/.test(url)) throw new InputError(field, ' contains a space. Remove it, or write it as %20.');
  // The URL parser would read the first segment of a bare path as the hostname.
  if (!URL.canParse(url) || url.includes(':///'))
    throw new InputError(field, ' must be an address like https://example.com/webhooks.');
  return url;
}

/** Accepts a point or a comma as the decimal separator. Returns `null` for an empty input. */
export function parseDecimal(field: string, input: string): number | null {
  const text = trimPasted(input.normalize('NFKC'));
  if (text === '') return null;
  if (/^[1-9]\d{0,2},\d{3}$/.test(text))
    throw new InputError(
      field,
      ` is ambiguous. Write ${text.replace(',', '')} or ${text.replace(',', '.')}.`,
    );
  if (!/^(?:\d+[.,]?|\d*[.,]\d+)$/.test(text))
    throw new InputError(field, ' must be a positive number with no unit, like 10 or 2.5.');
  return Number(text.replace(',', '.'));
}

/** Also accepts the typographic quotes that a document or a phone's keyboard substitutes. */
export function parseJsonObject(field: string, input: string): Record<string, unknown> {
  const text = trimPasted(input);
  const value = parseJson(text) ?? parseJson(text.replaceAll(/[“”]/g, '"').replaceAll('\u00a0', ' '));
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    throw new InputError(field, ' must be a JSON object, with double quotes around names and text.');
  return value as Record<string, unknown>;
}
