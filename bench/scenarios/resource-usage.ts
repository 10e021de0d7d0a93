import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { createEventData, createEvent, runConcurrently, TENANT_IDS } from '../harness/load.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computeTailMedians, getMonotonicMs } from '../harness/statistics.ts';
import { seedBacklog } from '../seed/seed.ts';
import { startProduct } from '../senders/product.ts';
import { LoadGenerator } from './load-generator.ts';

const BACKLOG_SIZE = 1_000_000;

const getResidentMb = (): number => process.memoryUsage.rss() / 1e6;
const getPeakResidentMb = (): number => (process.resourceUsage().maxRSS * 1024) / 1e6;

export const backlog: Scenario = {
  name: 'backlog',
  description: 'memory while draining a backlog of 1,000,000: its first 15 s, or all of it with --long',
  prepare: (benchmark) => seedBacklog(benchmark, benchmark.scaleCount(BACKLOG_SIZE)),
  async run(benchmark) {
    const { receiver, config } = benchmark;
    // Update the endpoint URLs, which still point to the receiver of the seeding process.
    const setupProduct = await startProduct(benchmark, { worker: false });
    await Promise.all(TENANT_IDS.map((id) => setupProduct.register(id, receiver.getEndpoint('backlog', id))));
    await setupProduct.app.close();
    benchmark.report('resident MB before draining', getResidentMb());
    const startedAt = getMonotonicMs();
    const deadline = config.durationMultiplier > 1 ? Infinity : startedAt + benchmark.scaleDuration(15_000);
    await startProduct(benchmark);
    await benchmark.endWarmUp();
    const samples = [getResidentMb()];
    do {
      await sleep(100);
      samples.push(getResidentMb());
    } while (
      getMonotonicMs() < deadline &&
      (await receiver.getArrivalCount('backlog')) < benchmark.scaleCount(BACKLOG_SIZE)
    );
    const { count, lastArrivalAt } = await receiver.collectArrivals('backlog', 1);
    benchmark.report('deliveries drained', count);
    benchmark.report('TLS connections opened', await receiver.getConnectionCount());
    benchmark.report('heap MB in use at the end', process.memoryUsage().heapUsed / 1e6);
    benchmark.report('deliveries/s', (1000 * count) / (lastArrivalAt - startedAt));
    benchmark.report('peak resident MB', getPeakResidentMb(), { atMost: 300 });
    const { middle, last } = computeTailMedians(samples);
    benchmark.report('resident memory growth: last third ÷ middle third', last / middle, { atMost: 1.1 });
  },
};

export const largeFanOut: Scenario = {
  name: 'large-fan-out',
  description: 'memory while two events of 1 MiB fan out to 1,000 endpoints',
  async run(benchmark) {
    const product = await startProduct(benchmark);
    const endpointCount = Math.min(benchmark.scaleCount(1000), 1000);
    await runConcurrently(endpointCount, () =>
      product.addEndpoint('fan-out', benchmark.receiver.getEndpoint('fan-out', 'fan-out')),
    );
    const data = createEventData(2 ** 20);
    await benchmark.endWarmUp();
    const delay = monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    const { perSecond } = await benchmark.measure('fan-out', 2 * endpointCount, () =>
      runConcurrently(2, (index) => product.enqueue('fan-out', createEvent(index, data))),
    );
    benchmark.report('peak resident MB', getPeakResidentMb(), { atMost: 500 });
    benchmark.report('deliveries/s', perSecond);
    benchmark.report('max event-loop delay, ms', delay.max / 1e6);
  },
};

export const loopDelay: Scenario = {
  name: 'loop-delay',
  description: "the application's event-loop delay at half the peak rate",
  async run(benchmark) {
    const loadGenerator = await LoadGenerator.start(benchmark, await startProduct(benchmark));
    const rate = (await loadGenerator.sendBurst()).perSecond / 2;
    await benchmark.endWarmUp();
    const delay = monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    const { p99 } = await loadGenerator.sendAtRate(rate, sleep(benchmark.scaleDuration(4000)));
    benchmark.report('events/s', rate);
    benchmark.report('delay p50 ms', delay.percentile(50) / 1e6);
    benchmark.report('delay p99 ms', delay.percentile(99) / 1e6, { atMost: 20 });
    benchmark.report('enqueue-to-arrival p99 ms', p99);
  },
};

export const idle: Scenario = {
  name: 'idle',
  description: 'CPU and memory usage with no pending deliveries',
  async run(benchmark) {
    await LoadGenerator.start(benchmark, await startProduct(benchmark), 100);
    // Collect the garbage from startup now, so that V8 does not collect it during the measurement.
    gc!();
    await sleep(1000);
    await benchmark.endWarmUp();
    const before = process.cpuUsage();
    const startedAt = getMonotonicMs();
    await sleep(benchmark.scaleDuration(5000));
    const { user, system } = process.cpuUsage(before);
    benchmark.report('% of a core', (user + system) / 10 / (getMonotonicMs() - startedAt), { atMost: 1 });
    benchmark.report('resident MB', getResidentMb());
  },
};
