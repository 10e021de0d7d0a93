import type { WebhookFormat } from '../../dist/index.js';
import { TENANT_IDS } from '../harness/load.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computePercentile } from '../harness/statistics.ts';
import { startProduct } from '../senders/product.ts';
import { LoadGenerator, waitForPendingWrites } from './load-generator.ts';

const BURSTS_PER_FORMAT = 3;

const CUSTOM_FORMAT: WebhookFormat = {
  buildBody: ({ id, type, occurredAt, data }) => ({
    id,
    type,
    created: Math.floor(occurredAt.getTime() / 1000),
    data,
  }),
  buildHeaders: ({ eventType }) => ({ 'X-Acme-Event': eventType }),
  signatures: [{ scheme: 'standard' }],
};

export const customFormat: Scenario = {
  name: 'custom-format',
  description:
    'the throughput workload, alternately in the default format and in a custom one with one HMAC scheme',
  async run(benchmark) {
    const product = await startProduct(benchmark, {
      formats: { custom: CUSTOM_FORMAT },
      defaultFormat: 'custom',
    });
    const loadGenerator = await LoadGenerator.start(benchmark, product);
    await benchmark.endWarmUp();
    const rates = { default: [] as number[], custom: [] as number[] };
    for (let round = 0; round < BURSTS_PER_FORMAT; round++) {
      // The order alternates, because the store grows with each burst.
      for (const format of round % 2 === 0
        ? (['default', 'custom'] as const)
        : (['custom', 'default'] as const)) {
        await Promise.all(
          TENANT_IDS.map((tenantId) => product.manager.update({ tenantId }, 'main', { format })),
        );
        await waitForPendingWrites();
        rates[format].push((await loadGenerator.sendBurst()).perSecond);
      }
    }
    const [defaultRate, customRate] = [
      computePercentile(rates.default, 0.5),
      computePercentile(rates.custom, 0.5),
    ];
    benchmark.report('default format: deliveries/s', defaultRate);
    benchmark.report('custom format: deliveries/s', customRate);
    benchmark.report('custom ÷ default', customRate / defaultRate, { atLeast: 0.85 });
  },
};
