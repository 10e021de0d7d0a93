import { statSync } from 'node:fs';
import pg from 'pg';
import { copyStore, migrationSql } from '../../../src/postgres.js';
import {
  acme,
  createJobEvent,
  createPostgresStore,
  createReceiver,
  createSqliteStore,
  createTestApp,
  describeEachStore,
  describePostgres,
  generateEncryptionKey,
  registerCleanup,
  waitUntil,
  type TestStore,
} from '../../support/app.js';
import { expectCompleteUpgrade, readSnapshot, writeReleasedData } from './released-data.js';
import { describeWithHistory, spawnApplication, startApplication } from './released-version.js';

const TIMEOUT_MS = 180_000;

/** Adds a trigger that blocks the migration's last statement, the update of `webhook_meta`. */
async function blockMigration(store: TestStore) {
  const { location } = store;
  const runStatements = async (...statements: string[]) => {
    for (const statement of statements) await store.query(statement);
  };
  if ('path' in location) {
    // The blob exceeds the page cache, so uncommitted pages are written to the write-ahead log.
    await runStatements(
      'create table blocker (data blob)',
      `create trigger block before update on webhook_meta begin
        insert into blocker values (randomblob(32000000));
        select count(*) from (with recursive numbers (n) as (select 1 union all select n from numbers) select n from numbers);
      end`,
    );
    return {
      isBlocked: async () => (statSync(`${location.path}-wal`, { throwIfNoEntry: false })?.size ?? 0) > 8e6,
      unblock: () => runStatements('drop trigger block', 'drop table blocker'),
    };
  }
  await runStatements(
    'create table blocker as select 1 as id',
    `create function block() returns trigger language plpgsql as $$ begin
      while exists (select from ${location.schema}.blocker) loop perform pg_sleep(0.05); end loop;
      return new;
    end $$`,
    'create trigger block before update on webhook_meta for each row execute function block()',
  );
  const sleepingQuery = `select from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()`;
  return {
    isBlocked: async () => (await store.query(sleepingQuery)).length > 0,
    unblock: () => runStatements('delete from blocker', 'drop function block cascade', 'drop table blocker'),
  };
}

function readTables(store: TestStore) {
  const tables = [
    'meta',
    'registrations',
    'events',
    'deliveries',
    'attempts',
    'idempotency_keys',
    'hourly_stats',
  ];
  return Promise.all(tables.map((table) => store.query(`select * from webhook_${table} order by 1, 2, 3`)));
}

