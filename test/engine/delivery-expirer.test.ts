import { setTimeout as sleep } from 'node:timers/promises';
import { EngineEvents } from '../../src/engine/engine-events.js';
import type { WebhookAlert } from '../../src/index.js';
import { SCAN_WINDOW_SIZE } from '../../src/store/operations/pending-batches.js';
import {
  acme,
  createTestApp,
  describeEachStore,
  waitUntil,
  type TestApp,
  type TestStore,
} from '../support/app.js';
import { seedDeliveries, SLOW_RETRIES } from '../support/controls.js';
import { createDeferredResponse } from '../support/deferred-response.js';
import { enqueueDelivery, enqueueEvents, expectDelivery, listDeadLetters } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { HOUR_MS } from '../support/fixtures.js';
import { listEventNumbers } from '../support/received-requests.js';
import {
  countRows,
  waitForDeliveryCount,
  waitUntilHeld,
  waitUntilNonePending,
} from '../support/store-queries.js';

const EXPIRED = { state: 'dead', reason: 'expired' };

function recordAlerts({ app }: TestApp, alerts: WebhookAlert[] = []): WebhookAlert[] {
  app.get(EngineEvents).on('alert', (alert) => alert.kind === 'dead-letter' && alerts.push(alert));
  return alerts;
}

/** Makes the deliveries that match `condition` two hours older. */
function ageDeliveries(store: TestStore, condition = 'true') {
  return store.query(
    `update webhook_deliveries set queued_at = queued_at - ${2 * HOUR_MS} where ${condition}`,
  );
}

describeEachStore('retention.pendingMs', (createStore) => {
  test('paused deliveries become dead letters, each with one alert across two workers', async () => {
    const options = { retention: { pendingMs: 200 } };
    const testApp = await createAppWithEndpoint(createStore(), {
      ...options,
      registration: { paused: true },
    });
    const alerts = recordAlerts(
      await createTestApp({ ...testApp.store.options, ...options }),
      recordAlerts(testApp),
    );
    const ids = await enqueueEvents(testApp.manager, 20);
    await waitUntil(() => expect(alerts.map(({ deliveryId }) => deliveryId!).sort()).toEqual(ids));
    expect(alerts[0]).toMatchObject({
      cause: 'expired',
      tenantId: 'acme',
      registrationId: 'billing',
      eventType: 'job.completed',
    });
    expect((await listDeadLetters(testApp, acme, { reason: 'expired' }))[0]).toMatchObject({
      attempts: 0,
      lastHttpStatus: null,
      lastError: expect.stringContaining('retention.pendingMs'),
    });
    expect(testApp.receiver.requests).toEqual([]);
  });

  test('a scheduled retry expires, the rest of its job is sent in order, and a replay starts a new period', async () => {
    const store = createStore();
    const options = { retention: { pendingMs: HOUR_MS }, retryPolicy: SLOW_RETRIES };
    const testApp = await createAppWithEndpoint(store, { ...options, registration: { ordered: true } });
    const { manager, delivery, receiver } = testApp;
    receiver.respondWith(503);
    const [id] = await enqueueEvents(manager, 3, { jobId: 'job' });
    await waitForDeliveryCount(store, `phase = 'waiting'`, 1);
    await ageDeliveries(store, `phase = 'waiting'`);
    await createTestApp({ ...store.options, ...options });
    await waitUntilNonePending(store);
    expect(await listDeadLetters(testApp)).toMatchObject([
      { deliveryId: id, reason: 'expired', attempts: 1, lastHttpStatus: 503 },
    ]);
    await delivery.replay(acme, id!);
    await expectDelivery(testApp, id!, { state: 'succeeded' });
    expect(listEventNumbers(receiver.requests)).toEqual([0, 1, 2, 0]);
  });

  test('the time before deliverAt does not count, and an attempt in flight is not expired', async () => {
    const testApp = await createAppWithEndpoint(createStore(), { retention: { pendingMs: 100 } });
    const { manager, receiver } = testApp;
    const response = createDeferredResponse();
    receiver.handler = response.handler;
    const inFlightId = await enqueueDelivery(testApp);
    await receiver.waitForRequests(1);
    const scheduledId = await enqueueDelivery(testApp, acme, { deliverAt: new Date(Date.now() + HOUR_MS) });
    await manager.pause(acme, 'billing');
    await expectDelivery(testApp, await enqueueDelivery(testApp), EXPIRED);
    response.release(200);
    await expectDelivery(testApp, inFlightId, { state: 'succeeded' });
    await expectDelivery(testApp, scheduledId, { waitingFor: 'deliver_at' });
  });

  test.each([true, false])(
    'a worker that starts late sends no expired delivery (ordered: %s)',
    async (ordered) => {
      const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
        worker: false,
        registration: { ordered },
      });
      await enqueueEvents(manager, 30, { jobId: 'job' });
      await sleep(120);
      await createTestApp({ ...store.options, retention: { pendingMs: 100 } });
      await waitForDeliveryCount(store, `reason = 'expired'`, 30);
      expect(receiver.requests).toEqual([]);
    },
  );

  test('a resume between two periodic checks sends only the deliveries that have not expired', async () => {
    const options = { retention: { pendingMs: HOUR_MS }, registration: { paused: true } };
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), options);
    await enqueueEvents(manager, 1);
    await waitUntilHeld(store, 1);
    await seedDeliveries(store, 3, { phase: `'held'`, due_at: 1, queued_at: 1 });
    await manager.resume(acme, 'billing');
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests)).toEqual([0]);
    expect(await countRows(store, 'deliveries', `reason = 'expired'`)).toBe(3);
  });

  test('finds expired retries beyond the first window of the index', async () => {
    const { store } = await createAppWithEndpoint(createStore(), { worker: false });
    const now = Date.now();
    const queuedAt = `case when i % 10 = 0 then 1 else ${now} end`;
    await seedDeliveries(store, SCAN_WINDOW_SIZE + 1000, {
      phase: `'waiting'`,
      due_at: now + HOUR_MS,
      queued_at: queuedAt,
    });
    await createTestApp({ ...store.options, retention: { pendingMs: HOUR_MS } });
    await waitForDeliveryCount(store, 'queued_at = 1 and phase is not null', 0);
    expect(await countRows(store, 'deliveries', `reason = 'expired'`)).toBe(SCAN_WINDOW_SIZE / 10 + 100);
  });
});

test.each([0, -1, 1.5, 'soon'])('a pendingMs of %p stops the application at boot', async (pendingMs: any) => {
  await expect(createTestApp({ retention: { pendingMs } })).rejects.toThrow('pendingMs must be an integer');
});
