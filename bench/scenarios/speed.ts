import { setTimeout as sleep } from 'node:timers/promises';
import { TENANT_IDS } from '../harness/load.ts';
import { IMPLEMENTATIONS, type Implementation } from '../harness/implementations.ts';
import type { Scenario } from '../harness/scenario.ts';
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import { startSender } from '../senders/start.ts';
import { BURST_EVENT_COUNT, waitForPendingWrites, LoadGenerator } from './load-generator.ts';

// These two run fewer rounds: no target depends on them, and they take longer than all the others combined.
const isSlow = (implementation: Implementation): boolean =>
  implementation === 'pg-boss' || implementation === 'graphile';

async function measureBurst(benchmark: BenchmarkRun, tenantCount: number): Promise<void> {
  const loadGenerator = await LoadGenerator.start(benchmark, await startSender(benchmark));
  await benchmark.endWarmUp();
  const { perSecond, cpu, newConnectionCount } = await loadGenerator.sendBurst(
    BURST_EVENT_COUNT,
    tenantCount,
  );
  benchmark.report('deliveries/s', perSecond);
  benchmark.report('CPU µs per delivery, sender', cpu.sender);
  benchmark.report('CPU µs per delivery, sender main thread', cpu.mainThread);
  benchmark.report('CPU µs per delivery, whole machine', cpu.machine);
  benchmark.report('new TLS connections', newConnectionCount);
}

export const throughput: Scenario = {
  name: 'throughput',
  description: '20,000 events of 1 KB, 50 tenants, 128 concurrent callers; first enqueue to last arrival',
  implementations: IMPLEMENTATIONS,
  rounds: (implementation) => (isSlow(implementation) ? 1 : 3),
  ratios: [
    { measurement: 'deliveries/s', peer: 'bullmq-http', target: { atLeast: 2 } },
    { measurement: 'deliveries/s', peer: 'bullmq-undici' },
  ],
  run: (benchmark) => measureBurst(benchmark, TENANT_IDS.length),
};

export const latency: Scenario = {
  name: 'latency',
  description: 'enqueue-to-arrival latency at 100 events/s',
  implementations: IMPLEMENTATIONS,
  rounds: (implementation) => (isSlow(implementation) ? 1 : 2),
  ratios: [
    { measurement: 'p50 ms', peer: 'bullmq-http', target: { atMost: 1.5 } },
    { measurement: 'p99 ms', peer: 'bullmq-http', target: { atMost: 2 } },
    { measurement: 'p50 ms', peer: 'bullmq-undici' },
    { measurement: 'p99 ms', peer: 'bullmq-undici' },
  ],
  async run(benchmark) {
    const loadGenerator = await LoadGenerator.start(benchmark, await startSender(benchmark), 1000);
    await waitForPendingWrites();
    await benchmark.endWarmUp();
    const { p50, p99 } = await loadGenerator.sendAtRate(100, sleep(benchmark.scaleDuration(4000)));
    benchmark.report('p50 ms', p50);
    benchmark.report('p99 ms', p99);
  },
};
