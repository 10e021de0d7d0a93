import { jest } from '@jest/globals';
import pg from 'pg';
import { z } from 'zod';
import { ALL_TENANTS } from '../../src/index.js';
import { Store } from '../../src/store/store.js';
import {
  acme,
  createPostgresStore,
  createSqliteStore,
  createTestApp,
  describeEachStore,
  describePostgres,
  globex,
  registerCleanup,
  waitUntil,
} from '../support/app.js';
import { runChildApp } from '../support/child-app.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { expectWebhookError, getErrorCode } from '../support/errors.js';
import { range } from '../support/fixtures.js';
import { interceptStoreCalls } from '../support/overrides.js';
import { listEventNumbers } from '../support/received-requests.js';
import { countRows, waitForDeliveryCount } from '../support/store-queries.js';

const type = 'order.paid';
const createEvents = (count: number, getFields = (_n: number): object => ({})) =>
  range(count).map((n) => ({ type, data: { n }, ...getFields(n) }));

describeEachStore('enqueueMany', (createStore, kind) => {
  test('returns one result for each event, and an ordered endpoint receives them in order', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore(), {
      registration: { ordered: true, events: [type], filter: { 'data.n': { $ne: 7 } } },
    });
    const results = await manager.enqueueMany(acme, createEvents(20));
    const requests = await receiver.waitForRequests(19);
    expect(listEventNumbers(requests)).toEqual(range(20).toSpliced(7, 1));
    expect(results.flatMap(({ deliveryIds }) => deliveryIds)).toEqual(
      requests.map(({ json }) => json.delivery_id),
    );
    expect(results[7]).toEqual({ eventId: expect.any(String), deliveryIds: [] });
    expect(await manager.enqueueMany(acme, [])).toEqual([]);
  });

  test('keeps the order and detects duplicates across batches', async () => {
    const { manager, store } = await createAppWithEndpoint(createStore(), {
      worker: false,
      registration: { ordered: true },
    });
    const earlier = await manager.enqueue(acme, { type, id: 1500 });
    const results = await manager.enqueueMany(
      acme,
      createEvents(5001, (n) => ({ id: n % 5000 })),
    );
    expect(results[1500]).toEqual(earlier);
    expect(results[5000]).toEqual(results[0]);
    const rows = await store.query('select custom_event_id from webhook_deliveries order by sequence_number');
    expect(rows.map((row) => Number(row.custom_event_id))).toEqual([1500, ...range(5000).toSpliced(1500, 1)]);
    expect(await countRows(store, 'staged_calls')).toBe(0);
  });

  test('with ALL_TENANTS, each event goes to its own tenant', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore());
    await manager.register(globex, { url: `${receiver.url}/globex` });
    const tenantIds = ['globex', 'acme', 'unregistered', 'globex'];
    const results = await manager.enqueueMany(
      ALL_TENANTS,
      createEvents(4, (n) => ({ tenantId: tenantIds[n] })),
    );
    expect(results.map(({ deliveryIds }) => deliveryIds.length)).toEqual([1, 1, 0, 1]);
    const received = (await receiver.waitForRequests(3)).map(({ json, path }) => `${json.data.n} ${path}`);
    expect(received.sort()).toEqual(['0 /hooks/globex', '1 /hooks', '3 /hooks/globex']);
  });

  test('a store failure after the first batch stores nothing', async () => {
    const app = await createAppWithEndpoint(createStore(), { worker: false });
    const { manager, store } = app;
    await store.query(
      kind === 'sqlite'
        ? `create trigger fail before insert on webhook_staged_batches when new.batch_index = 2 begin select raise(abort, 'disk full'); end`
        : `alter table webhook_deliveries add check (job_id <> '2200')`,
    );
    expect(
      await getErrorCode(
        manager.enqueueMany(
          acme,
          createEvents(2500, (jobId) => ({ jobId })),
        ),
      ),
    ).toBe('store_unavailable');
    await store.query('update webhook_staged_calls set resume_at = 0');
    await createTestApp(store.options);
    await waitUntil(async () => expect(await countRows(store, 'staged_batches')).toBe(0));
    expect(await countRows(store, 'deliveries')).toBe(0);
    expect(await countRows(store, 'events')).toBe(0);
  });

  test('a shutdown waits for a call that is being written', async () => {
    const app = await createAppWithEndpoint(createStore(), { worker: false });
    const writeStarted = Promise.withResolvers<void>();
    interceptStoreCalls(app, (name) => /EventBatch/.test(name) && writeStarted.resolve());
    const call = app.manager.enqueueMany(acme, createEvents(2500));
    await writeStarted.promise;
    await app.close();
    expect(await call).toHaveLength(2500);
    expect(await countRows(app.store, 'deliveries')).toBe(2500);
  });
});

