import type { RegistrationChanges } from '../../dist/index.js';
import { createEvent, runConcurrently, createTenantIds, type BenchEvent } from '../harness/load.ts';
import { formatNumber } from '../harness/report.ts';
import type { Target } from '../harness/measurement.ts';
import type { Scenario } from '../harness/scenario.ts';
import type { WorkMetrics, BenchmarkRun } from '../harness/benchmark-run.ts';
import { startProduct, type Product } from '../senders/product.ts';
import { LoadGenerator } from './load-generator.ts';

/** A 10× larger input may take at most 13× as long: linear scaling plus a margin for noise. */
export const LINEAR_SCALING_TARGET: Target = { atMost: 13 };

/** The context for one input size. Each size has its own tenants and receiver channel. */
export interface ScalingStep {
  readonly benchmark: BenchmarkRun;
  readonly product: Product;
  readonly size: number;
  readonly channel: string;
}

/** The measured part of a step. */
interface Workload {
  readonly deliveryCount: number;
  readonly run: () => Promise<unknown>;
}

export interface ScalingScenario extends Pick<Scenario, 'name' | 'description' | 'implementations'> {
  readonly unit: string;
  /** The input sizes. Each is ten times the previous one. */
  readonly sizes: readonly number[];
  /** If true, `--scale` does not change `sizes`. */
  readonly hasFixedSizes?: boolean;
  readonly boot?: (benchmark: BenchmarkRun) => Promise<Product>;
  readonly setUp: (step: ScalingStep) => Promise<Workload>;
}

export function createScalingScenario({
  unit,
  sizes,
  hasFixedSizes,
  boot = startProduct,
  setUp,
  ...scenario
}: ScalingScenario): Scenario {
  return {
    ...scenario,
    async run(benchmark) {
      const product = await boot(benchmark);
      await LoadGenerator.start(benchmark, product, 2000);
      const scaledSizes = hasFixedSizes
        ? sizes
        : sizes.map((_, index) => benchmark.scaleCount(sizes[0]!) * 10 ** index);
      const measure = async (size: number, channel: string): Promise<WorkMetrics> => {
        const { deliveryCount, run } = await setUp({ benchmark, product, size, channel });
        return benchmark.measure(channel, deliveryCount, run);
      };
      await measure(scaledSizes[0]!, 'warm-up');
      await benchmark.endWarmUp();
      let previousMs: number | undefined;
      for (const size of scaledSizes) {
        const { ms, perSecond, cpu, newConnectionCount } = await measure(size, `size-${size}`);
        const label = `${formatNumber(size)} ${unit}`;
        benchmark.report(`${label}: deliveries/s`, perSecond);
        benchmark.report(`${label}: sender CPU µs per delivery`, cpu.sender);
        if (size === scaledSizes.at(-1))
          benchmark.report(`${label}: new TLS connections`, newConnectionCount);
        if (previousMs)
          benchmark.report(`${label}: duration ÷ previous size`, ms / previousMs, LINEAR_SCALING_TARGET);
        previousMs = ms;
      }
    },
  };
}

/**
 * Registers one endpoint for each of `count` tenants. Resolves with a function that maps an event index to a tenant.
 */
export async function registerTenants(
  { benchmark, product, channel }: ScalingStep,
  count: number,
  fields: RegistrationChanges = {},
): Promise<(index: number) => { tenantId: string }> {
  const ids = createTenantIds(channel, count);
  await Promise.all(
    ids.map((id) =>
      product.addEndpoint(id, { ...fields, id: 'main', ...benchmark.receiver.getEndpoint(channel, id) }),
    ),
  );
  return (index) => ({ tenantId: ids[index % count]! });
}

interface EnqueueWorkloadOptions {
  readonly eventCount?: number;
  readonly tenantCount?: number;
  readonly fields?: RegistrationChanges;
  readonly event?: (index: number) => BenchEvent;
  readonly concurrency?: number;
}

export async function prepareEnqueueWorkload(
  step: ScalingStep,
  {
    eventCount = step.size,
    tenantCount = 50,
    fields,
    event = createEvent,
    concurrency,
  }: EnqueueWorkloadOptions = {},
): Promise<Workload> {
  const getTenant = await registerTenants(step, tenantCount, fields);
  const call = (index: number): Promise<unknown> =>
    step.product.manager.enqueue(getTenant(index), event(index));
  return { deliveryCount: eventCount, run: () => runConcurrently(eventCount, call, concurrency) };
}
