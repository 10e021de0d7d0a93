import { setTimeout as sleep } from 'node:timers/promises';
import { createEvent, runConcurrently, createTenantIds } from '../harness/load.ts';
import type { Scenario } from '../harness/scenario.ts';
import { getStoreBytes } from '../seed/database.ts';
import { startProduct, DEFAULT_STORE_NAME } from '../senders/product.ts';
import { waitForPendingWrites, LoadGenerator } from './load-generator.ts';

export const hanging: Scenario = {
  name: 'hanging',
  description: 'healthy tenants while 100 endpoints of 10 other tenants hang, with 100,000 deliveries queued',
  async run(benchmark) {
    const product = await startProduct(benchmark);
    const loadGenerator = await LoadGenerator.start(benchmark, product, 10_000);
    const withoutHanging = await loadGenerator.sendBurst();

    const hangingTenantIds = createTenantIds('hanging', 10);
    const getHangingTenantId = (index: number): string => hangingTenantIds[index % hangingTenantIds.length]!;
    await benchmark.receiver.setResponseMode('hanging', 'hang');
    await runConcurrently(100, (index) =>
      product.addEndpoint(
        getHangingTenantId(index),
        benchmark.receiver.getEndpoint('hanging', getHangingTenantId(index)),
      ),
    );
    // Each event fans out to its tenant's ten endpoints.
    await runConcurrently(benchmark.scaleCount(10_000), (index) =>
      product.enqueue(getHangingTenantId(index), createEvent(index)),
    );
    await waitForPendingWrites();
    await benchmark.endWarmUp();

    const withHanging = await loadGenerator.sendBurst();
    benchmark.report('deliveries/s, no hanging endpoints', withoutHanging.perSecond);
    benchmark.report('deliveries/s, with hanging endpoints', withHanging.perSecond);
    benchmark.report('relative throughput, %', (100 * withHanging.perSecond) / withoutHanging.perSecond, {
      atLeast: 70,
    });
    await waitForPendingWrites();
    const { p50, p99 } = await loadGenerator.sendAtRate(100, sleep(benchmark.scaleDuration(4000)));
    benchmark.report('p50 ms at 100/s', p50);
    benchmark.report('p99 ms at 100/s', p99, { atMost: 50 });
    benchmark.report('hanging requests', await benchmark.receiver.getArrivalCount('hanging'));
  },
};

export const burst: Scenario = {
  name: 'burst',
  description:
    'low-volume tenants while another tenant sends a burst of 100,000 events to a healthy endpoint',
  async run(benchmark) {
    const product = await startProduct(benchmark);
    const loadGenerator = await LoadGenerator.start(benchmark, product);
    await product.register('high-volume', benchmark.receiver.getEndpoint('high-volume', 'high-volume'));
    await benchmark.endWarmUp();
    const count = benchmark.scaleCount(100_000);
    const burstMetrics = benchmark.measure('high-volume', count, () =>
      runConcurrently(count, (index) => product.enqueue('high-volume', createEvent(index))),
    );
    const { p50, p99 } = await loadGenerator.sendAtRate(100, burstMetrics);
    benchmark.report('p50 ms at 100/s', p50);
    benchmark.report('p99 ms at 100/s', p99, { atMost: 100 });
    benchmark.report('burst deliveries/s', (await burstMetrics).perSecond);
    await waitForPendingWrites();
    benchmark.report(
      'bytes on disk per burst event',
      (await getStoreBytes(benchmark.config, DEFAULT_STORE_NAME)) / count,
    );
  },
};
