import { setTimeout as sleep } from 'node:timers/promises';
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import { usesSqlite } from '../harness/implementations.ts';
import { formatNumber } from '../harness/report.ts';
import type { Scenario } from '../harness/scenario.ts';
import { getMonotonicMs } from '../harness/statistics.ts';
import { openDatabase } from '../seed/database.ts';
import { WebhookDelivery, WebhookHistory } from '../senders/build.ts';
import { DEFAULT_STORE_NAME, startProduct } from '../senders/product.ts';
import { LoadGenerator } from './load-generator.ts';
import { LINEAR_SCALING_TARGET } from './scaling.ts';

type Delivery = InstanceType<typeof WebhookDelivery>;
/** SQL expressions for the columns that give a delivery its state. */
type StateColumns = Record<string, string | number>;

const HOUR_MS = 3_600_000;
const TENANT = { tenantId: 'controlled' };
const MAIN = { registrationId: 'main' };
const SMALL_SIZE = 20_000;

const HELD: StateColumns = { phase: `'held'`, due_at: 'copy' };
const WAITING: StateColumns = { phase: `'waiting'`, attempts: 1, due_at: Date.now() + 24 * HOUR_MS };
const DEAD: StateColumns = {
  state: `'dead'`,
  failed_at: 'copy',
  reason: `'rejected'`,
  dead_attempts: 1,
  dead_error: `'404'`,
};
const SUCCEEDED: StateColumns = { state: `'succeeded'`, closed_at: Date.now() };

/** Seeds `count` retained events of the last hour, each with one delivery to `main`. `main` and `late` are paused. */
async function seedTenant(
  benchmark: BenchmarkRun,
  storeName: string,
  count: number,
  columns: StateColumns,
): Promise<void> {
  const product = await startProduct(benchmark, { storeName, worker: false });
  for (const id of ['main', 'late'])
    await product.addEndpoint(TENANT.tenantId, {
      id,
      paused: true,
      ...benchmark.receiver.getEndpoint('paused', TENANT.tenantId),
    });
  await product.app.close();
  await using db = await openDatabase(benchmark.config, storeName);
  const time = `(${Date.now() - HOUR_MS} + copy * ${HOUR_MS / 2} / ${count})`;
  const insertRows = (table: string, values: StateColumns): Promise<unknown> =>
    db.query(
      `insert into webhook_${table} (${Object.keys(values).join()}) select ${Object.values(values).join()} from ${db.buildSeriesSql(count)} series`,
    );
  const eventId = db.buildUuidSql(time, 2, 'copy');
  const eventColumns = {
    tenant_id: `'${TENANT.tenantId}'`,
    job_id: `'job-' || copy`,
    event_type: `'job.completed'`,
  };
  const data = usesSqlite(benchmark.config.implementation) ? `x'7b7d'` : `'{}'`;
  await insertRows('events', { id: eventId, ...eventColumns, occurred_at: time, retained: 1, data });
  await insertRows('deliveries', {
    id: db.buildUuidSql(time, 1, 'copy'),
    event_id: eventId,
    ...eventColumns,
    registration_key: `(select key from webhook_registrations where id = 'main')`,
    generation: 0,
    size: 2,
    queued_at: time,
    ...columns,
  });
  await db.finalizeSeed();
}

interface Control extends Pick<Scenario, 'name' | 'description'> {
  readonly columns: StateColumns;
  /** Resolves with the timed call, which resolves with the number of deliveries that it processed. */
  readonly setUp: (
    benchmark: BenchmarkRun,
    storeName: string,
    cleanup: AsyncDisposableStack,
  ) => Promise<() => Promise<number>>;
}

/** Starts an application for `call`, which sends nothing. */
function createServiceCall(call: (delivery: Delivery) => Promise<number>): Control['setUp'] {
  return async (benchmark, storeName, cleanup) => {
    const { app } = await startProduct(benchmark, { storeName, worker: false });
    cleanup.defer(() => app.close());
    return () => call(app.get(WebhookDelivery));
  };
}

