/*
 * Stores a call's batches atomically without one long transaction, which on SQLite would block every other write.
 * The batches are first staged, one in each transaction. Staging the last one commits the call. They are then inserted
 * in order, one in each transaction. If the caller stops, a worker inserts the rest of a committed call, and deletes
 * the batches of any other.
 */
import { deserialize, serialize } from 'node:v8';
import sql from 'sql-template-tag';
import type { Database } from '../database.js';
import type { EventBatch, InsertResult } from '../types.js';
import { insertEvents } from './events.js';
import { insertIdempotencyKeys } from './idempotency.js';

/** A call that is not committed is abandoned after this long without progress. It exceeds SQLite's busy timeout. */
const STAGING_TIMEOUT_MS = 15_000;
/** A worker takes over a committed call after this long without progress. The caller can still continue. */
const INSERT_TIMEOUT_MS = 1000;

/** Stages batch `index` of `batchCount`. Throws if the call has been abandoned. */
export function stageEventBatch(
  db: Database,
  callId: string,
  index: number,
  batchCount: number,
  batch: EventBatch,
): Promise<void> {
  const { tables, dialect } = db;
  const isCommitted = index === batchCount - 1;
  const resumeAt = sql`${dialect.now} + ${isCommitted ? INSERT_TIMEOUT_MS : STAGING_TIMEOUT_MS}`;
  return db.transaction(async (tx) => {
    if (index === 0)
      await tx.query(
        sql`insert into ${tables.staged_calls} (id, state, resume_at) values (${callId}, 'staging', 0)`,
      );
    const updatedRows = await tx.query(sql`
      update ${tables.staged_calls} set state = ${isCommitted ? 'committed' : 'staging'}, resume_at = ${resumeAt}
      where id = ${callId} and state = 'staging' returning 1`);
    if (updatedRows.length === 0)
      throw new Error(
        `enqueueMany made no progress for ${STAGING_TIMEOUT_MS} ms, so none of its events were stored`,
      );
    await tx.query(
      sql`insert into ${tables.staged_batches} (call_id, batch_index, data) values (${callId}, ${index}, ${serialize(batch)})`,
    );
  });
}

/** Inserts one batch of a committed call. Resolves with `undefined` if a worker has already inserted it. */
export function insertStagedBatch(
  db: Database,
  callId: string,
  index: number,
): Promise<InsertResult | undefined> {
  return db.transaction(async (tx) => {
    await tx.query(
      sql`update ${tx.tables.staged_calls} set resume_at = ${tx.dialect.now} + ${INSERT_TIMEOUT_MS} where id = ${callId}`,
    );
    const batch = await takeStagedBatch(tx, callId, index);
    return batch && insertEvents(tx, batch);
  });
}

/** Resolves with the result of a batch that a worker has inserted. Its idempotency keys hold the ids to report. */
export async function readInsertResult(
  db: Database,
  { events, idempotencyTtlMs }: EventBatch,
): Promise<InsertResult> {
  const duplicates = await db.transaction((tx) => insertIdempotencyKeys(tx, events, idempotencyTtlMs));
  return { duplicates, partialInserts: new Map() };
}

/** Inserts or deletes one batch of a call that has stopped. Resolves with whether there was such a call. */
export async function resumeStagedCall(db: Database): Promise<boolean> {
  const { tables, dialect } = db;
  return db.transaction(async (tx) => {
    const [call] = await tx.query<{ id: string; state: string; batchIndex: number }>(sql`
      select id, state, (select min(batch_index) from ${tables.staged_batches} where call_id = c.id) as batch_index
      from ${tables.staged_calls} c where resume_at <= ${dialect.now} order by id limit 1 ${dialect.lock('update', 'skip locked')}`);
    if (!call) return false;
    const batch = await takeStagedBatch(tx, call.id, call.batchIndex);
    if (call.state !== 'committed')
      await tx.query(sql`update ${tables.staged_calls} set state = 'abandoned' where id = ${call.id}`);
    else if (batch) await insertEvents(tx, batch);
    return true;
  });
}

/** Deletes a staged batch and resolves with it. The call is deleted with its last batch. */
async function takeStagedBatch(tx: Database, callId: string, index: number): Promise<EventBatch | undefined> {
  const { staged_calls: calls, staged_batches: batches } = tx.tables;
  const [row] = await tx.query<{ data: Uint8Array }>(
    sql`delete from ${batches} where call_id = ${callId} and batch_index = ${index} returning data`,
  );
  await tx.query(
    sql`delete from ${calls} where id = ${callId} and not exists (select 1 from ${batches} where call_id = ${callId})`,
  );
  return row && (deserialize(row.data) as EventBatch);
}
