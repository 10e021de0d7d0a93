import { usesSqlite } from '../harness/implementations.ts';
import { createEvent, getTenantId, range, runConcurrently, TENANT_IDS } from '../harness/load.ts';
import { formatNumber } from '../harness/report.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computePercentile, getMonotonicMs } from '../harness/statistics.ts';
import { WebhookHistory } from '../senders/build.ts';
import { startProduct } from '../senders/product.ts';
import { startSender } from '../senders/start.ts';
import { BURST_EVENT_COUNT } from './load-generator.ts';
import { createScalingScenario, registerTenants } from './scaling.ts';

const CHANNEL = 'bulk';
const BATCH_SIZE = 1000;

const enqueueMany: Scenario = {
  name: 'enqueue-many',
  description: '20,000 events of 1 KB for 50 tenants, in consecutive calls of 1,000',
  implementations: ['sqlite', 'postgres', 'bullmq-undici'],
  rounds: () => 3,
  ratios: [{ measurement: 'deliveries/s', peer: 'bullmq-undici', target: { atLeast: 2 } }],
  async run(benchmark) {
    const sender = await startSender(benchmark);
    await Promise.all(
      TENANT_IDS.map((id) => sender.register(id, benchmark.receiver.getEndpoint(CHANNEL, id))),
    );
    const sendEvents = (count: number): ReturnType<typeof benchmark.measure> =>
      benchmark.measure(CHANNEL, count, async () => {
        for (let start = 0; start < count; start += BATCH_SIZE) {
          const indexes = range(Math.min(BATCH_SIZE, count - start)).map((offset) => start + offset);
          await sender.enqueueMany!(
            indexes.map((index) => ({ ...createEvent(index), tenantId: getTenantId(index) })),
          );
        }
      });
    await sendEvents(benchmark.scaleCount(3000));
    await benchmark.endWarmUp();
    const { perSecond, cpu } = await sendEvents(benchmark.scaleCount(BURST_EVENT_COUNT));
    benchmark.report('deliveries/s', perSecond);
    benchmark.report('CPU µs per delivery, sender main thread', cpu.mainThread);
    benchmark.report('CPU µs per delivery, whole machine', cpu.machine);
  },
};

const largeCall: Scenario = {
  name: 'large-call',
  description:
    "one enqueueMany of 50,000 events of 1 KB with no worker; on PostgreSQL, in an application's transaction",
  rounds: () => 3,
  async run(benchmark) {
    const product = await startProduct(benchmark, { worker: false });
    for (const id of ['bulk', 'other'])
      await product.register(id, benchmark.receiver.getEndpoint(CHANNEL, id));
    const { Client } = await import('pg');
    const transaction = usesSqlite(benchmark.config.implementation)
      ? undefined
      : new Client(benchmark.config.url);
    await transaction?.connect();
    const storeEvents = async (count: number): Promise<number> => {
      const events = range(benchmark.scaleCount(count)).map((index) => createEvent(index));
      const startedAt = getMonotonicMs();
      await transaction?.query('begin');
      await product.manager.enqueueMany({ tenantId: 'bulk' }, events, { transaction });
      await transaction?.query('commit');
      return getMonotonicMs() - startedAt;
    };
    await storeEvents(3000);
    await benchmark.endWarmUp();
    benchmark.report('duration ms', await storeEvents(50_000), transaction && { atMost: 3000 });

    const state = { isStored: false };
    const call = storeEvents(50_000).finally(() => (state.isStored = true));
    const latenciesMs: number[] = [];
    while (!state.isStored) {
      const startedAt = getMonotonicMs();
      await product.enqueue('other', createEvent(0));
      latenciesMs.push(getMonotonicMs() - startedAt);
    }
    await call;
    benchmark.report("another tenant's slowest enqueue ms", computePercentile(latenciesMs, 1));
  },
};

const broadcast = createScalingScenario({
  name: 'broadcast',
  description: 'broadcastEvent to tenants with one endpoint each',
  unit: 'tenants',
  sizes: [500, 5000],
  async setUp(step) {
    // Each size has its own event type, so that the earlier sizes' tenants do not receive it.
    const type = `notice.${step.channel}`;
    const { manager } = step.product;
    await registerTenants(step, step.size, { events: [type] });
    for (const tenantId of TENANT_IDS) await manager.update({ tenantId }, 'main', { events: ['job.*'] });
    return { deliveryCount: step.size, run: () => manager.broadcastEvent({ ...createEvent(0), type }) };
  },
});

const listEvents: Scenario = {
  name: 'list-events',
  description: 'listEvents with 10,000 and 100,000 stored events, with and without retention.eventsMs',
  async run(benchmark) {
    for (const eventsMs of [0, 3_600_000]) {
      const product = await startProduct(benchmark, {
        worker: false,
        retention: { eventsMs },
        storeName: `events_${eventsMs}`,
      });
      const history = product.app.get(WebhookHistory);
      const durationsMs: number[] = [];
      for (const size of [1, 10].map((factor) => factor * benchmark.scaleCount(10_000))) {
        const tenant = { tenantId: `size-${size}` };
        await product.register(tenant.tenantId, benchmark.receiver.getEndpoint(CHANNEL, tenant.tenantId));
        await product.manager.enqueueMany(
          tenant,
          range(size).map((index) => createEvent(index, {})),
        );
        await runConcurrently(20, () => history.listEvents(tenant), 1);
        const pageDurationsMs: number[] = [];
        let cursor: string | null = null;
        do {
          const startedAt = getMonotonicMs();
          ({ nextCursor: cursor } = await history.listEvents(tenant, { cursor }));
          pageDurationsMs.push(getMonotonicMs() - startedAt);
        } while (cursor && pageDurationsMs.length < 200);
        durationsMs.push(computePercentile(pageDurationsMs, 0.5));
        benchmark.report(
          `eventsMs ${eventsMs}, ${formatNumber(size)} events: ms per page`,
          durationsMs.at(-1)!,
        );
      }
      benchmark.report(`eventsMs ${eventsMs}: duration ÷ previous size`, durationsMs[1]! / durationsMs[0]!, {
        atMost: 2,
      });
      await product.app.close();
    }
  },
};

export const BULK_EVENT_SCENARIOS: readonly Scenario[] = [enqueueMany, largeCall, broadcast, listEvents];
