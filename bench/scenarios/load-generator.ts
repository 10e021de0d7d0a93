import { setTimeout as sleep } from 'node:timers/promises';
import {
  runAtRate,
  createEvent,
  runConcurrently,
  getTenantId,
  TENANT_IDS,
  createTimedEvent,
} from '../harness/load.ts';
import { computePercentile } from '../harness/statistics.ts';
import type { WorkMetrics, BenchmarkRun } from '../harness/benchmark-run.ts';
import type { Sender } from '../senders/sender.ts';

export const BURST_EVENT_COUNT = 20_000;
const WARM_UP_EVENT_COUNT = 3000;
const CHANNEL = 'healthy';

/** Generates the standard load: 1 KB events for 50 tenants, each with one endpoint that responds immediately. */
export class LoadGenerator {
  readonly #benchmark: BenchmarkRun;
  readonly #sender: Sender;

  private constructor(benchmark: BenchmarkRun, sender: Sender) {
    this.#benchmark = benchmark;
    this.#sender = sender;
  }

  /** Registers the endpoints, then warms up the code and the connections. */
  static async start(
    benchmark: BenchmarkRun,
    sender: Sender,
    warmUpEventCount = WARM_UP_EVENT_COUNT,
  ): Promise<LoadGenerator> {
    await Promise.all(
      TENANT_IDS.map((id) => sender.register(id, benchmark.receiver.getEndpoint(CHANNEL, id))),
    );
    const loadGenerator = new LoadGenerator(benchmark, sender);
    await loadGenerator.sendBurst(warmUpEventCount);
    return loadGenerator;
  }

  /** Enqueues `eventCount` events from 128 concurrent callers, with no rate limit. */
  sendBurst(eventCount = BURST_EVENT_COUNT, tenantCount = TENANT_IDS.length): Promise<WorkMetrics> {
    const count = this.#benchmark.scaleCount(eventCount);
    return this.#benchmark.measure(CHANNEL, count, () =>
      runConcurrently(count, (index) =>
        this.#sender.enqueue(getTenantId(index % tenantCount), createEvent(index)),
      ),
    );
  }

  /** Enqueues `perSecond` events per second until `stopSignal` settles. Resolves with the latency in ms. */
  async sendAtRate(perSecond: number, stopSignal: Promise<unknown>): Promise<{ p50: number; p99: number }> {
    const count = await runAtRate(perSecond, stopSignal, (index) =>
      this.#sender.enqueue(getTenantId(index), createTimedEvent(index)),
    );
    const { latenciesMs } = await this.#benchmark.receiver.collectArrivals(CHANNEL, count);
    return { p50: computePercentile(latenciesMs, 0.5), p99: computePercentile(latenciesMs, 0.99) };
  }
}

/** Waits for the attempt results of a burst to be written, so that the writes do not affect the next phase. */
export function waitForPendingWrites(): Promise<void> {
  return sleep(300);
}
