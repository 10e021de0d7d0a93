import pg from 'pg';
import {
  acme,
  createJobEvent,
  createPostgresStore,
  describePostgres,
  registerCleanup,
} from '../../support/app.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { range } from '../../support/fixtures.js';
import { pgbouncerAvailable, startPgBouncer } from '../../support/pgbouncer.js';

describePostgres("the insert in an application's transaction", (url) => {
  async function createAppWithClient(clientUrl: string) {
    const { manager, receiver } = await createAppWithEndpoint(createPostgresStore(url()));
    const client = new pg.Client(clientUrl);
    await client.connect();
    registerCleanup(() => client.end());
    /** Resolves with the names of the statements that were prepared when the transaction ended. */
    async function enqueueInTransaction() {
      await client.query('begin');
      await manager.enqueue(acme, createJobEvent(), { transaction: client });
      const { rows } = await client.query('select name from pg_prepared_statements');
      await client.query('commit');
      return rows.map(({ name }) => name);
    }
    return { receiver, client, enqueueInTransaction };
  }

  test('is prepared once, and still works after DISCARD ALL', async () => {
    const { receiver, client, enqueueInTransaction } = await createAppWithClient(url());
    for (const _ of range(8))
      expect(await enqueueInTransaction()).toEqual([expect.stringMatching(/^webhooks_/)]);
    await client.query('discard all');
    expect(await enqueueInTransaction()).toEqual([]);
    expect(await receiver.waitForRequests(9)).toHaveLength(9);
  });

  (pgbouncerAvailable ? test : test.skip)('is not prepared through PgBouncer', async () => {
    const pgBouncer = await startPgBouncer(url());
    registerCleanup(() => pgBouncer.stop());
    const { receiver, enqueueInTransaction } = await createAppWithClient(pgBouncer.url);
    for (const _ of range(3)) expect(await enqueueInTransaction()).toEqual([]);
    expect(await receiver.waitForRequests(3)).toHaveLength(3);
  });
});
