import { setTimeout as sleep } from 'node:timers/promises';
import { WebhookPayload } from '../../src/index.js';
import { copyStore } from '../../src/postgres.js';
import {
  acme,
  createPostgresStore,
  createSqliteStore,
  createTestApp,
  describeEachStore,
  describePostgres,
  globex,
  waitUntil,
} from '../support/app.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { getErrorCode } from '../support/errors.js';
import { HOUR_MS, range } from '../support/fixtures.js';
import { countRows, listTablesContaining, waitForDeliveryCount } from '../support/store-queries.js';

const type = 'order.paid';
const KEEP_EVENTS = { retention: { eventsMs: HOUR_MS } };

async function listAllEventIds(history, query = {}): Promise<string[]> {
  const ids: string[] = [];
  let cursor = null;
  do {
    const page = await history.listEvents(acme, { ...query, cursor, limit: 2 });
    ids.push(...page.items.map(({ eventId }) => eventId));
    cursor = page.nextCursor;
  } while (cursor);
  return ids;
}

describeEachStore('stored events', (createStore) => {
  test('without eventsMs, an event is listed once if it has deliveries', async () => {
    const { manager, delivery, history, receiver, registration } = await createAppWithEndpoint(
      createStore(),
      {
        registration: { events: [type] },
      },
    );
    await manager.register(acme, { url: `${receiver.url}/second`, events: [type] });
    const ids: string[] = [];
    for (const n of range(5)) ids.unshift((await manager.enqueue(acme, { type, data: { n } })).eventId);
    await manager.enqueue(acme, { type: 'order.viewed' });
    await delivery.deliver(registration, WebhookPayload.fromJobEvent({ ...acme, type }));
    expect(await listAllEventIds(history)).toEqual(ids);
    expect((await history.listEvents(globex)).items).toEqual([]);
  });

  test('with eventsMs, an event without a subscriber is kept and can be read by its tenant', async () => {
    const { manager, history } = await createTestApp({ ...createStore().options, ...KEEP_EVENTS });
    const fields = {
      jobId: 'job-1',
      orderingKey: 'customer-1',
      occurredAt: new Date('2020-01-01'),
      deliverAt: new Date('2020-01-02'),
    };
    const data = { total: JSON.rawJSON('9007199254740993') };
    const { eventId, deliveryIds } = await manager.enqueue(acme, { type, data, ...fields });
    expect(deliveryIds).toEqual([]);
    const record = {
      eventId,
      ...acme,
      eventType: type,
      ...fields,
      createdAt: expect.any(Date),
      dataBytes: 26,
    };
    expect(await history.listEvents(acme)).toEqual({ items: [record], nextCursor: null });
    const detail = await history.getEvent(acme, eventId.toUpperCase());
    expect(detail).toEqual({ ...record, data: { total: 2 ** 53 } });
    expect(JSON.stringify(detail)).toContain('"data":{"total":9007199254740993}');
    expect(await getErrorCode(history.getEvent(globex, eventId))).toBe('not_found');
  });

  test('pages and filters cover events that were stored with and without eventsMs', async () => {
    const plain = await createAppWithEndpoint(createStore(), { worker: false });
    const keeping = await createTestApp({ ...plain.store.options, ...KEEP_EVENTS, worker: false });
    const times: number[] = [];
    for (const n of range(12)) {
      times.push(Date.now());
      const { manager } = n % 6 < 4 ? keeping : plain;
      await manager.enqueue(acme, { id: n, type: n % 2 ? 'order.paid' : 'user.created', jobId: n % 3 });
      await sleep(3);
    }
    const listNumbers = async (query) => (await listAllEventIds(plain.history, query)).map(Number);
    expect(await listNumbers({})).toEqual(range(12).reverse());
    expect(await listNumbers({ eventType: 'order.*' })).toEqual([11, 9, 7, 5, 3, 1]);
    expect(await listNumbers({ jobId: 1 })).toEqual([10, 7, 4, 1]);
    expect(await listNumbers({ since: times[3], until: times[7]! - 1 })).toEqual([6, 5, 4, 3]);
    expect(await listNumbers({ eventId: 4 })).toEqual([4]);
    expect(await listNumbers({ eventId: 6 })).toEqual([6]);
  });

  test('an event outlives its deliveries until eventsMs has passed', async () => {
    const { manager, history, store, close } = await createAppWithEndpoint(createStore(), {
      retention: { historyMs: 1, eventsMs: HOUR_MS },
    });
    await manager.dispatch(acme, { type, id: 'kept' });
    await waitForDeliveryCount(store, 'true', 0);
    expect(await listAllEventIds(history)).toEqual(['kept']);
    await close();
    await createTestApp({ ...store.options, retention: { eventsMs: 1 } });
    await waitUntil(async () => expect(await countRows(store, 'events')).toBe(0));
  });

  test('an expired event stays until its last delivery is deleted', async () => {
    const { manager, history, receiver, store } = await createAppWithEndpoint(createStore(), {
      retention: { historyMs: 1, eventsMs: 1 },
    });
    await manager.pause(acme, 'billing');
    await manager.enqueue(acme, { type, id: 'pending' });
    await waitUntil(async () => expect(await countRows(store, 'events', 'retained = 0')).toBe(1));
    expect(await listAllEventIds(history)).toEqual(['pending']);
    await manager.resume(acme, 'billing');
    await receiver.waitForRequests(1);
    await waitUntil(async () => expect(await countRows(store, 'events')).toBe(0));
  });

  test('erasure deletes kept events, with or without deliveries, and no others', async () => {
    const { manager, history, store } = await createAppWithEndpoint(createStore(), {
      ...KEEP_EVENTS,
      worker: false,
      registration: { events: [type] },
    });
    for (const tenant of [acme, globex])
      for (const jobId of ['job-1', undefined])
        await manager.enqueueMany(tenant, [
          { type, jobId },
          ...range(600).map(() => ({ type: 'unsubscribed', jobId })),
        ]);
    await manager.eraseJob(acme, 'job-1');
    expect((await history.listEvents(acme, { jobId: 'job-1' })).items).toEqual([]);
    expect(await countRows(store, 'events')).toBe(3 * 601);
    await manager.eraseTenant(acme);
    expect(await listTablesContaining(store, 'acme')).toEqual([]);
    expect(await countRows(store, 'events')).toBe(2 * 601);
    await manager.eraseTenant(globex);
    expect(await countRows(store, 'events')).toBe(0);
  });
});

describePostgres('copyStore', (url) => {
  test('copies kept events and scheduled deliveries', async () => {
    const source = await createAppWithEndpoint(createSqliteStore(), {
      ...KEEP_EVENTS,
      registration: { events: [type] },
    });
    await source.manager.enqueue(acme, {
      type,
      id: 'later',
      orderingKey: 'k',
      deliverAt: Date.now() + HOUR_MS,
    });
    await source.manager.enqueue(acme, { type: 'unsubscribed' });
    const readLists = ({ history }) => Promise.all([history.listEvents(acme), history.list(acme)]);
    const expected = await readLists(source);
    expect(expected.map(({ items }) => items.length)).toEqual([2, 1]);
    await source.close();
    const { options } = createPostgresStore(url());
    await copyStore(source.store.options.store, options.store, { encryptionKeys: options.encryptionKeys });
    expect(await readLists(await createTestApp({ ...options, ...KEEP_EVENTS }))).toEqual(expected);
  });
});
