import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import {
  createEvent,
  createTenantIds,
  createTimedEvent,
  getTenantId,
  runConcurrently,
} from '../harness/load.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computeMedian } from '../harness/statistics.ts';
import { createAuth, TOKEN_CHANNEL, type ResponseMode } from '../receiver/protocol.ts';
import { startReceiver, type Receiver } from '../receiver/receiver.ts';
import { startProduct, type Product } from '../senders/product.ts';
import { LoadGenerator, waitForPendingWrites } from './load-generator.ts';

const CHANNEL = 'faulty';
const EVENTS_PER_TENANT = 40;
/** The product's default. */
const TIMEOUT_MS = 15_000;

type Fault = Extract<ResponseMode, 'hang' | 'very-slow' | 'slow-body'> | 'no-handshake' | 'token-hang';

/** The faulty endpoints have their own receiver process, so that their handshakes do not delay the healthy receiver. */
function startProductWithReceiver(
  { config, receiver }: BenchmarkRun,
  faultyReceiver: Receiver,
): Promise<Product> {
  return startProduct({ config, receiver: { ca: `${receiver.ca}\n${faultyReceiver.ca}` } });
}

/** Registers the faulty endpoints, and resolves with their tenant ids. */
async function addEndpoints(
  receiver: Receiver,
  product: Product,
  tenantCount: number,
  endpointsPerTenant: number,
  fault?: Fault,
): Promise<string[]> {
  let origin: string | undefined;
  if (fault === 'no-handshake') {
    const server = createServer((socket) => socket.on('error', () => undefined).resume());
    await once(server.listen({ host: '127.0.0.1', port: 0, backlog: 2048 }), 'listening');
    origin = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  } else if (fault === 'token-hang') await receiver.setResponseMode(TOKEN_CHANNEL, 'hang');
  else if (fault) await receiver.setResponseMode(CHANNEL, fault);
  const tenantIds = createTenantIds(CHANNEL, tenantCount);
  await runConcurrently(tenantCount * endpointsPerTenant, (index) => {
    const tenantId = tenantIds[index % tenantCount]!;
    const endpoint = receiver.getEndpoint(CHANNEL, tenantId, origin);
    const fields = fault === 'token-hang' ? { auth: createAuth(new URL(endpoint.url).origin) } : {};
    return product.addEndpoint(tenantId, { ...endpoint, ...fields });
  });
  return tenantIds;
}

function enqueueForEach(
  product: Product,
  tenantIds: string[],
  eventsPerTenant = EVENTS_PER_TENANT,
): Promise<void> {
  return runConcurrently(tenantIds.length * eventsPerTenant, (index) =>
    product.enqueue(tenantIds[index % tenantIds.length]!, createEvent(index)),
  );
}

/** The median of three bursts, because one burst varies by more than the loss that is measured. */
async function measureThroughput(load: LoadGenerator): Promise<number> {
  const rates: number[] = [];
  while (rates.length < 3) rates.push((await load.sendBurst(10_000)).perSecond);
  await waitForPendingWrites();
  return computeMedian(rates);
}

async function measureFirstDelivery(
  benchmark: BenchmarkRun,
  product: Product,
  tenantId: string,
): Promise<number> {
  await product.register(tenantId, benchmark.receiver.getEndpoint('first', tenantId));
  await product.enqueue(tenantId, createTimedEvent(0));
  return (await benchmark.receiver.collectArrivals('first', 1)).latenciesMs[0]!;
}

async function reportHealthyTenants(
  benchmark: BenchmarkRun,
  product: Product,
  load: LoadGenerator,
  rateWithoutFault: number,
  durationMs: number,
): Promise<void> {
  const latency = load.sendAtRate(100, sleep(durationMs));
  await sleep(2000);
  benchmark.report(
    'first delivery of a new endpoint, ms',
    await measureFirstDelivery(benchmark, product, 'new-tenant'),
    { atMost: 1000 },
  );
  benchmark.report('p99 ms at 100/s', (await latency).p99, { atMost: 100 });
  benchmark.report('relative throughput, %', (100 * (await measureThroughput(load))) / rateWithoutFault, {
    atLeast: 80,
  });
}

