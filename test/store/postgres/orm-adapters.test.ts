import { inspect } from 'node:util';
import { postgresStore, type HostTransaction } from '../../../src/postgres.js';
import type { Store } from '../../../src/store/store.js';
import { describePostgres } from '../../support/app.js';
import { queryOnce } from '../../support/postgres-server.js';
import {
  createEventBatch,
  listBatchDeliveryIds,
  StoreDriver,
  listIds,
  type EventOverrides,
} from '../../support/store-driver.js';
import { ORMS, type Orm } from './orms.js';

const TENANT = `a,"b" \\ {NULL} 注文`;

describePostgres('the application’s transaction', (url) => {
  let schemaCount = 0;

  describe.each(Object.keys(ORMS))('of %s', (name) => {
    let orm: Orm;
    let store: Store;
    let driver: StoreDriver;
    let schema: string;
    let queue: Awaited<ReturnType<StoreDriver['register']>>;

    beforeAll(async () => {
      orm = await ORMS[name]!(url());
    });
    afterAll(() => orm[Symbol.asyncDispose]());
    beforeEach(async () => {
      schema = `Hooks $1 ?${++schemaCount}`;
      store = await postgresStore({ connectionString: url(), schema }).open();
      driver = new StoreDriver(store.forTenant(null));
      queue = await driver.register({ tenantId: TENANT, rateLimit: 1000.5 });
      await queryOnce(url(), 'drop table if exists jobs; create table jobs as select 0 as done');
    });
    afterEach(() => store.close());

    /** Makes the same store calls as `WebhookManager.enqueue`. */
    async function enqueue(transaction: HostTransaction, overrides: Partial<EventOverrides> = {}) {
      const operations = store.getTransactionOperations(transaction);
      const batch = createEventBatch([{ to: await operations.listActiveEndpoints([TENANT]), ...overrides }], {
        idempotencyTtlMs: 3e11,
      });
      const { duplicates } = await operations.insertEvents(batch);
      return duplicates.get(batch.events[0]!.id)?.deliveryIds ?? listBatchDeliveryIds(batch);
    }
    const readDoneFlag = async () => (await queryOnce(url(), 'select done from jobs'))[0]!['done'];

    test('commits the delivery with the application’s rows, and it is not visible before the commit', async () => {
      const data = Buffer.from('{"s":"ü\\u0000\\\\"}');
      let ids: string[] = [];
      await orm.transaction(async (transaction, execute) => {
        await execute('update jobs set done = 1');
        ids = await enqueue(transaction, { data, jobId: 'NULL', phase: 'new' });
        expect(await driver.listReadyQueueKeys()).toEqual([]);
      });
      const { queues, events } = await driver.claimQueues([queue]);
      expect(queues[0]!.deliveries).toMatchObject([{ id: ids[0], jobId: 'NULL' }]);
      expect(events).toMatchObject([{ data, trace: null }]);
      expect(await readDoneFlag()).toBe(1);
    });

    test('rolls back the delivery and its idempotency key with the application’s rows', async () => {
      const failed = orm.transaction(async (transaction, execute) => {
        await execute('update jobs set done = 1');
        await enqueue(transaction, { key: 'k' });
        throw new Error('The job failed.');
      });
      await expect(failed).rejects.toThrow('The job failed.');
      for (const table of ['deliveries', 'events', 'idempotency_keys'] as const)
        expect(await store.forTenant(null).countRows(table)).toBe(0);
      expect(await readDoneFlag()).toBe(0);
    });

    test('reads the same registrations as the store’s own connection, and detects a duplicate idempotency key', async () => {
      await orm.transaction(async (transaction) => {
        expect(await store.getTransactionOperations(transaction).listActiveEndpoints([TENANT])).toEqual(
          await store.operations.listActiveEndpoints([TENANT]),
        );
        expect(await enqueue(transaction, { key: 'k' })).toEqual(await enqueue(transaction, { key: 'k' }));
      });
      expect(listIds(await driver.claim(queue))).toHaveLength(1);
    });

    test('rejects the library’s root object, and stores nothing', async () => {
      await expect((async () => enqueue(orm.adaptRoot()))()).rejects.toMatchObject({ code: 'invalid_input' });
      expect(await store.forTenant(null).countRows('deliveries')).toBe(0);
    });

    test('fails as store_unavailable with the database’s reason and none of the data', async () => {
      await queryOnce(url(), `drop table "${schema}".webhook_events`);
      const error = await orm
        .transaction(async (transaction) => {
          await enqueue(transaction, { data: 'MARKER', jobId: 'MARKER' });
        })
        .catch((cause: unknown) => cause);
      expect(error).toMatchObject({
        code: 'store_unavailable',
        message: expect.stringContaining('does not exist'),
      });
      expect(inspect(error, { depth: 9 })).not.toContain('MARKER');
    });

    test('rethrows a serialization failure as the library’s own error, so that the application can retry', async () => {
      const error = await orm
        .transaction(async (transaction, execute) => {
          await execute('set transaction isolation level repeatable read');
          await execute('update jobs set done = 1');
          await driver.enqueue(queue, 1, { key: 'k' });
          await enqueue(transaction, { key: 'k' });
        })
        .catch((cause: unknown) => cause);
      expect(inspect(error, { depth: 9 })).toContain('40001');
      expect(error).not.toMatchObject({ code: 'store_unavailable' });
    });
  });
});
