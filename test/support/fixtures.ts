export const HOUR_MS = 3_600_000;
export const NO_RETRY = { maxAttempts: 1, baseDelayMs: 0, maxDelayMs: 0 };
/** With this retry policy, a delivery whose attempt fails stays pending until the test ends. */
export const RETRY_IN_AN_HOUR = { maxAttempts: 3, baseDelayMs: HOUR_MS, maxDelayMs: HOUR_MS };
export const SETTLED = { until: 'settled' } as const;

/** Returns the integers from 0 to `length - 1`. */
export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}