describe('a large enqueueMany on SQLite', () => {
  /** Calls `callback` before the second batch is inserted. */
  function interceptSecondBatch(app, callback: () => unknown) {
    let batchCount = 0;
    interceptStoreCalls(app, (name) => name === 'insertStagedBatch' && ++batchCount === 2 && callback());
  }

  /** Makes every insert after the first batch fail. */
  function failAfterFirstBatch(app) {
    let batchCount = 0;
    interceptStoreCalls(app, (name) => {
      if (name === 'insertStagedBatch' && ++batchCount > 1) throw new Error('disk full');
    });
  }

  test('lets another tenant write between its batches', async () => {
    const app = await createAppWithEndpoint(createSqliteStore(), { worker: false });
    await app.manager.register(globex, { url: app.receiver.url });
    let rowCount = 0;
    interceptSecondBatch(app, async () => {
      await app.manager.enqueue(globex, { type });
      rowCount = await countRows(app.store, 'deliveries');
    });
    await app.manager.enqueueMany(acme, createEvents(2500));
    expect(rowCount).toBe(1001);
  });

  test('retries an insert that fails after the commit, and returns the original result of a duplicate', async () => {
    const app = await createAppWithEndpoint(createSqliteStore(), { worker: false });
    const earlier = await app.manager.enqueue(acme, { type, id: 1500 });
    interceptSecondBatch(app, () => Promise.reject(new Error('disk full')));
    const results = await app.manager.enqueueMany(
      acme,
      createEvents(2500, (id) => ({ id })),
    );
    expect(results[1500]).toEqual(earlier);
    expect(await countRows(app.store, 'deliveries')).toBe(2500);
  });

  test('resolves if the store keeps failing after the commit, and a worker inserts the returned deliveries', async () => {
    const app = await createAppWithEndpoint(createSqliteStore(), {
      worker: false,
      registration: { paused: true },
    });
    failAfterFirstBatch(app);
    const results = await app.manager.enqueueMany(acme, createEvents(2500));
    expect(app.logs).toContainEqual(expect.stringContaining('a worker will insert their deliveries'));
    await createTestApp(app.store.options);
    await waitForDeliveryCount(app.store, 'true', 2500);
    const rows = await app.store.query('select id from webhook_deliveries order by id');
    expect(results.flatMap(({ deliveryIds }) => deliveryIds).sort()).toEqual(rows.map(({ id }) => id));
    expect(await countRows(app.store, 'staged_calls')).toBe(0);
  });

  test.each([
    ['stageEventBatch', 0],
    ['insertStagedBatch', 2500],
  ])('after SIGKILL during the second %s, %d deliveries are stored', async (operation, expectedCount) => {
    const { store } = await createAppWithEndpoint(createSqliteStore(), {
      worker: false,
      registration: { paused: true },
    });
    const child = runChildApp(
      async ({ manager, tenant, input }) => {
        const { backend } = manager.store;
        const { call } = backend;
        let callCount = 0;
        backend.call = (name, args) => {
          const result = call(name, args);
          if (name === input && ++callCount === 2) process.kill(process.pid, 'SIGKILL');
          return result;
        };
        await manager.enqueueMany(tenant, Array(2500).fill({ type: 'order.paid' }));
      },
      { store, options: { worker: false }, input: operation },
    );
    await expect(child).rejects.toThrow('SIGKILL');
    expect(await countRows(store, 'staged_batches')).toBeGreaterThan(0);
    await store.query('update webhook_staged_calls set resume_at = 0');
    await createTestApp(store.options);
    await waitUntil(async () => expect(await countRows(store, 'staged_calls')).toBe(0));
    expect(await countRows(store, 'deliveries')).toBe(expectedCount);
    expect(await countRows(store, 'events')).toBe(expectedCount);
  });

  test('returns the same results if a worker takes over from a slow caller', async () => {
    const app = await createAppWithEndpoint(createSqliteStore(), { registration: { paused: true } });
    const earlier = await app.manager.enqueue(acme, { type, id: 1500 });
    interceptSecondBatch(app, () => waitForDeliveryCount(app.store, 'true', 2500));
    const results = await app.manager.enqueueMany(
      acme,
      createEvents(2500, (n) => (n < 2000 ? { id: n } : {})),
    );
    expect(results[1500]).toEqual(earlier);
    const rows = await app.store.query('select id from webhook_deliveries order by id');
    expect(results.flatMap(({ deliveryIds }) => deliveryIds).sort()).toEqual(rows.map(({ id }) => id));
  });

  test('leaves nothing after an erasure if the caller has stopped', async () => {
    const app = await createAppWithEndpoint(createSqliteStore(), { worker: false });
    failAfterFirstBatch(app);
    await app.manager.enqueueMany(
      acme,
      createEvents(2500, () => ({ jobId: 'import' })),
    );
    await app.store.query('update webhook_staged_calls set resume_at = 0');
    await app.manager.eraseJob(acme, 'import');
    for (const table of ['staged_batches', 'deliveries', 'events'])
      expect(await countRows(app.store, table)).toBe(0);
  });
});

