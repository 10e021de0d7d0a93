import { setTimeout as sleep } from 'node:timers/promises';
import { generateUuid } from '../../../src/model/uuid.js';
import { HOUR_MS } from '../../support/fixtures.js';
import { createAttemptResult, listIds, RETRY_RESULT } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

export function definePullTests({ operations, driver }: ConformanceContext): void {
  const registerQueue = (changes = {}) =>
    driver.register({ url: '', pullTokenDigest: generateUuid(), ...changes });

  test('findPullQueues returns only active registrations', async () => {
    const [active, inactive] = [await registerQueue(), await registerQueue({ active: 0 })];
    expect(
      await operations.findPullQueues([active.pullTokenDigest!, inactive.pullTokenDigest!, 'unknown']),
    ).toEqual([{ key: active.key, tenantId: 'acme', pullTokenDigest: active.pullTokenDigest }]);
  });

  test('a poll lists no pull queue, and only a consumer can claim from one', async () => {
    const [queue, pushQueue] = [await registerQueue(), await driver.register()];
    const ids = [
      ...(await driver.enqueue(queue, 2)),
      ...(await driver.enqueue(queue, 1, { phase: 'new' })),
      ...(await driver.enqueue(queue, 1, { phase: 'scheduled', deliverAt: Date.now() - 1000 })),
    ];
    expect(await driver.listReadyQueueKeys()).toEqual([]);
    expect((await driver.claimQueues([queue])).queues).toMatchObject([
      { deliveries: [], nextClaimInMs: null },
    ]);
    const rows = await driver.lease(queue);
    expect(listIds(rows).sort()).toEqual(ids.sort());

    await driver.completeAttempts(rows, RETRY_RESULT);
    expect(await driver.listReadyQueueKeys()).toEqual([]);
    await driver.completeAttempts(await driver.lease(queue));
    await operations.replayDelivery('acme', ids[0]!);
    expect(await driver.listReadyQueueKeys()).toEqual([]);
    expect(listIds(await driver.lease(queue))).toEqual([ids[0]]);

    await driver.enqueue(pushQueue);
    expect(await driver.lease(pushQueue)).toEqual([]);
  });

  test("a worker's claim removes a resumed pull queue from later polls", async () => {
    const queue = await registerQueue();
    const ids = await driver.enqueue(queue, 2);
    await operations.setPaused('acme', queue.id, true);
    expect(await operations.listLeasableQueueKeys([queue.key])).toEqual([]);
    expect(await driver.lease(queue)).toEqual([]);
    await operations.setPaused('acme', queue.id, false);
    expect(await driver.claim(queue)).toEqual([]);
    expect(await driver.listReadyQueueKeys()).toEqual([]);
    expect(listIds(await driver.lease(queue))).toEqual(ids);
  });

  test.each([2, 36])(
    'listLeasableQueueKeys finds the requested queues among %i with a backlog',
    async (backlogCount) => {
      const keys: number[] = [];
      for (let index = 0; index < 40; index++) {
        const queue = await registerQueue();
        keys.push(queue.key);
        if (index < backlogCount) await driver.enqueue(queue, 1, { phase: index === 1 ? 'new' : 'ready' });
      }
      const leasableKeys = await operations.listLeasableQueueKeys(keys.slice(1));
      expect(new Set(leasableKeys)).toEqual(new Set(keys.slice(1, backlogCount)));
      expect(await operations.listLeasableQueueKeys([])).toEqual([]);
    },
  );

  test('a poll returns an expired lease once and leaves it claimed', async () => {
    const queue = await registerQueue();
    const ids = await driver.enqueue(queue, 3);
    await driver.lease(queue, 1, 1);
    await driver.lease(queue, 1, HOUR_MS);
    await sleep(10);
    expect((await operations.pollQueues(0)).expiredLeaseIds).toEqual([ids[0]]);
    expect((await operations.pollQueues(0)).expiredLeaseIds).toEqual([]);
    const { leases, endpoints } = await operations.findLeases(ids);
    expect(leases.map((lease) => [lease.id, lease.leaseExpiresAt - lease.leasedAt <= 2])).toEqual([
      [ids[0], true],
      [ids[1], false],
    ]);
    expect(endpoints).toMatchObject([{ key: queue.key }]);
  });

  test('without mayBeStored, a duplicate result is reported as lost', async () => {
    const queue = await registerQueue();
    await driver.enqueue(queue);
    const results = (await driver.lease(queue)).map((row) => createAttemptResult(row));
    expect((await operations.completeAttempts(results, undefined, false)).states).toEqual(['succeeded']);
    expect((await operations.completeAttempts(results, undefined, false)).states).toEqual([null]);
  });

  test('a worker cancels deliveries that were inserted after their pull queue was deactivated', async () => {
    const queue = await registerQueue();
    await operations.deactivateRegistrations('acme', queue.id);
    await driver.claim(queue);
    const ids = [...(await driver.enqueue(queue)), ...(await driver.enqueue(queue, 1, { phase: 'new' }))];
    expect(await driver.listReadyQueueKeys()).toEqual([]);
    await operations.flagInactivePullQueues();
    expect(await driver.listReadyQueueKeys()).toEqual([queue.key]);
    expect(await driver.claim(queue)).toEqual([]);
    for (const id of ids) expect((await driver.getDelivery(id)).state).toBe('cancelled');
  });
}
