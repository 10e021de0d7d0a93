import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { WebhookManager } from '../../src/index.js';
import {
  acme,
  createTestApp,
  waitUntil,
  globex,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../support/app.js';
import { createBlockingReceiver } from '../support/deferred-response.js';
import { enqueueDelivery, expectDelivery } from '../support/deliveries.js';
import { getErrorCode } from '../support/errors.js';
import { range, RETRY_IN_AN_HOUR, SETTLED } from '../support/fixtures.js';
import { interceptStoreCalls } from '../support/overrides.js';
import { listSortedDeliveryIds, expectSigned } from '../support/received-requests.js';

describeEachStore('app.close()', (createStore) => {
  test('completes the 2 in-flight attempts and leaves the 5 queued deliveries for a restart', async () => {
    const { options } = createStore();
    const receiver = await createBlockingReceiver();
    const firstApp = await createTestApp({ ...options, concurrency: { perRegistration: 2 } });
    await firstApp.manager.register(acme, { url: receiver.url });
    const ids = await Promise.all(range(7).map(() => enqueueDelivery(firstApp)));
    await receiver.waitForRequests(2);
    const closePromise = firstApp.close();
    await sleep(100);
    receiver.release(200);
    await closePromise;
    expect(receiver.requests).toHaveLength(2);
    await waitUntil(() => expect(receiver.sockets.size).toBe(0));

    const secondApp = await createTestApp(options);
    for (const id of ids) await expectDelivery(secondApp, id, { state: 'succeeded', attemptCount: 1 });
    expect(receiver.requests).toHaveLength(7);
    expect([...firstApp.logs, ...secondApp.logs]).toEqual([]);
  });

  test('aborts a hanging attempt after timeoutMs, and does not count it', async () => {
    const { options } = createStore();
    const receiver = await createReceiver({ tls: false });
    receiver.respondWith('hang');
    const retryPolicy = { ...RETRY_IN_AN_HOUR, maxAttempts: 1 };
    const firstApp = await createTestApp({ ...options, timeoutMs: 1500, retryPolicy });
    await firstApp.manager.register(acme, { url: receiver.url });
    const id = await enqueueDelivery(firstApp);
    await receiver.waitForRequests(1);
    await firstApp.close();
    await expectDelivery(await createTestApp({ ...options, retryPolicy }), id, {
      state: 'succeeded',
      attemptCount: 1,
    });
  });

  test('resolves a dispatch with the result of the in-flight attempt, without waiting for a retry', async () => {
    const [slowReceiver, failingReceiver] = [
      await createBlockingReceiver(),
      await createReceiver({ respond: 500 }),
    ];
    const { manager, close } = await createTestApp({
      ...createStore().options,
      retryPolicy: RETRY_IN_AN_HOUR,
    });
    for (const { url } of [slowReceiver, failingReceiver]) await manager.register(acme, { url });
    const dispatched = manager.dispatch(acme, createJobEvent(), SETTLED);
    await Promise.all([slowReceiver.waitForRequests(1), failingReceiver.waitForRequests(1)]);
    const closePromise = close();
    await sleep(50);
    slowReceiver.release(200);
    expect(await dispatched).toBe(1);
    await closePromise;
  });

  test('stores events that the application publishes in each of its shutdown hooks', async () => {
    const { options } = createStore();
    const hooks = ['onModuleDestroy', 'beforeApplicationShutdown', 'onApplicationShutdown'];
    @Injectable()
    class ShutdownPublisher {
      constructor(readonly manager: WebhookManager) {}
      onModuleDestroy = () => this.manager.dispatch(acme, createJobEvent({ jobId: hooks[0] }));
      beforeApplicationShutdown = () => this.manager.dispatch(acme, createJobEvent({ jobId: hooks[1] }));
      onApplicationShutdown = () => void this.manager.enqueue(acme, createJobEvent({ jobId: hooks[2] }));
    }
    @Module({ providers: [ShutdownPublisher] })
    class FeatureModule {}
    const receiver = await createReceiver();
    const firstApp = await createTestApp(options, { imports: [FeatureModule] });
    await firstApp.manager.register(acme, { url: receiver.url });
    await firstApp.close();
    await createTestApp(options);
    expect(new Set((await receiver.waitForRequests(3)).map(({ json }) => json.job_id))).toEqual(
      new Set(hooks),
    );
  });

  test('completes during continuous enqueue calls, and each acknowledged event is delivered once', async () => {
    const { options } = createStore();
    const receiver = await createReceiver({ tls: false });
    const firstApp = await createTestApp(options);
    await firstApp.manager.register(acme, { url: receiver.url });
    const acknowledgedIds: string[] = [];
    const calls: Promise<unknown>[] = [];
    const errorCodes = new Set();
    const enqueueEvent = () =>
      calls.push(
        enqueueDelivery(firstApp).then(
          (id) => acknowledgedIds.push(id),
          ({ code }) => errorCodes.add(code),
        ),
      );
    // Enqueues another event during each write, so that the queue is never empty.
    interceptStoreCalls(
      firstApp,
      (operation) => operation === 'insertEvents' && calls.length < 3000 && enqueueEvent(),
    );
    enqueueEvent();
    await receiver.waitForRequests(20);
    await firstApp.close();
    await Promise.all(calls);
    expect(errorCodes).toEqual(new Set(['store_unavailable']));

    const secondApp = await createTestApp(options);
    await receiver.waitForRequests(acknowledgedIds.length);
    await secondApp.close();
    expect(listSortedDeliveryIds(receiver)).toEqual(acknowledgedIds.sort());
  });

  test('releases the claims of a large fan-out that commits after shutdown starts', async () => {
    const store = createStore();
    const receiver = await createReceiver({ tls: false });
    const firstApp = await createTestApp(store.options);
    for (const _ of range(30)) await firstApp.manager.register(acme, { url: receiver.url });
    let closePromise: Promise<void> | undefined;
    interceptStoreCalls(firstApp, (operation) => {
      if (operation !== 'insertEvents') return undefined;
      closePromise = firstApp.close();
      return sleep(200);
    });
    await enqueueDelivery(firstApp, acme, { data: 'x'.repeat(1_000_000) });
    await closePromise;
    expect(await store.query("select id from webhook_deliveries where phase = 'claimed'")).toEqual([]);
    expect(firstApp.logs).toEqual([]);
  });

  test('makes later calls reject with store_unavailable, and can be called twice', async () => {
    const { app, manager, delivery, close } = await createTestApp(createStore().options);
    await close();
    await app.close();
    expect(await getErrorCode(manager.dispatch(acme, createJobEvent()))).toBe('store_unavailable');
    expect(await getErrorCode(manager.register(acme, { url: 'https://localhost/' }))).toBe(
      'store_unavailable',
    );
    expect(await getErrorCode(delivery.deadLetters(acme).next())).toBe('store_unavailable');
  });
});

describeEachStore('a restart', (createStore) => {
  test('preserves registrations, pending deliveries, attempts and dead letters', async () => {
    const { options } = createStore();
    const receiver = await createReceiver();
    const retryPolicy = { maxAttempts: 2, baseDelayMs: 1500, maxDelayMs: 1500 };
    const firstApp = await createTestApp({ ...options, retryPolicy });
    const headers = { 'X-Token': 'kept' };
    const { secret } = await firstApp.manager.register(acme, { id: 'billing', url: receiver.url, headers });
    await firstApp.manager.register(globex, { id: 'old', url: receiver.url, events: ['job.*'] });
    await firstApp.manager.unregister(globex, 'old');
    receiver.respondWith(404, 500);
    const deadDeliveryId = await enqueueDelivery(firstApp);
    await expectDelivery(firstApp, deadDeliveryId, { state: 'dead' });
    await firstApp.manager.dispatch(acme, createJobEvent());
    const readSnapshot = async ({ manager, delivery }) =>
      JSON.stringify([
        await manager.registrations(acme),
        await manager.registrations(globex),
        await Array.fromAsync(delivery.deadLetters(acme)),
      ]);
    const snapshot = await readSnapshot(firstApp);
    await firstApp.close();

    const secondApp = await createTestApp({ ...options, retryPolicy });
    expect(await readSnapshot(secondApp)).toBe(snapshot);
    expect(snapshot).toContain(deadDeliveryId);
    const [, failedRequest, retriedRequest] = await receiver.waitForRequests(3);
    expect(retriedRequest.body).toEqual(failedRequest.body);
    expect(retriedRequest.time - failedRequest.time).toBeGreaterThanOrEqual(1500);
    expect(retriedRequest.headers['x-token']).toBe('kept');
    expectSigned(retriedRequest, secret);
    await expectDelivery(secondApp, retriedRequest.json.delivery_id, {
      attempts: [{ httpStatus: 500 }, { httpStatus: 200 }],
    });
    await secondApp.delivery.replay(acme, deadDeliveryId);
    await expectDelivery(secondApp, deadDeliveryId, { state: 'succeeded' });
  });
});
