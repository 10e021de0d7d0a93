import { registerCleanup, createPostgresStore, createSqliteStore } from '../support/app.js';
import { ownPostgresAvailable, startPostgres } from '../support/postgres-server.js';
import { Cluster, IS_LONG_RUN, printMetrics } from './cluster.js';
import { NO_VIOLATIONS } from './delivery-auditor.js';

const PLAN = IS_LONG_RUN
  ? { events: 100_000, kills: 50, gracefulRestarts: 10, suspensions: 3, serverRestarts: 5 }
  : { events: 4000, kills: 3, gracefulRestarts: 1, suspensions: 1, serverRestarts: 1 };
const TEST_TIMEOUT_MS = IS_LONG_RUN ? 1_800_000 : 300_000;

async function setUpPostgres() {
  const server = await startPostgres({ own: true });
  registerCleanup(() => server.stop());
  return { store: createPostgresStore(server.url), server };
}

/** Returns the faults in execution order, with each kind distributed evenly over the run. */
function scheduleFaults(kinds: [count: number, fault: (faultIndex: number) => Promise<void>][]) {
  return kinds
    .flatMap(([count, fault], kind) =>
      Array.from({ length: count }, (_, index) => ({ position: (index + kind / 4) / count, fault })),
    )
    .sort((a, b) => a.position - b.position)
    .map(({ fault }) => fault);
}

describe.each([
  ['SQLite', test, async () => ({ store: createSqliteStore(), server: undefined })],
  ['PostgreSQL', ownPostgresAvailable ? test : test.skip, setUpPostgres],
])('three processes on %s', (_name, test, setUp) => {
  test(
    'send no duplicate request without a fault',
    async () => {
      const cluster = await Cluster.start((await setUp()).store, 60_000);
      await cluster.generateLoad(PLAN.events);
      const { metrics, violations, crashes } = await cluster.finish();
      printMetrics(metrics);
      expect({ ...violations, crashes }).toEqual({ ...NO_VIOLATIONS, crashes: [] });
      expect(metrics).toMatchObject({
        stored: PLAN.events,
        duplicates: 0,
        timeouts: 0,
        slowestRejectionMs: 0,
      });
      expect(cluster.allProcesses.map(({ log }) => log)).toEqual(['', '', '']);
    },
    TEST_TIMEOUT_MS,
  );

  test(
    'lose no event through kills, restarts and suspensions, and duplicate only requests in flight',
    async () => {
      const { store, server } = await setUp();
      const cluster = await Cluster.start(store);
      const faults = scheduleFaults([
        [PLAN.suspensions, (faultIndex) => cluster.suspend(faultIndex)],
        [PLAN.kills, (faultIndex) => cluster.restart('SIGKILL', faultIndex)],
        [PLAN.gracefulRestarts, (faultIndex) => cluster.restart('SIGTERM', faultIndex)],
        [
          server ? PLAN.serverRestarts : 0,
          () => server!.restart().then(() => cluster.auditor.recordInFlightDeliveries()),
        ],
      ]);
      for (const [faultIndex, fault] of faults.entries()) {
        await cluster.generateLoad(Math.ceil(PLAN.events / faults.length));
        await fault(faultIndex);
      }
      const { metrics, violations, crashes } = await cluster.finish();
      printMetrics(metrics);
      expect({ ...violations, crashes }).toEqual({ ...NO_VIOLATIONS, crashes: [] });
      expect(metrics.acknowledged).toBeGreaterThanOrEqual(PLAN.events);
      expect(['store_unavailable']).toEqual(expect.arrayContaining(Object.keys(metrics.rejectionCounts)));
    },
    TEST_TIMEOUT_MS,
  );
});