function createBacklogScenario(fault: Fault, tenantCount: number, endpointsPerTenant: number): Scenario {
  return {
    name: `${fault}-${tenantCount}x${endpointsPerTenant}`,
    description: `healthy tenants while ${tenantCount} tenants × ${endpointsPerTenant} endpoints have the fault "${fault}" and a backlog`,
    async run(benchmark) {
      const faultyReceiver = await startReceiver();
      const product = await startProductWithReceiver(benchmark, faultyReceiver);
      const load = await LoadGenerator.start(benchmark, product, 10_000);
      const rateWithoutFault = await measureThroughput(load);
      await enqueueForEach(
        product,
        await addEndpoints(faultyReceiver, product, tenantCount, endpointsPerTenant, fault),
      );
      await benchmark.endWarmUp();
      // Long enough to include the moment at which all hanging requests time out.
      await reportHealthyTenants(benchmark, product, load, rateWithoutFault, TIMEOUT_MS + 3000);
    },
  };
}

function createOutageScenario(endpointCount: number, measureAfterMs: number): Scenario {
  return {
    name: `outage-${endpointCount}`,
    description: `healthy tenants from ${measureAfterMs / 1000} s after ${endpointCount} healthy endpoints begin to hang at once`,
    async run(benchmark) {
      const faultyReceiver = await startReceiver();
      const product = await startProductWithReceiver(benchmark, faultyReceiver);
      const load = await LoadGenerator.start(benchmark, product, 10_000);
      const tenantIds = await addEndpoints(faultyReceiver, product, endpointCount, 1);
      await enqueueForEach(product, tenantIds, 2);
      await faultyReceiver.collectArrivals(CHANNEL, 2 * endpointCount);
      const rateWithoutFault = await measureThroughput(load);
      await faultyReceiver.setResponseMode(CHANNEL, 'hang');
      await benchmark.endWarmUp();
      const backlog = enqueueForEach(product, tenantIds);
      if (measureAfterMs > 0) await sleep(measureAfterMs + 1000);
      await reportHealthyTenants(benchmark, product, load, rateWithoutFault, 6000);
      await backlog;
    },
  };
}

const restart: Scenario = {
  name: 'restart',
  description: 'the first deliveries after a restart, while 1,100 hanging endpoints have a backlog',
  async run(benchmark) {
    const faultyReceiver = await startReceiver();
    const previous = await startProductWithReceiver(benchmark, faultyReceiver);
    await LoadGenerator.start(benchmark, previous);
    await enqueueForEach(previous, await addEndpoints(faultyReceiver, previous, 1100, 1, 'hang'));
    await previous.app.close();
    const product = await startProductWithReceiver(benchmark, faultyReceiver);
    await benchmark.endWarmUp();
    benchmark.report(
      'first delivery of a known endpoint, ms',
      await measureFirstDelivery(benchmark, product, getTenantId(0)),
      { atMost: 1000 },
    );
    benchmark.report(
      'first delivery of a new endpoint, ms',
      await measureFirstDelivery(benchmark, product, 'new-tenant'),
      { atMost: 1000 },
    );
  },
};

export const UNRESPONSIVE_ENDPOINT_SCENARIOS: readonly Scenario[] = [
  createBacklogScenario('hang', 100, 1),
  createBacklogScenario('hang', 300, 4),
  createBacklogScenario('hang', 1100, 1),
  createBacklogScenario('very-slow', 1100, 1),
  createBacklogScenario('slow-body', 1100, 1),
  createBacklogScenario('no-handshake', 1100, 1),
  createBacklogScenario('token-hang', 1100, 1),
  createOutageScenario(200, 0),
  createOutageScenario(700, TIMEOUT_MS),
  restart,
];
