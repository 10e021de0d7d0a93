import sql, { type Sql } from 'sql-template-tag';
import { BULK_BATCH_SIZE, type Database } from '../database.js';
import type { ErasureProgress } from '../types.js';
import { buildIdList } from './clauses.js';
import { deleteDataKeys } from './data-keys.js';
import { endEventRetention } from './event-removal.js';
import { computeDigest } from './idempotency.js';
import { lockOrderedQueues, type SequencedRow } from './ordering.js';
import { deleteWhere, purgeWhere } from './purge.js';
import { deactivateRegistrations } from './registrations.js';
import { resumeStagedCall } from './staged-calls.js';

async function hasRows(db: Database, table: Sql, condition: Sql): Promise<boolean> {
  return (await db.query(sql`select 1 from ${table} where ${condition} limit 1`)).length > 0;
}

// Ordered rows need their registration's lock first, as in `completeAttempts`. The opposite lock order would deadlock.
function eraseDeliveries(db: Database, index: string, condition: Sql): Promise<number> {
  return db.transaction(async (tx) => {
    const rows = await tx.query<SequencedRow & { id: string }>(sql`
      select id, registration_key, job_id, ordering_key, sequence_number from ${tx.tables.deliveries} ${tx.dialect.indexHint(index)}
      where ${condition} limit ${BULK_BATCH_SIZE}`);
    await lockOrderedQueues(tx, rows);
    return purgeWhere(tx, null, sql`id ${buildIdList(tx, rows)}`);
  });
}

export async function eraseJob(db: Database, tenantId: string, jobId: string): Promise<ErasureProgress> {
  // The staged batches of a process that has stopped may contain the job's events.
  if (await resumeStagedCall(db)) return 'progress';
  const jobCondition = sql`tenant_id = ${tenantId} and job_id = ${jobId}`;
  const eventCondition = sql`${jobCondition} and retained is not null`;
  const keyCondition = sql`tenant_digest = ${computeDigest(tenantId)} and job_digest = ${computeDigest(tenantId, jobId)}`;
  if (
    (await eraseDeliveries(db, 'webhook_deliveries_job', jobCondition)) ||
    (await endEventRetention(db, 'webhook_events_job', eventCondition)) ||
    (await deleteWhere(db, 'idempotency_keys', keyCondition))
  )
    return 'progress';
  const hasRemainingRows =
    (await hasRows(db, db.tables.deliveries, jobCondition)) ||
    (await hasRows(db, db.tables.events, eventCondition)) ||
    (await hasRows(db, db.tables.idempotency_keys, keyCondition));
  return hasRemainingRows ? 'blocked' : 'done';
}

/** Registrations and data keys are deleted after the rows that need them, so an interrupted erasure can be run again. */
export async function eraseTenant(db: Database, tenantId: string): Promise<ErasureProgress> {
  const { tables } = db;
  const tenantCondition = sql`tenant_id = ${tenantId}`;
  const eventCondition = sql`${tenantCondition} and retained is not null order by tenant_id, id`;
  await deactivateRegistrations(db, tenantId);
  if (await resumeStagedCall(db)) return 'progress';
  const deleted =
    (await deleteWhere(db, 'portal_links', tenantCondition)) ||
    (await eraseDeliveries(
      db,
      'webhook_deliveries_history',
      sql`${tenantCondition} order by tenant_id, id`,
    )) ||
    (await deleteWhere(
      db,
      'hourly_stats',
      sql`registration_key in (select key from ${tables.registrations} where ${tenantCondition})`,
    )) ||
    (await endEventRetention(db, 'webhook_events_tenant', eventCondition)) ||
    (await deleteRegistrations(db, tenantCondition)) ||
    (await deleteWhere(db, 'idempotency_keys', sql`tenant_digest = ${computeDigest(tenantId)}`)) ||
    (await deleteWhere(db, 'replays', tenantCondition)) ||
    (await deleteWhere(db, 'audit_log', tenantCondition));
  if (deleted) return 'progress';
  await deleteDataKeys(db, tenantId);
  return (await hasRows(db, tables.registrations, tenantCondition)) ||
    (await hasRows(db, tables.data_keys, tenantCondition)) ||
    (await hasRows(db, tables.events, eventCondition))
    ? 'blocked'
    : 'done';
}

// Inserting deliveries takes a share lock on the registration. With this exclusive lock, no insert is running or can start.
function deleteRegistrations(db: Database, tenantCondition: Sql): Promise<number> {
  const { tables, dialect } = db;
  return db.transaction(async (tx) => {
    const rows = await tx.query<{ key: number }>(
      sql`select key from ${tables.registrations} where ${tenantCondition} limit ${BULK_BATCH_SIZE} ${dialect.lock('update', 'skip locked')}`,
    );
    if (rows.length === 0 || (await hasRows(tx, tables.deliveries, tenantCondition))) return 0;
    const keys = dialect.oneOf(
      rows.map(({ key }) => key),
      'integer',
    );
    await tx.query(sql`delete from ${tables.hourly_stats} where registration_key ${keys}`);
    // Health comes before alerts: its row lock waits for a transaction that is storing an alert.
    await tx.query(sql`delete from ${tables.endpoint_health} where registration_key ${keys}`);
    await tx.query(sql`delete from ${tables.alerts} where registration_key ${keys}`);
    await tx.query(sql`delete from ${tables.registrations} where key ${keys}`);
    return rows.length;
  });
}
