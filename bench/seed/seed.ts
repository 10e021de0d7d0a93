import {
  createEventData,
  createEvent,
  runConcurrently,
  range,
  getTenantId,
  TENANT_IDS,
  createTenantIds,
} from '../harness/load.ts';
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import { usesSqlite } from '../harness/implementations.ts';
import { encryptPostgresStore, startProduct, DEFAULT_STORE_NAME, type Product } from '../senders/product.ts';
import { openDatabase } from './database.ts';
import { replicateDeliveries } from './replicate.ts';

/** The tenant that owns 10% of the seeded history. 20% of its deliveries are dead letters. */
export const LARGE_TENANT_ID = 'large';
const HOUR_MS = 3_600_000;
const EVENT_DATA = createEventData(256);

/** Registers the large tenant's five endpoints with this process's receiver. `endpoint-0` has the dead letters. */
export function registerLargeTenant({ receiver }: BenchmarkRun, product: Product): Promise<unknown> {
  return Promise.all(
    range(5).map((index) =>
      product.addEndpoint(LARGE_TENANT_ID, {
        id: `endpoint-${index}`,
        ...receiver.getEndpoint(index === 0 ? 'rejecting' : 'seed', LARGE_TENANT_ID),
      }),
    ),
  );
}

/**
 * Seeds `deliveryCount` finished deliveries over 20 days, and `retryCount` registrations that each have a retry due
 * in one hour.
 */
export async function seedHistory(
  benchmark: BenchmarkRun,
  { deliveryCount, retryCount, storeName }: { deliveryCount: number; retryCount: number; storeName: string },
): Promise<void> {
  const { receiver } = benchmark;
  const product = await startProduct(benchmark, { storeName });
  await receiver.setResponseMode('rejecting', 'reject');
  await registerLargeTenant(benchmark, product);
  await Promise.all(TENANT_IDS.map((id) => product.register(id, receiver.getEndpoint('seed', id))));
  // 460 events create 500 deliveries: 50 for the large tenant and 450 for the other tenants.
  await runConcurrently(460, (index) =>
    product.manager.dispatch(
      { tenantId: index % 46 === 0 ? LARGE_TENANT_ID : getTenantId(index) },
      { ...createEvent(index, EVENT_DATA), type: index % 3 === 0 ? 'job.completed' : 'job.progress' },
    ),
  );
  await product.app.close();
  await replicateStore(benchmark, storeName, Math.max(deliveryCount, 500), 20 * 24 * HOUR_MS);
  await seedPendingRetries(benchmark, storeName, retryCount);
}

async function replicateStore(
  { config }: BenchmarkRun,
  storeName: string,
  total: number,
  spreadOverMs: number,
): Promise<void> {
  await using db = await openDatabase(config, storeName);
  if (usesSqlite(config.implementation)) return await replicateDeliveries(db, total, spreadOverMs);
  // A ciphertext is valid only in its own row, so the events are copied as plaintext and then encrypted.
  await db.query(`update webhook_events set data = '${JSON.stringify(EVENT_DATA)}'`);
  await replicateDeliveries(db, total, spreadOverMs);
  await encryptPostgresStore(config, storeName);
  await db.query('vacuum full webhook_events');
}

async function seedPendingRetries(benchmark: BenchmarkRun, storeName: string, count: number): Promise<void> {
  const retryPolicy = { maxAttempts: 5, baseDelayMs: HOUR_MS, maxDelayMs: HOUR_MS };
  const product = await startProduct(benchmark, { storeName });
  const tenantIds = createTenantIds('failing', Math.ceil(count / 100));
  await benchmark.receiver.setResponseMode('failing', 'fail');
  await runConcurrently(count, (index) => {
    const tenantId = tenantIds[index % tenantIds.length]!;
    return product.addEndpoint(tenantId, {
      ...benchmark.receiver.getEndpoint('failing', tenantId),
      retryPolicy,
    });
  });
  await runConcurrently(
    tenantIds.length,
    (index) => product.enqueue(tenantIds[index]!, createEvent(index, EVENT_DATA)),
    4,
  );
  await benchmark.receiver.collectArrivals('failing', count);
  await product.app.close();
  await using db = await openDatabase(benchmark.config, storeName);
  await db.finalizeSeed();
}

/** Seeds `deliveryCount` due deliveries, distributed evenly over the 50 tenants. */
export async function seedBacklog(benchmark: BenchmarkRun, deliveryCount: number): Promise<void> {
  const product = await startProduct(benchmark, { worker: false });
  await Promise.all(
    TENANT_IDS.map((id) => product.register(id, benchmark.receiver.getEndpoint('backlog', id))),
  );
  await runConcurrently(Math.min(deliveryCount, 500), (index) =>
    product.enqueue(getTenantId(index), createEvent(index, EVENT_DATA)),
  );
  await product.app.close();
  await replicateStore(benchmark, DEFAULT_STORE_NAME, deliveryCount, HOUR_MS);
  await using db = await openDatabase(benchmark.config, DEFAULT_STORE_NAME);
  await db.finalizeSeed();
}
