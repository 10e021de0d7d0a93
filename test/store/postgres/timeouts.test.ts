import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { postgresStore } from '../../../src/postgres.js';
import { cancelQuery } from '../../../src/store/postgres/query.js';
import { registerCleanup, waitUntil, createPostgresStore, describePostgres } from '../../support/app.js';
import { pgbouncerAvailable, startPgBouncer } from '../../support/pgbouncer.js';
import { queryOnce } from '../../support/postgres-server.js';
import { createEventBatch, StoreDriver } from '../../support/store-driver.js';

function blockEventLoop(durationMs: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);
}

describePostgres('timeouts on PostgreSQL', (url) => {
  async function openStore(options: object) {
    const store = await postgresStore(options).open();
    registerCleanup(() => store.close());
    return store;
  }

  function createPool(config: pg.PoolConfig = {}) {
    const pool = new pg.Pool({ connectionString: url(), ...config });
    registerCleanup(() => pool.end());
    return pool;
  }

  async function lockTable(table: string) {
    const client = new pg.Client(url());
    await client.connect();
    registerCleanup(() => client.end());
    await client.query(`begin; lock table ${table}`);
    return client;
  }

  const listBlockedBackends = (table: string) =>
    queryOnce(url(), 'select pid from pg_locks where not granted and relation = $1::regclass', [table]);

  // The cases share one test, because each waits for the whole query timeout.
  test('a query that times out frees its backend, while a boot waits longer for a migration', async () => {
    const { schema } = createPostgresStore(url()).location;
    const sources: object[] = [{ connectionString: url() }, { pool: createPool() }];
    if (pgbouncerAvailable) {
      const bouncer = await startPgBouncer(url());
      registerCleanup(() => bouncer.stop());
      sources.push({ connectionString: bouncer.url });
    }
    const stores = await Promise.all(sources.map((source) => openStore({ ...source, schema })));
    const table = `${schema}.webhook_deliveries`;
    const migration = await lockTable(`${table}, ${schema}.webhook_meta`);
    const booting = openStore({ connectionString: url(), schema }).then(() => 'booted', String);

    const results = Promise.all(
      stores.map((store) => store.operations.readTotals().catch((error) => error.code)),
    );
    await waitUntil(async () => expect(await listBlockedBackends(table)).toHaveLength(sources.length));
    expect(await results).toEqual(sources.map(() => 'store_unavailable'));
    await waitUntil(async () => expect(await listBlockedBackends(table)).toEqual([]), 5000);

    await sleep(1000);
    await migration.query('commit');
    expect(await booting).toBe('booted');
    for (const store of stores) expect(await store.forTenant(null).countRows('deliveries')).toBe(0);
  }, 60_000);

  (pgbouncerAvailable ? test : test.skip)(
    'repeated query cancellations do not crash PgBouncer',
    async () => {
      const bouncer = await startPgBouncer(url());
      registerCleanup(() => bouncer.stop());
      const table = 'cancellation_target';
      await queryOnce(url(), `create table ${table} ()`);
      await lockTable(table);
      for (let index = 0; index < 40; index++) {
        const client = new pg.Client(bouncer.url).on('error', () => undefined);
        await client.connect();
        const completion = client.query(`select from ${table}`).catch((error) => error.code);
        await waitUntil(async () => expect(await listBlockedBackends(table)).toHaveLength(1));
        await cancelQuery(client, completion, {});
        expect(await completion).toBe('57014');
        await client.end();
      }
      expect(bouncer.readLog()).not.toContain('FATAL');
    },
    60_000,
  );

  test('a blocked event loop fails no query, connection attempt or transaction', async () => {
    const { schema } = createPostgresStore(url()).location;
    const open = (source: object = { connectionString: url() }) => openStore({ ...source, schema });
    const [reader, writer, connecting] = [await open(), await open(), await open()];
    const pooled = await open({ pool: createPool({ connectionTimeoutMillis: 2000, query_timeout: 2000 }) });
    const registration = await new StoreDriver(writer.forTenant(null)).register();
    const batch = createEventBatch([{ to: [registration], key: 'once' }]);
    const table = `${schema}.webhook_events`;
    const blocker = await lockTable(table);
    const write = writer.operations.insertEvents({ ...batch, mayWaitForLocks: true });
    const read = reader.forTenant(null).countRows('events');
    await waitUntil(async () => expect(await listBlockedBackends(table)).toHaveLength(2));

    // Each store has one idle connection, so its further calls must connect.
    const polls = [connecting, pooled].flatMap(({ operations }) =>
      [1, 2, 3].map(() => operations.listActiveEndpoints(['none'])),
    );
    const results = Promise.all([write, read, ...polls]);
    await new Promise((resolve) => process.nextTick(resolve));
    void blocker.query('commit');
    blockEventLoop(15_500);

    expect((await results).slice(2)).toEqual(polls.map(() => []));
    expect(await reader.forTenant(null).countRows('deliveries')).toBe(1);
  }, 60_000);
});
