import sql, { type Sql } from 'sql-template-tag';
import { MAX_REGISTRATION_KEY, type Database } from '../database.js';
import type { ExpiredDelivery, QueuePosition } from '../types.js';
import { andAll, buildIdList, buildKeysetRange, HIGHEST_ID, LOWEST_ID } from './clauses.js';
import { promoteSuccessors } from './ordering.js';
import { lockPendingRows, scanIndexWindow } from './pending-batches.js';

/** `queued_at` is the time of the enqueue or the replay, or the `deliverAt` of a scheduled delivery. */
function buildExpiredCondition({ dialect }: Database, pendingMs: number): Sql {
  return sql`queued_at <= ${dialect.now} - ${pendingMs}`;
}

/** Reads the next window of one phase from the queue index, and no row of the table. */
export async function findExpiredDeliveries(
  db: Database,
  pendingMs: number,
  phase: string,
  after: QueuePosition | undefined,
): Promise<{ ids: string[]; lastEntry: QueuePosition | undefined }> {
  const { within, order } = buildKeysetRange(
    null,
    ['d.phase', 'd.registration_key', 'd.due_at', 'd.id'],
    after ? [phase, after.registrationKey, after.dueAt, after.id] : [phase, 0, 0, LOWEST_ID],
    [phase, MAX_REGISTRATION_KEY, Number.MAX_SAFE_INTEGER, HIGHEST_ID],
    'asc',
  );
  return scanIndexWindow<QueuePosition>(db, {
    source: sql`from ${db.tables.deliveries} d ${db.dialect.indexHint('webhook_deliveries_queue')}
      where d.phase is not null and ${within} order by ${order}`,
    columns: 'registration_key, due_at, id, queued_at',
    condition: buildExpiredCondition(db, pendingMs),
  });
}

/** Makes dead letters of those of `ids` that have expired. With `areClaimed`, the caller has claimed them and not sent them. */
export function expireDeliveries(
  db: Database,
  ids: readonly string[],
  pendingMs: number,
  areClaimed: boolean,
): Promise<ExpiredDelivery[]> {
  const { tables, dialect } = db;
  const readRegistrationColumn = (column: Sql): Sql =>
    sql`(select r.${column} from ${tables.registrations} r where r.key = registration_key)`;
  const condition = andAll(
    buildExpiredCondition(db, pendingMs),
    !areClaimed && sql`d.phase <> 'claimed'`,
    // A delivery of an unregistered endpoint is cancelled instead.
    sql`d.generation = ${readRegistrationColumn(sql`generation`)}`,
  );
  const error = `The delivery was still pending ${pendingMs} ms after it became due, which is the limit set by retention.pendingMs.`;
  return db.transaction(async (tx) => {
    const { rows } = await lockPendingRows(tx, ids, condition);
    if (rows.length === 0) return [];
    const expired = await tx.query<ExpiredDelivery>(sql`
      update ${tables.deliveries}
      set state = 'dead', phase = null, due_at = null, sequence_number = null, head = 0, claim_token = claim_token + 1,
        failed_at = ${dialect.now}, reason = 'expired', replayed = 0, dead_attempts = attempts, dead_error = ${error},
        dead_status = case when attempts > 0 then last_status end
      where id ${buildIdList(tx, rows)}
      returning id, tenant_id, ${readRegistrationColumn(sql`id`)} as registration_id, event_type, dead_error, dead_status`);
    await promoteSuccessors(tx, rows);
    return expired;
  });
}
