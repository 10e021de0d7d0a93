import { setTimeout as sleep } from 'node:timers/promises';
import { LEASE_MARGIN_MS } from '../../src/engine/claimed-delivery.js';
import { createPostgresStore, describeEachStore, registerCleanup } from '../support/app.js';
import { startPostgresFailover } from '../support/postgres-failover.js';
import { ownPostgresAvailable } from '../support/postgres-server.js';
import { Cluster, IS_LONG_RUN, printMetrics } from './cluster.js';
import { NO_VIOLATIONS } from './delivery-auditor.js';

const EVENTS_PER_FAULT = IS_LONG_RUN ? 5000 : 500;
const FAULT_COUNT = IS_LONG_RUN ? 5 : 1;
const REQUEST_TIMEOUT_MS = 4000;
const READ_ONLY_MS = 3000;
const TEST_TIMEOUT_MS = 600_000;

/** Finishes the run, and asserts that no event was lost and that only the receiver's responses consumed attempts. */
async function expectNoLossOrConsumedAttempts(cluster: Cluster) {
  await cluster.generateLoad(EVENTS_PER_FAULT);
  const { metrics, violations, crashes } = await cluster.finish();
  printMetrics(metrics);
  expect({ ...violations, crashes }).toEqual({ ...NO_VIOLATIONS, crashes: [] });
  expect(await cluster.auditor.findUnexpectedAttempts()).toEqual([]);
  expect(metrics.acknowledged).toBeGreaterThanOrEqual(2 * EVENTS_PER_FAULT);
  return metrics;
}

describeEachStore('a blocked event loop loses no event and consumes no attempt', (createStore) => {
  test.each([
    { limit: 'timeoutMs', processCount: 3, faultCount: FAULT_COUNT, blockMs: REQUEST_TIMEOUT_MS + 1000 },
    {
      limit: 'the lease',
      processCount: 1,
      faultCount: 1,
      blockMs: REQUEST_TIMEOUT_MS + LEASE_MARGIN_MS + 1500,
    },
  ])(
    'for longer than $limit, with a process count of $processCount',
    async ({ processCount, faultCount, blockMs }) => {
      const cluster = await Cluster.start(createStore(), REQUEST_TIMEOUT_MS, processCount);
      for (let index = 0; index < faultCount; index++) {
        await cluster.generateLoad(EVENTS_PER_FAULT);
        await cluster.injectDuringRequests(() =>
          Promise.all(cluster.allProcesses.map((child) => child.blockEventLoop(blockMs))),
        );
        await sleep(blockMs);
      }
      const { duplicates, rejectionCounts } = await expectNoLossOrConsumedAttempts(cluster);
      expect({ duplicates, rejectionCounts }).toEqual({ duplicates: 0, rejectionCounts: {} });
    },
    TEST_TIMEOUT_MS,
  );
});

(ownPostgresAvailable ? test : test.skip)(
  'a read-only failover loses no event and consumes no attempt',
  async () => {
    const failover = await startPostgresFailover();
    registerCleanup(() => failover.stop());
    // The auditor queries the primary directly. The processes connect to the shared address.
    const primaryStore = createPostgresStore(failover.primary.url);
    const location = { ...primaryStore.location, connectionString: failover.url };
    const cluster = await Cluster.start({ ...primaryStore, location }, REQUEST_TIMEOUT_MS);
    await failover.waitForReplication();
    const getRejectionCount = () => cluster.rejectionCounts['store_unavailable'] ?? 0;
    for (let index = 0; index < FAULT_COUNT; index++) {
      await cluster.generateLoad(EVENTS_PER_FAULT);
      const previousRejectionCount = getRejectionCount();
      await cluster.injectDuringRequests(() => failover.switchToStandby());
      const readOnlyUntil = Date.now() + READ_ONLY_MS;
      await cluster.generateLoadUntil(() => {
        expect(Date.now()).toBeGreaterThan(readOnlyUntil);
        expect(getRejectionCount()).toBeGreaterThan(previousRejectionCount + 150);
      });
      await cluster.auditor.recordInFlightDeliveries();
      // Open connections stay on the standby, so the processes must discard them.
      failover.switchToPrimary();
    }
    const { rejectionCounts } = await expectNoLossOrConsumedAttempts(cluster);
    expect(Object.keys(rejectionCounts)).toEqual(['store_unavailable']);
  },
  TEST_TIMEOUT_MS,
);
