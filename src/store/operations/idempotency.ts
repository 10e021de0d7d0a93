import { hash } from 'node:crypto';
import sql, { raw } from 'sql-template-tag';
import type { Database } from '../database.js';
import type { NewEvent, OriginalEvent } from '../types.js';

interface KeyRow {
  keyDigest: string;
  eventId: string | null;
  deliveryIds: string;
}

/** Identifiers cannot contain a line break, so the joined text is unambiguous. */
export function computeDigest(...names: string[]): string {
  return hash('sha256', names.join('\n'), 'base64url').slice(0, 22);
}

/** Stores each event's key. For each duplicate event, by event id, resolves with the first call's ids. */
export async function insertIdempotencyKeys(
  tx: Database,
  events: readonly NewEvent[],
  ttlMs: number,
): Promise<Map<string, OriginalEvent>> {
  const { tables, dialect } = tx;
  const byKey = Map.groupBy(
    events.filter(({ key }) => key !== undefined),
    (event) => computeDigest(event.tenantId, event.type, event.key!),
  );
  // Sorted, so that two concurrent batches lock their keys in the same order and cannot deadlock.
  const firstEvents = byKey
    .keys()
    .toArray()
    .sort()
    .map((key) => ({ key, event: byKey.get(key)![0]! }));
  const keys = dialect.rows(firstEvents, {
    tenant_digest: ['text', ({ event }) => computeDigest(event.tenantId)],
    key_digest: ['text', ({ key }) => key],
    job_digest: ['text', ({ event }) => computeDigest(event.tenantId, event.jobId)],
    delivery_ids: ['text', ({ event }) => JSON.stringify(event.deliveries.map(({ id }) => id))],
    event_id: ['text', ({ event }) => event.customId ?? event.id],
  });
  const insertedRows = await tx.query<KeyRow>(sql`
    insert into ${tables.idempotency_keys} as k (tenant_digest, key_digest, job_digest, delivery_ids, event_id, created_at)
    select n.*, ${dialect.now} from ${keys} n where true
    on conflict (tenant_digest, key_digest) do update
      set job_digest = excluded.job_digest, delivery_ids = excluded.delivery_ids, event_id = excluded.event_id, created_at = excluded.created_at
      where k.created_at < excluded.created_at - ${ttlMs}
    returning key_digest, event_id, delivery_ids`);
  const insertedKeys = new Set(insertedRows.map((row) => row.keyDigest));
  // Format 1 stored no event id with a key, so it is read from the first delivery, whose id follows `["`.
  const format1EventId = sql`
    select cast(d.event_id as text) from ${tables.deliveries} d
    where d.id = cast(nullif(substr(k.delivery_ids, 3, 36), '') as ${raw(dialect.types.uuid)})`;
  const storedRows =
    insertedRows.length === firstEvents.length
      ? insertedRows
      : await tx.query<KeyRow>(sql`
          select key_digest, k.delivery_ids, coalesce(k.event_id, (${format1EventId})) as event_id
          from ${keys} n join ${tables.idempotency_keys} k using (tenant_digest, key_digest)`);
  return new Map(
    storedRows.flatMap((row) =>
      byKey
        .get(row.keyDigest)!
        .slice(insertedKeys.has(row.keyDigest) ? 1 : 0)
        .map(
          ({ id }) =>
            [id, { eventId: row.eventId, deliveryIds: JSON.parse(row.deliveryIds) as string[] }] as const,
        ),
    ),
  );
}
