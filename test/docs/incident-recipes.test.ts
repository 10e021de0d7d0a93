// Tests the recipes of docs/recipes.md that control deliveries. A second process makes each call.
import { Transactional } from '@nestjs-cls/transactional';
import { Injectable } from '@nestjs/common';
import { WebhookManager } from '../../src/index.js';
import { TRANSACTION_LIBRARIES } from '../store/postgres/transaction-libraries.js';
import {
  acme,
  createPostgresStore,
  createReceiver,
  createTestApp,
  describeEachStore,
  describePostgres,
  registerCleanup,
} from '../support/app.js';
import { runChildApp } from '../support/child-app.js';
import { expectProgress, SLOW_RETRIES } from '../support/controls.js';
import { enqueueEvents } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { HOUR_MS } from '../support/fixtures.js';
import { listEventNumbers } from '../support/received-requests.js';
import { countRows, waitForDeliveryCount, waitUntilNonePending } from '../support/store-queries.js';

const options = { worker: false };

describeEachStore('incident recipes', (createStore) => {
  test('the retries of a fixed endpoint are sent now', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      retryPolicy: SLOW_RETRIES,
    });
    receiver.handler = 503;
    await enqueueEvents(manager, 5);
    await waitForDeliveryCount(store, `phase = 'waiting'`, 5);
    receiver.handler = 200;
    const { result } = await runChildApp(
      ({ delivery, manager, tenant }) =>
        manager
          .resume(tenant, 'billing')
          .then(() => delivery.retryDeliveries(tenant, { registrationId: 'billing' })),
      { store, options },
    );
    expect(result).toBe(5);
    await waitForDeliveryCount(store, `state = 'succeeded'`, 5);
  });

  test('a bad event is cancelled, and the history shows who has received it', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore());
    await manager.register(acme, { id: 'crm', url: receiver.url, paused: true });
    await manager.dispatch(acme, { type: 'invoice.paid', id: 'invoice-4711' });
    await manager.enqueue(acme, { type: 'invoice.paid', id: 'invoice-4712' });
    const { result } = await runChildApp(
      async ({ delivery, history, tenant }) => [
        await delivery.cancelDeliveries(tenant, { eventId: 'invoice-4711' }),
        (await history.list(tenant, { eventId: 'invoice-4711', state: 'succeeded' })).items,
      ],
      { store, options },
    );
    expect(result).toMatchObject([1, [{ registrationId: 'billing' }]]);
    await manager.resume(acme, 'crm');
    await waitUntilNonePending(store);
    expect(receiver.requests.map(({ headers }) => headers['x-nextpdf-event-id'])).toEqual([
      'invoice-4711',
      'invoice-4712',
      'invoice-4712',
    ]);
  });

  test("a customer who registered late gets last week's events", async () => {
    const store = createStore();
    const receiver = await createReceiver();
    const testApp = await createTestApp({ ...store.options, retention: { eventsMs: 14 * 24 * HOUR_MS } });
    await enqueueEvents(testApp.manager, 5, { jobId: 'job' });
    await testApp.manager.register(acme, { id: 'billing', url: receiver.url, ordered: true });
    const { result } = await runChildApp(
      ({ delivery, tenant }) =>
        delivery.backfillEvents(tenant, 'billing', { since: new Date(Date.now() - 7 * 24 * 3_600_000) }),
      { store, options },
    );
    await expectProgress(testApp, result.replayId, { total: 5, succeeded: 5 });
    expect(listEventNumbers(receiver.requests)).toEqual([0, 1, 2, 3, 4]);
  });
});

describePostgres('the recipe for @Transactional()', (url) => {
  test('sends the events of a method that commits, and none of one that throws', async () => {
    @Injectable()
    class InvoiceService {
      constructor(private readonly manager: WebhookManager) {}

      @Transactional()
      async markPaid(numbers: number[], updateInvoices: () => void) {
        await this.manager.enqueueMany(
          acme,
          numbers.map((n) => ({ type: 'invoice.paid', data: { n } })),
        );
        updateInvoices();
      }
    }
    const library = await TRANSACTION_LIBRARIES['@nestjs-cls/transactional']!(url());
    registerCleanup(() => library.close());
    const store = createPostgresStore(url());
    const receiver = await createReceiver();
    const { app, manager } = await createTestApp(
      { ...store.options, getCurrentTransaction: library.getCurrentTransaction },
      { imports: library.imports, providers: [InvoiceService] },
    );
    await manager.register(acme, { url: receiver.url, ordered: true });
    const failUpdate = () => {
      throw new Error('constraint violation');
    };
    await expect(app.get(InvoiceService).markPaid([1, 2], failUpdate)).rejects.toThrow(
      'constraint violation',
    );
    await app.get(InvoiceService).markPaid([3, 4], () => undefined);
    expect(listEventNumbers(await receiver.waitForRequests(2))).toEqual([3, 4]);
    expect(await countRows(store, 'deliveries')).toBe(2);
  });
});
