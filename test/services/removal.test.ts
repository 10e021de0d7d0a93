import { ALL_TENANTS } from '../../src/index.js';
import {
  acme,
  createTestApp,
  waitUntil,
  globex,
  createJobEvent,
  describeEachStore,
  type TestStore,
} from '../support/app.js';
import { createDeferredResponse } from '../support/deferred-response.js';
import { enqueueEvents } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { HOUR_MS, RETRY_IN_AN_HOUR } from '../support/fixtures.js';
import {
  countRows,
  listTablesContaining,
  waitForDeliveryCount,
  waitUntilHeld,
} from '../support/store-queries.js';

/** Stores one delivery for each lifecycle case, with the case name as its job id, then closes the application. */
async function seedDeliveries(store: TestStore) {
  const { manager, delivery, history, receiver, close } = await createAppWithEndpoint(store, {
    registration: {
      events: ['job.*'],
      retryPolicy: RETRY_IN_AN_HOUR,
    },
  });
  const dispatchJob = async (jobId: string, status: number, type = 'job.completed') => {
    receiver.respondWith(status);
    await manager.dispatch(acme, createJobEvent({ jobId, type, idempotencyKey: jobId }));
    return (await history.list(acme, { jobId })).items[0]!.deliveryId;
  };
  await manager.register(acme, {
    id: 'crm',
    url: receiver.url,
    events: ['lead.won'],
    retryPolicy: RETRY_IN_AN_HOUR,
  });
  await dispatchJob('cancelled', 500, 'lead.won');
  await manager.unregister(acme, 'crm');
  await dispatchJob('dead', 404);
  await dispatchJob('pending', 500);
  await dispatchJob('succeeded', 200);
  await delivery.markReplayed(acme, await dispatchJob('marked', 404));
  await delivery.replay(acme, await dispatchJob('replayed', 404));
  await waitForDeliveryCount(store, `state = 'succeeded'`, 2);
  const deadAgainId = await dispatchJob('dead again', 404);
  receiver.respondWith(404);
  await delivery.replay(acme, deadAgainId);
  await waitForDeliveryCount(store, `state = 'dead' and total_attempt_count = 2`, 1);
  const pendingAgainId = await dispatchJob('pending again', 200);
  receiver.respondWith(500);
  await delivery.replay(acme, pendingAgainId);
  await waitForDeliveryCount(store, `phase = 'waiting'`, 2);
  await close();
}

describeEachStore('retention', (createStore) => {
  test.each([
    [{ historyMs: 1 }, ['dead', 'dead again', 'pending', 'pending again']],
    [{ historyMs: 1, deadLettersMs: 1 }, ['pending', 'pending again']],
    [
      { historyMs: HOUR_MS, deadLettersMs: 1 },
      ['cancelled', 'marked', 'pending', 'pending again', 'replayed', 'succeeded'],
    ],
  ])('%j retains %j, and only their events and attempts', async (retention, retainedJobIds) => {
    const store = createStore();
    await seedDeliveries(store);
    const { history } = await createTestApp({ ...store.options, retention });
    await waitForDeliveryCount(store, 'true', retainedJobIds.length);
    const { items } = await history.list(acme);
    expect(items.map(({ jobId }) => jobId!).sort()).toEqual(retainedJobIds);
    expect(await countRows(store, 'events')).toBe(retainedJobIds.length);
    expect(await countRows(store, 'attempts')).toBe(items.reduce((sum, item) => sum + item.attemptCount, 0));
    await waitUntil(async () =>
      expect(await countRows(store, 'idempotency_keys')).toBe(retention.historyMs === 1 ? 0 : 8),
    );
  });

  test('is measured from when a delivery finished, and retains an event that a dead letter references', async () => {
    const historyMs = 400;
    const { manager, delivery, receiver, store } = await createAppWithEndpoint(createStore(), {
      retention: { historyMs },
    });
    await createTestApp({ ...store.options, retention: { historyMs } });
    await manager.register(acme, { id: 'crm', url: `${receiver.url}/gone` });
    receiver.handler = ({ path }) => (path.endsWith('/gone') ? 404 : 200);
    await manager.pause(acme, 'billing');
    await manager.dispatch(acme, createJobEvent({ idempotencyKey: 'as old as the event' }));
    await waitUntil(async () => expect(await countRows(store, 'idempotency_keys')).toBe(0));

    const resumedAt = Date.now();
    await manager.resume(acme, 'billing');
    await waitForDeliveryCount(store, 'true', 1);
    expect(Date.now() - resumedAt).toBeGreaterThanOrEqual(historyMs);
    const [deadLetter] = await Array.fromAsync(delivery.deadLetters(acme));
    expect(deadLetter!.payload.toArray().data).toEqual({ pages: 12 });
  });
});

