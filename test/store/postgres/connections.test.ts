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
import { pgbouncerAvailable, startPgBouncer } from '../../support/pgbouncer.js';
import { queryOnce } from '../../support/postgres-server.js';

const STORE_BACKENDS_CLAUSE = `from pg_stat_activity where datname = current_database() and application_name = 'nestjs-tenant-webhooks'`;

describePostgres('connections to PostgreSQL', (url) => {
  const listBackends = (condition = 'true') =>
    queryOnce(url(), `select pid ${STORE_BACKENDS_CLAUSE} and ${condition}`);
  const terminateBackends = () =>
    queryOnce(url(), `select pg_terminate_backend(pid, 5000) ${STORE_BACKENDS_CLAUSE}`);

  async function connectClient(url: string) {
    const client = new pg.Client(url);
    await client.connect();
    registerCleanup(() => client.end());
    return client;
  }

  test('deliveries resume after the server terminates idle and busy connections, and close leaves no connection', async () => {
    const store = createPostgresStore(url());
    const { manager, close } = await createTestApp(store.options);
    const receiver = await createReceiver();
    await Promise.all(['a', 'b', 'c'].map((id) => manager.register({ tenantId: id }, { url: receiver.url })));
    await manager.register(acme, { url: receiver.url });

    const blocker = await connectClient(url());
    await blocker.query(`begin; lock ${store.location.schema}.webhook_events`);
    const blocked = manager.enqueue(acme, createJobEvent()).catch((error: unknown) => error);
    await waitUntil(async () =>
      expect(await listBackends(`wait_event_type = 'Lock' and query like '%insert%'`)).toHaveLength(1),
    );
    await terminateBackends();
    expect(await blocked).toMatchObject({ code: 'store_unavailable' });
    await blocker.query('rollback');

    expect(await waitUntil(() => manager.dispatch(acme, createJobEvent()))).toBe(1);
    await close();
    await waitUntil(async () => expect(await listBackends()).toEqual([]));
  });

  test('a listener receives only its own schema’s notifications, and reconnects after its connection is terminated', async () => {
    const open = async () => {
      const store = await createPostgresStore(url()).options.store.open();
      registerCleanup(() => store.close());
      return store;
    };
    const [store, otherStore] = [await open(), await open()];
    const senderIds: string[] = [];
    store.listen((senderId) => senderIds.push(senderId));
    await waitUntil(() => expect(senderIds).toEqual(['']));
    await otherStore.operations.notifyWorkers('other-schema');
    await store.operations.notifyWorkers('first');
    await waitUntil(() => expect(senderIds).toEqual(['', 'first']));

    await terminateBackends();
    await waitUntil(() => expect(senderIds).toEqual(['', 'first', '']));
    await store.operations.notifyWorkers('second');
    await waitUntil(() => expect(senderIds.at(-1)).toBe('second'));
  });

  (pgbouncerAvailable ? test : test.skip)(
    'everything works through PgBouncer in transaction mode',
    async () => {
      const bouncer = await startPgBouncer(url());
      registerCleanup(() => bouncer.stop());
      const { options } = createPostgresStore(bouncer.url);
      const [api, worker] = await Promise.all([
        createTestApp({ ...options, worker: false }),
        createTestApp(options),
      ]);
      const receiver = await createReceiver();
      await api.manager.register(acme, { url: receiver.url, ordered: true });
      receiver.respondWith(500, 404);

      const client = await connectClient(bouncer.url);
      await client.query('begin');
      const { deliveryIds } = await api.manager.enqueue(acme, createJobEvent(), { transaction: client });
      await client.query('commit');
      expect(
        await api.manager.dispatch(acme, createJobEvent({ idempotencyKey: 'k' }), { until: 'settled' }),
      ).toBe(1);
      await worker.close();

      const restarted = await createTestApp(options);
      expect(await restarted.delivery.replayAll(acme)).toBe(1);
      await waitUntil(async () =>
        expect((await api.history.get(acme, deliveryIds[0]!))?.state).toBe('succeeded'),
      );
      expect(await queryOnce(url(), `select from pg_locks where locktype = 'advisory'`)).toEqual([]);
      expect(
        [...api.logs, ...worker.logs, ...restarted.logs].filter((line) => !line.includes('dead letter')),
      ).toEqual([]);
    },
  );

  (pgbouncerAvailable ? test : test.skip)(
    'notifications do not fill PgBouncer’s log with warnings',
    async () => {
      const bouncer = await startPgBouncer(url(), { resetSessions: false });
      registerCleanup(() => bouncer.stop());
      const { options, location } = createPostgresStore(bouncer.url);
      const pooledStore = await options.store.open();
      registerCleanup(() => pooledStore.close());
      pooledStore.listen(() => undefined);
      // At least three logins: the readiness check, the store's pool and the listener.
      await waitUntil(() => expect(bouncer.readLog().match(/login attempt/g)!.length).toBeGreaterThan(2));
      const directStore = await postgresStore({ ...location, connectionString: url() }).open();
      registerCleanup(() => directStore.close());
      for (let index = 0; index < 200; index++) await directStore.operations.notifyWorkers('direct');
      expect(
        bouncer
          .readLog()
          .match(/WARNING.*/g)
          ?.slice(1, 4) ?? [],
      ).toEqual([]);
    },
  );
});
