import type { ReplayProgress } from '../../src/index.js';
import { acme, waitUntil, type TestApp, type TestStore } from './app.js';
import { HOUR_MS } from './fixtures.js';

/** A policy whose retries are never due during a test. */
export const SLOW_RETRIES = { maxAttempts: 3, baseDelayMs: HOUR_MS, maxDelayMs: HOUR_MS };

const NO_PROGRESS = { total: 0, pending: 0, retrying: 0, succeeded: 0, dead: 0, cancelled: 0 };

/** Waits until the replay has exactly these counts. An omitted count must be 0. */
export function expectProgress({ delivery }: TestApp, replayId: string, counts: Partial<ReplayProgress>) {
  return waitUntil(async () =>
    expect(await delivery.getReplayProgress(acme, replayId)).toEqual({ ...NO_PROGRESS, ...counts }),
  );
}

/** Inserts `count` deliveries of one event for acme's registration `billing`. `columns` has SQL expressions of the row number `i`. */
export async function seedDeliveries(
  store: TestStore,
  count: number,
  columns: Record<string, string | number>,
) {
  const uuidType = 'path' in store.location ? 'text' : 'uuid';
  const eventId = `cast('01900000-0000-7000-8000-000000000000' as ${uuidType})`;
  const values = {
    id: `cast('01900000-0000-7000-8000-' || (100000000000 + i) as ${uuidType})`,
    event_id: eventId,
    registration_key: `(select key from webhook_registrations where tenant_id = 'acme' and id = 'billing')`,
    generation: 0,
    tenant_id: `'acme'`,
    job_id: `'seeded'`,
    event_type: `'job.completed'`,
    size: 2,
    queued_at: Date.now(),
    ...columns,
  };
  await store.query(
    `insert into webhook_events (id, occurred_at, data) values (${eventId}, 1, ${uuidType === 'text' ? `x'7b7d'` : `'{}'`})`,
  );
  await store.query(`
    with recursive n (i) as (select 1 union all select i + 1 from n where i < ${count})
    insert into webhook_deliveries (${Object.keys(values).join()}) select ${Object.values(values).join()} from n`);
}
