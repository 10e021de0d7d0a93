import { jest } from '@jest/globals';
import * as fc from 'fast-check';
import { ConcurrencyLimiter } from '../../../src/engine/dispatch/concurrency-limiter.js';
import { EndpointMonitor } from '../../../src/engine/dispatch/endpoint-monitor.js';
import { ReadyQueueSet } from '../../../src/engine/dispatch/ready-queue-set.js';
import { expectProperty } from '../../support/properties.js';
import { range } from '../../support/fixtures.js';

const DEFAULTS = { total: 1024, perTenant: 128, perRegistration: 32 };
const MiB = 2 ** 20;

const TIMEOUT_MS = 15_000;
const createLimiter = (concurrency, monitor = new EndpointMonitor()) =>
  new ConcurrencyLimiter(concurrency, TIMEOUT_MS, monitor, () => {});
const createQueue = (tenant: number, index: number) => ({
  key: tenant * 10_000 + index,
  tenantId: `tenant-${tenant}`,
  responsiveness: null,
});
const limit = fc.oneof(fc.integer({ min: 1, max: 8 }), fc.integer({ min: 1, max: 300 }));
const limits = fc.record({ total: limit, perTenant: limit, perRegistration: limit });

/** Acquires slots round-robin until no queue gets another, as hanging endpoints do. Returns their number. */
function acquireAll(limiter, queues, bytes = 0): number {
  let held = 0;
  for (let growing = queues; growing.length > 0; held += growing.length)
    growing = growing.filter((queue) => limiter.tryAcquire(queue, bytes));
  return held;
}

test('no sequence of acquisitions and releases exceeds a limit or leaks a slot', async () => {
  const step = fc.record({
    tenant: fc.nat(3),
    queue: fc.nat(3),
    bytes: fc.nat(8 * MiB),
    releaseIndex: fc.option(fc.nat(), { freq: 2 }),
  });
  await expectProperty(
    fc.property(limits, fc.array(step, { maxLength: 300, size: 'max' }), (concurrency, steps) => {
      const limiter = createLimiter(concurrency);
      const held = [];
      for (const { tenant, queue: index, bytes, releaseIndex } of steps) {
        const queue = createQueue(tenant, index);
        const permit = limiter.tryAcquire(queue, bytes);
        if (permit) held.push({ ...queue, permit });
        const isWithinLimits =
          held.length <= concurrency.total &&
          held.filter(({ tenantId }) => tenantId === queue.tenantId).length <= concurrency.perTenant &&
          held.filter(({ key }) => key === queue.key).length <= concurrency.perRegistration;
        if (!isWithinLimits) return false;
        if (releaseIndex !== null)
          for (const { permit } of held.splice(releaseIndex % held.length, 1)) permit.release();
      }
      for (const { permit } of held) permit.release();
      const queues = range(4).flatMap((tenant) => range(4).map((index) => createQueue(tenant, index)));
      return acquireAll(limiter, queues, MiB) === acquireAll(createLimiter(concurrency), queues, MiB);
    }),
  );
});

test('however many slots one tenant uses, another can start a request', async () => {
  await expectProperty(
    fc.property(limits, fc.integer({ min: 1, max: 400 }), fc.nat(64 * MiB), (concurrency, queues, bytes) => {
      fc.pre(concurrency.total > 2 || (concurrency.total === 2 && queues === 1));
      const limiter = createLimiter(concurrency);
      expect(
        acquireAll(
          limiter,
          range(queues).map((index) => createQueue(0, index)),
          bytes,
        ),
      ).toBeGreaterThan(0);
      expect(limiter.tryAcquire(createQueue(1, 0), bytes)).toBeDefined();
    }),
  );
});

test.each([
  [DEFAULTS, 1, 32],
  [DEFAULTS, 1000, 128],
  [{ ...DEFAULTS, perRegistration: 5 }, 1, 5],
  [{ total: 4096, perTenant: 1024, perRegistration: 256 }, 1, 256],
  [{ ...DEFAULTS, total: 4 }, 1, 2],
])('with %j, %i queues of one tenant reach %i', (concurrency, queues, expectedSlots) => {
  expect(
    acquireAll(
      createLimiter(concurrency),
      range(queues).map((index) => createQueue(0, index)),
    ),
  ).toBe(expectedSlots);
});

