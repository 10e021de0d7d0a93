import { randomUUID } from 'node:crypto';

const UUID = /^[\da-f]{8}-[\da-f]{4}-[\da-f]{4}-[\da-f]{4}-[\da-f]{12}$/;
const MAX_TIMESTAMP_MS = 2 ** 48 - 1;
const MAX_COUNTER = 0xfff;
/** In a UUID's text, the variant and the 62 random bits start here. */
const RANDOM_PART_INDEX = 18;

let lastTimestampMs = 0;
let counter = 0;
let timePrefix = '';

/**
 * Returns a UUIDv7 with a 12-bit counter (RFC 9562, section 6.2). Ids sort in the order in which this process generated
 * them, so lists can page by id alone. `crypto.randomUUIDv7()` does not keep that order within a millisecond, and the
 * `uuid` package makes one unbuffered random call for each id, which costs 5% of a delivery's CPU time.
 */
export function generateUuid(): string {
  const now = Date.now();
  if (now > lastTimestampMs || ++counter > MAX_COUNTER) {
    lastTimestampMs = Math.max(now, lastTimestampMs + 1);
    counter = 0;
    timePrefix = formatTimePrefix(lastTimestampMs);
  }
  return `${timePrefix}-7${counter.toString(16).padStart(3, '0')}${randomUUID().slice(RANDOM_PART_INDEX)}`;
}

export function isUuid(value: unknown): value is string {
  return typeof value === 'string' && UUID.test(value);
}

export function getUuidTime(id: string): Date {
  return new Date(Number.parseInt(id.slice(0, 8) + id.slice(9, 13), 16));
}

/** Returns a UUID that sorts before every id generated at `ms` or later, and after every earlier id. */
export function getFirstUuidAt(ms: number): string {
  return `${formatTimePrefix(Math.min(ms, MAX_TIMESTAMP_MS))}-0000-0000-000000000000`;
}

function formatTimePrefix(ms: number): string {
  const hex = ms.toString(16).padStart(12, '0');
  return `${hex.slice(0, 8)}-${hex.slice(8)}`;
}