describe('the input of enqueueMany', () => {
  test.each([
    [acme, { type: '' }, 'invalid_input', 'type'],
    [acme, null, 'invalid_input', 'event'],
    [acme, { type, data: { n: 'text' } }, 'invalid_input', 'schema'],
    [acme, { type: 'job.failed', data: { pattern: /x/ } }, 'invalid_input', 'data.pattern'],
    [acme, { type: 'job.failed', data: 'x'.repeat(2 ** 20) }, 'payload_too_large', 'data'],
    [acme, { type, ...globex }, 'tenant_mismatch', 'different tenant'],
    [ALL_TENANTS, { type }, 'invalid_input', 'tenantId'],
  ])(
    'an invalid event is named by its index, and nothing is stored (%#)',
    async (scope: any, event: any, code, message) => {
      const schema = z.object({ n: z.number() }).refine(async () => true);
      const { manager, store } = await createAppWithEndpoint(createSqliteStore(), {
        events: { [type]: { schema } },
      });
      const error = await expectWebhookError(
        manager.enqueueMany(scope, [...createEvents(2, () => acme), event]),
      );
      expect(error.code).toBe(code);
      expect(error.message).toContain('events[2]');
      expect(error.message).toContain(message);
      expect(await countRows(store, 'deliveries')).toBe(0);
    },
  );

  test('a call past a limit is rejected, and nothing is stored', async () => {
    const { manager, store } = await createAppWithEndpoint();
    await expect(manager.enqueueMany(acme, { type } as any)).rejects.toThrow('must be an array');
    await expect(manager.enqueueMany(acme, Array(100_001).fill({ type }))).rejects.toThrow('at most 100,000');
    const largeEvent = { type, data: 'x'.repeat(2 ** 20 - 2) };
    await expect(manager.enqueueMany(acme, Array(129).fill(largeEvent))).rejects.toThrow(
      '128 MiB at index 128',
    );
    expect(await countRows(store, 'deliveries')).toBe(0);
  });
});

describe('built bodies', () => {
  const body = Buffer.alloc(2 ** 20);
  const options = { formats: { large: { buildBody: () => body } }, defaultFormat: 'large', worker: false };

  test('count towards the size of each batch of enqueueMany and of a broadcast', async () => {
    const { app, manager, receiver } = await createAppWithEndpoint(createSqliteStore(), options);
    for (const n of range(8)) await manager.register({ tenantId: `tenant-${n}` }, { url: receiver.url });
    const stageBatch = jest.spyOn(app.get(Store).operations as any, 'stageEventBatch');
    const insertBatches = jest.spyOn(app.get(Store).operations as any, 'insertEventBatches');
    await manager.enqueueMany(acme, createEvents(9));
    expect(stageBatch.mock.calls.map((args: any) => args[3].events.length)).toEqual([4, 4, 1]);
    await manager.broadcastEvent({ type });
    expect(insertBatches.mock.calls.map(([[batch]]: any) => batch.events.length)).toEqual([4, 4, 1]);
  });

  test('of more than 512 MiB reject an enqueueMany call, and nothing is stored', async () => {
    const { manager, store } = await createAppWithEndpoint(createSqliteStore(), options);
    const error = await expectWebhookError(manager.enqueueMany(acme, createEvents(10_000)));
    expect(error.code).toBe('payload_too_large');
    expect(error.message).toContain('512 MiB at index 512');
    expect(await countRows(store, 'staged_batches')).toBe(0);
    expect(await countRows(store, 'deliveries')).toBe(0);
  });
});

