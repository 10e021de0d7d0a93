import pg from 'pg';
import { ALL_TENANTS } from '../../../src/index.js';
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
import { interceptStoreCalls } from '../../support/overrides.js';
import { ORMS } from './orms.js';

test('on SQLite the transaction option is rejected, and nothing is stored', async () => {
  const { manager, history } = await createTestApp();
  await manager.register(acme, { url: (await createReceiver()).url });
  await expect(
    manager.enqueue(acme, createJobEvent(), { transaction: new pg.Client() }),
  ).rejects.toMatchObject({
    code: 'invalid_input',
    message: expect.stringContaining('needs postgresStore'),
  });
  expect((await history.list(acme)).items).toEqual([]);
});

describePostgres('enqueue in a transaction', (url) => {
  async function createAppWithPool(maxConnections = 10) {
    const store = createPostgresStore(url());
    const pool = new pg.Pool({ connectionString: url(), max: maxConnections });
    registerCleanup(() => pool.end());
    const { schema } = store.location;
    const testApp = await createTestApp({ ...store.options, store: postgresStore({ pool, schema }) });
    const receiver = await createReceiver();
    await testApp.manager.register(acme, { id: 'a', url: receiver.url });
    const beginTransaction = async () => {
      const client = await pool.connect();
      let isOpen = true;
      const end = async (command: string) => {
        if (isOpen) await client.query(command).then(() => client.release());
        isOpen = false;
      };
      registerCleanup(() => end('rollback'));
      await client.query('begin');
      const enqueue = (fields = {}) =>
        testApp.manager.enqueue(acme, createJobEvent(fields), { transaction: client });
      return { enqueue, end };
    };
    const listReceivedJobIds = () => receiver.requests.map(({ json }) => json.job_id);
    return { ...testApp, pool, receiver, beginTransaction, listReceivedJobIds };
  }

  test('sends nothing before the commit or after a rollback, and once after the commit', async () => {
    const { manager, history, receiver, beginTransaction, listReceivedJobIds } = await createAppWithPool();
    const [rolledBack, committed] = [await beginTransaction(), await beginTransaction()];
    await rolledBack.enqueue({ jobId: 'rolled-back' });
    const { deliveryIds } = await committed.enqueue({ jobId: 'committed' });
    await rolledBack.end('rollback');
    await manager.dispatch(acme, createJobEvent({ jobId: 'independent' }));
    expect(listReceivedJobIds()).toEqual(['independent']);

    await committed.end('commit');
    const [, request] = await receiver.waitForRequests(2);
    expect([request!.json.delivery_id]).toEqual(deliveryIds);
    expect((await history.list(acme)).items.map(({ jobId }) => jobId)).toEqual(['independent', 'committed']);
  });

  test('the transaction contains no NOTIFY, and its delivery is sent although no poll runs', async () => {
    const testApp = await createAppWithPool();
    interceptStoreCalls(testApp, (operation) => {
      if (operation === 'pollQueues') throw new Error('Polls are disabled.');
    });
    const client = await testApp.pool.connect();
    registerCleanup(() => client.release());
    const statements: string[] = [];
    const transaction = {
      query(text, values) {
        statements.push(text);
        return client.query(text, values);
      },
    };
    await client.query('begin');
    await testApp.manager.enqueue(acme, createJobEvent(), { transaction });
    await client.query('commit');
    expect(await testApp.receiver.waitForRequests(1)).toHaveLength(1);
    expect(statements.join()).not.toMatch(/notify/i);
  });

  test.each(Object.keys(ORMS))('delivers through %s', async (name) => {
    const { manager, receiver } = await createAppWithPool();
    await using orm = await ORMS[name]!(url());
    const data = { text: 'a\0ü"\\' };
    await orm.transaction(async (transaction) => {
      await manager.enqueue(acme, createJobEvent({ data, idempotencyKey: 'k' }), { transaction });
    });
    expect((await receiver.waitForRequests(1))[0]!.json.data).toEqual(data);
  });

  test('needs no second connection from a pool of one', async () => {
    const { receiver, beginTransaction, listReceivedJobIds } = await createAppWithPool(1);
    const transaction = await beginTransaction();
    await Promise.all(['a', 'b'].map((jobId) => transaction.enqueue({ jobId, idempotencyKey: jobId })));
    await transaction.end('commit');
    await receiver.waitForRequests(2);
    expect(listReceivedJobIds()).toEqual(expect.arrayContaining(['a', 'b']));
  });

  test.each(['commit', 'rollback'])(
    'an idempotency key locked by an open transaction delays only its duplicate, until the %s',
    async (command) => {
      const { manager, receiver, beginTransaction, listReceivedJobIds } = await createAppWithPool();
      const transaction = await beginTransaction();
      const first = await transaction.enqueue({ jobId: 'first', idempotencyKey: 'locked' });
      const duplicate = manager.enqueue(
        acme,
        createJobEvent({ jobId: 'duplicate', idempotencyKey: 'locked' }),
      );
      await manager.dispatch(acme, createJobEvent({ jobId: 'other', idempotencyKey: 'other' }));
      expect(listReceivedJobIds()).toEqual(['other']);

      await transaction.end(command);
      expect((await duplicate).deliveryIds[0] === first.deliveryIds[0]).toBe(command === 'commit');
      await receiver.waitForRequests(2);
      expect(listReceivedJobIds()).toEqual(['other', command === 'commit' ? 'first' : 'duplicate']);
    },
  );

  test('an open transaction blocks no change to the registration, and unregister cancels the delivery that it commits', async () => {
    const { manager, history, receiver, beginTransaction } = await createAppWithPool();
    const transaction = await beginTransaction();
    const { deliveryIds } = await transaction.enqueue();
    await manager.update(acme, 'a', { description: 'Changed' });
    await manager.pause(acme, 'a');
    await manager.unregister(acme, 'a');
    await transaction.end('commit');
    await waitUntil(async () => expect((await history.get(acme, deliveryIds[0]!))?.state).toBe('cancelled'));
    expect(receiver.requests).toEqual([]);
  });

  test('erasing a tenant waits for its open transaction, and deletes the rows that it commits', async () => {
    const { manager, history, receiver, beginTransaction } = await createAppWithPool();
    const transaction = await beginTransaction();
    await transaction.enqueue();
    const erased = manager.eraseTenant(acme);
    await waitUntil(async () => expect(await manager.activeRegistrations(acme)).toEqual([]));
    await transaction.end('commit');
    await erased;
    expect((await history.list(ALL_TENANTS)).items).toEqual([]);
    expect(receiver.requests).toEqual([]);
  });

  test('a value that is not an open transaction is rejected, and nothing is stored', async () => {
    const { manager, history, pool } = await createAppWithPool();
    const idleClient = await pool.connect();
    registerCleanup(() => idleClient.release());
    const unadapted = {
      query: async (text: string, values: unknown[]) => (await pool.query(text, values)).rows,
    };
    for (const transaction of [pool, idleClient, unadapted, false, {}, 'yes']) {
      await expect(manager.enqueue(acme, createJobEvent(), { transaction } as never)).rejects.toMatchObject({
        code: 'invalid_input',
      });
    }
    expect((await history.list(acme)).items).toEqual([]);
  });
});
