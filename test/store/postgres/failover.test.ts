import pg from 'pg';
import { WebhookHealthIndicator } from '../../../src/index.js';
import { postgresStore } from '../../../src/postgres.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  waitUntil,
  createJobEvent,
  createPostgresStore,
  createReceiver,
} from '../../support/app.js';
import { startPostgresFailover, type PostgresFailover } from '../../support/postgres-failover.js';
import { ownPostgresAvailable, queryOnce } from '../../support/postgres-server.js';

(ownPostgresAvailable ? describe : describe.skip)('a PostgreSQL failover', () => {
  let failover: PostgresFailover;
  beforeAll(async () => void (failover = await startPostgresFailover({ fsync: false })), 120_000);
  afterAll(() => failover?.stop());
  beforeEach(() => failover.switchToPrimary({ openConnections: 'reset' }));

  function createPool() {
    const pool = new pg.Pool({ connectionString: failover.url, idleTimeoutMillis: 0 }).on('error', () => {});
    registerCleanup(() => pool.end());
    return pool;
  }

  async function createApp(pool?: pg.Pool) {
    const { options, location } = createPostgresStore(failover.url);
    const store = pool ? postgresStore({ pool, schema: location.schema }) : options.store;
    const testApp = await createTestApp({ ...options, store });
    await testApp.manager.register(acme, { url: (await createReceiver()).url });
    await failover.waitForReplication();
    const indicator = testApp.app.get(WebhookHealthIndicator);
    return { ...testApp, getStatus: async () => (await indicator.isHealthy()).webhooks.status };
  }

  test.each(['own', 'application'])(
    'health is down on the standby, and the first write afterwards succeeds (%s pool)',
    async (poolOwner) => {
      const pool = poolOwner === 'application' ? createPool() : undefined;
      const { manager, history, getStatus } = await createApp(pool);
      failover.switchToStandby();
      await waitUntil(async () => expect((await history.list(acme)).items).toEqual([]));
      // The application's own reads leave idle connections to the standby in its pool.
      const fillPool = () => pool && Promise.all([1, 2, 3, 4].map(() => pool.query('select pg_sleep(0.05)')));
      await waitUntil(fillPool);
      expect(await getStatus()).toBe('down');
      await expect(manager.enqueue(acme, createJobEvent())).rejects.toMatchObject({
        code: 'store_unavailable',
        message: expect.stringContaining('read-only'),
      });
      await fillPool();

      failover.switchToPrimary();
      for (let index = 0; index < 5; index++) expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
      expect(await getStatus()).toBe('up');
    },
  );

  test('a server that becomes read-only under open connections is reported, and used again afterwards', async () => {
    const { manager, getStatus } = await createApp();
    const setReadOnly = async (value: string) => {
      await queryOnce(failover.primary.url, `alter system set default_transaction_read_only = ${value}`);
      await queryOnce(failover.primary.url, 'select pg_reload_conf()');
    };
    registerCleanup(() => setReadOnly('off'));
    await setReadOnly('on');
    await waitUntil(async () => expect(await getStatus()).toBe('down'), 5000);
    await setReadOnly('off');
    await waitUntil(async () => expect(await getStatus()).toBe('up'), 5000);
    expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
  });

  test('an event is not acknowledged from a read of the standby, which may lack its registration', async () => {
    const { manager, history } = await createApp();
    failover.switchToStandby();
    await waitUntil(() => history.list(acme));
    await expect(manager.enqueue({ tenantId: 'not-replicated' }, createJobEvent())).rejects.toMatchObject({
      code: 'store_unavailable',
    });
  });

  test('a connection that the application returned with an open transaction is not used', async () => {
    const pool = createPool();
    const { options, location } = createPostgresStore(failover.url);
    const store = postgresStore({ pool, schema: location.schema });
    const { manager } = await createTestApp({ ...options, store, worker: false });
    await manager.register(acme, { url: (await createReceiver()).url });
    await pool.query('begin');
    const { deliveryIds } = await manager.enqueue(acme, createJobEvent());
    expect(await queryOnce(failover.url, `select id from ${location.schema}.webhook_deliveries`)).toEqual([
      { id: deliveryIds[0] },
    ]);
  });

  test('the listener replaces a connection that is silently lost', async () => {
    const pool = createPool();
    const store = await postgresStore({ pool, schema: 'silent_listener' }).open();
    registerCleanup(() => store.close());
    const senderIds: string[] = [];
    store.listen((senderId) => senderIds.push(senderId));
    await waitUntil(() => expect(senderIds).toEqual(['']));
    const clients = await Promise.all(Array.from({ length: pool.totalCount }, () => pool.connect()));
    for (const client of clients) client.release(true);

    failover.switchToPrimary({ openConnections: 'blackhole' });
    await waitUntil(() => expect(senderIds).toEqual(['', '']));
    await store.operations.notifyWorkers('after');
    await waitUntil(() => expect(senderIds.at(-1)).toBe('after'));
  });
});
