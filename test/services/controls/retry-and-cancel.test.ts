import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { SCAN_WINDOW_SIZE } from '../../../src/store/operations/pending-batches.js';
import {
  acme,
  createJobEvent,
  createPostgresStore,
  createTestApp,
  describeEachStore,
  describePostgres,
  globex,
  registerCleanup,
  waitUntil,
} from '../../support/app.js';
import { runChildApp } from '../../support/child-app.js';
import { seedDeliveries, SLOW_RETRIES } from '../../support/controls.js';
import { createDeferredResponse } from '../../support/deferred-response.js';
import { enqueueDelivery, enqueueEvents, expectDelivery } from '../../support/deliveries.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { expectWebhookError, getErrorCode } from '../../support/errors.js';
import { HOUR_MS } from '../../support/fixtures.js';
import { interceptStoreCalls } from '../../support/overrides.js';
import { listDeliveryIds, listEventNumbers } from '../../support/received-requests.js';
import { countRows, waitForDeliveryCount, waitUntilNonePending } from '../../support/store-queries.js';

const BILLING = { registrationId: 'billing' };
const ORDERED = { registration: { ordered: true }, retryPolicy: SLOW_RETRIES };

describeEachStore('retryDeliveries', (createStore) => {
  async function createAppWithRetries(count: number) {
    const testApp = await createAppWithEndpoint(createStore(), { retryPolicy: SLOW_RETRIES });
    testApp.receiver.handler = 500;
    const ids = await enqueueEvents(testApp.manager, count);
    await waitForDeliveryCount(testApp.store, `phase = 'waiting'`, count);
    testApp.receiver.handler = 200;
    return { ...testApp, ids };
  }

  test('sends the matching retries now as their next attempt, from a process that is no worker', async () => {
    const testApp = await createAppWithRetries(2);
    const { ids, store } = testApp;
    const { delivery } = await createTestApp({ ...store.options, worker: false });
    expect(await delivery.retryDeliveries(globex, { deliveryId: ids[0] })).toBe(0);
    expect(await delivery.retryDeliveries(acme, { jobId: 'job-0' })).toBe(1);
    await expectDelivery(testApp, ids[0]!, { state: 'succeeded', attemptCount: 2 });
    await expectDelivery(testApp, ids[1]!, { state: 'pending', attemptCount: 1, waitingFor: 'retry' });
  });

  test('uses an attempt, so the last one makes a dead letter', async () => {
    const testApp = await createAppWithRetries(1);
    testApp.receiver.handler = 500;
    for (const expected of [
      { waitingFor: 'retry', attemptCount: 2 },
      { reason: 'exhausted', attemptCount: 3 },
    ]) {
      expect(await testApp.delivery.retryDeliveries(acme, BILLING)).toBe(1);
      await expectDelivery(testApp, testApp.ids[0]!, expected);
    }
  });

  test('concurrent calls in two processes count and send each retry once', async () => {
    const { delivery, store, receiver } = await createAppWithRetries(30);
    const replica = await createTestApp(store.options);
    const counts = await Promise.all(
      [delivery, replica.delivery].map((service) => service.retryDeliveries(acme, BILLING)),
    );
    expect(counts[0]! + counts[1]!).toBe(30);
    await waitUntilNonePending(store);
    expect(receiver.requests).toHaveLength(60);
  });

  test('does not affect an attempt in flight or a deliverAt', async () => {
    const { delivery, manager, receiver } = await createAppWithRetries(1);
    const response = createDeferredResponse();
    receiver.handler = response.handler;
    await manager.enqueue(acme, createJobEvent({ deliverAt: new Date(Date.now() + HOUR_MS) }));
    expect(await delivery.retryDeliveries(acme, BILLING)).toBe(1);
    await receiver.waitForRequests(2);
    expect(await delivery.retryDeliveries(acme, BILLING)).toBe(0);
    response.release(200);
  });

  test('a retry of a paused endpoint is sent after the resume, and one of an unregistered endpoint never', async () => {
    const { delivery, manager, receiver, store } = await createAppWithRetries(2);
    await manager.pause(acme, 'billing');
    expect(await delivery.retryDeliveries(acme, { jobId: 'job-0' })).toBe(1);
    await waitForDeliveryCount(store, `phase = 'held'`, 1);
    expect(receiver.requests).toHaveLength(2);
    await manager.resume(acme, 'billing');
    await waitForDeliveryCount(store, `state = 'succeeded'`, 1);
    await manager.unregister(acme, 'billing');
    expect(await delivery.retryDeliveries(acme, BILLING)).toBe(0);
  });

  test('keeps the order of an ordered endpoint', async () => {
    const { delivery, manager, receiver, store } = await createAppWithEndpoint(createStore(), ORDERED);
    receiver.respondWith(500);
    const ids = await enqueueEvents(manager, 3, { jobId: 'job' });
    await waitForDeliveryCount(store, `phase = 'waiting'`, 1);
    expect(await delivery.retryDeliveries(acme, { deliveryId: ids[2] })).toBe(0);
    expect(await delivery.retryDeliveries(acme, { jobId: 'job' })).toBe(1);
    expect(listEventNumbers(await receiver.waitForRequests(4))).toEqual([0, 0, 1, 2]);
  });

  test('scans more retries than one window holds, and changes only those that match', async () => {
    const { delivery, store } = await createAppWithEndpoint(createStore(), { worker: false });
    const dueAt = Date.now() + HOUR_MS;
    const count = SCAN_WINDOW_SIZE + 1000;
    const eventType = `case when i % 2 = 0 then 'a.even' else 'a.odd' end`;
    await seedDeliveries(store, count, {
      phase: `'waiting'`,
      due_at: dueAt,
      attempts: 1,
      event_type: eventType,
    });
    expect(await delivery.retryDeliveries(acme, { eventType: 'a.even' })).toBe(count / 2);
    expect(await countRows(store, 'deliveries', `due_at = ${dueAt} and event_type = 'a.odd'`)).toBe(
      count / 2,
    );
    expect(await delivery.retryDeliveries(acme, { jobId: 'seeded' })).toBe(count / 2);
  });
});