describeEachStore('erasure', (createStore) => {
  test("eraseJob deletes one tenant's job in every state, with its data, responses and idempotency keys", async () => {
    const { manager, history, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: {
        retryPolicy: RETRY_IN_AN_HOUR,
      },
    });
    await manager.register(globex, { url: receiver.url });
    const createPersonalDataEvent = (idempotencyKey: string) =>
      createJobEvent({ jobId: 42, data: 'Private Person', idempotencyKey });
    for (const status of [200, 404, 500]) {
      receiver.respondWith({ status, body: 'about Private Person' });
      await manager.dispatch(acme, createPersonalDataEvent(`key-${status}`));
    }
    await manager.dispatch(acme, createJobEvent({ jobId: 43 }));
    await manager.dispatch(globex, createJobEvent({ jobId: 42 }));
    const countStoredRows = () => Promise.all(['events', 'attempts'].map((table) => countRows(store, table)));
    expect(await countStoredRows()).toEqual([5, 5]);

    await manager.eraseJob(acme, 42);
    expect(await countStoredRows()).toEqual([2, 2]);
    expect(await listTablesContaining(store, 'Private Person')).toEqual([]);
    expect((await history.list(acme)).items).toMatchObject([{ jobId: '43' }]);
    expect((await history.list(globex)).items).toMatchObject([{ jobId: '42' }]);
    expect(await manager.dispatch(acme, createPersonalDataEvent('key-404'))).toBe(1);
  });

  test.each(['eraseJob', 'eraseTenant'] as const)(
    'after %s an in-flight attempt stores no row, and its dispatch resolves',
    async (method) => {
      const { manager, receiver, store, logs, close } = await createAppWithEndpoint(createStore());
      const response = createDeferredResponse();
      receiver.respondWith(response.handler);
      const dispatched = manager.dispatch(acme, createJobEvent(), { until: 'settled' });
      await receiver.waitForRequests(1);
      await manager[method](acme, 'job-1');
      expect(await dispatched).toBe(0);
      response.release(404);
      await close();
      for (const table of ['deliveries', 'events', 'attempts']) expect(await countRows(store, table)).toBe(0);
      expect(logs).toEqual([]);
    },
  );

  test('eraseTenant empties every table, is idempotent, and lets the tenant register again', async () => {
    const store = createStore();
    await seedDeliveries(store);
    const { manager, history, receiver } = await createAppWithEndpoint(store);
    await manager.pause(acme, 'billing');
    await enqueueEvents(manager, 2);
    await waitUntilHeld(store, 2);
    await Promise.all([manager.eraseTenant(acme), manager.eraseTenant(acme)]);
    await manager.eraseTenant(acme);
    for (const table of [
      'registrations',
      'deliveries',
      'events',
      'attempts',
      'idempotency_keys',
      'hourly_stats',
    ])
      expect([table, await countRows(store, table)]).toEqual([table, 0]);

    await manager.register(acme, { id: 'billing', url: receiver.url });
    expect(await manager.dispatch(acme, createJobEvent({ idempotencyKey: 'dead' }))).toBe(1);
    expect(await history.stats(acme)).toMatchObject([{ succeeded: 1, failed: 0, deadLetters: 0 }]);
  });

  test('a missing tenant or job id erases nothing', async () => {
    const { manager, store } = await createAppWithEndpoint(createStore());
    await manager.dispatch(acme, createJobEvent());
    for (const call of [
      () => manager.eraseJob(acme, undefined as never),
      () => manager.eraseJob(acme, ''),
      () => manager.eraseTenant({} as never),
      () => manager.eraseTenant(ALL_TENANTS as never),
    ])
      await expect(call()).rejects.toMatchObject({ code: 'invalid_input' });
    await manager.eraseTenant({ tenantId: 'ACME' });
    expect(await countRows(store, 'deliveries')).toBe(1);
  });
});
