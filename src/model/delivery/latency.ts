// Each bucket is 10% wider than the previous one, so a percentile is accurate to 5% at any scale.
const BUCKET_GROWTH_FACTOR = 1.1;

export const HOUR_MS = 3_600_000;

export function getLatencyBucket(durationMs: number): number {
  return Math.round(Math.log(Math.max(durationMs, 1)) / Math.log(BUCKET_GROWTH_FACTOR));
}

/** Returns the duration that `fraction` of the attempts did not exceed. `buckets` is in ascending order. */
export function computePercentile(
  buckets: readonly { bucket: number; count: number }[],
  fraction: number,
): number {
  let remaining = fraction * buckets.reduce((sum, { count }) => sum + count, 0);
  const percentileBucket = buckets.find(({ count }) => (remaining -= count) <= 0);
  return Math.round(BUCKET_GROWTH_FACTOR ** (percentileBucket?.bucket ?? 0));
}
