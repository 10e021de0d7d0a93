import sql from 'sql-template-tag';
import { getOrderingKey } from '../../model/event/stored-ids.js';
import type { Database } from '../database.js';
import { READY_PHASE } from './phases.js';
import { lockRegistrations } from './registrations.js';

export interface QueuedJob {
  registrationKey: number;
  jobId: string | null;
  /** `null` if the deliveries are ordered by `jobId`. */
  orderingKey: string | null;
}

/** `sequenceNumber` is `null` unless the delivery is pending and ordered. */
export interface SequencedRow extends QueuedJob {
  sequenceNumber: number | null;
}

/**
 * An ordering key's head is the one of its pending ordered deliveries that may be sent.
 * An ordered delivery is inserted as `new` without a lock, and a worker moves it to `blocked`. A head keeps that role
 * during its retries. For each key without a head, this promotes the delivery with the lowest sequence number.
 * The caller must have locked the registrations in an earlier statement, so that this one sees every existing head.
 */
export async function promoteHeads(tx: Database, jobs: readonly QueuedJob[]): Promise<void> {
  if (jobs.length === 0) return;
  const { tables, dialect } = tx;
  const rows = dialect.rows(jobs, {
    registration_key: ['integer', (job) => job.registrationKey],
    ordering_key: ['text', getOrderingKey],
  });
  const firstIds = sql`
    select (
      select id from ${tables.deliveries} d ${dialect.indexHint('webhook_deliveries_sequence')}
      where d.registration_key = j.registration_key and coalesce(d.ordering_key, d.job_id) = j.ordering_key and d.sequence_number is not null
      order by d.head desc, d.sequence_number limit 1
    ) from ${rows} j`;
  await tx.query(sql`
    update ${tables.deliveries} set head = 1, phase = ${READY_PHASE}
    where id ${dialect.oneOfQuery(firstIds)} and head = 0 and coalesce(sequence_number, 0) > 0`);
}

/** Locks the registrations of those deliveries that are ordered, and resolves with those deliveries. */
export async function lockOrderedQueues(
  tx: Database,
  deliveries: readonly SequencedRow[],
): Promise<SequencedRow[]> {
  const ordered = deliveries.filter(({ sequenceNumber }) => sequenceNumber !== null);
  const keys = ordered.map((row) => row.registrationKey);
  if (keys.length > 0) await lockRegistrations(tx, keys);
  return ordered;
}

/** Promotes the next delivery of each ordering key after these deliveries were cancelled or deleted. */
export async function promoteSuccessors(tx: Database, removed: readonly SequencedRow[]): Promise<void> {
  await promoteHeads(tx, await lockOrderedQueues(tx, removed));
}
