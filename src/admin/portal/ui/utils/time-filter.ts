import { HOUR_MS } from './format.js';
import { InputError } from './input.js';

/** `within` is the name of a period that ends now. In a form's draft, `since` and `until` are in local time. */
export type TimeFilter = Partial<Record<'within' | 'since' | 'until', string>>;

export const PERIODS = [
  { name: '1h', label: 'Last hour', ms: HOUR_MS },
  { name: '24h', label: 'Last 24 hours', ms: 24 * HOUR_MS },
  { name: '7d', label: 'Last 7 days', ms: 7 * 24 * HOUR_MS },
  { name: '30d', label: 'Last 30 days', ms: 30 * 24 * HOUR_MS },
];

/** A draft's value of `within` that selects `since` and `until`. */
export const CUSTOM_RANGE = 'range';

const EARLIEST_YEAR = 1971;
const MINUTE_MS = 60_000;

export function createTimeFilterDraft({ within, since, until }: TimeFilter): TimeFilter {
  return {
    within: since || until ? CUSTOM_RANGE : within,
    since: formatLocalDateTime(since),
    until: formatLocalDateTime(until),
  };
}

/** The inputs have minute precision, so `until` is extended to the end of its minute. */
export function parseTimeFilter(draft: TimeFilter): TimeFilter {
  if (draft.within !== CUSTOM_RANGE) return { within: draft.within, since: undefined, until: undefined };
  const since = parseLocalDateTime('since', draft.since, 0);
  const until = parseLocalDateTime('until', draft.until, MINUTE_MS - 1);
  if (since && until && since > until) throw new InputError('until', 'The end must not be before the start.');
  return { within: undefined, since, until };
}

/** Returns `filter` as the API takes it, with the start of its period in `since`. */
export function resolveTimeFilter<Filter extends TimeFilter>({
  within,
  ...filter
}: Filter): Omit<Filter, 'within'> {
  const period = PERIODS.find(({ name }) => name === within);
  return period ? { ...filter, since: new Date(Date.now() - period.ms).toISOString() } : filter;
}

/** Formats `timestamp` in local time, as the value of a `datetime-local` input. */
function formatLocalDateTime(timestamp = ''): string {
  const date = new Date(timestamp);
  return new Date(date.getTime() - date.getTimezoneOffset() * MINUTE_MS).toJSON()?.slice(0, 16) ?? '';
}

function parseLocalDateTime(field: string, local: string | undefined, offsetMs: number): string | undefined {
  if (!local) return undefined;
  const year = Number.parseInt(local, 10);
  if (year < EARLIEST_YEAR || year > 9998)
    throw new InputError(field, ` has the year ${year}. Enter a year like ${new Date().getFullYear()}.`);
  return new Date(Date.parse(local) + offsetMs).toISOString();
}