describePostgres('enqueueMany in a transaction', (url) => {
  test.each(['option', 'getCurrentTransaction'])(
    'commits and rolls back with the transaction from %s',
    async (source) => {
      const client = new pg.Client(url());
      await client.connect();
      registerCleanup(() => client.end());
      const { manager, receiver, store } = await createAppWithEndpoint(createPostgresStore(url()), {
        getCurrentTransaction: () => (source === 'option' ? undefined : client),
      });
      const options = source === 'option' ? { transaction: client } : {};
      await client.query('begin');
      await manager.enqueueMany(acme, createEvents(2500), options);
      await client.query('rollback');
      expect(await countRows(store, 'deliveries')).toBe(0);
      await expect(manager.enqueueMany(acme, createEvents(1), options)).rejects.toThrow('not open');

      await client.query('begin');
      await manager.enqueueMany(
        acme,
        createEvents(3, (id) => ({ id })),
        options,
      );
      await manager.enqueueMany(acme, [{ type, data: { n: 9 } }], { transaction: null });
      expect(listEventNumbers(await receiver.waitForRequests(1))).toEqual([9]);
      await client.query('commit');
      expect(
        listEventNumbers(await receiver.waitForRequests(4)).sort((first, second) => first - second),
      ).toEqual([0, 1, 2, 9]);
    },
  );
});

describeEachStore('broadcastEvent', (createStore) => {
  test('reaches each subscribed tenant with one event id', async () => {
    const { manager, history, receiver } = await createAppWithEndpoint(createStore());
    await manager.register(acme, { url: `${receiver.url}/second` });
    await manager.register(globex, { url: receiver.url, events: ['order.*'] });
    await manager.register({ tenantId: 'other-type' }, { url: receiver.url, events: ['user.*'] });
    await manager.register({ tenantId: 'filtered' }, { url: receiver.url, filter: { 'data.n': 2 } });
    await manager.register({ tenantId: 'inactive' }, { id: 'a', url: receiver.url });
    await manager.unregister({ tenantId: 'inactive' }, 'a');
    const { eventId, tenantCount } = await manager.broadcastEvent({ type, data: { n: 1 } });
    expect(tenantCount).toBe(2);
    const requests = await receiver.waitForRequests(3);
    expect(requests.map(({ json }): string => json.tenant_id).sort()).toEqual(['acme', 'acme', 'globex']);
    expect(await manager.broadcastEvent({ type, data: { n: 1 }, id: eventId })).toEqual({
      eventId,
      tenantCount,
    });
    expect((await history.list(ALL_TENANTS)).items.map((item) => item.eventId)).toEqual([
      eventId,
      eventId,
      eventId,
    ]);
    await expect(manager.broadcastEvent({ type, ...acme })).rejects.toThrow('Remove its tenantId');
  });

  test.each([{ id: 'notice-1' }, { idempotencyKey: 'notice-1' }])(
    'concurrent calls with %j complete an interrupted broadcast and duplicate nothing',
    async (fields) => {
      const app = await createAppWithEndpoint(createStore(), { worker: false });
      const { manager, receiver, store } = app;
      await Promise.all(
        range(520).map((n) => manager.register({ tenantId: `tenant-${n}` }, { url: receiver.url })),
      );
      let batchCount = 0;
      interceptStoreCalls(app, (name) => {
        if (name === 'insertEventBatches' && ++batchCount === 2) throw new Error('stopped');
      });
      const broadcast = () => manager.broadcastEvent({ type, ...fields });
      expect(await getErrorCode(broadcast())).toBe('store_unavailable');
      expect(await countRows(store, 'deliveries')).toBe(500);
      const [first, second] = await Promise.all([broadcast(), broadcast()]);
      expect(first).toEqual({ eventId: second.eventId, tenantCount: 521 });
      expect(await countRows(store, 'deliveries')).toBe(521);
      expect(await countRows(store, 'deliveries', `custom_event_id = '${first.eventId}'`)).toBe(521);
    },
    60_000,
  );
});
