/** Returns the system's monotonic clock in milliseconds. Values are comparable between processes. */
export function getMonotonicMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** Uses the nearest-rank method. `quantile` is between 0 and 1. */
export function computePercentile(values: readonly number[], quantile: number): number {
  return Float64Array.from(values).sort()[Math.max(Math.ceil(quantile * values.length) - 1, 0)] ?? NaN;
}

export function computeMedian(values: readonly number[]): number {
  const sorted = Float64Array.from(values).sort();
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}

/** Returns the medians of the middle and last thirds of `series`. They are close if the series is stable. */
export function computeTailMedians(series: readonly number[]): { middle: number; last: number } {
  const third = Math.ceil(series.length / 3);
  return {
    middle: computeMedian(series.slice(-2 * third, -third)),
    last: computeMedian(series.slice(-third)),
  };
}