describe('with endpoints that hang', () => {
  beforeEach(() => void jest.useFakeTimers());
  afterEach(() => void jest.useRealTimers());
  const RESPONSE = { durationMs: 2, failure: undefined };
  const createQueues = (tenantCount, queuesPerTenant, responsiveness) =>
    range(tenantCount * queuesPerTenant).map((index) => ({
      ...createQueue(index % tenantCount, index),
      responsiveness,
    }));

  test.each([
    [10, 10, null, 512],
    [100, 1, null, 512],
    [200, 1, 'fast', 512],
    [300, 4, 'timed_out', 256],
    [1100, 1, 'timed_out', 256],
    [1100, 1, 'slow', 768],
    [1100, 1, null, 776],
  ])(
    '%i tenants with %i endpoints of responsiveness %s use %i slots, and a responding endpoint gets 8 or more',
    (tenantCount, queuesPerTenant, responsiveness, expectedSlots) => {
      const monitor = new EndpointMonitor();
      const limiter = createLimiter(DEFAULTS, monitor);
      expect(acquireAll(limiter, createQueues(tenantCount, queuesPerTenant, responsiveness))).toBe(
        expectedSlots,
      );
      const healthy = createQueue(9999, 0);
      monitor.recordAttempt(healthy, RESPONSE);
      expect(acquireAll(limiter, [healthy])).toBeGreaterThanOrEqual(8);
    },
  );

  test('the reserve serves new deliveries only, and hanging requests cannot use it up within one timeout', () => {
    const limiter = createLimiter(DEFAULTS);
    acquireAll(limiter, createQueues(1100, 1, null));
    let reserveSlots = 8;
    for (let elapsedMs = 0; elapsedMs < TIMEOUT_MS; elapsedMs += 250) {
      jest.advanceTimersByTime(250);
      expect(limiter.tryAcquire(createQueue(2000 + elapsedMs, 0), 0, 1000)).toBeUndefined();
      const acquiredSlots = acquireAll(
        limiter,
        range(10).map((index) => createQueue(2000 + elapsedMs + index, 0)),
      );
      expect(acquiredSlots).toBeGreaterThan(0);
      reserveSlots += acquiredSlots;
    }
    expect(reserveSlots).toBeLessThanOrEqual(128);
  });

  test('one response restores the full concurrency of an endpoint that had timed out', () => {
    const monitor = new EndpointMonitor();
    const limiter = createLimiter(DEFAULTS, monitor);
    const queue = createQueue(0, 0);
    monitor.recordAttempt(queue, { durationMs: TIMEOUT_MS, failure: 'timeout' });
    expect(acquireAll(limiter, [queue])).toBe(4);
    monitor.recordAttempt(queue, RESPONSE);
    expect(acquireAll(limiter, [queue])).toBe(28);
  });

  test('after 100 connection failures an endpoint gets 8 attempts each 250 ms, until it responds', () => {
    const monitor = new EndpointMonitor();
    const limiter = createLimiter(DEFAULTS, monitor);
    const queue = createQueue(0, 0);
    for (const _ of range(100)) monitor.recordAttempt(queue, { durationMs: 0, failure: 'connection' });
    expect(acquireAll(limiter, [queue])).toBe(8);
    jest.advanceTimersByTime(250);
    expect(acquireAll(limiter, [queue])).toBe(8);
    monitor.recordAttempt(queue, RESPONSE);
    expect(acquireAll(limiter, [queue])).toBe(16);
  });

  test('for any mix of fast, slow and hanging endpoints, every queue is served and no slot leaks', () => {
    const endpoint = fc.record({ tenant: fc.nat(9), durationMs: fc.constantFrom(100, 3000, TIMEOUT_MS) });
    return expectProperty(
      fc.property(
        fc.integer({ min: 1, max: 32 }),
        fc.array(endpoint, { minLength: 1, maxLength: 24 }),
        (total, endpoints) => {
          const monitor = new EndpointMonitor();
          const readyQueues = new ReadyQueueSet(() => {});
          const limiter = new ConcurrencyLimiter(
            { ...DEFAULTS, total },
            TIMEOUT_MS,
            monitor,
            (queue) => queue && readyQueues.unblock(queue.key),
          );
          const attemptCounts = endpoints.map(() => 0);
          for (const [key, { tenant }] of endpoints.entries())
            readyQueues.markReady({ ...createQueue(tenant, 0), key });
          function startAttempt(queue) {
            const permit = limiter.tryAcquire(queue, 0, Infinity);
            if (!permit) return false;
            const { durationMs } = endpoints[queue.key];
            attemptCounts[queue.key] += 1;
            setTimeout(() => {
              monitor.recordAttempt(queue, {
                durationMs,
                failure: durationMs === TIMEOUT_MS ? 'timeout' : undefined,
              });
              permit.release();
            }, durationMs);
            return true;
          }
          // Every queue has an endless backlog, so only the scheduling order lets the others have a slot.
          const isEachServedTwice = () => attemptCounts.every((count) => count >= 2);
          for (let elapsedMs = 0; !isEachServedTwice() && elapsedMs < 400 * TIMEOUT_MS; elapsedMs += 1000) {
            for (let isClaiming = true; isClaiming;) {
              const queues = readyQueues.takeForClaim(
                limiter.freeSlots,
                (id) => limiter.hasCapacity(id),
                startAttempt,
              );
              for (const queue of queues) readyQueues.completeClaim(queue, 0);
              isClaiming = queues.length > 0;
            }
            jest.advanceTimersByTime(1000);
          }
          jest.runAllTimers();
          expect([isEachServedTwice(), limiter.freeSlots]).toEqual([true, total]);
        },
      ),
    );
  });
});

test('large payloads reach the byte limit before the slot limit, and another tenant can still start a request', () => {
  const limiter = createLimiter(DEFAULTS);
  expect(
    acquireAll(
      limiter,
      range(1000).map((index) => createQueue(index % 10, index)),
      MiB,
    ),
  ).toBeLessThanOrEqual(128);
  expect(limiter.tryAcquire(createQueue(99, 0), MiB)).toBeDefined();
});
