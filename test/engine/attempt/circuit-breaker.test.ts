import {
  acme,
  createTestApp,
  waitUntil,
  createJobEvent,
  describeEachStore,
  type TestStore,
} from '../../support/app.js';
import { createDeferredResponse } from '../../support/deferred-response.js';
import { enqueueEvents } from '../../support/deliveries.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { HOUR_MS, RETRY_IN_AN_HOUR } from '../../support/fixtures.js';
import { listDeliveryIds } from '../../support/received-requests.js';
import { waitForDeliveryCount, waitUntilHeld, waitUntilNonePending } from '../../support/store-queries.js';

async function createAppWithBreaker(store: TestStore, probeMs: number, fields = {}) {
  const testApp = await createAppWithEndpoint(store, {
    circuitBreaker: { failures: 2, probeMs },
    registration: fields,
  });
  const getPauseReason = async () => (await testApp.manager.registration(acme, 'billing'))!.pauseReason;
  const waitForPauseReason = (reason: string | null) =>
    waitUntil(async () => expect(await getPauseReason()).toBe(reason));
  /** Fails one delivery until the breaker opens, and returns the delivery's id. */
  async function openBreaker() {
    testApp.receiver.handler = 503;
    const [id] = await enqueueEvents(testApp.manager, 1);
    await waitForPauseReason('failing');
    return id!;
  }
  return { ...testApp, getPauseReason, waitForPauseReason, openBreaker };
}

