import sql from 'sql-template-tag';
import { BULK_BATCH_SIZE, type Database } from '../database.js';
import { buildIdList } from './clauses.js';
import { promoteSuccessors, type QueuedJob } from './ordering.js';
import { lockRegistrations } from './registrations.js';
import { QUEUED_PHASES } from './phases.js';

type CancellableRow = QueuedJob & { id: string; sequenceNumber: number | null };

/** The caller has locked the rows. */
export async function cancelLockedRows(tx: Database, rows: readonly CancellableRow[]): Promise<void> {
  if (rows.length === 0) return;
  await tx.query(sql`
    update ${tx.tables.deliveries}
    set state = 'cancelled', phase = null, due_at = null, sequence_number = null, head = 0, claim_token = claim_token + 1, closed_at = ${tx.dialect.now}
    where id ${buildIdList(tx, rows)}`);
  await promoteSuccessors(tx, rows);
}

/**
 * Cancels one batch of the pending deliveries that were created before the registration was deactivated. It skips a
 * claimed delivery, which is cancelled when its result is stored unless that attempt succeeded.
 */
export function cancelPendingDeliveries(
  db: Database,
  key: number,
  beforeGeneration: number,
): Promise<number> {
  const { tables, dialect } = db;
  return db.transaction(async (tx) => {
    await lockRegistrations(tx, [key]);
    const rows = await tx.query<CancellableRow>(sql`
      select id, registration_key, job_id, ordering_key, sequence_number from ${tables.deliveries} ${dialect.indexHint('webhook_deliveries_queue')}
      where phase in (${QUEUED_PHASES}, 'scheduled') and phase is not null
        and registration_key = ${key} and generation < ${beforeGeneration}
      limit ${BULK_BATCH_SIZE} ${dialect.lock('update', 'skip locked')}`);
    await cancelLockedRows(tx, rows);
    return rows.length;
  });
}
