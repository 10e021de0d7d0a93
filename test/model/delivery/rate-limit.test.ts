import * as fc from 'fast-check';
import { RateLimit } from '../../../src/model/delivery/rate-limit.js';
import { expectProperty } from '../../support/properties.js';

const START_TIME = 1_800_000_000_000;

/** Consumes all available tokens after each of `intervals` (in ms), and returns the time of each request. */
function simulateRequestTimes(perSecond: number, intervals: number[]) {
  let [now, theoreticalArrivalTime] = [START_TIME, 0];
  return intervals.flatMap((intervalMs) => {
    now += intervalMs;
    const limit = new RateLimit(perSecond, theoreticalArrivalTime, now);
    const count = limit.available;
    limit.consume(count);
    theoreticalArrivalTime = limit.theoreticalArrivalTime;
    return Array<number>(count).fill(now);
  });
}

test('no one-second window exceeds the limit, for any claim times and 50 ms of network jitter', () => {
  const intervals = fc.array(fc.oneof(fc.nat(60), fc.constantFrom(0, 1, 49, 50, 51, 999, 5000)), {
    maxLength: 200,
    size: 'max',
  });
  return expectProperty(
    fc.property(fc.integer({ min: 1, max: 300 }), intervals, (perSecond, claimIntervals) => {
      const times = simulateRequestTimes(perSecond, claimIntervals);
      expect(times.filter((time, index) => (times[index + perSecond] ?? Infinity) - time < 1050)).toEqual([]);
    }),
  );
});

test.each([0.5, 1, 10, 1000])(
  'regular claims achieve at least 90% of a limit of %d per second',
  (perSecond) => {
    const sentCount = simulateRequestTimes(perSecond, Array(5000).fill(20)).length;
    expect(sentCount).toBeGreaterThanOrEqual(perSecond * 90);
    expect(sentCount).toBeLessThanOrEqual(perSecond * 100);
  },
);

test('a request is allowed after waitMs, and not before', () =>
  expectProperty(
    fc.property(fc.double({ min: 0.001, max: 1000, noNaN: true }), (perSecond) => {
      const limit = new RateLimit(perSecond, 0, START_TIME);
      limit.consume(limit.available);
      const getAvailableAfter = (ms: number) =>
        new RateLimit(perSecond, limit.theoreticalArrivalTime, START_TIME + ms).available;
      expect(getAvailableAfter(limit.waitMs)).toBeGreaterThan(0);
      expect(getAvailableAfter(limit.waitMs - 1)).toBe(0);
    }),
  ));

test.each([
  [1, 300],
  [5, 300],
  [100, 110],
])('at %d per second, the first request has a margin of %d ms for connecting', (perSecond, marginMs) => {
  const times = simulateRequestTimes(perSecond, [0, ...Array(2000).fill(1)]);
  expect(times[1]).toBeGreaterThan(START_TIME);
  expect(times[perSecond]! - START_TIME).toBeGreaterThanOrEqual(1000 + marginMs);
});

test('a claim that sends nothing, as in a pause, does not end the idle state', () => {
  const limit = new RateLimit(5, 0, START_TIME);
  limit.consume(0);
  expect([limit.theoreticalArrivalTime, limit.waitMs]).toEqual([0, 0]);
});

test('an increased limit takes effect immediately', () => {
  const lowLimit = new RateLimit(0.001, 0, START_TIME);
  lowLimit.consume(1);
  expect(new RateLimit(100, lowLimit.theoreticalArrivalTime, START_TIME).waitMs).toBeLessThanOrEqual(23);
});
