import sql from 'sql-template-tag';
import { DEFAULT_FORMAT } from '../../model/format/default-format.js';
import type { DeadLetterFilterDto, DeadLetterPosition } from '../../model/query/filters.js';
import type { Database } from '../database.js';
import type { ReplayBatchResult, StoredEndpoint } from '../types.js';
import { lockDeadLetters, toBatchResult } from './dead-letters.js';
import { advanceReplay, updateReplayCounts, type ReplayMember } from './replay-progress.js';
import { NEW_PHASE, READY_PHASE } from './phases.js';

type RequeuedRow = ReplayMember & { id: string; registrationKey: number };

export function replayDelivery(
  db: Database,
  tenantId: string,
  id: string,
  expectedFinishedAt?: number,
): Promise<'queued' | 'stale' | 'missing' | 'pending' | 'inactive'> {
  return db.transaction(async (tx) => {
    const [row] = await tx.query<
      RequeuedRow & {
        phase: string | null;
        finishedAt: number | null;
      }
    >(sql`
      select id, registration_key, replay_id, phase, state, case when state = 'dead' then failed_at else closed_at end as finished_at
      from ${tx.tables.deliveries}
      where id = ${id} and tenant_id = ${tenantId} ${tx.dialect.lock('update')}`);
    if (!row) return 'missing';
    // A cancelled delivery has a phase until its attempt in flight has ended.
    if (row.phase !== null) return 'pending';
    if (expectedFinishedAt !== undefined && row.finishedAt !== expectedFinishedAt) return 'stale';
    return (await requeueLockedRows(tx, [row], null)) === 1 ? 'queued' : 'inactive';
  });
}

/** Queues the next batch of a replay that `createReplay` has stored. */
export function replayDeadLetters(
  db: Database,
  tenantId: string | null,
  criteria: DeadLetterFilterDto,
  replayId: string,
): Promise<ReplayBatchResult> {
  return advanceReplay<DeadLetterPosition>(db, replayId, async (tx, after, until) => {
    const rows = await lockDeadLetters(tx, tenantId, Object.assign({}, criteria, { until }), after);
    return toBatchResult(rows, await requeueLockedRows(tx, rows, replayId));
  });
}

/** Queues locked rows again, in the given order, with their registrations' current settings. It skips inactive registrations. */
async function requeueLockedRows(
  tx: Database,
  rows: readonly RequeuedRow[],
  replayId: string | null,
): Promise<number> {
  const { tables, dialect } = tx;
  const registrations = await tx.query<
    Pick<StoredEndpoint, 'key' | 'active' | 'generation' | 'settings' | 'format'>
  >(sql`
    select key, active, generation, settings, format from ${tables.registrations}
    where key ${dialect.oneOf(
      rows.map((row) => row.registrationKey),
      'integer',
    )}`);
  const queues = new Map(
    registrations
      .filter(({ active }) => active === 1)
      .map(({ key, generation, settings, format }) => [
        key,
        { generation, format, ordered: (JSON.parse(settings) as { ordered: boolean }).ordered },
      ]),
  );
  const queued = rows.flatMap((row) => {
    const queue = queues.get(row.registrationKey);
    return queue ? [{ ...row, ...queue }] : [];
  });
  if (queued.length === 0) return 0;
  let sequenceNumber = queued.some(({ ordered }) => ordered) ? await dialect.reserveSequenceNumbers(tx) : 0;
  const changes = dialect.rows(queued, {
    delivery_id: ['uuid', ({ id }) => id],
    new_generation: ['integer', ({ generation }) => generation],
    new_format: ['text', ({ format }) => (format === DEFAULT_FORMAT ? null : format)],
    new_sequence_number: ['bigint', ({ ordered }) => (ordered ? sequenceNumber++ : null)],
  });
  await tx.query(sql`
    update ${tables.deliveries} set state = 'pending', phase = case when new_sequence_number is null then ${READY_PHASE} else ${NEW_PHASE} end,
      generation = new_generation, sequence_number = new_sequence_number, claim_token = claim_token + 1, attempts = 0, replayed = 1,
      format = new_format, queued_at = ${dialect.now}, due_at = ${dialect.now}, closed_at = null, replay_id = ${replayId}
    from ${changes} c where id = delivery_id`);
  await updateReplayCounts(tx, queued, replayId);
  return queued.length;
}
