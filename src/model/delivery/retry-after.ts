// The three date forms of RFC 9110. The last has no zone, and means GMT like the others.
const HTTP_DATE = /^[a-z]{3,9}, \d\d?[ -][a-z]{3}[ -]\d{2,4} \d\d:\d\d:\d\d (?:GMT|UTC|[-+]\d{4})$/i;
const ASCTIME = /^[a-z]{3} [a-z]{3} [ \d]?\d \d\d:\d\d:\d\d \d{4}$/i;

/** Returns the delay that a `Retry-After` header requests, or 0 for an invalid value or a past date. */
export function parseRetryAfterMs(header: string | undefined, now: number): number {
  const text = header?.trim() ?? '';
  if (/^\d+(?:\.\d+)?$/.test(text)) return Number(text) * 1000;
  const date = ASCTIME.test(text) ? `${text} GMT` : HTTP_DATE.test(text) ? text : '';
  return Math.max(Date.parse(date) - now, 0) || 0;
}
