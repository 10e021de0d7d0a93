import { createEvent, runConcurrently, range, createTenantIds } from '../harness/load.ts';
import type { Receiver } from '../receiver/receiver.ts';
import { startProduct } from '../senders/product.ts';
import { prepareEnqueueWorkload, type ScalingScenario } from './scaling.ts';

const HOSTS_PER_CERTIFICATE = 50;
let addressBlockCount = 0;

/** Makes the receiver listen on `size` or more new loopback addresses, and resolves with their origins. */
export async function listenOnOrigins(receiver: Receiver, size: number): Promise<string[]> {
  const origins: string[] = [];
  while (origins.length < size) {
    const prefix = `127.${1 + (++addressBlockCount >> 8)}.${addressBlockCount & 255}`;
    const block = await receiver.listen(range(HOSTS_PER_CERTIFICATE).map((host) => `${prefix}.${host + 1}`));
    origins.push(...block.origins);
  }
  return origins;
}

export const DESTINATIONS: ScalingScenario[] = [
  {
    name: 'slow-receivers',
    description: '50 endpoints that take 100 ms to respond',
    unit: 'events',
    sizes: [500, 5000],
    async setUp(step) {
      await step.benchmark.receiver.setResponseMode(step.channel, 'slow');
      return prepareEnqueueWorkload(step);
    },
  },
  {
    name: 'ordered',
    description: '10 ordered endpoints, with 10 events for each job',
    unit: 'events',
    sizes: [300, 3000],
    setUp: (step) =>
      prepareEnqueueWorkload(step, {
        tenantCount: 10,
        fields: { ordered: true },
        event: (index) => createEvent(Math.floor(index / 100)),
      }),
  },
  {
    name: 'ordered-one-job',
    description: 'one ordered endpoint, with all events for one job',
    unit: 'events',
    sizes: [40, 400],
    setUp: (step) =>
      prepareEnqueueWorkload(step, {
        tenantCount: 1,
        fields: { ordered: true },
        event: () => createEvent(0),
      }),
  },
  {
    name: 'rate-limited',
    description: '50 endpoints limited to 50 requests/s each, or 2,500 requests/s in total',
    unit: 'events',
    sizes: [750, 7500],
    setUp: (step) => prepareEnqueueWorkload(step, { fields: { rateLimitPerSecond: 50 } }),
  },
  {
    name: 'hosts',
    description: 'two events for each of many hosts, the first on a new TLS connection',
    unit: 'hosts',
    sizes: [200, 2000],
    async setUp({ benchmark: { receiver }, product, size, channel }) {
      const origins = await listenOnOrigins(receiver, size);
      const ids = createTenantIds(channel, size);
      await runConcurrently(size, (index) =>
        product.register(ids[index]!, receiver.getEndpoint(channel, ids[index]!, origins[index])),
      );
      const call = (index: number): Promise<unknown> =>
        product.enqueue(ids[index % size]!, createEvent(index));
      return { deliveryCount: 2 * size, run: () => runConcurrently(2 * size, call) };
    },
  },
  {
    name: 'two-workers',
    description:
      'one process with worker: false enqueues and two workers deliver; CPU time is for the enqueuing process',
    unit: 'events',
    sizes: [1000, 10_000],
    async boot(benchmark) {
      const product = await startProduct(benchmark, { worker: false });
      await Promise.all([benchmark.startWorker(), benchmark.startWorker()]);
      return product;
    },
    setUp: (step) => prepareEnqueueWorkload(step),
  },
];
