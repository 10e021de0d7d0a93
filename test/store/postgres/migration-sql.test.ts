import { migrationSql, postgresStore } from '../../../src/postgres.js';
import { FORMAT_VERSION } from '../../../src/store/migrations/migrate.js';
import { MIGRATIONS } from '../../../src/store/migrations/migrations.js';
import { createPostgresSchema } from '../../../src/store/postgres/dialect.js';
import { createPostgresStore, describePostgres } from '../../support/app.js';
import { queryOnce } from '../../support/postgres-server.js';

test.each([-1, 0.5, FORMAT_VERSION + 1, 'latest'])(
  'migrationSql rejects a fromVersion of %j',
  (fromVersion) => {
    expect(() => migrationSql({ fromVersion } as never)).toThrow(/fromVersion must be/);
  },
);

describePostgres('migrationSql with fromVersion', (url) => {
  async function createFormat1Store() {
    const store = createPostgresStore(url());
    await queryOnce(url(), MIGRATIONS[0]!.statements(createPostgresSchema(store.location.schema)).join(';'));
    await store.query('update webhook_meta set version = 1, usable_from = 1');
    return store;
  }

  test('upgrades an existing store with the call that the boot error names', async () => {
    const testStore = await createFormat1Store();
    const { location } = testStore;
    const store = postgresStore({ ...location, migrate: false });
    await expect(store.open()).rejects.toThrow('migrationSql({ fromVersion: 1 })');
    await queryOnce(url(), migrationSql({ schema: location.schema, fromVersion: 1 }));
    await queryOnce(url(), migrationSql({ schema: location.schema, fromVersion: FORMAT_VERSION }));
    expect(await testStore.query('select version from webhook_meta')).toEqual([{ version: FORMAT_VERSION }]);
    await (await store.open()).close();
  });

  test('fails on a store of another format', async () => {
    const { location } = await createFormat1Store();
    await expect(queryOnce(url(), migrationSql({ schema: location.schema, fromVersion: 2 }))).rejects.toThrow(
      'This script is for fromVersion 2, but the webhook store has format 1.',
    );
  });
});
