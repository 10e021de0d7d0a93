import { fork } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import { createTenantIds, createTimedEvent, runAtRate, runConcurrently } from '../harness/load.ts';
import type { ConsumerConfig } from '../harness/pull-consumer-process.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computePercentile, getMonotonicMs } from '../harness/statistics.ts';
import { NestFactory, WebhookAdminModule, WebhookManager } from '../senders/build.ts';
import { createAppModule, NEST_OPTIONS, startProduct } from '../senders/product.ts';

const CONSUMER_COUNT = 1000;
/** The longest wait of a request. Consumers that start evenly over this time renew their requests at a constant rate. */
const WAIT_MS = 20_000;
const EVENTS_PER_SECOND = 50;

/** Serves the pull routes on Express, and resolves when every tenant's consumer is waiting. */
async function startConsumers(benchmark: BenchmarkRun, worker: boolean, rampUpMs: number) {
  const appModule = await createAppModule(benchmark, { worker }, WebhookAdminModule.register({ pull: true }));
  const app = await NestFactory.create(appModule, NEST_OPTIONS);
  await app.listen(0, '127.0.0.1');
  const tenantIds = createTenantIds('tenant', benchmark.scaleCount(CONSUMER_COUNT));
  const tokens: string[] = [];
  await runConcurrently(tenantIds.length, async (index) => {
    const registration = await app
      .get(WebhookManager)
      .register({ tenantId: tenantIds[index]! }, { mode: 'pull' });
    tokens.push(registration.pullToken!);
  });
  const latenciesMs: number[] = [];
  const consumers = fork(new URL('../harness/pull-consumer-process.ts', import.meta.url));
  consumers.on('message', (latencyMs: number) => latenciesMs.push(latencyMs));
  consumers.once('exit', () => {
    throw new Error('The consumer process exited.');
  });
  consumers.send({ baseUrl: `${await app.getUrl()}/webhooks`, tokens, rampUpMs } satisfies ConsumerConfig);
  await sleep(rampUpMs + 1000);
  return { tenantIds, latenciesMs };
}

const pullIdle: Scenario = {
  name: 'pull-idle',
  description: 'CPU usage while 1,000 pull consumers wait over HTTP and renew their requests every 20 s',
  async run(benchmark) {
    await startConsumers(benchmark, true, benchmark.scaleDuration(WAIT_MS));
    gc!();
    // Every consumer renews its request twice first, so that compilation is not measured.
    await sleep(2 * benchmark.scaleDuration(WAIT_MS));
    await benchmark.endWarmUp();
    const before = process.cpuUsage();
    const startedAt = getMonotonicMs();
    await sleep(benchmark.scaleDuration(WAIT_MS));
    const { user, system } = process.cpuUsage(before);
    benchmark.report('% of a core', (user + system) / 10 / (getMonotonicMs() - startedAt), { atMost: 5 });
  },
};

const pullLatency: Scenario = {
  name: 'pull-latency',
  description:
    'From enqueue to one of 1,000 waiting pull consumers, at 50 events/s, through another application with worker: false',
  async run(benchmark) {
    const { tenantIds, latenciesMs } = await startConsumers(benchmark, false, benchmark.scaleDuration(3000));
    // The two applications share only the store.
    const producer = await startProduct(benchmark);
    const enqueueFor = async (durationMs: number): Promise<void> => {
      latenciesMs.length = 0;
      const count = await runAtRate(EVENTS_PER_SECOND, sleep(durationMs), (index) =>
        producer.enqueue(tenantIds[index % tenantIds.length]!, createTimedEvent(index)),
      );
      while (latenciesMs.length < count) await sleep(10);
    };
    await enqueueFor(benchmark.scaleDuration(2000));
    await benchmark.endWarmUp();
    await enqueueFor(benchmark.scaleDuration(10_000));
    benchmark.report('p50 ms', computePercentile(latenciesMs, 0.5));
    benchmark.report('p99 ms', computePercentile(latenciesMs, 0.99), { atMost: 100 });
  },
};

export const PULL_SCENARIOS: readonly Scenario[] = [pullIdle, pullLatency];
