// The UI text is English, so numbers and dates use the browser's preferred English locale.
const locale = navigator.languages.find((language) => /^en-[A-Z]{2}$/.test(language)) ?? 'en-GB';

const numberFormat = new Intl.NumberFormat(locale, { maximumFractionDigits: 1 });
const compactNumberFormat = new Intl.NumberFormat(locale, { notation: 'compact' });
const percentFormat = new Intl.NumberFormat(locale, {
  style: 'percent',
  maximumFractionDigits: 1,
  // Round down, so that one failure in 10,000 is not displayed as 100%.
  roundingMode: 'floor',
});
const timeFormat = new Intl.DateTimeFormat(locale, { timeStyle: 'short' });
const dateTimeFormat = new Intl.DateTimeFormat(locale, { dateStyle: 'medium', timeStyle: 'long' });
const dateFormat = new Intl.DateTimeFormat(locale, { dateStyle: 'medium' });
const relativeTimeFormat = new Intl.RelativeTimeFormat(locale);

export const HOUR_MS = 3_600_000;

const UNITS = [
  { name: 'day', abbreviation: 'd', ms: 24 * HOUR_MS },
  { name: 'hour', abbreviation: 'h', ms: HOUR_MS },
  { name: 'minute', abbreviation: 'min', ms: 60_000 },
  { name: 'second', abbreviation: 's', ms: 1000 },
] as const;

export const NO_VALUE = '–';

export function formatNumber(value: number): string {
  return numberFormat.format(value);
}

export function formatCompact(value: number): string {
  return compactNumberFormat.format(value);
}

export function formatCount(count: number, singular: string, plural = `${singular}s`): string {
  return `${formatNumber(count)} ${count === 1 ? singular : plural}`;
}

export function formatDeliveryCount(count: number): string {
  return formatCount(count, 'delivery', 'deliveries');
}

export function formatBytes(byteCount: number): string {
  return byteCount < 1024 ? `${byteCount}\u00a0B` : `${formatNumber(byteCount / 1024)}\u00a0KiB`;
}

export function formatPercent(ratio: number | null | undefined): string {
  return typeof ratio === 'number' ? percentFormat.format(ratio) : NO_VALUE;
}

export function formatDuration(ms: number | null | undefined): string {
  if (typeof ms !== 'number') return NO_VALUE;
  const unit = UNITS.find((candidate) => ms >= candidate.ms);
  return unit ? `${formatNumber(ms / unit.ms)}\u00a0${unit.abbreviation}` : `${Math.round(ms)}\u00a0ms`;
}

export function formatTime(time: string | number): string {
  return timeFormat.format(new Date(time));
}

export function formatDateTime(time: string): string {
  return dateTimeFormat.format(new Date(time));
}

/** Formats `time` as a time of day, with its date unless it is today. */
export function formatDeadline(time: string): string {
  const date = dateFormat.format(new Date(time));
  return date === dateFormat.format() ? formatTime(time) : `${date}, ${formatTime(time)}`;
}

export function formatRelative(time: string, now: number): string {
  const offsetMs = Date.parse(time) - now;
  if (offsetMs < 1000 && offsetMs > -10_000) return 'just now';
  const unit = UNITS.find(({ ms }) => Math.abs(offsetMs) >= ms)!;
  return relativeTimeFormat.format(Math.round(offsetMs / unit.ms), unit.name);
}
