import {
  acme,
  createTestApp,
  waitUntil,
  globex,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../../support/app.js';
import { createDeferredResponse } from '../../support/deferred-response.js';
import { enqueueEvents } from '../../support/deliveries.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { RETRY_IN_AN_HOUR } from '../../support/fixtures.js';
import { listDeliveryIds } from '../../support/received-requests.js';
import { waitForDeliveryCount, waitUntilHeld, waitUntilNonePending } from '../../support/store-queries.js';

describeEachStore('pause and resume', (createStore) => {
  test('holds deliveries without consuming attempts, and sends each once on resume', async () => {
    const { manager, history, receiver, store } = await createAppWithEndpoint(createStore());
    expect(await manager.pause(acme, 'billing')).toMatchObject({ paused: true, pauseReason: 'manual' });
    const ids = await enqueueEvents(manager, 700);
    await waitUntilHeld(store, 700);
    expect(receiver.requests).toEqual([]);
    expect(await history.get(acme, ids[0]!)).toMatchObject({ state: 'pending', attemptCount: 0 });
    expect(await manager.activeRegistrations(acme)).toHaveLength(1);

    expect(await manager.resume(acme, 'billing')).toMatchObject({ paused: false, pauseReason: null });
    await waitUntilNonePending(store);
    expect(listDeliveryIds(receiver.requests).sort()).toEqual(ids.sort());
    expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
  });

  test('does not affect other registrations, and a dispatch counts only those', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore(), { timeoutMs: 120_000 });
    const other = await createReceiver();
    await manager.register(acme, { id: 'crm', url: other.url });
    await manager.register(globex, { id: 'billing', url: other.url });
    await manager.pause(acme, 'billing');
    expect(await manager.dispatch(acme, createJobEvent(), { until: 'settled' })).toBe(1);
    expect(await manager.dispatch(globex, createJobEvent())).toBe(1);
    expect(receiver.requests).toEqual([]);
  });

  test('holds the retry of an attempt that was in flight', async () => {
    const { manager, history, receiver, store } = await createAppWithEndpoint(createStore());
    const response = createDeferredResponse();
    receiver.respondWith(response.handler);
    const [id] = await enqueueEvents(manager, 1);
    await receiver.waitForRequests(1);
    await manager.pause(acme, 'billing');
    response.release(500);
    await waitUntilHeld(store, 1);
    expect(receiver.requests).toHaveLength(1);

    await manager.resume(acme, 'billing');
    await waitUntilNonePending(store);
    expect(await history.get(acme, id!)).toMatchObject({ state: 'succeeded', attemptCount: 2 });
  });

  test('resolves a dispatch that is waiting in another instance', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: {
        retryPolicy: RETRY_IN_AN_HOUR,
      },
    });
    const other = await createTestApp({ ...store.options, worker: false });
    receiver.handler = 500;
    const dispatched = other.manager.dispatch(acme, createJobEvent(), { until: 'settled' });
    await waitForDeliveryCount(store, `phase = 'waiting'`, 1);
    await manager.pause(acme, 'billing');
    expect(await dispatched).toBe(0);
  });

  test('persists across a restart and a register call, and an instance with worker: false can resume', async () => {
    const { manager, receiver, store, close } = await createAppWithEndpoint(createStore());
    await manager.pause(acme, 'billing');
    await enqueueEvents(manager, 3);
    await close();

    const worker = await createTestApp(store.options);
    expect((await worker.manager.register(acme, { id: 'billing', url: receiver.url })).paused).toBe(true);
    await waitUntilHeld(store, 3);
    await (await createTestApp({ ...store.options, worker: false })).manager.resume(acme, 'billing');
    await receiver.waitForRequests(3);
  });

  test('sends held deliveries to the URL that is current at the resume', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore());
    await manager.pause(acme, 'billing');
    await enqueueEvents(manager, 2);
    await waitUntilHeld(store, 2);
    await manager.update(acme, 'billing', { url: `${receiver.url}/v2` });
    await manager.resume(acme, 'billing');
    expect((await receiver.waitForRequests(2)).map(({ path }) => path)).toEqual(['/hooks/v2', '/hooks/v2']);
  });

  test('unregister cancels held deliveries, and a later resume does not restore them', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore());
    await manager.pause(acme, 'billing');
    await enqueueEvents(manager, 3);
    await waitUntilHeld(store, 3);
    await manager.unregister(acme, 'billing');
    await waitForDeliveryCount(store, `state = 'cancelled'`, 3);
    await manager.register(acme, { id: 'billing', url: receiver.url });
    await manager.resume(acme, 'billing');
    expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
    expect(receiver.requests).toHaveLength(1);
  });

  test('a delivery that a crashed worker claimed before an unregister is cancelled, not held', async () => {
    const { manager, history, receiver, store } = await createAppWithEndpoint(createStore(), {
      worker: false,
    });
    const [id] = await enqueueEvents(manager, 1);
    await store.query(`update webhook_deliveries set phase = 'claimed'`);
    await manager.unregister(acme, 'billing');
    await manager.register(acme, { id: 'billing', url: receiver.url });
    await manager.pause(acme, 'billing');
    await createTestApp(store.options);
    await waitUntilNonePending(store);
    expect(await history.get(acme, id!)).toMatchObject({ state: 'cancelled', attemptCount: 0 });
  });

  test('loses and duplicates no delivery while two instances pause and resume under load', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore());
    const other = await createTestApp(store.options);
    const ids: string[] = [];
    for (let round = 0; round < 15; round++) {
      const [enqueued] = await Promise.all([
        enqueueEvents(manager, 30),
        other.manager.pause(acme, 'billing'),
        manager.resume(acme, 'billing'),
      ]);
      ids.push(...enqueued);
    }
    await other.manager.resume(acme, 'billing');
    await waitUntilNonePending(store);
    await waitUntil(() => expect(listDeliveryIds(receiver.requests).sort()).toEqual(ids.sort()));
  });

  test.each(['pause', 'resume'] as const)("%s of another tenant's id is not_found", async (method) => {
    const { manager } = await createAppWithEndpoint(createStore());
    await expect(manager[method](globex, 'billing')).rejects.toMatchObject({ code: 'not_found' });
  });
});
