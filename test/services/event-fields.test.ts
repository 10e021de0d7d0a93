import { ALL_TENANTS, WebhookPayload } from '../../src/index.js';
import { acme, describeEachStore, globex, waitUntil } from '../support/app.js';
import { listDeadLetters } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { expectWebhookError } from '../support/errors.js';
import { RETRY_IN_AN_HOUR } from '../support/fixtures.js';
import { listEventNumbers } from '../support/received-requests.js';
import { countRows, waitForDeliveryCount, waitUntilNonePending } from '../support/store-queries.js';

const type = 'order.paid';

describeEachStore("an event's id, jobId and orderingKey", (createStore) => {
  test('an event without a job has a null job_id on every attempt, and in its records', async () => {
    const app = await createAppWithEndpoint(createStore());
    app.receiver.respondWith(500, 404);
    const { eventId } = await app.manager.enqueue(acme, { type });
    for (const { json, headers } of await app.receiver.waitForRequests(2)) {
      expect(json.job_id).toBeNull();
      expect(headers).not.toHaveProperty('x-nextpdf-event-id');
    }
    await waitUntilNonePending(app.store);
    expect((await app.history.list(acme)).items).toMatchObject([{ eventId, jobId: null }]);
    expect(await listDeadLetters(app)).toMatchObject([
      { eventId, jobId: null, payload: { eventId, jobId: null } },
    ]);
  });

  test('a generated eventId in a filter may have upper-case letters and surrounding spaces', async () => {
    const { manager, history, delivery } = await createAppWithEndpoint(createStore(), {
      worker: false,
      retention: { eventsMs: 60_000 },
    });
    const { eventId } = await manager.enqueue(acme, { type });
    const filter = { eventId: ` ${eventId.toUpperCase()} ` };
    expect((await history.list(acme, filter)).items).toMatchObject([{ eventId }]);
    expect((await history.listEvents(acme, filter)).items).toMatchObject([{ eventId }]);
    expect(await delivery.cancelDeliveries(acme, filter)).toBe(1);
  });

  test('a given id is sent on every attempt, and is the default idempotency key', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore());
    receiver.respondWith(500);
    const first = await manager.enqueue(acme, { type, id: 42 });
    expect(first).toEqual({ eventId: '42', deliveryIds: [expect.any(String)] });
    expect(await manager.enqueue(acme, { type, id: '42' })).toEqual(first);
    expect((await receiver.waitForRequests(2)).map(({ headers }) => headers['x-nextpdf-event-id'])).toEqual([
      '42',
      '42',
    ]);
    const explicit = await manager.enqueue(acme, { type, id: '42', idempotencyKey: 'second' });
    expect(explicit.deliveryIds).not.toEqual(first.deliveryIds);
  });

  test("a duplicate returns the first call's eventId, also for a key that format 1 stored", async () => {
    const { manager, store } = await createAppWithEndpoint(createStore());
    const first = await manager.enqueue(acme, { type, idempotencyKey: 'k' });
    expect(await manager.enqueue(acme, { type, idempotencyKey: 'k' })).toEqual(first);
    await store.query('update webhook_idempotency_keys set event_id = null');
    expect(await manager.enqueue(acme, { type, idempotencyKey: 'k' })).toEqual(first);
  });

  test.each([
    ['a generated id', {}, false],
    ['a given id', { id: 'order-1' }, false],
    ['a given UUID', { id: '0192f4eb-885a-720d-a404-615314224fc2' }, false],
    ['an event of format 1', { jobId: 'job-1' }, true],
  ])("filters by %s select that event's deliveries, for its tenant only", async (_, fields, isFormat1) => {
    const app = await createAppWithEndpoint(createStore());
    const { manager, history, delivery, receiver, store } = app;
    await manager.register(acme, { url: `${receiver.url}/second` });
    receiver.handler = 404;
    await manager.enqueue(acme, { type, jobId: 'job-1' });
    const { eventId, deliveryIds } = await manager.enqueue(acme, { type, ...fields });
    await manager.enqueue(acme, { type });
    await waitUntilNonePending(store);
    if (isFormat1) await store.query('update webhook_events set tenant_id = null, job_id = null');

    const listIds = (rows) => rows.map(({ deliveryId }) => deliveryId).sort();
    for (const scope of [acme, ALL_TENANTS] as const) {
      expect(listIds((await history.list(scope, { eventId })).items)).toEqual(deliveryIds);
      expect(listIds(await listDeadLetters(app, scope, { eventId }))).toEqual(deliveryIds);
    }
    expect(await history.getEvent(acme, eventId)).toMatchObject({ eventId, eventType: type });
    expect((await history.list(globex, { eventId })).items).toEqual([]);
    expect(await listDeadLetters(app, globex, { eventId })).toEqual([]);
    expect(await delivery.replayAll(globex, { eventId })).toBe(0);
    expect(await delivery.replayAll(acme, { eventId })).toBe(2);
  });

  test('orders by orderingKey, then by jobId, and events with neither share one key', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: { ordered: true, retryPolicy: RETRY_IN_AN_HOUR },
    });
    receiver.handler = ({ json }) => (json.data.n < 10 ? 500 : 200);
    const fields = {
      1: { orderingKey: 'customer-1', jobId: 'a' },
      2: {},
      3: { jobId: 'b' },
      11: { orderingKey: 'customer-1', jobId: 'c' },
      12: {},
      13: { orderingKey: 'b' },
      21: { jobId: 'a' },
      22: { orderingKey: 'customer-2', jobId: 'b' },
    };
    for (const [n, event] of Object.entries(fields))
      await manager.enqueue(acme, { type, data: { n: Number(n) }, ...event });
    await waitForDeliveryCount(store, `phase = 'blocked'`, 3);
    const listReceived = () => listEventNumbers(receiver.requests).sort((first, second) => first - second);
    await waitUntil(() => expect(listReceived()).toEqual([1, 2, 3, 21, 22]));

    await manager.eraseJob(acme, 'a');
    await waitUntil(() => expect(listReceived()).toEqual([1, 2, 3, 11, 21, 22]));
  });

  test('retention deletes an event without a job with its last delivery', async () => {
    const { manager, store } = await createAppWithEndpoint(createStore(), { retention: { historyMs: 1 } });
    expect(await manager.dispatch(acme, { type })).toBe(1);
    await waitUntil(async () => expect(await countRows(store, 'events')).toBe(0));
  });

  test('deliver sends the id of its payload', async () => {
    const { delivery, receiver, registration } = await createAppWithEndpoint(createStore());
    await delivery.deliver(registration, WebhookPayload.fromJobEvent({ ...acme, type, id: 'order-1' }));
    expect(receiver.requests[0]!.headers['x-nextpdf-event-id']).toBe('order-1');
  });
});

test.each(['id', 'jobId', 'orderingKey'])('an empty or malformed %s is rejected', async (field) => {
  const { manager } = await createAppWithEndpoint();
  for (const value of ['', 'a\nb', 1.5, {}, 'x'.repeat(256)]) {
    const error = await expectWebhookError(manager.enqueue(acme, { type, [field]: value }));
    expect(error.message).toContain(`The event's ${field}`);
  }
});
