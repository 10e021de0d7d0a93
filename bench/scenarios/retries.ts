import { setTimeout as sleep } from 'node:timers/promises';
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import { runAtRate, createEvent, getTenantId, TENANT_IDS } from '../harness/load.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computePercentile } from '../harness/statistics.ts';
import { WebhookHistory } from '../senders/build.ts';
import { startProduct, type Product } from '../senders/product.ts';
import { LoadGenerator } from './load-generator.ts';

const RETRY_DELAY_MS = 700;

export const RETRY_POLICY = { maxAttempts: 3, baseDelayMs: RETRY_DELAY_MS, maxDelayMs: RETRY_DELAY_MS };

/** Sends 100 events a second to failing endpoints, and resolves with how long after its due time each retry started. */
export async function measureRetryLateness(
  benchmark: BenchmarkRun,
  product: Product,
  durationMs: number,
): Promise<number[]> {
  await benchmark.receiver.setResponseMode('failing', 'fail');
  await Promise.all(
    TENANT_IDS.map((id) => product.register(id, benchmark.receiver.getEndpoint('failing', id))),
  );
  const enqueued: { tenantId: string; deliveryId: string }[] = [];
  await runAtRate(100, sleep(durationMs), async (index) => {
    const tenantId = getTenantId(index);
    const { deliveryIds } = await product.manager.enqueue({ tenantId }, createEvent(index));
    enqueued.push({ tenantId, deliveryId: deliveryIds[0]! });
  });
  await sleep(3 * RETRY_DELAY_MS);
  const latenessMs: number[] = [];
  for (const { tenantId, deliveryId } of enqueued) {
    const { attempts } = await product.app.get(WebhookHistory).get({ tenantId }, deliveryId);
    for (const [index, retry] of attempts.slice(1).entries()) {
      const previous = attempts[index]!;
      latenessMs.push(
        retry.startedAt.getTime() - (previous.startedAt.getTime() + previous.durationMs + RETRY_DELAY_MS),
      );
    }
  }
  benchmark.report('retries', latenessMs.length, { atLeast: 2 * enqueued.length });
  return latenessMs;
}

export const retries: Scenario = {
  name: 'retries',
  description: 'delay between the due time and the start of a retry, at 100 events/s with two retries each',
  async run(benchmark) {
    const product = await startProduct(benchmark, { retryPolicy: RETRY_POLICY });
    await LoadGenerator.start(benchmark, product);
    await benchmark.endWarmUp();
    const latenessMs = await measureRetryLateness(benchmark, product, benchmark.scaleDuration(4000));
    benchmark.report('min lateness, ms', Math.min(...latenessMs), { atLeast: 0 });
    benchmark.report('p50 lateness, ms', computePercentile(latenessMs, 0.5));
    benchmark.report('max lateness, ms', Math.max(...latenessMs), { atMost: 50 });
  },
};
