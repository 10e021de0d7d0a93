import { AsyncLocalStorage } from 'node:async_hooks';
import pg from 'pg';
import { postgresStore } from '../../../src/postgres.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  waitUntil,
  createJobEvent,
  createPostgresStore,
  createReceiver,
  describePostgres,
} from '../../support/app.js';
import { StoreDriver } from '../../support/store-driver.js';

describePostgres('the application’s use of pg', (url) => {
  async function openStore(source: object) {
    const { schema } = createPostgresStore(url()).location;
    const store = await postgresStore({ ...source, schema }).open();
    registerCleanup(() => store.close());
    return { store, schema };
  }

  test('outcomes are stored after the application ends its pool in onModuleDestroy', async () => {
    const pool = new pg.Pool({ connectionString: url() });
    const testStore = createPostgresStore(url());
    const { options, location } = testStore;
    const response = Promise.withResolvers<number>();
    const receiver = await createReceiver({ respond: () => response.promise });
    const onModuleDestroy = () => pool.end().then(() => response.resolve(200));
    const { manager, close } = await createTestApp(
      { ...options, store: postgresStore({ pool, schema: location.schema }) },
      { providers: [{ provide: 'database', useValue: { onModuleDestroy } }] },
    );
    await manager.register(acme, { url: receiver.url });
    await manager.enqueue(acme, createJobEvent());
    await waitUntil(() => expect(receiver.requests).toHaveLength(1));
    await close();
    expect(await testStore.query('select state from webhook_deliveries')).toEqual([{ state: 'succeeded' }]);
  });

  test('a call that is queued in the pool when it ends runs on a connection with the pool’s setup', async () => {
    const pool = new pg.Pool({ connectionString: url(), max: 1 });
    let connectionCount = 0;
    pool.on('connect', () => connectionCount++);
    const { store } = await openStore({ pool });
    const client = await pool.connect();
    const rowCount = store.forTenant(null).countRows('deliveries');
    await waitUntil(() => expect(pool.waitingCount).toBe(1));
    const ended = pool.end();
    client.release();
    await ended;
    expect(await rowCount).toBe(0);
    expect(connectionCount).toBe(2);
  });

  test('a connection does not retain the async context of the call that opened it', async () => {
    const tenantStorage = new AsyncLocalStorage<string>();
    const pool = new pg.Pool({ connectionString: url(), maxUses: 1 });
    registerCleanup(() => pool.end());
    const { store } = await openStore({ pool });
    const contexts = new Set<string | undefined>();
    const recordContext = () => contexts.add(tenantStorage.getStore());
    pool.on('connect', recordContext).on('release', recordContext);
    await tenantStorage.run('acme', async () => {
      await store.forTenant(null).countRows('deliveries');
      expect(tenantStorage.getStore()).toBe('acme');
      await new Promise((resolve) => store.listen(() => resolve(recordContext())));
    });
    expect([...contexts]).toEqual([undefined]);
  });

  describe.each(['own', 'application'])('with the %s pool', (poolOwner) => {
    const data = Buffer.from('{"text":"ü \\\\ \\u0000"}');

    function createSource(connectionString = url()) {
      if (poolOwner === 'own') return { connectionString };
      const pool = new pg.Pool({ connectionString });
      registerCleanup(() => pool.end());
      return { pool };
    }

    async function expectRoundTrip(source: object, open = postgresStore) {
      const store = await open({ ...source, schema: createPostgresStore(url()).location.schema }).open();
      registerCleanup(() => store.close());
      const driver = new StoreDriver(store.forTenant(null));
      const registration = await driver.register();
      await driver.enqueue(registration, 1, { data });
      expect((await driver.claimQueues([registration])).events).toMatchObject([{ data }]);
    }

    test('global parsers that were replaced before the import have no effect', async () => {
      const { BYTEA } = pg.types.builtins;
      const original = pg.types.getTypeParser(BYTEA);
      pg.types.setTypeParser(BYTEA, (text) => text);
      registerCleanup(() => pg.types.setTypeParser(BYTEA, original));
      const { jest } = import.meta as any;
      await jest.isolateModulesAsync(async () => {
        jest.unstable_mockModule('pg', () => ({ default: pg }));
        await expectRoundTrip(createSource(), (await import('../../../src/postgres.js')).postgresStore);
      });
    });

    test.each([{ binary: true }, { query_timeout: 1 }])(
      'pg.defaults of %j have no effect',
      async (defaults) => {
        const original = { ...pg.defaults };
        Object.assign(pg.defaults, defaults);
        registerCleanup(() => Object.assign(pg.defaults, original));
        await expectRoundTrip(createSource());
      },
    );

    test('the server’s bytea_output has no effect', async () => {
      await expectRoundTrip(createSource(`${url()}?options=--bytea_output%3Descape`));
    });
  });

  test('the store’s own pool ignores the statement_timeout in pg.defaults', async () => {
    const blocker = new pg.Client(url());
    await blocker.connect();
    registerCleanup(() => blocker.end());
    pg.defaults.statement_timeout = 200;
    registerCleanup(() => (pg.defaults.statement_timeout = false));
    const { store, schema } = await openStore({ connectionString: url() });
    await blocker.query(`begin; lock table ${schema}.webhook_deliveries`);
    const rowCount = store.forTenant(null).countRows('deliveries').catch(String);
    await blocker.query('select pg_sleep(0.6); commit');
    expect(await rowCount).toBe(0);
  });
});
