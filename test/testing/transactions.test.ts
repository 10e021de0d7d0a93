import { Test } from '@nestjs/testing';
import pg from 'pg';
import { JobEvents, WebhookManager } from '../../src/index.js';
import { WebhookTester, WebhookTestingModule, type WebhookTestingOptions } from '../../src/testing.js';
import {
  acme,
  createJobEvent,
  createPostgresStore,
  describePostgres,
  registerCleanup,
} from '../support/app.js';
import { getErrorCode } from '../support/errors.js';
import { expectThrownWebhookError } from '../support/properties.js';

async function createTestingApp(options?: WebhookTestingOptions) {
  const app = await Test.createTestingModule({ imports: [WebhookTestingModule.forRoot(options)] }).compile();
  registerCleanup(() => app.close());
  const manager = app.get(WebhookManager);
  await manager.register(acme, { url: 'https://customer.example.test/hooks' });
  return { manager, bus: app.get(JobEvents), tester: app.get(WebhookTester) };
}

test('treats any transaction as committed, and still rejects dispatch in a current one', async () => {
  const transaction = {} as never;
  const { manager, bus, tester } = await createTestingApp({ getCurrentTransaction: () => transaction });
  await manager.enqueue(acme, createJobEvent());
  await manager.enqueue(acme, createJobEvent(), { transaction });
  await bus.emit(acme, createJobEvent(), { transaction });
  expect(await getErrorCode(manager.dispatch(acme, createJobEvent()))).toBe('invalid_input');
  await tester.drain();
  expect(tester.requests).toHaveLength(3);
});

test('useRealStore needs a store', () => {
  expect(() => WebhookTestingModule.forRoot({ useRealStore: true })).toThrow(
    expectThrownWebhookError(/needs a store/),
  );
});

describePostgres('useRealStore', (url) => {
  test('records a committed event and not one that was rolled back', async () => {
    const { manager, tester } = await createTestingApp({
      ...createPostgresStore(url()).options,
      useRealStore: true,
    });
    const transaction = new pg.Client(url());
    await transaction.connect();
    registerCleanup(() => transaction.end());
    for (const command of ['rollback', 'commit']) {
      await transaction.query('begin');
      await manager.enqueue(acme, createJobEvent({ jobId: command }), { transaction });
      await transaction.query(command);
    }
    await tester.drain();
    expect(tester.requests.map(({ payload }) => payload.job_id)).toEqual(['commit']);
  });
});
