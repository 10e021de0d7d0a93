import { types } from 'node:util';
import { createInvalidInputError } from './errors.js';

/** A time: a `Date`, Unix milliseconds, or text with a time zone, such as RFC 3339. A date alone is midnight UTC. */
export type DateInput = Date | number | string;

const LAST_RFC_3339_MS = Date.UTC(10_000, 0, 1) - 1;
// URL decoding turns the plus sign of an offset into a space.
const NUMERIC_DATE =
  /^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:Z|UTC|GMT|([-+ ])(\d\d):?(\d\d)?))?$/i;
const RFC_2822_DATE =
  /^(?:[a-z]{3},? )?(?:(\d\d?) ([a-z]{3})|([a-z]{3}) (\d\d?),?) (\d{4}) \d\d:\d\d(?::\d\d)? (?:GMT|UTC|(?:GMT)?[-+]\d{4})(?: \(.*\))?$/i;

const DATE_ONLY = /^\s*\d{4}[-/]\d\d?[-/]\d\d?\s*$/;
/** A year, or a date without separators: 2027, 202701, 20270105, 202701050800 or 20270105080000. */
const COMPACT_DATE = /^20\d\d(?:[01]\d(?:[0-3]\d(?:\d{4}|\d{6})?)?)?$/;
const DAY_MS = 86_400_000;

/** Parses the inclusive start of a time range into Unix milliseconds. */
export function parseRangeStart(value: unknown, subject: string): number {
  // As milliseconds, such a number is decades from the intended date. `parseDateInput` rejects its string form.
  const isCompactDate = typeof value === 'number' && COMPACT_DATE.test(String(value));
  return parseDateInput(isCompactDate ? String(value) : value, subject);
}

/** Parses the inclusive end of a time range into Unix milliseconds. A date without a time includes that UTC day. */
export function parseRangeEnd(value: unknown, subject: string): number {
  const startMs = parseRangeStart(value, subject);
  return typeof value === 'string' && DATE_ONLY.test(value) ? startMs + DAY_MS - 1 : startMs;
}

/** Returns Unix milliseconds. Text that could mean two different times is rejected. */
export function parseDateInput(value: unknown, subject: string): number {
  const ms = types.isDate(value) ? value.getTime() : parseNumberOrText(value, subject);
  if (ms >= 0 && ms <= LAST_RFC_3339_MS) return Math.floor(ms);
  throw createInvalidInputError(
    `${subject} is not a valid, unambiguous time. Use RFC 3339 with a time zone, like 2027-01-05T08:00:00Z.`,
  );
}

function parseNumberOrText(value: unknown, subject: string): number {
  const text = typeof value === 'string' && value.length < 100 ? value.trim() : '';
  // Twelve or fourteen digits are more likely a date without its dashes than milliseconds.
  const number = /^(?:\d{9,11}|\d{13})$/.test(text) ? Number(text) : value;
  if (typeof number !== 'number') return parseNumericDate(text) ?? parseRfc2822(text) ?? NaN;
  if (number >= 1e8 && number < 1e11)
    throw createInvalidInputError(`${subject} looks like Unix seconds. Use milliseconds.`);
  return number;
}

function parseNumericDate(text: string): number | undefined {
  const [, year, month = '', day = '', time = '00:00', sign, hours = '00', minutes = '00'] =
    NUMERIC_DATE.exec(text) ?? [];
  if (year === undefined) return undefined;
  const date = `${year}-${month.padStart(2, '0')}-${day.padStart(2, '0')}`;
  return isValidCalendarDay(date, day)
    ? Date.parse(`${date}T${time}${sign === '-' ? '-' : '+'}${hours}:${minutes}`)
    : NaN;
}

function parseRfc2822(text: string): number | undefined {
  const [, leadingDay, laterMonth, month = laterMonth, day = leadingDay, year] =
    RFC_2822_DATE.exec(text) ?? [];
  return day !== undefined && isValidCalendarDay(`${day} ${month} ${year} UTC`, day)
    ? Date.parse(text)
    : undefined;
}

// Date.parse rolls 30 February over into March.
function isValidCalendarDay(date: string, day: string): boolean {
  return new Date(date).getUTCDate() === Number(day);
}
