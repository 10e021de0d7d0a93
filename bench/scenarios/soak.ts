import { createHook } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { runAtRate, createEvent, runConcurrently, createTenantIds } from '../harness/load.ts';
import { formatNumber } from '../harness/report.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computeTailMedians, getMonotonicMs } from '../harness/statistics.ts';
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import type { ResponseMode } from '../receiver/protocol.ts';
import { getStoreBytes } from '../seed/database.ts';
import { WebhookRetryPolicy } from '../senders/build.ts';
import { startProduct, DEFAULT_STORE_NAME } from '../senders/product.ts';

const SAMPLE_COUNT = 90;
const TENANTS_PER_MODE = 10;
const EVENTS_PER_SECOND: [ResponseMode, number][] = [
  ['ok', 75],
  ['slow', 15],
  ['fail', 5],
  ['reject', 3],
  ['hang', 2],
];

interface Gauge {
  readonly name: string;
  /** The largest increase that is treated as noise. */
  readonly tolerance: number;
  readonly read: () => number | Promise<number>;
}

/**
 * Returns a function that counts the live async resources of `type`. `process.getActiveResourcesInfo()` would omit
 * unreferenced resources.
 */
function createResourceCounter(type: string): () => number {
  const live = new Set<number>();
  createHook({
    init(id, createdType) {
      if (createdType === type) live.add(id);
    },
    destroy: (id) => void live.delete(id),
  }).enable();
  return () => live.size;
}

function createGauges(benchmark: BenchmarkRun): Gauge[] {
  return [
    { name: 'heap MB', tolerance: 1.5, read: () => process.memoryUsage().heapUsed / 1e6 },
    { name: 'resident MB', tolerance: 10, read: () => process.memoryUsage.rss() / 1e6 },
    { name: 'sockets', tolerance: 15, read: createResourceCounter('TCPWRAP') },
    { name: 'timers', tolerance: 15, read: createResourceCounter('Timeout') },
    {
      name: 'database MB',
      tolerance: 3,
      read: async () => (await getStoreBytes(benchmark.config, DEFAULT_STORE_NAME)) / 1e6,
    },
  ];
}

async function collectSamples(benchmark: BenchmarkRun, gauges: Gauge[]): Promise<number[][]> {
  const startedAt = getMonotonicMs();
  const samples: number[][] = [];
  while (samples.length < SAMPLE_COUNT) {
    await sleep(
      Math.max(
        startedAt +
          (benchmark.scaleDuration(60_000) * (samples.length + 1)) / SAMPLE_COUNT -
          getMonotonicMs(),
        0,
      ),
    );
    gc!();
    const values = await Array.fromAsync(gauges, async ({ read }) => read());
    if (samples.push(values) % 6 > 0) continue;
    const readings = gauges.map(({ name }, index) => `${name} ${formatNumber(values[index]!)}`);
    console.log(
      `${formatNumber((getMonotonicMs() - startedAt) / 60_000)} min, ${benchmark.config.implementation}: ${readings.join(', ')}`,
    );
  }
  return samples;
}

/** Runs for `durationMultiplier` minutes. */
export const soak: Scenario = {
  name: 'soak',
  description: '100 events/s to healthy, slow, failing and hanging receivers, with a retention of 30 s',
  async run(benchmark) {
    const { receiver } = benchmark;
    const gauges = createGauges(benchmark);
    const product = await startProduct(benchmark, {
      timeoutMs: 3000,
      retryPolicy: new WebhookRetryPolicy({ maxAttempts: 3, baseDelayMs: 1000, maxDelayMs: 5000 }),
      retention: { historyMs: 30_000, deadLettersMs: 30_000 },
    });
    const sampling = collectSamples(benchmark, gauges);
    const streams = EVENTS_PER_SECOND.map(async ([responseMode, perSecond]) => {
      const ids = createTenantIds(responseMode, TENANTS_PER_MODE);
      await receiver.setResponseMode(responseMode, responseMode);
      await runConcurrently(ids.length, (index) =>
        product.register(ids[index]!, receiver.getEndpoint(responseMode, ids[index]!)),
      );
      const count = await runAtRate(perSecond, sampling, (index) =>
        product.enqueue(ids[index % ids.length]!, { ...createEvent(index), idempotencyKey: `key-${index}` }),
      );
      return (await receiver.collectArrivals(responseMode, count)).count;
    });
    const arrivalCounts = await Promise.all(streams);
    benchmark.report(
      'events enqueued and received',
      arrivalCounts.reduce((sum, count) => sum + count),
    );

    const samples = await sampling;
    for (const [index, { name, tolerance }] of gauges.entries()) {
      const { middle, last } = computeTailMedians(samples.map((values) => values[index]!));
      benchmark.report(`${name}: median of the last third`, last);
      benchmark.report(`${name}: increase since the middle third`, last - middle, { atMost: tolerance });
    }
  },
};
