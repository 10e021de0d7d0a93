import { ca, createCertificate } from '../../test/support/certificates.ts';
import type { RegistrationInput } from '../../dist/index.js';
import { createEvent, createTenantIds, runConcurrently } from '../harness/load.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computeMedian } from '../harness/statistics.ts';
import { createAuth } from '../receiver/protocol.ts';
import { startProduct } from '../senders/product.ts';

const TENANT_COUNT = 50;
const BURST_EVENT_COUNT = 10_000;
const BURST_COUNT = 3;

/** Alternates bursts to endpoints with and without the fields that `createFields` returns. */
function createSteadyStateScenario(
  name: 'oauth2' | 'mtls',
  description: string,
  createFields: (origin: string) => Promise<Partial<RegistrationInput>>,
): Scenario {
  return {
    name,
    description,
    async run(benchmark) {
      const { receiver } = benchmark;
      const { origins } = await receiver.listen(['127.0.0.1'], name === 'mtls' ? ca : undefined);
      const product = await startProduct(benchmark);
      const eventCount = benchmark.scaleCount(BURST_EVENT_COUNT);
      for (const tenantId of createTenantIds('plain', TENANT_COUNT))
        await product.register(tenantId, receiver.getEndpoint('plain', tenantId));
      for (const tenantId of createTenantIds(name, TENANT_COUNT)) {
        const fields = await createFields(origins[0]!);
        await product.addEndpoint(tenantId, {
          ...receiver.getEndpoint(name, tenantId, origins[0]),
          ...fields,
        });
      }
      const sendBurst = (channel: string, count = eventCount) => {
        const tenantIds = createTenantIds(channel, TENANT_COUNT);
        return benchmark.measure(channel, count, () =>
          runConcurrently(count, (index) =>
            product.enqueue(tenantIds[index % TENANT_COUNT]!, createEvent(index)),
          ),
        );
      };
      for (const channel of ['plain', name]) await sendBurst(channel, Math.max(eventCount, TENANT_COUNT));
      await benchmark.endWarmUp();

      const initialTokenRequestCount = await receiver.getTokenRequestCount();
      const bursts = [];
      while (bursts.length < BURST_COUNT)
        bursts.push({ plain: await sendBurst('plain'), authenticated: await sendBurst(name) });
      benchmark.report(
        'deliveries/s',
        computeMedian(bursts.map(({ authenticated }) => authenticated.perSecond)),
      );
      benchmark.report(
        'throughput relative to plain endpoints, %',
        computeMedian(
          bursts.map(({ plain, authenticated }) => (100 * authenticated.perSecond) / plain.perSecond),
        ),
      );
      benchmark.report(
        'new TLS connections',
        bursts.reduce((sum, { authenticated }) => sum + authenticated.newConnectionCount, 0),
      );
      if (name === 'oauth2')
        benchmark.report(
          'token requests',
          (await receiver.getTokenRequestCount()) - initialTokenRequestCount,
          {
            atMost: 0,
          },
        );
    },
  };
}

export const AUTHENTICATION_SCENARIOS: readonly Scenario[] = [
  createSteadyStateScenario(
    'oauth2',
    '50 tenants with OAuth2, in 3 bursts of 10,000 events after a warm-up',
    async (origin) => ({ auth: createAuth(origin) }),
  ),
  createSteadyStateScenario(
    'mtls',
    '50 tenants with their own client certificates and one origin, in 3 bursts of 10,000 events after a warm-up',
    async () => ({ tls: await createCertificate(['sender.test']) }),
  ),
];
