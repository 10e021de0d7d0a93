import { jest } from '@jest/globals';
import * as fc from 'fast-check';
import { ReadyQueueSet } from '../../../src/engine/dispatch/ready-queue-set.js';
import { expectProperty } from '../../support/properties.js';

const onClaimable = jest.fn();
const acceptAll = () => true;

describe('ReadyQueueSet', () => {
  /** Queue 12 belongs to tenant 1. */
  const createQueue = (key: number) => ({ key, tenantId: String(Math.floor(key / 10)) });
  const listKeys = (queues) => queues.map(({ key }) => key);
  function createReadyQueues(...keys: number[]): ReadyQueueSet {
    const readyQueues = new ReadyQueueSet(onClaimable);
    for (const key of keys) readyQueues.markReady(createQueue(key));
    return readyQueues;
  }
  afterEach(() => jest.useRealTimers());

  test('takes queues round-robin by tenant, and skips those that are not accepted', () => {
    const readyQueues = createReadyQueues(10, 11, 12, 13, 20, 21, 30, 40);
    expect(
      listKeys(
        readyQueues.takeForClaim(
          4,
          (tenantId) => tenantId !== '3',
          ({ key }) => key !== 10,
        ),
      ),
    ).toEqual([11, 20, 40, 12]);
    readyQueues.unblock(10);
    expect(listKeys(readyQueues.takeForClaim(10, acceptAll, acceptAll))).toEqual([30, 21, 13, 10]);
    expect(readyQueues.hasClaimableQueues).toBe(false);
  });

  test('never loses a queue that is marked ready during its claim, and never returns a queue twice', async () => {
    const step = fc.record({
      action: fc.constantFrom('report', 'take', 'finish'),
      key: fc.constantFrom(10, 11, 20, 21, 30),
      count: fc.nat(3),
    });
    await expectProperty(
      fc.property(fc.array(step, { maxLength: 100, size: 'max' }), (steps) => {
        const readyQueues = new ReadyQueueSet(onClaimable);
        const unclaimed = new Set<number>();
        const claiming = new Map();
        const finish = (key, nextClaimInMs) => {
          readyQueues.completeClaim(claiming.get(key), nextClaimInMs);
          claiming.delete(key);
          if (nextClaimInMs !== null) unclaimed.add(key);
        };
        for (const { action, key, count } of steps) {
          if (action === 'report') {
            readyQueues.markReady(createQueue(key));
            unclaimed.add(key);
          }
          if (action === 'finish' && claiming.has(key)) finish(key, count % 2 ? 0 : null);
          for (const queue of action === 'take'
            ? readyQueues.takeForClaim(count, acceptAll, acceptAll)
            : []) {
            if (claiming.has(queue.key) || !unclaimed.delete(queue.key)) return false;
            claiming.set(queue.key, queue);
          }
        }
        for (const key of claiming.keys()) finish(key, null);
        expect(new Set(listKeys(readyQueues.takeForClaim(100, acceptAll, acceptAll)))).toEqual(unclaimed);
        return steps.every(({ key }) => readyQueues.has(key) === unclaimed.has(key));
      }),
    );
  });

  test('delays a queue for at most one second, and leaves no timer after skipDelays', () => {
    jest.useFakeTimers();
    const readyQueues = createReadyQueues(10, 20, 30);
    const [short, long, last] = readyQueues.takeForClaim(3, acceptAll, acceptAll);
    onClaimable.mockClear();
    readyQueues.completeClaim(short, 100);
    readyQueues.completeClaim(long, 3_600_000);
    const listClaimableAfter = (ms) => (
      jest.advanceTimersByTime(ms),
      listKeys(readyQueues.takeForClaim(3, acceptAll, acceptAll))
    );
    expect([listClaimableAfter(99), listClaimableAfter(1), listClaimableAfter(900)]).toEqual([
      [],
      [10],
      [20],
    ]);
    expect(onClaimable).toHaveBeenCalledTimes(2);
    readyQueues.completeClaim(last, 500);
    readyQueues.skipDelays();
    expect(jest.getTimerCount()).toBe(0);
  });
});
