import { inspect } from 'node:util';
import pg from 'pg';
import { migrate, migrationSql, postgresStore } from '../../../src/postgres.js';
import { createPostgresStore, describePostgres } from '../../support/app.js';
import { findFreePort, queryOnce } from '../../support/postgres-server.js';
import { StoreDriver } from '../../support/store-driver.js';

const URL_WITH_PASSWORD = 'postgres://app:MARKER@127.0.0.1/app';

test.each([
  [undefined, 'must be an object'],
  [{}, 'has neither'],
  [{ connectionString: undefined }, 'has neither'],
  [{ connectionString: '' }, 'postgres:// URL'],
  [{ connectionString: 'mysql://app:MARKER@db/app' }, 'postgres:// URL'],
  [{ url: URL_WITH_PASSWORD }, '"url" is not known'],
  [{ connectionString: URL_WITH_PASSWORD, pool: new pg.Pool() }, 'has both'],
  [{ pool: new pg.Client() }, 'must be a pg.Pool'],
  [{ connectionString: URL_WITH_PASSWORD, schema: 'x'.repeat(64) }, '63 bytes'],
  [{ connectionString: URL_WITH_PASSWORD, migrate: 'no' }, 'migrate must be a boolean'],
])(
  'invalid options %# are rejected with the corrective action and without the password',
  (options, message) => {
    expect(() => postgresStore(options as never)).toThrow(message);
    expect(() => postgresStore(options as never)).not.toThrow('MARKER');
  },
);

test('opening fails if the server is unreachable, and neither the store nor the error exposes the password', async () => {
  const store = postgresStore({
    connectionString: `postgres://app:MARKER@127.0.0.1:${await findFreePort()}/app`,
  });
  const error = await store.open().catch((cause: unknown) => cause);
  expect(error).toMatchObject({
    code: 'store_unavailable',
    message: expect.stringContaining('ECONNREFUSED'),
  });
  expect(inspect([store, error], { depth: 9, showHidden: true })).not.toContain('MARKER');
});

async function expectDeliverySucceeds(options: Parameters<typeof postgresStore>[0]): Promise<void> {
  const store = await postgresStore(options).open();
  try {
    const driver = new StoreDriver(store.forTenant(null));
    const [id] = await driver.enqueueAndComplete(await driver.register(), 1, {}, { phase: 'new', key: 'k' });
    expect((await driver.getDelivery(id)).state).toBe('succeeded');
  } finally {
    await store.close();
  }
}

describePostgres('on PostgreSQL', (url) => {
  const listSchemaObjects = (schema: string) =>
    queryOnce(
      url(),
      'select relname from pg_class, pg_namespace n where n.oid = relnamespace and nspname = $1 order by 1',
      [schema],
    );

  test('all objects are created in the schema "webhooks" by default', async () => {
    await expectDeliverySucceeds({ connectionString: ` ${url()}\n` });
    expect(await listSchemaObjects('webhooks')).toContainEqual({ relname: 'webhook_deliveries' });
    expect(await listSchemaObjects('public')).toEqual([]);
  });

  test('with migrate: false nothing is created, until migrate() has run', async () => {
    const options = { ...createPostgresStore(url()).location, migrate: false };
    await expect(postgresStore(options).open()).rejects.toThrow(/may not migrate.*run migrate\(\)/);
    expect(await listSchemaObjects(options.schema)).toEqual([]);
    await migrate(options);
    await migrate(postgresStore(options));
    await expectDeliverySucceeds(options);
  });

  test.each(['Plain', `a"b'c\\ $$ ; --`, '注文'])(
    'migrationSql creates the same objects as migrate(), in the schema %j',
    async (schema) => {
      const options = { connectionString: url(), schema };
      await migrate(options);
      const migrated = await listSchemaObjects(schema);
      await queryOnce(url(), `drop schema ${pg.escapeIdentifier(schema)} cascade`);
      await queryOnce(url(), migrationSql({ schema }));
      expect(await listSchemaObjects(schema)).toEqual(migrated);
      await expectDeliverySucceeds({ ...options, migrate: false });
    },
  );

  test('an application pool of one connection is sufficient, and remains open with its settings unchanged', async () => {
    const { connectionString, schema } = createPostgresStore(url()).location;
    const types = { getTypeParser: () => (text: string) => `custom ${text}` };
    const pool = new pg.Pool({ connectionString, max: 1, types });
    const readSettings = async () =>
      (await pool.query(`select name, setting from pg_settings where name not like 'plpgsql.%'`)).rows;
    const before = await readSettings();
    await expectDeliverySucceeds({ pool, schema });
    expect(await readSettings()).toEqual(before);
    expect(pool.listenerCount('error')).toBe(0);
    await pool.end();
  });

  test('concurrent claims succeed when the default isolation level is serializable', async () => {
    const { connectionString, schema } = createPostgresStore(url()).location;
    const pool = new pg.Pool({ connectionString, options: '--default_transaction_isolation=serializable' });
    const store = await postgresStore({ pool, schema }).open();
    const driver = new StoreDriver(store.forTenant(null));
    const queue = await driver.register();
    const runWorker = async () => {
      for (let round = 0; round < 30; round++) {
        await driver.enqueue(queue, 5);
        await store.operations.pollQueues(0);
        await driver.completeAttempts(await driver.claim(queue, 5));
      }
    };
    const outcomes = await Promise.allSettled([runWorker(), runWorker(), runWorker(), runWorker()]);
    await store.close();
    await pool.end();
    expect(outcomes.filter(({ status }) => status === 'rejected')).toEqual([]);
  });
});

describePostgres(
  'on a dedicated server with restricted roles',
  (url) => {
    const buildRoleUrl = (username: string) => Object.assign(new URL(url()), { username }).href;

    test('a role with the documented grants and no DDL privileges can store and complete a delivery', async () => {
      await migrate({ connectionString: url() });
      await queryOnce(
        url(),
        `create role app login;
      grant usage on schema webhooks to app;
      grant select, insert, update, delete on all tables in schema webhooks to app;
      grant usage on all sequences in schema webhooks to app`,
      );
      await expectDeliverySucceeds({ connectionString: buildRoleUrl('app'), migrate: false });
    });

    test('a role that owns only its schema can migrate it, and gets a permission error for another schema', async () => {
      await queryOnce(
        url(),
        'create role schema_owner login; create schema owned authorization schema_owner',
      );
      await expectDeliverySucceeds({ connectionString: buildRoleUrl('schema_owner'), schema: 'owned' });
      await expect(
        migrate({ connectionString: buildRoleUrl('schema_owner'), schema: 'other' }),
      ).rejects.toThrow(/"other": permission denied/);
    });

    test('a database with the LATIN1 encoding is rejected', async () => {
      await queryOnce(url(), `create database latin encoding 'LATIN1' template template0`);
      const connectionString = Object.assign(new URL(url()), { pathname: 'latin' }).href;
      await expect(migrate({ connectionString })).rejects.toThrow('Use a UTF8 database');
    });
  },
  { own: true },
);
