// Workloads on which the product is compared with the fastest job queue sender.
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import { usesSqlite } from '../harness/implementations.ts';
import { createEvent, createTenantIds, getTenantId, runConcurrently, TENANT_IDS } from '../harness/load.ts';
import type { Scenario } from '../harness/scenario.ts';
import { startProduct } from '../senders/product.ts';
import type { SenderContext } from '../senders/sender.ts';
import { startSender } from '../senders/start.ts';
import { listenOnOrigins } from './destinations.ts';
import { BURST_EVENT_COUNT, LoadGenerator, waitForPendingWrites } from './load-generator.ts';

const CHANNEL = 'measured';
/** The product's default limits for one endpoint and for the process. The peer gets the same. */
const ENDPOINT_CONCURRENCY = 32;
const TOTAL_CONCURRENCY = 1024;
const TENANTS_PEER_CONCURRENCY = 256;

/** Returns the run's configuration and receiver, with the store behind a proxy that adds `roundTripMs`. */
async function addStoreDelay(
  { config, receiver }: BenchmarkRun,
  roundTripMs: number,
): Promise<SenderContext> {
  if (roundTripMs === 0 || usesSqlite(config.implementation)) return { config, receiver };
  return { config: { ...config, url: await receiver.startDelayProxy(config.url, roundTripMs) }, receiver };
}

function createBurstScenario(
  name: string,
  tenantCount: number,
  roundTripMs: number,
  minRatio?: number,
): Scenario {
  const destination = tenantCount === 1 ? 'one endpoint' : `${tenantCount} tenants`;
  const distance = roundTripMs > 0 ? `, with the store ${roundTripMs} ms away` : '';
  return {
    name,
    description: `20,000 events of 1 KB for ${destination} from 128 concurrent callers${distance}`,
    implementations: [...(roundTripMs > 0 ? [] : ['sqlite' as const]), 'postgres', 'bullmq-undici'],
    rounds: () => 3,
    ratios: [
      {
        measurement: 'deliveries/s',
        peer: 'bullmq-undici',
        ...(minRatio && { target: { atLeast: minRatio } }),
      },
    ],
    async run(benchmark) {
      const peerConcurrency = tenantCount === 1 ? ENDPOINT_CONCURRENCY : TENANTS_PEER_CONCURRENCY;
      const sender = await startSender(await addStoreDelay(benchmark, roundTripMs), peerConcurrency);
      const load = await LoadGenerator.start(benchmark, sender);
      await benchmark.endWarmUp();
      const { perSecond, cpu } = await load.sendBurst(BURST_EVENT_COUNT, tenantCount);
      benchmark.report('deliveries/s', perSecond);
      benchmark.report('CPU µs per delivery, sender main thread', cpu.mainThread);
      benchmark.report('CPU µs per delivery, whole machine', cpu.machine);
    },
  };
}

const origins: Scenario = {
  name: 'origins',
  description: '20,000 events for 2,000 origins that respond in 200 ms, after one event for each',
  implementations: ['sqlite', 'postgres', 'bullmq-undici'],
  rounds: () => 3,
  ratios: [{ measurement: 'deliveries/s', peer: 'bullmq-undici', target: { atLeast: 1.4 } }],
  async run(benchmark) {
    const { receiver } = benchmark;
    const addresses = await listenOnOrigins(receiver, 2000);
    const tenantIds = createTenantIds(CHANNEL, addresses.length);
    const sender = await startSender(benchmark, TOTAL_CONCURRENCY);
    await receiver.setResponseMode(CHANNEL, 'distant');
    await runConcurrently(tenantIds.length, (index) =>
      sender.register(tenantIds[index]!, receiver.getEndpoint(CHANNEL, tenantIds[index]!, addresses[index])),
    );
    const sendEvents = (count: number): ReturnType<BenchmarkRun['measure']> =>
      benchmark.measure(CHANNEL, count, () =>
        runConcurrently(count, (index) =>
          sender.enqueue(tenantIds[index % tenantIds.length]!, createEvent(index)),
        ),
      );
    await sendEvents(tenantIds.length);
    await benchmark.endWarmUp();
    const { perSecond, newConnectionCount } = await sendEvents(benchmark.scaleCount(BURST_EVENT_COUNT));
    benchmark.report('deliveries/s', perSecond);
    benchmark.report('new TLS connections', newConnectionCount);
  },
};

const transactions: Scenario = {
  name: 'transactions',
  description: '6,000 application transactions with one event each, on 32 connections',
  implementations: ['postgres', 'pg-boss', 'graphile'],
  rounds: () => 3,
  ratios: (['pg-boss', 'graphile'] as const).map((peer) => ({
    measurement: 'deliveries/s',
    peer,
    target: { atLeast: 1.5 },
  })),
  async run(benchmark) {
    const connectionCount = 32;
    const sender = await startSender(benchmark, TENANTS_PEER_CONCURRENCY);
    await Promise.all(
      TENANT_IDS.map((id) => sender.register(id, benchmark.receiver.getEndpoint(CHANNEL, id))),
    );
    const { Pool } = await import('pg');
    const pool = new Pool({ connectionString: benchmark.config.url, max: connectionCount });
    const runTransaction = async (index: number): Promise<void> => {
      const transaction = await pool.connect();
      await transaction.query('begin');
      await sender.enqueue(getTenantId(index), createEvent(index), transaction);
      await transaction.query('commit');
      transaction.release();
    };
    const sendEvents = (count: number): ReturnType<BenchmarkRun['measure']> =>
      benchmark.measure(CHANNEL, count, () => runConcurrently(count, runTransaction, connectionCount));
    await sendEvents(1000);
    await benchmark.endWarmUp();
    const { perSecond, cpu } = await sendEvents(benchmark.scaleCount(6000));
    benchmark.report('deliveries/s', perSecond);
    benchmark.report('CPU µs per delivery, sender main thread', cpu.mainThread);
    benchmark.report('CPU µs per delivery, whole machine', cpu.machine);
  },
};

const orderedRemote: Scenario = {
  name: 'ordered-remote',
  description: '200 events of one job for an ordered endpoint, with the store 5 ms away',
  implementations: ['postgres'],
  rounds: () => 3,
  async run(benchmark) {
    const product = await startProduct(await addStoreDelay(benchmark, 5));
    await LoadGenerator.start(benchmark, product);
    await waitForPendingWrites();
    await product.addEndpoint(CHANNEL, {
      ...benchmark.receiver.getEndpoint(CHANNEL, CHANNEL),
      ordered: true,
    });
    await benchmark.endWarmUp();
    const count = benchmark.scaleCount(200);
    const { perSecond } = await benchmark.measure(CHANNEL, count, () =>
      runConcurrently(count, () => product.enqueue(CHANNEL, createEvent(0))),
    );
    benchmark.report('deliveries/s', perSecond, { atLeast: 60 });
  },
};

export const PEER_SCENARIOS: readonly Scenario[] = [
  origins,
  createBurstScenario('one-endpoint-remote', 1, 5, 2),
  transactions,
  createBurstScenario('one-endpoint', 1, 0, 1.5),
  createBurstScenario('tenants-remote', TENANT_IDS.length, 5, 2),
  createBurstScenario('tenants', TENANT_IDS.length, 0, 2),
  orderedRemote,
  createBurstScenario('five-tenants-distant', 5, 20),
];
