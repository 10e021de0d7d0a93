// A change to many pending deliveries finds their ids with reads, then locks and changes a batch of them at a time.
import sql, { raw, type Sql } from 'sql-template-tag';
import type { Database } from '../database.js';
import { buildOpaqueCount } from './clauses.js';
import { lockOrderedQueues, type SequencedRow } from './ordering.js';

/** The number of index entries that one read examines, however few of them match. */
export const SCAN_WINDOW_SIZE = 5000;

export interface IndexScan {
  /** The clauses from `from` to `order by`, for a table aliased `d`. */
  readonly source: Sql;
  /** The indexed columns that `condition` and the position need. They include `id`. */
  readonly columns: string;
  /** A condition on the window, which is aliased `w`. */
  readonly condition: Sql;
}

/** Resolves with the ids that match in one window of an index, and with its last entry unless the scan has ended. */
export async function scanIndexWindow<Entry>(
  db: Database,
  { source, columns, condition }: IndexScan,
): Promise<{ ids: string[]; lastEntry: Entry | undefined }> {
  const entries = sql`select ${raw(columns)} ${source}`;
  const [lastEntry] = await db.query<Entry>(
    sql`${entries} limit 1 offset ${buildOpaqueCount(SCAN_WINDOW_SIZE - 1)}`,
  );
  const rows = await db.query<{ id: string }>(
    sql`select id from (${entries} limit ${buildOpaqueCount(SCAN_WINDOW_SIZE)}) w where ${condition}`,
  );
  return { ids: rows.map(({ id }) => id), lastEntry };
}

/** Keeps the planner from choosing an index for `condition`, so that it finds the rows by id. */
export function preventIndexUse(condition: Sql): Sql {
  return sql`case when ${condition} then 1 end = 1`;
}

export interface PendingRow extends SequencedRow {
  id: string;
  phase: string;
}

/**
 * Locks those of `ids` that are pending and match `condition`, on a table aliased `d`. It does not wait for a delivery's
 * lock, because a completion locks its rows in another order. `skippedIds` were locked, or changed during this call.
 */
export async function lockPendingRows(
  tx: Database,
  ids: readonly string[],
  condition: Sql,
): Promise<{ rows: PendingRow[]; skippedIds: string[] }> {
  const query = sql`
    select id, registration_key, job_id, ordering_key, sequence_number, phase from ${tx.tables.deliveries} d
    where d.id ${tx.dialect.oneOf(ids, 'uuid')} and ${preventIndexUse(sql`d.state = 'pending' and ${condition}`)}`;
  const candidates = await tx.query<PendingRow>(query);
  if (candidates.length === 0) return { rows: [], skippedIds: [] };
  // Registrations are locked before deliveries, as in `completeAttempts`.
  await lockOrderedQueues(tx, candidates);
  const rows = await tx.query<PendingRow>(sql`${query} ${tx.dialect.lock('update', 'skip locked')}`);
  const lockedIds = new Set(rows.map(({ id }) => id));
  return { rows, skippedIds: candidates.map(({ id }) => id).filter((id) => !lockedIds.has(id)) };
}
