import { MIGRATIONS } from '../../../src/store/migrations/migrations.js';
import { createPostgresSchema } from '../../../src/store/postgres/dialect.js';
import { acme, createJobEvent, createPostgresStore, describePostgres } from '../../support/app.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';

describePostgres(
  'a database that publishes all tables for logical replication',
  (getUrl) => {
    test.each(['first boot', 'upgrade'])(
      'accepts the %s, and every table has a primary key',
      async (step) => {
        const store = createPostgresStore(getUrl());
        await store.query('drop publication if exists everything');
        if (step === 'upgrade') {
          await store.query(
            MIGRATIONS[0]!.statements(createPostgresSchema(store.location.schema)).join(';\n'),
          );
          await store.query('update webhook_meta set version = 1, usable_from = 1');
        }
        await store.query('create publication everything for all tables');
        const { manager } = await createAppWithEndpoint(store);
        expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
        expect(
          await store.query(`
          select relname from pg_class c where relkind = 'r' and relnamespace = current_schema()::regnamespace
          and not exists (select from pg_index where indrelid = c.oid and indisprimary)`),
        ).toEqual([]);
      },
    );
  },
  { own: true, settings: { wal_level: 'logical' } },
);