describeEachStore('cancelDeliveries', (createStore) => {
  test('each field selects its deliveries, fields combine, and other tenants are unaffected', async () => {
    const { delivery, manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      worker: false,
    });
    await manager.register(acme, { id: 'crm', url: receiver.url });
    await manager.register(globex, { id: 'billing', url: receiver.url });
    const events = [{}, {}, { id: 'order-9' }, { jobId: 7 }, { type: 'lead.won' }, {}].map(createJobEvent);
    const enqueued = await manager.enqueueMany(acme, events);
    const otherTenant = await manager.enqueueMany(globex, events);
    const cases: [filter: object, count: number][] = [
      [{ deliveryId: otherTenant[0]!.deliveryIds[0] }, 0],
      [{ eventId: otherTenant[0]!.eventId }, 0],
      [{ registrationId: 'nobody' }, 0],
      [{ deliveryId: ` ${enqueued[0]!.deliveryIds[0]!.toUpperCase()} ` }, 1],
      [{ eventId: enqueued[1]!.eventId }, 2],
      [{ eventId: 'order-9', eventType: 'lead.*' }, 0],
      [{ eventId: 'order-9' }, 2],
      [{ jobId: 7, registrationId: 'crm' }, 1],
      [{ eventType: 'lead.*' }, 2],
      [{ eventType: 'job.completed' }, 4],
      [BILLING, 0],
    ];
    for (const [filter, count] of cases)
      expect([filter, await delivery.cancelDeliveries(acme, filter)]).toEqual([filter, count]);
    expect(await countRows(store, 'deliveries', `tenant_id = 'globex' and state = 'pending'`)).toBe(6);
  });

  test('rejects a filter that is empty, misspelled or invalid, and changes nothing', async () => {
    const testApp = await createAppWithEndpoint(createStore(), { worker: false });
    const id = await enqueueDelivery(testApp);
    const cases: [filter: any, message: RegExp][] = [
      [undefined, /is empty.*deliveryId/],
      [{}, /is empty/],
      [{ jobId: undefined }, /is empty/],
      [{ jobId: null }, /jobId/],
      [{ registrationId: '' }, /registrationId/],
      [{ deliveryId: 'abc' }, /deliveryId must be a UUID/],
      [{ ...BILLING, since: '2020-01-01' }, /"since" is not known/],
    ];
    for (const method of ['retryDeliveries', 'cancelDeliveries'] as const) {
      for (const [filter, message] of cases) {
        const error = await expectWebhookError(testApp.delivery[method](acme, filter));
        expect(error).toMatchObject({ code: 'invalid_input', message: expect.stringMatching(message) });
      }
    }
    await expectDelivery(testApp, id, { state: 'pending' });
  });

  test('cancels retries, paused deliveries and a deliverAt, keeps their history and allows a replay', async () => {
    const testApp = await createAppWithEndpoint(createStore(), { retryPolicy: SLOW_RETRIES });
    const { delivery, manager, receiver } = testApp;
    receiver.respondWith(500);
    const id = await enqueueDelivery(testApp);
    await expectDelivery(testApp, id, { waitingFor: 'retry' });
    await manager.pause(acme, 'billing');
    await enqueueDelivery(testApp);
    await enqueueDelivery(testApp, acme, { deliverAt: new Date(Date.now() + HOUR_MS) });
    expect(await delivery.cancelDeliveries(acme, BILLING)).toBe(3);
    const cancelled = {
      state: 'cancelled',
      waitingFor: null,
      nextAttemptAt: null,
      finishedAt: expect.any(Date),
    };
    await expectDelivery(testApp, id, { ...cancelled, attempts: [{ httpStatus: 500 }] });
    await manager.resume(acme, 'billing');
    await delivery.replay(acme, id);
    await waitUntilNonePending(testApp.store);
    expect(listDeliveryIds(receiver.requests)).toEqual([id, id]);
  });

  test.each([
    [500, 'cancelled'],
    [404, 'cancelled'],
    [200, 'succeeded'],
  ])('an attempt in flight that ends with %i is recorded, and its delivery is %s', async (status, state) => {
    const testApp = await createAppWithEndpoint(createStore(), ORDERED);
    const { manager, receiver, store } = testApp;
    const response = createDeferredResponse();
    receiver.respondWith(response.handler);
    const [id] = await enqueueEvents(manager, 3, { jobId: 'job' });
    await receiver.waitForRequests(1);
    const { delivery } = await createTestApp(store.options);
    expect(await delivery.cancelDeliveries(acme, { deliveryId: id })).toBe(1);
    expect(await delivery.cancelDeliveries(acme, { deliveryId: id })).toBe(0);
    await expectDelivery(testApp, id!, { state: 'cancelled' });
    expect(await getErrorCode(delivery.replay(acme, id!))).toBe('conflict');
    // The next delivery of the job must not overtake the request.
    expect(receiver.requests).toHaveLength(1);

    response.release(status);
    await expectDelivery(testApp, id!, { state, attempts: [{ httpStatus: status }] });
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests)).toEqual([0, 1, 2]);
  });

  test('a delivery whose worker crashed is not sent again, and the next one of its job is', async () => {
    const testApp = await createAppWithEndpoint(createStore(), { ...ORDERED, worker: false });
    const { delivery, manager, receiver, store } = testApp;
    receiver.respondWith('hang');
    const [id] = await enqueueEvents(manager, 2, { jobId: 'job' });
    const worker = runChildApp(() => new Promise(() => setInterval(() => undefined, 1000)), { store });
    await receiver.waitForRequests(1);
    worker.child.kill('SIGKILL');
    await expect(worker).rejects.toThrow('SIGKILL');
    expect(await delivery.cancelDeliveries(acme, { deliveryId: id })).toBe(1);
    await store.query(`update webhook_deliveries set due_at = 0 where phase = 'claimed'`);
    await createTestApp(store.options);
    await waitForDeliveryCount(store, 'phase is not null', 0);
    expect(listEventNumbers(receiver.requests)).toEqual([0, 1]);
    await expectDelivery(testApp, id!, { state: 'cancelled' });
  });

  test.each([
    ['first', 0, [0, 1, 2, 3]],
    ['third', 2, [0, 0, 1, 3]],
  ])('cancelling the %s delivery of a job keeps the order of the rest', async (_title, index, expected) => {
    const { delivery, manager, receiver, store } = await createAppWithEndpoint(createStore(), ORDERED);
    receiver.respondWith(500);
    const ids = await enqueueEvents(manager, 4, { jobId: 'job' });
    await waitForDeliveryCount(store, `phase = 'waiting'`, 1);
    await delivery.cancelDeliveries(acme, { deliveryId: ids[index] });
    await delivery.retryDeliveries(acme, BILLING);
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests)).toEqual(expected);
  });

  test('cancelling several batches of an ordered job sends none of them', async () => {
    const testApp = await createAppWithEndpoint(createStore(), ORDERED);
    const { delivery, manager, receiver, store } = testApp;
    receiver.respondWith(500);
    await enqueueEvents(manager, 1100, { jobId: 'job' });
    await waitForDeliveryCount(store, `phase in ('waiting', 'blocked')`, 1100);
    interceptStoreCalls(testApp, (operation) => operation === 'applyDeliveryControl' && sleep(50));
    expect(await delivery.cancelDeliveries(acme, { jobId: 'job' })).toBe(1100);
    expect(receiver.requests).toHaveLength(1);
  });

  test.each(['the same', 'another'])(
    'no buffered delivery starts after %s process has cancelled it',
    async (caller) => {
      const testApp = await createAppWithEndpoint(createStore(), { concurrency: { perRegistration: 4 } });
      const { manager, receiver, store } = testApp;
      const { delivery } =
        caller === 'another' ? await createTestApp({ ...store.options, worker: false }) : testApp;
      const response = createDeferredResponse();
      receiver.handler = () => (receiver.requests.length > 200 ? response.handler() : 200);
      await enqueueEvents(manager, 400);
      await receiver.waitForRequests(204);
      expect(await delivery.cancelDeliveries(acme, BILLING)).toBeGreaterThanOrEqual(200);
      expect(await countRows(store, 'deliveries', `state = 'pending'`)).toBe(0);
      response.release(200);
      await waitForDeliveryCount(store, 'phase is not null', 0);
      expect(receiver.requests).toHaveLength(204);
      expect(await countRows(store, 'deliveries', `state = 'succeeded'`)).toBe(204);
    },
  );

  test('ends the wait of a dispatch', async () => {
    const { delivery, manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      retryPolicy: SLOW_RETRIES,
    });
    receiver.handler = 500;
    const dispatched = manager.dispatch(acme, createJobEvent(), { until: 'settled' });
    await waitForDeliveryCount(store, `phase = 'waiting'`, 1);
    await delivery.cancelDeliveries(acme, BILLING);
    expect(await dispatched).toBe(0);
  });

  test('concurrent calls count each delivery once, and complete an interrupted call', async () => {
    const testApp = await createAppWithEndpoint(createStore(), { worker: false });
    const { delivery, store } = testApp;
    const count = SCAN_WINDOW_SIZE + 1200;
    await seedDeliveries(store, count, { phase: `'ready'`, due_at: 1 });
    let batchCount = 0;
    const restore = interceptStoreCalls(testApp, (operation) => {
      if (operation === 'applyDeliveryControl' && ++batchCount === 2) throw new Error('connection lost');
    });
    expect(await getErrorCode(delivery.cancelDeliveries(acme, BILLING))).toBe('store_unavailable');
    restore();
    const replica = await createTestApp({ ...store.options, worker: false });
    const counts = await Promise.all(
      [delivery, replica.delivery].map((service) => service.cancelDeliveries(acme, BILLING)),
    );
    expect(counts[0]! + counts[1]!).toBe(count - 500);
    expect(await countRows(store, 'deliveries', `state = 'cancelled'`)).toBe(count);
  });

  test('a call that races with an unregister leaves every delivery cancelled', async () => {
    const { delivery, manager, store } = await createAppWithEndpoint(createStore(), {
      ...ORDERED,
      worker: false,
    });
    await enqueueEvents(manager, 1100);
    await Promise.all([delivery.cancelDeliveries(acme, BILLING), manager.unregister(acme, 'billing')]);
    expect(await countRows(store, 'deliveries', `state = 'cancelled' and phase is null`)).toBe(1100);
  });
});

describePostgres('cancelDeliveries', (url) => {
  test('cancels a delivery that another transaction has locked, once that transaction ends', async () => {
    const store = createPostgresStore(url());
    const { delivery, manager } = await createAppWithEndpoint(store, { worker: false });
    const [id] = await enqueueEvents(manager, 3);
    const client = new pg.Client(url());
    await client.connect();
    registerCleanup(() => client.end());
    await client.query(
      `begin; select 1 from ${store.location.schema}.webhook_deliveries where id = '${id}' for update`,
    );
    const cancelled = delivery.cancelDeliveries(acme, BILLING);
    await waitUntil(async () => expect(await countRows(store, 'deliveries', `state = 'cancelled'`)).toBe(2));
    await client.query('commit');
    expect(await cancelled).toBe(3);
  });
});
