import { setTimeout as sleep } from 'node:timers/promises';
import {
  acme,
  createJobEvent,
  createReceiver,
  createTestApp,
  describeEachStore,
  globex,
} from '../../support/app.js';
import { WebhookPayload } from '../../../src/index.js';
import { expectProgress } from '../../support/controls.js';
import { enqueueEvents } from '../../support/deliveries.js';
import { expectWebhookError, getErrorCode } from '../../support/errors.js';
import { HOUR_MS, range } from '../../support/fixtures.js';
import { interceptStoreCalls } from '../../support/overrides.js';
import { listEventNumbers } from '../../support/received-requests.js';
import { countRows, waitForDeliveryCount, waitUntilNonePending } from '../../support/store-queries.js';

const ALL_TIME = { since: '2020-01-01' };

describeEachStore('backfillEvents', (createStore) => {
  /** Stores `count` events of one job, and then registers the endpoint `late`. */
  async function createAppWithEvents(count: number, registration = {}, options = {}) {
    const store = createStore();
    const receiver = await createReceiver();
    const testApp = await createTestApp({ ...store.options, retention: { eventsMs: HOUR_MS }, ...options });
    await enqueueEvents(testApp.manager, count, { jobId: 'job' });
    await testApp.manager.register(acme, { id: 'late', url: receiver.url, ...registration });
    return { ...testApp, store, receiver };
  }

  /** The events of the registration's deliveries, in the order in which they are sent. */
  async function listQueuedEventIds(store): Promise<string[]> {
    const rows = await store.query(
      'select event_id from webhook_deliveries order by sequence_number, due_at, id',
    );
    return rows.map((row) => row.event_id);
  }

  test('sends the earlier events oldest first, reports progress and does not send them twice', async () => {
    const testApp = await createAppWithEvents(5, { ordered: true });
    const { delivery, manager, receiver } = testApp;
    await enqueueEvents(manager, 2, {}, globex);
    await manager.dispatch(acme, createJobEvent({ data: { n: 5 } }));
    expect(await delivery.backfillEvents(acme, 'late', { ...ALL_TIME, dryRun: true })).toEqual({
      replayId: null,
      count: 5,
    });
    const { replayId, count } = await delivery.backfillEvents(acme, 'late', ALL_TIME);
    expect(count).toBe(5);
    await expectProgress(testApp, replayId, { total: 5, succeeded: 5 });
    expect(listEventNumbers(receiver.requests)).toEqual([5, 0, 1, 2, 3, 4]);
    expect((await delivery.backfillEvents(acme, 'late', ALL_TIME)).count).toBe(0);
    expect((await delivery.listReplays(acme)).items).toMatchObject([
      { replayId, kind: 'backfill', filter: { registrationId: 'late' } },
    ]);
  });

  test('skips an event whose succeeded or cancelled delivery retention has deleted, and sends a deleted dead letter', async () => {
    const retention = { eventsMs: HOUR_MS, historyMs: 1000, deadLettersMs: 1000 };
    const { delivery, manager, receiver, store } = await createAppWithEvents(0, {}, { retention });
    await manager.dispatch(acme, { type: 'succeeded' });
    receiver.respondWith(400);
    await manager.dispatch(acme, { type: 'rejected' });
    await manager.enqueue(acme, { type: 'cancelled', deliverAt: new Date(Date.now() + HOUR_MS) });
    await delivery.cancelDeliveries(acme, { eventType: 'cancelled' });
    await waitForDeliveryCount(store, 'true', 0);
    expect((await delivery.backfillEvents(acme, 'late', ALL_TIME)).count).toBe(1);
    expect((await receiver.waitForRequests(3))[2]!.json.event_type).toBe('rejected');
    await manager.register(acme, { id: 'other', url: receiver.url });
    expect((await delivery.backfillEvents(acme, 'other', ALL_TIME)).count).toBe(3);
  });

  test('built bodies count towards the size of a batch', async () => {
    const formats = { large: { buildBody: () => Buffer.alloc(2 ** 20) } };
    const testApp = await createAppWithEvents(9, { format: 'large' }, { formats, worker: false });
    const deliveryCounts: number[] = [];
    interceptStoreCalls(testApp, async (name) => {
      if (name === 'backfillEvents') deliveryCounts.push(await countRows(testApp.store, 'deliveries'));
    });
    expect((await testApp.delivery.backfillEvents(acme, 'late', ALL_TIME)).count).toBe(9);
    expect(deliveryCounts).toEqual([0, 4, 8, 9]);
  });

  test("applies the registration's current patterns and filter, and since and until", async () => {
    const { delivery, manager, receiver, store } = await createAppWithEvents(0, { events: ['lead.won'] });
    const times: Date[] = [];
    for (const n of range(5)) {
      await manager.enqueueMany(
        acme,
        ['job.completed', 'job.failed'].map((type) => createJobEvent({ type, data: { n } })),
      );
      await sleep(3);
      times.push(new Date());
      await sleep(3);
    }
    await manager.update(acme, 'late', { events: ['job.failed'], filter: { 'data.n': { $ne: 2 } } });
    expect((await delivery.backfillEvents(acme, 'late', { since: times[0]!, until: times[3]! })).count).toBe(
      2,
    );
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests).sort((first, second) => first - second)).toEqual([1, 3]);
  });

  test("without eventsMs it finds other registrations' events, but none that deliver sent to one of them", async () => {
    const { delivery, manager, receiver, store } = await createAppWithEvents(0, {}, { retention: {} });
    const first = (await manager.registration(acme, 'late'))!;
    await manager.dispatch(acme, createJobEvent({ id: 'order-1', occurredAt: new Date('2026-01-01') }));
    await delivery.deliver(first, WebhookPayload.fromJobEvent(createJobEvent({ tenantId: 'acme' })));
    await manager.register(acme, { id: 'second', url: receiver.url });
    expect((await delivery.backfillEvents(acme, 'second', ALL_TIME)).count).toBe(1);
    await waitUntilNonePending(store);
    const [original, , backfilled] = receiver.requests;
    expect(backfilled!.json).toEqual({ ...original!.json, delivery_id: expect.any(String) });
    expect(backfilled!.headers['x-nextpdf-event-id']).toBe('order-1');
  });

  test('builds each body once in the format of the registration, and queues no event that the format skips', async () => {
    const builtNumbers: number[] = [];
    const buildBody = ({ data }) => (
      builtNumbers.push(data.n),
      data.n === 1 ? undefined : { number: data.n }
    );
    const formats = { acme: { buildBody, signatures: [{ scheme: 'github' }] } };
    const { delivery, receiver, store } = await createAppWithEvents(
      3,
      { format: 'acme', ordered: true },
      { formats },
    );
    expect((await delivery.backfillEvents(acme, 'late', ALL_TIME)).count).toBe(2);
    await waitUntilNonePending(store);
    expect((await delivery.backfillEvents(acme, 'late', ALL_TIME)).count).toBe(0);
    expect(receiver.requests.map(({ json }) => json)).toEqual([{ number: 0 }, { number: 2 }]);
    expect(builtNumbers).toEqual([0, 1, 2]);
  });

  test('a backfilled delivery waits for its deliverAt and for a pause', async () => {
    const { delivery, manager, history } = await createAppWithEvents(1, {
      events: ['lead.won'],
      paused: true,
    });
    await manager.enqueue(acme, createJobEvent({ deliverAt: new Date(Date.now() + HOUR_MS) }));
    await manager.update(acme, 'late', { events: [] });
    await delivery.backfillEvents(acme, 'late', ALL_TIME);
    expect((await history.list(acme)).items).toMatchObject([
      { waitingFor: 'deliver_at' },
      { waitingFor: 'pause' },
    ]);
  });

  test.each([true, false])(
    'concurrent backfills in two processes queue each event once, in order (ordered: %s)',
    async (ordered) => {
      const { delivery, store } = await createAppWithEvents(1200, { ordered }, { worker: false });
      const replica = await createTestApp({ ...store.options, worker: false });
      const results = await Promise.all(
        [delivery, replica.delivery, delivery].map((service) =>
          service.backfillEvents(acme, 'late', ALL_TIME),
        ),
      );
      expect(results.reduce((sum, { count }) => sum + count, 0)).toBe(1200);
      const events = await store.query('select id from webhook_events order by id');
      expect(await listQueuedEventIds(store)).toEqual(events.map(({ id }) => id));
    },
  );

  test('a duplicate call completes an interrupted backfill', async () => {
    const testApp = await createAppWithEvents(1200, {}, { worker: false });
    const options = { ...ALL_TIME, idempotencyKey: 'key' };
    let batchCount = 0;
    interceptStoreCalls(testApp, (operation) => {
      if (operation === 'backfillEvents' && ++batchCount === 2) throw new Error('connection lost');
    });
    expect(await getErrorCode(testApp.delivery.backfillEvents(acme, 'late', options))).toBe(
      'store_unavailable',
    );
    const completed = await testApp.delivery.backfillEvents(acme, 'late', options);
    expect(await testApp.delivery.backfillEvents(acme, 'late', options)).toEqual(completed);
    await expectProgress(testApp, completed.replayId, { total: 1200, pending: 1200 });
  });

  test('stops at an unregister, and skips an event that is erased after it was read', async () => {
    const testApp = await createAppWithEvents(0, { events: ['lead.won'] }, { worker: false });
    const { delivery, manager, store } = testApp;
    await enqueueEvents(manager, 1200);
    await manager.update(acme, 'late', { events: [] });
    const changes = [() => manager.eraseJob(acme, 'job-0'), () => manager.unregister(acme, 'late')];
    interceptStoreCalls(testApp, (operation) => operation === 'backfillEvents' && changes.shift()?.());
    const { replayId } = await delivery.backfillEvents(acme, 'late', ALL_TIME);
    await expectProgress(testApp, replayId, { total: 499, cancelled: 499 });
    expect(await countRows(store, 'deliveries')).toBe(499);
  });

  test('rejects invalid options and registrations, and stores nothing', async () => {
    const { delivery, manager, receiver, store } = await createAppWithEvents(1);
    await manager.register(acme, { id: 'removed', url: receiver.url, active: false });
    const cases: [registrationId: string, options: any, code: string, message: RegExp][] = [
      ['late', undefined, 'invalid_input', /since is required/],
      ['late', { until: new Date() }, 'invalid_input', /since is required/],
      ['late', { since: 'last week' }, 'invalid_input', /since/],
      ['late', { since: '2026-02-01', until: '2026-01-01' }, 'invalid_input', /is after until/],
      ['late', { ...ALL_TIME, dry_run: true }, 'invalid_input', /"dry_run" is not known/],
      ['absent', ALL_TIME, 'not_found', /"absent"/],
      ['removed', ALL_TIME, 'conflict', /inactive/],
    ];
    for (const [registrationId, options, code, message] of cases) {
      const error = await expectWebhookError(delivery.backfillEvents(acme, registrationId, options));
      expect(error).toMatchObject({ code, message: expect.stringMatching(message) });
    }
    expect(await getErrorCode(delivery.backfillEvents(globex, 'late', ALL_TIME))).toBe('not_found');
    expect([await countRows(store, 'deliveries'), await countRows(store, 'replays')]).toEqual([0, 0]);
  });
});
