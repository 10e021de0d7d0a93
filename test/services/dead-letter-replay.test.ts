import { ALL_TENANTS } from '../../src/index.js';
import {
  acme,
  createTestApp,
  globex,
  createJobEvent,
  describeEachStore,
  type TestStore,
} from '../support/app.js';
import { enqueueEvents } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { listDeliveryIds } from '../support/received-requests.js';
import { waitForDeliveryCount, waitUntilNonePending } from '../support/store-queries.js';

/** Creates dead letters: three 404s and one 500 for acme's billing, one reset for acme's crm, and one 404 for globex. */
async function createAppWithDeadLetters(store: TestStore) {
  const testApp = await createAppWithEndpoint(store, { registration: { events: ['job.*'] } });
  const { manager, receiver } = testApp;
  await manager.register(acme, { id: 'crm', url: receiver.url, events: ['lead.won'] });
  await manager.register(globex, { id: 'billing', url: receiver.url });
  const createDeadLetter = (response, fields: object, tenant = acme) => {
    receiver.handler = response;
    return manager.dispatch(tenant, createJobEvent(fields), { until: 'settled' });
  };
  for (const jobId of ['a', 'b', 'c']) await createDeadLetter(404, { jobId });
  await createDeadLetter(500, { jobId: 'a', type: 'job.failed' });
  await createDeadLetter('reset', { jobId: 'd', type: 'lead.won' });
  await createDeadLetter(404, { jobId: 'a' }, globex);
  receiver.handler = 200;
  receiver.requests.length = 0;
  return testApp;
}