describeEachStore('the circuit breaker', (createStore) => {
  test('is disabled by default, including for a 410', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore());
    receiver.respondWith(410);
    receiver.handler = 500;
    await enqueueEvents(manager, 20);
    await waitForDeliveryCount(store, `state = 'dead'`, 20);
    expect((await manager.registration(acme, 'billing'))!.paused).toBe(false);
  });

  test('opens after exactly circuitBreaker.failures consecutive retryable failures', async () => {
    const { manager, receiver, getPauseReason } = await createAppWithBreaker(createStore(), HOUR_MS, {
      retryPolicy: RETRY_IN_AN_HOUR,
    });
    for (const response of [500, 200, 429, 404, 'reset'] as const) {
      receiver.handler = response;
      await manager.dispatch(acme, createJobEvent());
      expect(await getPauseReason()).toBeNull();
    }
    receiver.handler = 302;
    await manager.dispatch(acme, createJobEvent());
    expect(await getPauseReason()).toBe('failing');
  });

  test('does not count the retries of a delivery once a newer delivery has succeeded', async () => {
    const { manager, receiver, store, getPauseReason } = await createAppWithBreaker(createStore(), HOUR_MS, {
      retryPolicy: { maxAttempts: 6, baseDelayMs: 0, maxDelayMs: 0 },
    });
    const newerDeliveryStored = Promise.withResolvers<number>();
    receiver.handler = ({ json }) => (json.job_id === 'poison' ? newerDeliveryStored.promise : 200);
    await manager.enqueue(acme, createJobEvent({ jobId: 'poison' }));
    expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
    newerDeliveryStored.resolve(500);
    await waitForDeliveryCount(store, `state = 'dead'`, 1);
    expect(await getPauseReason()).toBeNull();

    await manager.dispatch(acme, createJobEvent({ jobId: 'poison' }));
    expect(await getPauseReason()).toBe('failing');
  });

  test('counts the failures of all instances together', async () => {
    const { manager, receiver, store, getPauseReason } = await createAppWithBreaker(createStore(), HOUR_MS, {
      retryPolicy: RETRY_IN_AN_HOUR,
    });
    const otherApp = await createTestApp({
      ...store.options,
      circuitBreaker: { failures: 2, probeMs: HOUR_MS },
    });
    receiver.handler = 500;
    await Promise.all([
      manager.dispatch(acme, createJobEvent()),
      otherApp.manager.dispatch(acme, createJobEvent()),
    ]);
    expect(await getPauseReason()).toBe('failing');
  });

  test('probes with one delivery every probeMs, consumes no attempt, and closes after a success', async () => {
    const probeMs = 100;
    const { manager, delivery, receiver, store, openBreaker, waitForPauseReason } =
      await createAppWithBreaker(createStore(), probeMs);
    await createTestApp({ ...store.options, circuitBreaker: { failures: 2, probeMs } });
    const startedAt = Date.now();
    await openBreaker();
    await receiver.waitForRequests(2 + 4);
    await enqueueEvents(manager, 20);
    const requests = await receiver.waitForRequests(2 + 8);
    expect(requests.length - 2).toBeLessThanOrEqual((Date.now() - startedAt) / probeMs);
    expect(await delivery.deadLetterSummary(acme)).toEqual([]);

    receiver.handler = 200;
    await waitForPauseReason(null);
    await waitForDeliveryCount(store, `state = 'succeeded'`, 21);
  });

  test('is not kept open by one payload that always fails', async () => {
    const { manager, receiver, store, openBreaker } = await createAppWithBreaker(createStore(), 30);
    const poisonDeliveryId = await openBreaker();
    await enqueueEvents(manager, 3);
    receiver.handler = ({ json }) => (json.delivery_id === poisonDeliveryId ? 500 : 200);
    await waitForDeliveryCount(store, `state = 'succeeded'`, 3);
    expect(new Set(listDeliveryIds(receiver.requests)).size).toBe(4);
  });

  test('probes with a new event after all earlier deliveries were dead-lettered', async () => {
    const { manager, receiver, store, openBreaker, waitForPauseReason } = await createAppWithBreaker(
      createStore(),
      30,
      {
        retryPolicy: { maxAttempts: 2, baseDelayMs: 1, maxDelayMs: 1 },
      },
    );
    await openBreaker();
    await waitUntilNonePending(store);
    receiver.handler = 200;
    const [id] = await enqueueEvents(manager, 1);
    await waitForPauseReason(null);
    expect(listDeliveryIds(receiver.requests).at(-1)).toBe(id);
  });

  test('continues probing after a restart, even without the circuitBreaker option', async () => {
    const { receiver, store, openBreaker, close } = await createAppWithBreaker(createStore(), 200);
    await openBreaker();
    await close();
    receiver.handler = 200;
    const { manager } = await createTestApp(store.options);
    await waitForDeliveryCount(store, `state = 'succeeded'`, 1);
    expect((await manager.registration(acme, 'billing'))!.paused).toBe(false);
  });

  test('continues probing a registration that was unregistered and registered again', async () => {
    const { manager, receiver, store, openBreaker, waitForPauseReason } = await createAppWithBreaker(
      createStore(),
      30,
    );
    await openBreaker();
    await manager.unregister(acme, 'billing');
    await waitUntil(async () =>
      expect(await store.query('select next_check_at from webhook_registrations')).toEqual([
        { next_check_at: null },
      ]),
    );
    receiver.handler = 200;
    await manager.register(acme, { id: 'billing', url: receiver.url });
    const [id] = await enqueueEvents(manager, 1);
    await waitForPauseReason(null);
    expect(listDeliveryIds(receiver.requests).at(-1)).toBe(id);
  });

  test('a manual resume closes the breaker and resets the failure count', async () => {
    const { manager, receiver, store, openBreaker, getPauseReason } = await createAppWithBreaker(
      createStore(),
      HOUR_MS,
    );
    await openBreaker();
    await manager.resume(acme, 'billing');
    await waitUntilNonePending(store);
    expect(receiver.requests).toHaveLength(3);
    expect(await getPauseReason()).toBeNull();
  });

  test('a 410 pauses the registration with the reason gone, and no probe is sent', async () => {
    const { manager, delivery, receiver, store, getPauseReason } = await createAppWithBreaker(
      createStore(),
      1,
    );
    receiver.respondWith(410);
    await manager.dispatch(acme, createJobEvent());
    expect(await getPauseReason()).toBe('gone');
    expect(await delivery.deadLetterSummary(acme)).toMatchObject([{ reason: 'rejected', httpStatus: 410 }]);
    await enqueueEvents(manager, 3);
    await waitUntilHeld(store, 3);
    expect(receiver.requests).toHaveLength(1);
    await manager.resume(acme, 'billing');
    await receiver.waitForRequests(4);
  });

  test('a 410 response to a probe stops the probing', async () => {
    const { manager, receiver, store, openBreaker, waitForPauseReason } = await createAppWithBreaker(
      createStore(),
      30,
    );
    await openBreaker();
    receiver.handler = 410;
    await waitForPauseReason('gone');
    receiver.handler = 200;
    const ids = await enqueueEvents(manager, 3);
    await waitUntilHeld(store, 3);
    expect(listDeliveryIds(receiver.requests).filter((id) => ids.includes(id))).toEqual([]);
  });

  test.each([200, 410, 500])(
    'a manual pause takes precedence over a %d response to a probe',
    async (status) => {
      const { manager, receiver, store, openBreaker, getPauseReason } = await createAppWithBreaker(
        createStore(),
        30,
      );
      const response = createDeferredResponse();
      receiver.respondWith(503, 503, response.handler);
      const id = await openBreaker();
      await receiver.waitForRequests(3);
      await manager.pause(acme, 'billing');
      response.release(status);
      await waitForDeliveryCount(store, `id = '${id}' and total_attempt_count = 3`, 1);
      expect(await getPauseReason()).toBe('manual');
      await enqueueEvents(manager, 2);
      await waitUntilHeld(store, status === 500 ? 3 : 2);
      expect(receiver.requests).toHaveLength(3);
    },
  );
});
