import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { Store } from '../../../src/store/store.js';
import { acme, createJobEvent, createTestApp, describeEachStore, waitUntil } from '../../support/app.js';
import { runChildApp } from '../../support/child-app.js';
import { bindConsumer, createPullApp } from './pull-app.js';

const JOB_COUNT = 8;
const EVENTS_PER_JOB = 10;

describeEachStore('several pull consumers', (createStore) => {
  test.each([true, false])(
    'lose nothing through crashes and expired leases, with ordered: %s',
    async (ordered) => {
      const store = createStore();
      const retryPolicy = { maxAttempts: 50, baseDelayMs: 5, maxDelayMs: 20 };
      const app = await createPullApp(store.options, { ordered, retryPolicy });
      const events = Array.from({ length: JOB_COUNT * EVENTS_PER_JOB }, (_, index) =>
        createJobEvent({
          jobId: `job-${index % JOB_COUNT}`,
          data: { sequenceNumber: Math.floor(index / JOB_COUNT) },
        }),
      );
      await app.manager.enqueueMany(acme, events);

      const crashingConsumer = async ({ delivery, tenant }) => {
        await delivery.receiveDeliveries(tenant, 'inbox', { limit: 5, leaseMs: 300 });
        process.kill(process.pid, 'SIGKILL');
      };
      await expect(runChildApp(crashingConsumer, { store, options: { worker: false } })).rejects.toThrow(
        /SIGKILL/,
      );

      const processed: { jobId: string; sequenceNumber: number }[] = [];
      const controller = new AbortController();
      const apps = [app, bindConsumer(await createTestApp({ ...store.options, worker: false }))];
      let itemCount = 0;
      const runConsumer = async ({ receive, acknowledge }: ReturnType<typeof bindConsumer>) => {
        while (!controller.signal.aborted) {
          const items = await receive({ limit: 3, waitMs: 5000, leaseMs: 400, signal: controller.signal });
          // Records the batch at once, because a consumer must not process a delivery after its lease has expired.
          const keptItems = items.filter(() => ++itemCount % 7 !== 0);
          for (const { body } of keptItems) {
            const { job_id: jobId, data } = JSON.parse(body);
            processed.push({ jobId, sequenceNumber: data.sequenceNumber });
          }
          // Some consumers stop between processing and acknowledging.
          if (itemCount % 11 !== 0) await acknowledge(keptItems.map(({ deliveryId }) => deliveryId));
        }
      };
      const consumers = Promise.all([...apps, ...apps].map(runConsumer));
      await waitUntil(
        async () => expect(await app.history.stats(acme)).toMatchObject([{ backlog: 0 }]),
        80_000,
      );
      controller.abort();
      await consumers;

      const deliveries = (await app.history.list(acme, { limit: 250 })).items;
      expect(deliveries.map(({ state }) => state)).toEqual(events.map(() => 'succeeded'));
      expect(deliveries.filter(({ attemptCount }) => attemptCount > 1).length).toBeGreaterThan(5);
      const sequences = Array.from(Map.groupBy(processed, ({ jobId }) => jobId).values(), (items) =>
        items.map(({ sequenceNumber }) => sequenceNumber),
      );
      expect(sequences.map((sequence) => new Set(sequence).size)).toEqual(
        Array(JOB_COUNT).fill(EVENTS_PER_JOB),
      );
      const unorderedSequences = sequences.filter((sequence) =>
        sequence.some((value, index) => value < sequence[index - 1]!),
      );
      expect(ordered ? unorderedSequences : []).toEqual([]);
    },
    120_000,
  );

  test('150 waiting consumers share each query, and each gets the delivery of its own registration', async () => {
    const { app, manager, delivery } = await createTestApp(createStore().options);
    const tenants = Array.from({ length: 150 }, (_, index) => ({ tenantId: `tenant-${index}` }));
    await Promise.all(tenants.map((tenant) => manager.register(tenant, { id: 'inbox', mode: 'pull' })));
    const { operations } = app.get(Store);
    using checkSpy = jest.spyOn(operations, 'listLeasableQueueKeys');
    using claimSpy = jest.spyOn(operations, 'claimDeliveries');
    const responses = tenants.map((tenant) =>
      delivery.receiveDeliveries(tenant, 'inbox', { waitMs: 20_000 }),
    );
    await waitUntil(() => expect(checkSpy.mock.lastCall![0]).toHaveLength(150));
    checkSpy.mockClear();
    await sleep(200);
    expect(checkSpy.mock.calls.filter(([keys]) => keys.length !== 150)).toEqual([]);
    expect(claimSpy).not.toHaveBeenCalled();

    await manager.broadcastEvent(createJobEvent());
    const tenantIds = (await Promise.all(responses)).map(({ items }) =>
      items.map(({ body }) => JSON.parse(body).tenant_id),
    );
    expect(tenantIds).toEqual(tenants.map(({ tenantId }) => [tenantId]));
  }, 60_000);
});