describeEachStore('dead letters in bulk', (createStore) => {
  test('replay with ifFinishedAt queues a delivery once for each time that it finished', async () => {
    const store = createStore();
    const { delivery, history, receiver } = await createAppWithDeadLetters(store);
    const [{ deliveryId, failedAt }] = await Array.fromAsync(delivery.deadLetters(acme, { jobId: 'b' }));
    await delivery.replay(acme, deliveryId, { ifFinishedAt: failedAt });
    await waitUntilNonePending(store);
    await expect(delivery.replay(acme, deliveryId, { ifFinishedAt: failedAt })).rejects.toMatchObject({
      code: 'conflict',
    });
    const { finishedAt } = await history.get(acme, deliveryId);
    await delivery.replay(acme, deliveryId, { ifFinishedAt: finishedAt! });
    await waitUntilNonePending(store);
    expect(receiver.requests).toHaveLength(2);
  });

  test('the summary counts by registration, reason and status, with the first and last failure time', async () => {
    const { delivery } = await createAppWithDeadLetters(createStore());
    const [last, , first] = await Array.fromAsync(delivery.deadLetters(acme, { httpStatus: 404 }));
    const summary = await delivery.deadLetterSummary(acme);
    expect(summary).toMatchObject([
      { registrationId: 'billing', reason: 'rejected', httpStatus: 404, count: 3 },
      { registrationId: 'crm', reason: 'exhausted', httpStatus: null, count: 1 },
      { registrationId: 'billing', reason: 'exhausted', httpStatus: 500, count: 1 },
    ]);
    expect(summary[0]).toMatchObject({ firstFailedAt: first!.failedAt, lastFailedAt: last!.failedAt });
    expect(await delivery.deadLetterSummary(globex)).toMatchObject([{ tenantId: 'globex', count: 1 }]);
    expect(await delivery.deadLetterSummary(ALL_TENANTS)).toHaveLength(4);
  });

  test('the list, the summary and a dry run agree on every filter, and a dry run changes nothing', async () => {
    const { delivery, receiver } = await createAppWithDeadLetters(createStore());
    const [{ failedAt }] = await Array.fromAsync(delivery.deadLetters(acme, { httpStatus: 500 }));
    const cases: [filter: object, acmeCount: number, totalCount: number][] = [
      [{ registrationId: 'billing' }, 4, 5],
      [{ registrationId: 'nobody' }, 0, 0],
      [{ eventType: 'job.completed' }, 3, 4],
      [{ jobId: 'a' }, 2, 3],
      [{ jobId: 'a', reason: 'rejected' }, 1, 2],
      [{ reason: 'exhausted' }, 2, 2],
      [{ httpStatus: null }, 1, 1],
      [{ since: failedAt }, 2, 3],
      [{ until: failedAt.toISOString() }, 4, 4],
      [{ since: failedAt, until: failedAt }, 1, 1],
      [{ replayed: true }, 0, 0],
      [{}, 5, 6],
    ];
    for (const [filter, ...expected] of cases) {
      for (const [index, scope] of ([acme, ALL_TENANTS] as const).entries()) {
        const groups = await delivery.deadLetterSummary(scope, filter);
        const counts = [
          (await Array.fromAsync(delivery.deadLetters(scope, filter))).length,
          groups.reduce((sum, { count }) => sum + count, 0),
          await delivery.replayAll(scope, filter, { dryRun: true }),
        ];
        expect({ filter, counts }).toEqual({ filter, counts: Array(3).fill(expected[index]) });
      }
    }
    expect(receiver.requests).toEqual([]);
  });

  test('replayAll replays the matching dead letters of one tenant, or of ALL_TENANTS', async () => {
    const { delivery, receiver, store } = await createAppWithDeadLetters(createStore());
    expect(await delivery.replayAll(acme, { jobId: 'a' })).toBe(2);
    await waitUntilNonePending(store);
    expect(receiver.requests).toMatchObject(Array(2).fill({ json: { tenant_id: 'acme', job_id: 'a' } }));
    expect(await Array.fromAsync(delivery.deadLetters(acme, { replayed: true }))).toHaveLength(2);
    expect(await delivery.replayAll(acme, { replayed: true })).toBe(0);
    expect(await delivery.replayAll(ALL_TENANTS)).toBe(4);
    await waitForDeliveryCount(store, `state = 'succeeded'`, 6);
  });

  test('replayAll skips dead letters that are marked as replayed or whose registration is inactive', async () => {
    const { manager, delivery, receiver } = await createAppWithDeadLetters(createStore());
    await manager.unregister(acme, 'billing');
    expect(await delivery.replayAll(acme, {}, { dryRun: true })).toBe(1);
    expect(await delivery.replayAll(acme)).toBe(1);
    await manager.register(acme, { id: 'billing', url: receiver.url });
    const [entry] = await Array.fromAsync(delivery.deadLetters(acme));
    await entry!.markReplayed();
    expect(await delivery.replayAll(acme)).toBe(3);
    expect(listDeliveryIds(await receiver.waitForRequests(4))).not.toContain(entry!.deliveryId);
  });

  test('a mistyped filter or option replays and clears nothing', async () => {
    const { delivery } = await createAppWithDeadLetters(createStore());
    for (const call of [
      () => delivery.replayAll(acme, { registration: 'crm' } as object),
      () => delivery.replayAll(acme, { dryRun: true } as object),
      () => delivery.replayAll(acme, {}, { dryrun: true } as object),
      () => delivery.replayAll(undefined as never),
      () => delivery.clearDeadLetters(acme, { registrationId: '' }),
      () => delivery.clearDeadLetters(acme, { registrationId: null } as object),
    ])
      await expect(call()).rejects.toMatchObject({ code: 'invalid_input' });
    expect(await delivery.replayAll(ALL_TENANTS, {}, { dryRun: true })).toBe(6);
  });

  test('concurrent calls in two instances replay each dead letter once', async () => {
    const { manager, delivery, receiver, store } = await createAppWithEndpoint(createStore());
    const otherApp = await createTestApp(store.options);
    receiver.handler = 404;
    const ids = await enqueueEvents(manager, 1200);
    await waitUntilNonePending(store);
    receiver.handler = 200;
    receiver.requests.length = 0;
    const counts = await Promise.all(
      [delivery, otherApp.delivery, delivery, otherApp.delivery].map((service) => service.replayAll(acme)),
    );
    expect(counts.reduce((sum, count) => sum + count)).toBe(1200);
    await waitUntilNonePending(store);
    expect(listDeliveryIds(receiver.requests).sort()).toEqual(ids.sort());
  });

  test('one call does not replay deliveries that fail again, which become unreplayed dead letters', async () => {
    const { manager, delivery, receiver, store } = await createAppWithEndpoint(createStore());
    receiver.handler = 404;
    await enqueueEvents(manager, 1100);
    await waitUntilNonePending(store);
    expect(await delivery.replayAll(acme)).toBe(1100);
    await waitUntilNonePending(store);
    expect(receiver.requests).toHaveLength(2200);
    expect(await delivery.deadLetterSummary(acme)).toMatchObject([{ count: 1100 }]);
  });

  test('pagination returns each dead letter once when all have the same failedAt', async () => {
    const { delivery, store } = await createAppWithDeadLetters(createStore());
    await store.query(`update webhook_deliveries set failed_at = ${Date.now()}`);
    const ids: string[] = [];
    let cursor: string | null = null;
    do {
      const page = await delivery.deadLetterPage(acme, {}, { cursor, limit: 2 });
      ids.push(...page.items.map(({ deliveryId }) => deliveryId));
      cursor = page.nextCursor;
    } while (cursor);
    expect([ids.length, new Set(ids).size]).toEqual([5, 5]);
  });
});
