import { createRequire } from 'node:module';
import { createEventData, createEvent, runConcurrently } from '../harness/load.ts';
import { prepareEnqueueWorkload, type ScalingScenario, type ScalingStep } from './scaling.ts';

/**
 * Registers `size` endpoints for one tenant, each subscribed to `getEventTypes(index)`. Resolves with a function
 * that enqueues an event for that tenant.
 */
async function registerEndpoints(
  { benchmark, product, size, channel }: ScalingStep,
  getEventTypes: (index: number) => string[],
): Promise<(index: number) => Promise<unknown>> {
  const endpoint = benchmark.receiver.getEndpoint(channel, channel);
  await runConcurrently(size, (index) =>
    product.addEndpoint(channel, { ...endpoint, events: getEventTypes(index) }),
  );
  return (index) => product.enqueue(channel, createEvent(index));
}

export const INPUTS: ScalingScenario[] = [
  {
    name: 'payload',
    description: '100 events with 100 B to 1 MiB of data',
    unit: 'bytes',
    sizes: [105, 1049, 10_486, 104_858, 2 ** 20],
    hasFixedSizes: true,
    setUp(step) {
      const data = createEventData(step.size);
      const eventCount = step.benchmark.scaleCount(100);
      return prepareEnqueueWorkload(step, {
        eventCount,
        tenantCount: 4,
        concurrency: 16,
        event: (index) => createEvent(index, data),
      });
    },
  },
  {
    name: 'github',
    description: "GitHub's example payloads",
    unit: 'events',
    sizes: [330, 3300],
    setUp(step) {
      const eventTypes = createRequire(import.meta.url)('@octokit/webhooks-examples') as {
        name: string;
        examples: object[];
      }[];
      const events = eventTypes.flatMap(({ name, examples }) =>
        examples.map((data) => ({ type: name, data })),
      );
      return prepareEnqueueWorkload(step, {
        event: (index) => ({ ...createEvent(index), ...events[index % events.length] }),
      });
    },
  },
  {
    name: 'fan-out',
    description: '10 events, each to 1 to 1,000 endpoints',
    unit: 'endpoints',
    sizes: [1, 10, 100, 1000],
    hasFixedSizes: true,
    async setUp(step) {
      const call = await registerEndpoints(step, () => []);
      const eventCount = step.benchmark.scaleCount(10);
      return { deliveryCount: eventCount * step.size, run: () => runConcurrently(eventCount, call) };
    },
  },
  {
    name: 'one-subscriber',
    description: '1,000 events for a tenant with many endpoints, of which one subscribes',
    unit: 'endpoints',
    sizes: [100, 1000],
    hasFixedSizes: true,
    async setUp(step) {
      const call = await registerEndpoints(step, (index) => [index === 0 ? 'job.*' : `other.${index}`]);
      const eventCount = step.benchmark.scaleCount(1000);
      return { deliveryCount: eventCount, run: () => runConcurrently(eventCount, call, 16) };
    },
  },
];
