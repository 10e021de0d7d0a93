import sql from 'sql-template-tag';
import type { Database } from '../database.js';
import { buildIdList } from './clauses.js';
import { findDueRowsOfEachTenant } from './queue-scan.js';
import { createSequenceAllocator } from './sequence-numbers.js';
import { NEW_PHASE, READY_PHASE } from './phases.js';

const MAX_RELEASED_ROWS = 250;
const LOCK_NOT_AVAILABLE = '55P03';

/**
 * Queues the next deliveries whose `deliverAt` has passed. Each queue's deliveries are released in the order of
 * `(due_at, id)`, and an ordered one gets its sequence number now. Resolves with the `afterKey` for the next call.
 */
export async function releaseScheduledDeliveries(db: Database, afterKey: number): Promise<number> {
  const { tables, dialect } = db;
  try {
    return await db.transaction(async (tx) => {
      // One worker releases at a time, so that the sequence numbers follow the order of the rows. The others do not wait.
      await dialect.setLockTimeout(tx);
      await dialect.acquireAdvisoryLock(tx, 'scheduled deliveries');
      const earliestRows = await tx.query<{ id: string }>(sql`
        select id from ${tables.deliveries} ${dialect.indexHint('webhook_deliveries_scheduled')}
        where phase = 'scheduled' and due_at <= ${dialect.now} order by due_at, id limit ${MAX_RELEASED_ROWS}`);
      const [tenantRows, nextAfterKey] =
        earliestRows.length === MAX_RELEASED_ROWS
          ? await findDueRowsOfEachTenant(tx, 'scheduled', afterKey)
          : [[], 0];
      await queueRows(tx, [...earliestRows, ...tenantRows]);
      return nextAfterKey;
    });
  } catch (error) {
    if ((error as { code?: unknown }).code === LOCK_NOT_AVAILABLE) return afterKey;
    throw error;
  }
}

async function queueRows(tx: Database, candidates: readonly { id: string }[]): Promise<void> {
  if (candidates.length === 0) return;
  const { tables, dialect } = tx;
  // `coalesce` disables the indexes on `phase`, so that the rows are found by id.
  const rows = await tx.query<{ id: string; registrationKey: number }>(sql`
    select id, registration_key from ${tables.deliveries} where id ${buildIdList(tx, candidates)} and coalesce(phase, '') = 'scheduled'
    order by due_at, id ${dialect.lock('update', 'skip locked')}`);
  if (rows.length === 0) return;
  const registrations = await tx.query<{ key: number; settings: string }>(sql`
    select key, settings from ${tables.registrations}
    where key ${dialect.oneOf([...new Set(rows.map((row) => row.registrationKey))], 'integer')}`);
  const orderedKeys = new Set(
    registrations
      .filter(({ settings }) => (JSON.parse(settings) as { ordered: boolean }).ordered)
      .map(({ key }) => key),
  );
  const allocateSequenceNumber = await createSequenceAllocator(tx, orderedKeys.size > 0 ? rows.length : 0);
  const changes = dialect.rows(rows, {
    delivery_id: ['uuid', ({ id }) => id],
    new_sequence_number: [
      'bigint',
      (row) => (orderedKeys.has(row.registrationKey) ? allocateSequenceNumber() : null),
    ],
  });
  await tx.query(sql`
    update ${tables.deliveries}
    set phase = case when new_sequence_number is null then ${READY_PHASE} else ${NEW_PHASE} end, sequence_number = new_sequence_number
    from ${changes} c where id = delivery_id`);
}
