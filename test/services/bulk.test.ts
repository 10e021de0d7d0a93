import { startAppProcess } from '../faults/app-process.js';
import {
  acme,
  createTestApp,
  globex,
  createJobEvent,
  createReceiver,
  describeEachStore,
  type TestApp,
  type TestStore,
} from '../support/app.js';
import { enqueueEvents } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { RETRY_IN_AN_HOUR } from '../support/fixtures.js';
import { countRows, waitUntilNonePending } from '../support/store-queries.js';

const ROW_COUNT = 8000;
const SET_FINISHED = 'phase = null, due_at = null';
const SET_DEAD = `${SET_FINISHED}, state = 'dead', failed_at = queued_at, reason = 'rejected', dead_attempts = 1, dead_error = 'No.'`;

interface BulkOperation {
  /** The SQL SET clause that is applied to acme's deliveries before the operation. */
  readonly setClause: string;
  readonly run: (testApp: TestApp, store: TestStore) => Promise<unknown>;
  /** The SQL condition that matches the rows that the operation has not processed yet. */
  readonly remainingCondition: string;
}

const BULK_OPERATIONS: Record<string, BulkOperation> = {
  replayAll: {
    setClause: SET_DEAD,
    run: ({ delivery }) => delivery.replayAll(acme),
    remainingCondition: `state = 'dead'`,
  },
  clearDeadLetters: {
    setClause: SET_DEAD,
    run: ({ delivery }) => delivery.clearDeadLetters(acme),
    remainingCondition: 'true',
  },
  eraseTenant: {
    setClause: SET_DEAD,
    run: ({ manager }) => manager.eraseTenant(acme),
    remainingCondition: 'true',
  },
  eraseJob: {
    setClause: SET_DEAD,
    run: ({ manager }) => manager.eraseJob(acme, 'job-1'),
    remainingCondition: 'true',
  },
  unregister: {
    setClause: `phase = 'held'`,
    run: ({ manager }) => manager.unregister(acme, 'billing'),
    remainingCondition: `state = 'pending'`,
  },
  retention: {
    setClause: `${SET_FINISHED}, state = 'succeeded', closed_at = queued_at - 1000000`,
    run: (_, store) => createTestApp({ ...store.options, retention: { historyMs: 500_000 } }),
    remainingCondition: 'true',
  },
};

describeEachStore('bulk operations', (createStore, kind) => {
  test.each(Object.entries(BULK_OPERATIONS))(
    "%s does not block another tenant's deliveries, in this process or in another",
    async (_, { setClause, run, remainingCondition }) => {
      const { manager, store, close } = await createAppWithEndpoint(createStore(), { worker: false });
      await manager.pause(acme, 'billing');
      await enqueueEvents(manager, ROW_COUNT, { jobId: 'job-1' });
      await store.query(`update webhook_deliveries set ${setClause}`);
      await close();
      const [localApp, remoteApp, receiver] = [
        await createTestApp(store.options),
        await startAppProcess(store),
        await createReceiver(),
      ];
      await localApp.manager.register(globex, { url: receiver.url });
      const senders = [
        () => localApp.manager.dispatch(globex, createJobEvent()),
        () => remoteApp.call('dispatch', globex, createJobEvent()),
      ];
      for (const send of senders) await send();

      const operationPromise = run(localApp, store);
      const concurrentSendCounts = await Promise.all(
        senders.map(async (send) => {
          let concurrentSendCount = 0;
          for (let remainingRowCount = ROW_COUNT; remainingRowCount > 0;) {
            expect(await send()).toBe(1);
            remainingRowCount = await countRows(
              store,
              'deliveries',
              `tenant_id = 'acme' and ${remainingCondition}`,
            );
            if (remainingRowCount > 0 && remainingRowCount < ROW_COUNT) concurrentSendCount += 1;
          }
          return concurrentSendCount;
        }),
      );
      await operationPromise;
      expect(concurrentSendCounts).not.toContain(0);
    },
    120_000,
  );

  test('an unregister concurrent with failing attempts leaves no delivery pending', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore());
    const otherApp = await createTestApp(store.options);
    receiver.handler = 500;
    for (let round = 0; round < 25; round++) {
      await manager.register(acme, { id: 'billing', url: receiver.url, retryPolicy: RETRY_IN_AN_HOUR });
      const initialRequestCount = receiver.requests.length;
      await enqueueEvents(manager, 60);
      await receiver.waitForRequests(initialRequestCount + 1 + round);
      await otherApp.manager.unregister(acme, 'billing');
    }
    await waitUntilNonePending(store);
    expect(await countRows(store, 'deliveries', `state = 'cancelled'`)).toBe(25 * 60);
  }, 120_000);

  // A deadlocked transaction is retried, but it first blocks every tenant's outcome writes for a second.
  if (kind === 'postgres')
    test.each(['eraseJob', 'eraseTenant'] as const)(
      '%s does not deadlock with ordered deliveries',
      async (method) => {
        const { manager, receiver, store, close } = await createAppWithEndpoint(createStore());
        const queryDeadlockCount = () => store.query('select sum(deadlocks) as count from pg_stat_database');
        const initialDeadlockCount = await queryDeadlockCount();
        for (let round = 0; round < 10; round++) {
          await manager.register(acme, { id: 'billing', url: receiver.url, ordered: true });
          const initialRequestCount = receiver.requests.length;
          await enqueueEvents(manager, 60, method === 'eraseJob' ? { jobId: 'job-1' } : {});
          await receiver.waitForRequests(initialRequestCount + 2);
          await manager[method](acme, 'job-1');
        }
        // PostgreSQL flushes a connection's statistics when the connection closes.
        await close();
        expect(await queryDeadlockCount()).toEqual(initialDeadlockCount);
      },
      120_000,
    );
});
