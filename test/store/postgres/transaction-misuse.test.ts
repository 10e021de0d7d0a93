import { Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import pg from 'pg';
import { WebhookManager, WebhookModule } from '../../../src/index.js';
import { fromTypeOrm, type HostTransaction } from '../../../src/postgres.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  createJobEvent,
  LOOPBACK_EGRESS,
  createPostgresStore,
  createReceiver,
  describeEachStore,
  describePostgres,
} from '../../support/app.js';
import { ORMS } from './orms.js';

describePostgres('a transaction that is not open', (url) => {
  async function createApp() {
    const testStore = createPostgresStore(url());
    const { manager } = await createTestApp({ ...testStore.options, worker: false });
    await manager.register(acme, { url: (await createReceiver()).url });
    return async function expectRejected(transaction: HostTransaction) {
      for (const event of [createJobEvent(), createJobEvent({ idempotencyKey: 'key' })]) {
        const error = await manager.enqueue(acme, event, { transaction }).catch((cause) => cause);
        expect([error.code, error.message]).toEqual([
          'invalid_input',
          expect.stringContaining('transaction'),
        ]);
      }
      expect(
        await testStore.query(
          'select from webhook_deliveries union all select from webhook_idempotency_keys',
        ),
      ).toEqual([]);
    };
  }

  test.each(Object.keys(ORMS))('of %s is invalid_input after a commit or a rollback', async (name) => {
    const expectRejected = await createApp();
    await using orm = await ORMS[name]!(url());
    const transactions: HostTransaction[] = [];
    await orm.transaction(async (transaction) => void transactions.push(transaction));
    const rolledBack = orm.transaction(async (transaction) => {
      transactions.push(transaction);
      throw new Error('The job failed.');
    });
    await expect(rolledBack).rejects.toThrow('The job failed.');
    for (const transaction of transactions) await expectRejected(transaction);
  });

  test('is invalid_input for a client or pool that does not report its transaction status', async () => {
    const expectRejected = await createApp();
    const pool = new pg.Pool({ connectionString: url() });
    registerCleanup(() => pool.end());
    const client = await pool.connect();
    registerCleanup(() => client.release());
    await expectRejected({ query: (text, values) => pool.query(text, values) });
    await expectRejected(Object.assign(client, { getTransactionStatus: undefined }));
  });

  test('is invalid_input for a client that has never connected', async () => {
    const expectRejected = await createApp();
    await expectRejected(new pg.Client(url()));
  });
});

describeEachStore('misuse of a transaction in a controller', (newStore) => {
  test.each([
    ['an adapter outside a transaction', () => fromTypeOrm({})],
    ['an object that is not a transaction', () => ({}) as HostTransaction],
  ])('is a logged 500 with no advice in the response: %s', async (_title, createTransaction) => {
    @Controller()
    class JobsController {
      constructor(private readonly webhooks: WebhookManager) {}

      @Post()
      finishJob() {
        return this.webhooks.enqueue(acme, createJobEvent(), { transaction: createTransaction() });
      }
    }
    @Module({
      imports: [WebhookModule.forRoot({ ...newStore().options, egress: LOOPBACK_EGRESS, worker: false })],
      controllers: [JobsController],
    })
    class AppModule {}
    const errors: string[] = [];
    const logger = { log() {}, warn() {}, error: (error: unknown) => errors.push(String(error)) };
    const app = await NestFactory.create(AppModule, { logger, abortOnError: false });
    registerCleanup(() => app.close());
    await app.listen(0, '127.0.0.1');

    const response = await fetch(await app.getUrl(), { method: 'POST' });
    expect(response.status).toBe(500);
    expect(await response.text()).not.toContain('transaction');
    expect(errors).toEqual([expect.stringContaining('transaction')]);
  });
});
