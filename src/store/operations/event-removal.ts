import sql, { type Sql } from 'sql-template-tag';
import { takeWithinBytes } from '../../util/take-within-bytes.js';
import { BULK_BATCH_SIZE, type Database } from '../database.js';
import { buildIdList } from './clauses.js';
import { deleteOrphanedEvents, PURGE_BYTES } from './purge.js';

/**
 * Ends the retention of one batch of the events that match `condition`, which may end with an `order by` clause. An
 * event without deliveries is deleted, and any other with its last delivery. Resolves with the number of changed rows.
 */
export function endEventRetention(
  db: Database,
  index: string,
  condition: Sql,
  limit = BULK_BATCH_SIZE,
): Promise<number> {
  const { tables, dialect } = db;
  return db.transaction(async (tx) => {
    const lockedRows = await tx.query<{ id: string; tenantId: string; jobId: string; size: number }>(sql`
      select id, tenant_id, job_id, length(data) as size from ${tables.events} ${dialect.indexHint(index)}
      where ${condition} limit ${limit} ${dialect.lock('update', 'skip locked')}`);
    const rows = takeWithinBytes(lockedRows, PURGE_BYTES);
    if (rows.length === 0) return 0;
    const deletedCount = await deleteOrphanedEvents(
      tx,
      rows.map((row) => ({ ...row, eventId: row.id })),
    );
    // `coalesce` disables the partial indexes, so that the rows are found by id.
    const updatedRows = await tx.query(
      sql`update ${tables.events} set retained = 0 where id ${buildIdList(tx, rows)} and coalesce(retained, 0) = 1 returning 1`,
    );
    return deletedCount + updatedRows.length;
  });
}
