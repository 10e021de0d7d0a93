import { monitorEventLoopDelay } from 'node:perf_hooks';
import { createEvent, createTenantIds, range, runConcurrently } from '../harness/load.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computeMedian } from '../harness/statistics.ts';
import { startProduct } from '../senders/product.ts';
import { LoadGenerator } from './load-generator.ts';

const TENANT_COUNT = 50;
const BURST_EVENT_COUNT = 10_000;
const BURST_COUNT = 3;
const HEAVY_TENANT = 'heavy';

export const simpleFilter: Scenario = {
  name: 'simple-filter',
  description: 'the throughput workload with a filter on every registration, alternated with no filter',
  async run(benchmark) {
    const product = await startProduct(benchmark);
    const filters = { plain: null, filtered: { type: 'job.completed', 'data.pages.page': { $gte: 1 } } };
    const sendBurst = async (channel: string): Promise<number> => {
      const tenantIds = createTenantIds(channel, TENANT_COUNT);
      const eventCount = benchmark.scaleCount(BURST_EVENT_COUNT);
      const { perSecond } = await benchmark.measure(channel, eventCount, () =>
        runConcurrently(eventCount, (index) =>
          product.enqueue(tenantIds[index % TENANT_COUNT]!, createEvent(index)),
        ),
      );
      return perSecond;
    };
    for (const [channel, filter] of Object.entries(filters)) {
      for (const tenantId of createTenantIds(channel, TENANT_COUNT))
        await product.addEndpoint(tenantId, { ...benchmark.receiver.getEndpoint(channel, tenantId), filter });
      await sendBurst(channel);
    }
    await benchmark.endWarmUp();

    const rates = [];
    while (rates.length < BURST_COUNT)
      rates.push({ plain: await sendBurst('plain'), filtered: await sendBurst('filtered') });
    benchmark.report('deliveries/s', computeMedian(rates.map(({ filtered }) => filtered)));
    benchmark.report(
      'deliveries/s ÷ no filter',
      computeMedian(rates.map(({ plain, filtered }) => filtered / plain)),
      { atLeast: 0.85 },
    );
  },
};

export const costlyFilters: Scenario = {
  name: 'costly-filters',
  description:
    'other tenants while 1,000 different filters of one tenant scan the long arrays of 1 MiB events',
  async run(benchmark) {
    const product = await startProduct(benchmark);
    const endpoint = benchmark.receiver.getEndpoint('heavy', HEAVY_TENANT);
    const data = {
      items: range(20_000).map((index) => ({ sku: `s${index}`, count: 1 })),
      numbers: range(240_000).map(() => 1),
    };
    // Only the first filter matches, so every other one scans a whole array.
    for (const index of range(benchmark.scaleCount(1000))) {
      const filter = [
        { 'data.numbers': { $gt: index } },
        { 'data.items.sku': { $in: range(100).map((entry) => `${index}-${entry}`) } },
        { 'data.items': { $elemMatch: { count: { $gte: 1 }, sku: `x${index}` } } },
      ][index % 3];
      await product.addEndpoint(HEAVY_TENANT, { ...endpoint, filter });
    }
    const load = await LoadGenerator.start(benchmark, product);
    await benchmark.endWarmUp();

    const loopDelay = monitorEventLoopDelay({ resolution: 1 });
    loopDelay.enable();
    const eventCount = 3;
    // One caller, because concurrent ones would serialize all their data in one tick, whatever the filters are.
    const burst = benchmark.measure('heavy', eventCount, () =>
      runConcurrently(eventCount, (index) => product.enqueue(HEAVY_TENANT, createEvent(index, data)), 1),
    );
    benchmark.report('p99 ms at 100/s', (await load.sendAtRate(100, burst)).p99, { atMost: 50 });
    benchmark.report('max event-loop delay, ms', loopDelay.max / 1e6, { atMost: 50 });
    benchmark.report('ms to route one 1 MiB event', (await burst).ms / eventCount);
  },
};