const CONTROLS: readonly Control[] = [
  {
    name: 'control-retry',
    description: 'retryDeliveries over 20,000 and 200,000 scheduled retries',
    columns: WAITING,
    setUp: createServiceCall((delivery) => delivery.retryDeliveries(TENANT, MAIN)),
  },
  {
    name: 'control-cancel',
    description: 'cancelDeliveries over 20,000 and 200,000 paused deliveries',
    columns: HELD,
    setUp: createServiceCall((delivery) => delivery.cancelDeliveries(TENANT, { eventType: 'job.*' })),
  },
  {
    name: 'control-replay',
    description: 'startReplay and getReplayProgress over 20,000 and 200,000 dead letters',
    columns: DEAD,
    setUp: createServiceCall(async (delivery) => {
      const { replayId } = await delivery.startReplay(TENANT);
      return (await delivery.getReplayProgress(TENANT, replayId)).pending;
    }),
  },
  {
    name: 'control-backfill',
    description: 'backfillEvents over 20,000 and 200,000 events that another endpoint has received',
    columns: SUCCEEDED,
    setUp: createServiceCall(
      async (delivery) => (await delivery.backfillEvents(TENANT, 'late', { since: '2020-01-01' })).count,
    ),
  },
  {
    name: 'control-expire',
    description: 'retention.pendingMs over 20,000 and 200,000 paused deliveries',
    columns: HELD,
    setUp: async (benchmark, storeName, cleanup) => async () => {
      const { app } = await startProduct(benchmark, {
        storeName,
        retention: { pendingMs: 60_000, eventsMs: 24 * HOUR_MS },
      });
      cleanup.defer(() => app.close());
      // The newest delivery expires last.
      while ((await app.get(WebhookHistory).list(TENANT, { limit: 1 })).items[0]!.state === 'pending')
        await sleep(10);
      return app.get(WebhookDelivery).replayAll(TENANT, { reason: 'expired' }, { dryRun: true });
    },
  },
];

function assertProcessedCount(count: number, expectedCount: number): void {
  if (count !== expectedCount)
    throw new Error(`The control processed ${count} deliveries; expected ${expectedCount}.`);
}

function createControlScenario({ columns, setUp, ...scenario }: Control): Scenario {
  const listSizes = (benchmark: BenchmarkRun): number[] =>
    [1, 10].map((factor) => factor * benchmark.scaleCount(SMALL_SIZE));
  return {
    ...scenario,
    async prepare(benchmark) {
      for (const size of listSizes(benchmark)) await seedTenant(benchmark, `size_${size}`, size, columns);
    },
    async run(benchmark) {
      let previousMs: number | undefined;
      for (const size of listSizes(benchmark)) {
        await using cleanup = new AsyncDisposableStack();
        const call = await setUp(benchmark, `size_${size}`, cleanup);
        const startedAt = getMonotonicMs();
        assertProcessedCount(await call(), size);
        const ms = getMonotonicMs() - startedAt;
        const label = `${formatNumber(size)} deliveries`;
        benchmark.report(`${label}: ms`, ms);
        if (previousMs)
          benchmark.report(`${label}: duration ÷ previous size`, ms / previousMs, LINEAR_SCALING_TARGET);
        previousMs = ms;
      }
    },
  };
}

export const CONTROL_SCENARIOS: readonly Scenario[] = CONTROLS.map(createControlScenario);

export const massCancel: Scenario = {
  name: 'mass-cancel',
  description: 'other tenants while one cancels 1,000,000 paused deliveries',
  prepare: (benchmark) => seedTenant(benchmark, DEFAULT_STORE_NAME, benchmark.scaleCount(1_000_000), HELD),
  async run(benchmark) {
    const product = await startProduct(benchmark, { retention: { eventsMs: 24 * HOUR_MS } });
    const load = await LoadGenerator.start(benchmark, product);
    await benchmark.endWarmUp();
    const startedAt = getMonotonicMs();
    const cancellation = product.app
      .get(WebhookDelivery)
      .cancelDeliveries(TENANT, MAIN)
      .then((count) => ({ count, ms: getMonotonicMs() - startedAt }));
    benchmark.report('p99 ms at 100/s', (await load.sendAtRate(100, cancellation)).p99, { atMost: 50 });
    const { count, ms } = await cancellation;
    assertProcessedCount(count, benchmark.scaleCount(1_000_000));
    benchmark.report('cancelled deliveries/s', (1000 * count) / ms);
    benchmark.report('peak memory, MB', process.resourceUsage().maxRSS / 1024, { atMost: 500 });
  },
};
