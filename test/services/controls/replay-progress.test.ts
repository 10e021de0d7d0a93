import { ALL_TENANTS } from '../../../src/index.js';
import { getFirstUuidAt } from '../../../src/model/uuid.js';
import { Store } from '../../../src/store/store.js';
import { acme, createTestApp, describeEachStore, globex, waitUntil } from '../../support/app.js';
import { expectProgress, seedDeliveries, SLOW_RETRIES } from '../../support/controls.js';
import { enqueueEvents, listDeadLetters } from '../../support/deliveries.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { expectWebhookError, getErrorCode } from '../../support/errors.js';
import { HOUR_MS } from '../../support/fixtures.js';
import { UNKNOWN_ID } from '../../support/http-app.js';
import { interceptStoreCalls } from '../../support/overrides.js';
import { countRows, waitForDeliveryCount } from '../../support/store-queries.js';

const DEAD_COLUMNS = {
  state: `'dead'`,
  failed_at: 'i',
  reason: `'rejected'`,
  dead_attempts: 1,
  dead_error: `'404'`,
};

describeEachStore('replay progress', (createStore) => {
  async function createAppWithDeadLetters(count: number, options = {}) {
    const testApp = await createAppWithEndpoint(createStore(), { retryPolicy: SLOW_RETRIES, ...options });
    testApp.receiver.handler = 404;
    const ids = await enqueueEvents(testApp.manager, count);
    await waitForDeliveryCount(testApp.store, `state = 'dead'`, count);
    testApp.receiver.handler = 200;
    return { ...testApp, ids };
  }

  test('counts each outcome of one replay, and no other delivery', async () => {
    const testApp = await createAppWithDeadLetters(5);
    const { delivery, manager, receiver, ids } = testApp;
    await manager.pause(acme, 'billing');
    const { replayId, count } = await delivery.startReplay(acme);
    await enqueueEvents(manager, 3, { jobId: 'new' });
    expect(count).toBe(5);
    await expectProgress(testApp, replayId, { total: 5, pending: 5 });

    await delivery.cancelDeliveries(acme, { deliveryId: ids[4] });
    receiver.handler = ({ json }) => [200, 200, 500, 404][json.data.n]!;
    await manager.resume(acme, 'billing');
    await expectProgress(testApp, replayId, { total: 5, succeeded: 2, retrying: 1, dead: 1, cancelled: 1 });
  });

  test('keeps its outcomes when its deliveries are replayed again, cleared or erased', async () => {
    const testApp = await createAppWithDeadLetters(6);
    const { delivery, manager, receiver, ids } = testApp;
    receiver.handler = ({ json }) => [200, 200, 404, 404, 404, 500][json.data.n]!;
    const first = await delivery.startReplay(acme);
    await expectProgress(testApp, first.replayId, { total: 6, succeeded: 2, dead: 3, retrying: 1 });

    receiver.handler = 200;
    await delivery.replay(acme, ids[0]!);
    await manager.eraseJob(acme, 'job-1');
    await delivery.clearDeadLetters(acme, { jobId: 'job-2' });
    const second = await delivery.startReplay(acme);
    await manager.eraseJob(acme, 'job-5');
    await expectProgress(testApp, second.replayId, { total: 2, succeeded: 2 });
    await expectProgress(testApp, first.replayId, { total: 6, succeeded: 2, dead: 3, cancelled: 1 });
  });

  test('keeps its outcomes when retention deletes its deliveries', async () => {
    const testApp = await createAppWithDeadLetters(3, { retention: { historyMs: 1 } });
    const { replayId } = await testApp.delivery.startReplay(acme);
    await waitForDeliveryCount(testApp.store, 'true', 0);
    await expectProgress(testApp, replayId, { total: 3, succeeded: 3 });
  });

  test('retention deletes an old replay once none of its deliveries is pending', async () => {
    const { delivery, manager, store, app } = await createAppWithDeadLetters(1);
    await manager.pause(acme, 'billing');
    await delivery.startReplay(acme);
    const oldId = getFirstUuidAt(Date.now() - 8 * 24 * HOUR_MS);
    await store.query(`update webhook_replays set id = '${oldId}'`);
    await store.query(`update webhook_deliveries set replay_id = '${oldId}'`);
    const countAfterRetention = async () => {
      await app.get(Store).operations.deleteExpiredRows({ historyMs: HOUR_MS });
      return countRows(store, 'replays');
    };
    expect(await countAfterRetention()).toBe(1);
    await delivery.cancelDeliveries(acme, { registrationId: 'billing' });
    expect(await countAfterRetention()).toBe(0);
  });

  test('an unregister counts as cancelled, and erasing the tenant deletes the replay', async () => {
    const testApp = await createAppWithDeadLetters(2);
    const { delivery, manager } = testApp;
    await manager.pause(acme, 'billing');
    const { replayId } = await delivery.startReplay(acme);
    await manager.unregister(acme, 'billing');
    await expectProgress(testApp, replayId, { total: 2, cancelled: 2 });
    await manager.eraseTenant(acme);
    expect(await getErrorCode(delivery.getReplayProgress(acme, replayId))).toBe('not_found');
  });

  test('a replay of one dead letter sends nothing if that dead letter has changed', async () => {
    const testApp = await createAppWithDeadLetters(2);
    const { delivery, receiver, store } = testApp;
    const [{ deliveryId, failedAt }] = await listDeadLetters(testApp);
    const filter = { deliveryId, until: failedAt };
    expect((await delivery.startReplay(globex, filter)).count).toBe(0);
    receiver.handler = 404;
    expect((await delivery.startReplay(acme, filter)).count).toBe(1);
    await waitForDeliveryCount(store, `state = 'dead'`, 2);
    expect((await delivery.startReplay(acme, filter)).count).toBe(0);
    expect(receiver.requests).toHaveLength(3);
  });

  test('a duplicate call returns the first replay, even if its deliveries have failed again', async () => {
    const testApp = await createAppWithDeadLetters(3);
    const { delivery, receiver } = testApp;
    receiver.handler = 404;
    const options = { idempotencyKey: 'incident-7' };
    const first = await delivery.startReplay(acme, {}, options);
    await expectProgress(testApp, first.replayId, { total: 3, dead: 3 });
    expect(await delivery.startReplay(acme, {}, options)).toEqual(first);
    expect(await listDeadLetters(testApp)).toHaveLength(3);
    expect((await delivery.startReplay(globex, {}, options)).replayId).not.toBe(first.replayId);
    expect(await expectWebhookError(delivery.startReplay(acme, { jobId: 'job-1' }, options))).toMatchObject({
      code: 'conflict',
      message: expect.stringContaining('"incident-7"'),
    });
  });

  test('duplicate calls in two processes complete an interrupted replay', async () => {
    const testApp = await createAppWithEndpoint(createStore(), { worker: false });
    const { delivery, store } = testApp;
    await seedDeliveries(store, 1700, DEAD_COLUMNS);
    const options = { idempotencyKey: 'key' };
    let batchCount = 0;
    const restore = interceptStoreCalls(testApp, (operation) => {
      if (operation === 'replayDeadLetters' && ++batchCount === 2) throw new Error('connection lost');
    });
    expect(await getErrorCode(delivery.startReplay(acme, {}, options))).toBe('store_unavailable');
    restore();
    const [interrupted] = (await delivery.listReplays(acme)).items;
    expect(interrupted).toMatchObject({ isFullyQueued: false, total: 500, pending: 500 });

    const replica = await createTestApp({ ...store.options, worker: false });
    const results = await Promise.all(
      [delivery, replica.delivery].map((service) => service.startReplay(acme, {}, options)),
    );
    const expected = { replayId: interrupted!.replayId, count: 1700 };
    expect(results).toEqual([expected, expected]);
    expect((await delivery.listReplays(acme)).items).toMatchObject([
      { isFullyQueued: true, total: 1700, pending: 1700 },
    ]);
  });

  test('two concurrent replays divide the dead letters, and no count is wrong while they are sent', async () => {
    const testApp = await createAppWithEndpoint(createStore(), { retention: { historyMs: 1 } });
    const { delivery, store, receiver } = testApp;
    await seedDeliveries(store, 1100, DEAD_COLUMNS);
    const replica = await createTestApp(store.options);
    const replays = await Promise.all([delivery.startReplay(acme), replica.delivery.startReplay(acme)]);
    expect(replays[0].count + replays[1].count).toBe(1100);
    const cancelledCounts = new Set<number>();
    for (const { replayId, count } of replays) {
      await waitUntil(async () => {
        const progress = await delivery.getReplayProgress(acme, replayId);
        cancelledCounts.add(progress.cancelled);
        expect(progress).toMatchObject({ total: count, succeeded: count });
      });
    }
    expect([...cancelledCounts]).toEqual([0]);
    expect(receiver.requests).toHaveLength(1100);
  });

  test('lists replays newest first with their cause, and shows a tenant only its own', async () => {
    const { delivery } = await createAppWithDeadLetters(3);
    const filter = { registrationId: 'billing', reason: 'rejected', httpStatus: 404 } as const;
    const first = await delivery.startReplay(acme, { ...filter, jobId: 'job-0' });
    const second = await delivery.startReplay(acme, { jobId: 'job-1' });
    const third = await delivery.startReplay(ALL_TENANTS);
    await delivery.startReplay(acme);
    expect(await delivery.startReplay(acme, {}, { dryRun: true })).toEqual({ replayId: null, count: 0 });

    const page = await delivery.listReplays(acme, { limit: 1 });
    expect(page.items).toMatchObject([
      { replayId: second.replayId, kind: 'replay', tenantId: 'acme', total: 1 },
    ]);
    const lastPage = await delivery.listReplays(acme, { cursor: page.nextCursor });
    expect(lastPage.items.map((item) => [item.replayId, item.filter])).toEqual([[first.replayId, filter]]);
    expect((await delivery.listReplays(ALL_TENANTS)).items).toHaveLength(3);
    expect((await delivery.listReplays(globex)).items).toEqual([]);
    expect(await delivery.getReplayProgress(ALL_TENANTS, ` ${first.replayId.toUpperCase()} `)).toMatchObject({
      total: 1,
    });
    const unknownIds = [
      [globex, first.replayId],
      [acme, third.replayId],
      [acme, UNKNOWN_ID],
      [acme, 'nonsense'],
    ] as const;
    for (const [tenant, replayId] of unknownIds)
      expect(await getErrorCode(delivery.getReplayProgress(tenant, replayId))).toBe('not_found');
  });
});
