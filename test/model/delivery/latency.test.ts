import * as fc from 'fast-check';
import { getLatencyBucket, computePercentile } from '../../../src/model/delivery/latency.js';
import { expectProperty } from '../../support/properties.js';

test('a percentile is within 5% of the exact one, apart from rounding', () => {
  const durations = fc.array(fc.integer({ min: 1, max: 60_000 }), {
    minLength: 1,
    maxLength: 300,
    size: 'max',
  });
  return expectProperty(
    fc.property(durations, fc.constantFrom(0.5, 0.95, 0.99), (unsorted, quantile) => {
      const sorted = unsorted.toSorted((a, b) => a - b);
      const buckets = [...Map.groupBy(sorted, getLatencyBucket)].map(([bucket, { length }]) => ({
        bucket,
        count: length,
      }));
      const exact = sorted[Math.ceil(quantile * sorted.length) - 1]!;
      expect(Math.abs(computePercentile(buckets, quantile) - exact)).toBeLessThanOrEqual(exact * 0.05 + 0.5);
    }),
  );
});