describeWithHistory('a store that the released version wrote', () => {
  describeEachStore('the upgrade at boot', (createStore) => {
    test(
      'preserves every record, encrypted secrets included, and pending work is then delivered',
      async () => {
        const store = createStore();
        store.options.encryptionKeys = [generateEncryptionKey()];
        await expectCompleteUpgrade(store, await writeReleasedData(store));
      },
      TIMEOUT_MS,
    );

    test(
      'rolls back if its process is killed, and either version can then use the store',
      async () => {
        const store = createStore();
        const data = await writeReleasedData(store);
        const { isBlocked, unblock } = await blockMigration(store);
        const interrupted = spawnApplication('current', store);
        await waitUntil(async () => expect(await isBlocked()).toBe(true), 60_000);
        await interrupted.kill();
        await unblock();

        expect(await store.query('select version from webhook_meta')).toEqual([{ version: 1 }]);
        const released = await startApplication('released', store, { worker: false });
        expect(await readSnapshot(released, data.portalUrl)).toEqual(data.snapshot);
        await released.kill();
        await expectCompleteUpgrade(store, data);
      },
      TIMEOUT_MS,
    );

    test(
      'makes the released version reject writes and fail to boot, with no row changed',
      async () => {
        const store = createStore();
        const data = await writeReleasedData(store);
        const { manager, delivery, kill } = await startApplication('released', store, { worker: false });
        await (await store.options.store.open()).close();
        const expectedTables = await readTables(store);

        const [{ deliveryId }] = data.snapshot.acme.deadLetters.items;
        const event = createJobEvent({ type: 'job.healthy' });
        const writes = {
          enqueue: () => manager.enqueue(acme, event),
          enqueueWithKey: () => manager.enqueue(acme, { ...event, idempotencyKey: 'key-2' }),
          enqueueOrdered: () => manager.enqueue(acme, createJobEvent({ type: 'job.ordered' })),
          register: () => manager.register(acme, { url: data.receiver.url }),
          update: () => manager.update(acme, 'healthy', { description: 'changed' }),
          rotateSecret: () => manager.rotateSecret(acme, 'healthy'),
          finishRotation: () => manager.finishRotation(acme, 'rotated'),
          pause: () => manager.pause(acme, 'healthy'),
          resume: () => manager.resume(acme, 'paused'),
          unregister: () => manager.unregister(acme, 'healthy'),
          eraseJob: () => manager.eraseJob(acme, 'job-1'),
          eraseTenant: () => manager.eraseTenant(acme),
          replay: () => delivery.replay(acme, deliveryId),
          replayAll: () => delivery.replayAll(acme),
          clearDeadLetters: () => delivery.clearDeadLetters(acme),
        };
        for (const [name, write] of Object.entries(writes))
          expect([name, await write().catch((error) => error.code)]).toEqual([name, 'store_unavailable']);
        await kill();

        await expect(startApplication('released', store)).rejects.toThrow(
          /format 2, from a newer release.*Upgrade nestjs-tenant-webhooks/,
        );
        expect(await readTables(store)).toEqual(expectedTables);
      },
      TIMEOUT_MS,
    );

    test(
      'loses no event that a busy worker of the released version accepted, and keeps their order',
      async () => {
        const store = createStore();
        const receiver = await createReceiver();
        const released = await startApplication('released', store);
        await released.manager.register(acme, { url: receiver.url, ordered: true });
        const producers = Array.from({ length: 8 }, async (_, index) => {
          const jobId = `job-${index}`;
          for (let n = 0; ; n++) {
            const idempotencyKey = index % 2 ? `${jobId}-${n}` : undefined;
            const event = createJobEvent({ jobId, data: { n }, idempotencyKey });
            const error = await released.manager.enqueue(acme, event).then(
              () => undefined,
              (reason) => reason,
            );
            if (error) return { jobId, acceptedCount: n, error };
          }
        });
        await receiver.waitForRequests(20);
        await (await store.options.store.open()).close();
        const results = await Promise.all(producers);

        // The released worker is still running. It cannot record its last attempts, so their leases have to expire.
        await store.query(`update webhook_deliveries set due_at = 0 where phase = 'claimed'`);
        await createTestApp(store.options);
        await waitUntil(async () => {
          expect(await store.query(`select id from webhook_deliveries where state <> 'succeeded'`)).toEqual(
            [],
          );
        }, 90_000);
        for (const { jobId, acceptedCount, error } of results) {
          expect(error.code).toBe('store_unavailable');
          const numbers = receiver.requests.flatMap(({ json }) => (json.job_id === jobId ? json.data.n : []));
          expect(numbers.filter((n, index) => n !== numbers[index - 1])).toEqual(
            Array.from({ length: acceptedCount }, (_, n) => n),
          );
        }
      },
      TIMEOUT_MS,
    );
  });

  describePostgres('with the PostgreSQL tools', (getUrl) => {
    test(
      'copyStore copies a format 1 SQLite file',
      async () => {
        const [source, target] = [createSqliteStore(), createPostgresStore(getUrl())];
        const data = await writeReleasedData(source);
        const { store, encryptionKeys } = target.options;
        await copyStore(source.options.store, store, { encryptionKeys });
        await expectCompleteUpgrade(target, data);
      },
      TIMEOUT_MS,
    );

    test(
      'the script from migrationSql({ fromVersion: 1 }) upgrades it',
      async () => {
        const store = createPostgresStore(getUrl());
        const data = await writeReleasedData(store);
        await store.query(migrationSql({ schema: store.location.schema, fromVersion: 1 }));
        expect(await store.query('select version from webhook_meta')).toEqual([{ version: 2 }]);
        await expectCompleteUpgrade(store, data);
      },
      TIMEOUT_MS,
    );

    const readDeliveries = 'select from webhook_deliveries';
    const readRegistrations = 'select from webhook_registrations';
    test.each([
      [readDeliveries, readRegistrations],
      [readRegistrations, readDeliveries],
      [`select nextval('webhook_turns')`, readDeliveries],
    ])(
      'the script survives a deadlock with a transaction that runs "%s" and then "%s"',
      async (firstQuery, secondQuery) => {
        const store = createPostgresStore(getUrl());
        const { schema } = store.location;
        await (await startApplication('released', store, { worker: false })).kill();
        const client = new pg.Client({ connectionString: getUrl(), options: `--search_path=${schema}` });
        await client.connect();
        registerCleanup(() => client.end());

        await client.query(`begin; ${firstQuery}`);
        const migration = store
          .query(migrationSql({ schema, fromVersion: 1 }))
          .then(() => 'committed', String);
        await waitUntil(async () =>
          expect(
            await store.query(
              `select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()`,
            ),
          ).not.toEqual([]),
        );
        // PostgreSQL may choose either transaction as the victim.
        const outcome = await client.query(secondQuery).then(
          () => 'succeeded',
          ({ message }) => message,
        );
        expect(['succeeded', 'deadlock detected']).toContain(outcome);
        await client.query('rollback');
        expect(await migration).toBe('committed');
      },
      TIMEOUT_MS,
    );
  });
});
