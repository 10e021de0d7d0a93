import type { TenantScope } from '../../src/index.js';
import { acme, createJobEvent, waitUntil, type TestApp } from './app.js';
import { range } from './fixtures.js';

/** Enqueues one event and returns the id of its first delivery. */
export async function enqueueDelivery({ manager }: TestApp, tenant = acme, fields = {}): Promise<string> {
  return (await manager.enqueue(tenant, createJobEvent(fields))).deliveryIds[0];
}

/** Enqueues `count` events concurrently and returns the delivery ids. Job ids differ unless `fields.jobId` is set. */
export async function enqueueEvents(
  manager: Pick<TestApp['manager'], 'enqueue'>,
  count: number,
  fields: object = {},
  tenant = acme,
): Promise<string[]> {
  const enqueued = await Promise.all(
    range(count).map((n) =>
      manager.enqueue(tenant, createJobEvent({ jobId: `job-${n}`, data: { n }, ...fields })),
    ),
  );
  return enqueued.flatMap(({ deliveryIds }) => deliveryIds);
}

/** Waits until the delivery matches `fields`, and returns it. */
export function expectDelivery({ history }: TestApp, deliveryId: string, fields: object, tenant = acme) {
  return waitUntil(async () => {
    const detail = await history.get(tenant, deliveryId);
    expect(detail).toMatchObject(fields);
    return detail;
  });
}

export function listDeadLetters({ delivery }: TestApp, scope: TenantScope = acme, filter = {}) {
  return Array.fromAsync(delivery.deadLetters(scope, filter));
}
