import sql, { empty, raw, type Sql } from 'sql-template-tag';
import { takeWithinBytes } from '../../util/take-within-bytes.js';
import { BULK_BATCH_SIZE, type Database, type Table } from '../database.js';
import { buildIdList } from './clauses.js';
import { promoteSuccessors, type QueuedJob } from './ordering.js';
import { updateReplayCounts, type ReplayMember } from './replay-progress.js';

export const PURGE_BYTES = 16 * 2 ** 20;

export interface PurgeableRow extends QueuedJob {
  id: string;
  eventId: string;
  tenantId: string;
  jobId: string;
  sequenceNumber: number | null;
  size: number;
}

type DeletedRow = ReplayMember & Pick<PurgeableRow, 'eventId' | 'registrationKey'>;

/**
 * Deletes locked deliveries with their attempts, and the events that are not retained and have no other delivery.
 * With `recordsRecipients`, the remaining events store the deliveries' registrations, which a backfill then skips.
 */
export async function purgeLockedRows(
  tx: Database,
  rows: readonly PurgeableRow[],
  recordsRecipients = false,
): Promise<number> {
  if (rows.length === 0) return 0;
  const { tables, dialect } = tx;
  const deleted = await tx.query<DeletedRow>(
    sql`delete from ${tables.deliveries} where id ${buildIdList(tx, rows)} returning replay_id, state, event_id, registration_key`,
  );
  await tx.query(sql`delete from ${tables.attempts} where delivery_id ${buildIdList(tx, rows)}`);
  await promoteSuccessors(tx, rows);

  const events = [...new Map(rows.map((row) => [row.eventId, row])).values()];
  // Without this lock, two concurrent purges of an event's last deliveries would each see the other's and keep the event.
  const lockedEvents = await tx.query<{ id: string; retained: number | null }>(sql`
    select id, retained from ${tables.events} where id ${dialect.oneOf(
      events.map((row) => row.eventId),
      'uuid',
    )}
    order by id ${dialect.lock('update')}`);
  const retainedIds = new Set(lockedEvents.filter(({ retained }) => retained === 1).map(({ id }) => id));
  const deletedEventCount = await deleteOrphanedEvents(
    tx,
    events.filter(({ eventId }) => !retainedIds.has(eventId)),
  );
  if (recordsRecipients && deletedEventCount < events.length) await recordRecipients(tx, deleted);
  await updateReplayCounts(tx, deleted);
  return rows.length;
}

/** Returns the substring of an event's `purged_registration_keys` that stands for one registration. */
export function formatPurgedKey(registrationKey: number): string {
  return `,${registrationKey},`;
}

async function recordRecipients(tx: Database, deleted: readonly DeletedRow[]): Promise<void> {
  const rowsByEvent = Map.groupBy(deleted, ({ eventId }) => eventId);
  const additions = tx.dialect.rows([...rowsByEvent], {
    event_id: ['uuid', ([eventId]) => eventId],
    added_keys: ['text', ([, rows]) => rows.map((row) => formatPurgedKey(row.registrationKey)).join('')],
  });
  await tx.query(sql`
    update ${tx.tables.events} set purged_registration_keys = coalesce(purged_registration_keys, '') || added_keys
    from ${additions} a where id = a.event_id and id ${tx.dialect.oneOf([...rowsByEvent.keys()], 'uuid')}`);
}

/** Deletes those of the locked events that have no delivery, and resolves with their number. */
export async function deleteOrphanedEvents(
  tx: Database,
  events: readonly Pick<PurgeableRow, 'eventId' | 'tenantId' | 'jobId'>[],
): Promise<number> {
  if (events.length === 0) return 0;
  const { tables, dialect } = tx;
  const candidates = dialect.rows(events, {
    event_id: ['uuid', (row) => row.eventId],
    tenant_id: ['text', (row) => row.tenantId],
    job_id: ['text', (row) => row.jobId],
  });
  const orphans = sql`
    select event_id from ${candidates} c where (
      select 1 from ${tables.deliveries} d ${dialect.indexHint('webhook_deliveries_job')}
      where d.tenant_id = c.tenant_id and d.job_id = c.job_id and d.event_id = c.event_id limit 1
    ) is null`;
  return (
    await tx.query(sql`delete from ${tables.events} where id ${dialect.oneOfQuery(orphans)} returning 1`)
  ).length;
}

/** Deletes one batch of the deliveries that match `condition`, which may end with an `order by` clause. */
export function purgeWhere(
  db: Database,
  index: string | null,
  condition: Sql,
  limit = BULK_BATCH_SIZE,
  { recordsRecipients = false } = {},
): Promise<number> {
  return db.transaction(async (tx) => {
    const rows = await tx.query<PurgeableRow>(sql`
      select id, event_id, tenant_id, registration_key, job_id, ordering_key, sequence_number, size
      from ${tx.tables.deliveries} ${index ? tx.dialect.indexHint(index) : empty} where ${condition}
      limit ${limit} ${tx.dialect.lock('update', 'skip locked')}`);
    return purgeLockedRows(tx, takeWithinBytes(rows, PURGE_BYTES), recordsRecipients);
  });
}

export const PRIMARY_KEYS: Readonly<Record<Exclude<Table, 'meta'>, string>> = {
  data_keys: 'id',
  registrations: 'key',
  events: 'id',
  deliveries: 'id',
  attempts: 'delivery_id, number',
  idempotency_keys: 'tenant_digest, key_digest',
  hourly_stats: 'registration_key, hour, bucket',
  audit_log: 'id',
  portal_links: 'token_digest',
  staged_calls: 'id',
  staged_batches: 'call_id, batch_index',
  replays: 'id',
  endpoint_health: 'registration_key',
  alerts: 'id',
};

/** Deletes one batch of rows from a table that no other table refers to. */
export function deleteWhere(
  db: Database,
  table: keyof typeof PRIMARY_KEYS,
  condition: Sql,
  limit = BULK_BATCH_SIZE,
): Promise<number> {
  const key = raw(PRIMARY_KEYS[table]);
  return db.transaction(async (tx) => {
    const deleted = await tx.query(sql`
      delete from ${tx.tables[table]} where (${key}) in (
        select ${key} from ${tx.tables[table]} where ${condition} limit ${limit} ${tx.dialect.lock('update', 'skip locked')}
      ) returning 1`);
    return deleted.length;
  });
}
