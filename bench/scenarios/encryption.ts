import { randomBytes } from 'node:crypto';
import { createEvent, getTenantId, runConcurrently, TENANT_IDS } from '../harness/load.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computeMedian } from '../harness/statistics.ts';
import { startProduct } from '../senders/product.ts';

const BURST_EVENT_COUNT = 10_000;
const BURST_PAIR_COUNT = 7;

export const encryption: Scenario = {
  name: 'encryption',
  description: 'alternating bursts of 1 KB events, on SQLite stores with and without encryptionKeys',
  implementations: ['sqlite'],
  async run(benchmark) {
    const eventCount = Math.max(benchmark.scaleCount(BURST_EVENT_COUNT), TENANT_IDS.length);
    const startSender = async (storeName: string, encryptionKeys?: string[]) => {
      const product = await startProduct(benchmark, { storeName, ...(encryptionKeys && { encryptionKeys }) });
      for (const tenantId of TENANT_IDS)
        await product.register(tenantId, benchmark.receiver.getEndpoint(storeName, tenantId));
      const sendBurst = () =>
        benchmark.measure(storeName, eventCount, () =>
          runConcurrently(eventCount, (index) => product.enqueue(getTenantId(index), createEvent(index))),
        );
      await sendBurst();
      return sendBurst;
    };
    const sendPlaintext = await startSender('plaintext');
    const sendEncrypted = await startSender('encrypted', [randomBytes(32).toString('base64')]);
    await benchmark.endWarmUp();

    const pairs = [];
    // The order alternates, so that neither store always pays for the other's pending writes.
    while (pairs.length < BURST_PAIR_COUNT) {
      pairs.push(
        pairs.length % 2 === 0
          ? { plaintext: await sendPlaintext(), encrypted: await sendEncrypted() }
          : { encrypted: await sendEncrypted(), plaintext: await sendPlaintext() },
      );
    }
    benchmark.report(
      'deliveries/s, encrypted',
      computeMedian(pairs.map(({ encrypted }) => encrypted.perSecond)),
    );
    benchmark.report(
      'throughput relative to plaintext, %',
      computeMedian(
        pairs.map(({ plaintext, encrypted }) => (100 * encrypted.perSecond) / plaintext.perSecond),
      ),
      { atLeast: 95 },
    );
    for (const [label, field] of [
      ['sender main thread', 'mainThread'],
      ['whole machine', 'machine'],
    ] as const) {
      benchmark.report(
        `added CPU µs per delivery, ${label}`,
        computeMedian(pairs.map(({ plaintext, encrypted }) => encrypted.cpu[field] - plaintext.cpu[field])),
      );
    }
  },
};
