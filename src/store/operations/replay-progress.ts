/*
 * A delivery belongs to the replay that last queued it, in `replay_id`. Progress is counted from those rows, so sending
 * does no work for it. When a delivery leaves its replay, because it is deleted or queued again, the same transaction
 * adds its outcome to the replay's `detached_` counts.
 */
import sql, { type Sql } from 'sql-template-tag';
import type { DeliveryState } from '../../model/delivery/delivery.js';
import { getFirstUuidAt } from '../../model/uuid.js';
import type { Database } from '../database.js';
import type { NewReplay, ReplayBatchResult, StoredReplay, StoredReplayProgress } from '../types.js';
import { andAll, buildTenantCondition, HIGHEST_ID } from './clauses.js';
import { computeDigest } from './idempotency.js';

/** A short `historyMs` must not delete a replay that someone is still following. */
const MIN_REPLAY_RETENTION_MS = 7 * 24 * 3_600_000;

export interface ReplayMember {
  replayId: string | null;
  state: DeliveryState;
}

/** Resolves with the stored replay, which is an earlier call's if the idempotency key was used for the same request. */
export async function createReplay(db: Database, replay: NewReplay): Promise<StoredReplay | 'conflict'> {
  const { id, tenantId, kind, filter, request, idempotencyKey, upperBound } = replay;
  const keyDigest = computeDigest(tenantId ?? '', idempotencyKey ?? id);
  const requestDigest = computeDigest(kind, request);
  // The update changes nothing. It makes the statement return the existing row.
  const [stored] = await db.query<StoredReplay & { requestDigest: string }>(sql`
    insert into ${db.tables.replays} (id, tenant_id, kind, filter, key_digest, request_digest, upper_bound)
    values (${id}, ${tenantId}, ${kind}, ${filter}, ${keyDigest}, ${requestDigest}, ${upperBound})
    on conflict (key_digest) do update set key_digest = excluded.key_digest returning *`);
  return stored!.requestDigest === requestDigest ? stored! : 'conflict';
}

/**
 * Runs `queueBatch` from the replay's stored position, and stores the next position in the same transaction. Duplicate
 * calls therefore share the work. The lock is advisory because `updateReplayCounts` must lock the rows in id order.
 */
export function advanceReplay<Position>(
  db: Database,
  replayId: string,
  queueBatch: (
    tx: Database,
    after: Position | undefined,
    upperBound: number,
  ) => Promise<{ count: number; position: Position | undefined }>,
): Promise<ReplayBatchResult> {
  return db.transaction(async (tx) => {
    await tx.dialect.acquireAdvisoryLock(tx, `replay ${replayId}`);
    const [replay] = await tx.query<StoredReplay>(
      sql`select * from ${tx.tables.replays} where id = ${replayId}`,
    );
    // The row is missing if its tenant has been erased.
    if (!replay || replay.isFullyQueued === 1)
      return { count: 0, total: replay?.total ?? 0, isFullyQueued: true };
    const after = replay.nextPosition === null ? undefined : (JSON.parse(replay.nextPosition) as Position);
    const { count, position } = await queueBatch(tx, after, replay.upperBound);
    await tx.query(sql`
      update ${tx.tables.replays}
      set total = total + ${count}, next_position = ${position ? JSON.stringify(position) : null}, is_fully_queued = ${Number(!position)}
      where id = ${replayId}`);
    return { count, total: replay.total + count, isFullyQueued: !position };
  });
}

/**
 * Keeps the outcomes of deliveries that leave their replays. Call it after the transaction's other locks are taken.
 * `currentReplayId` is a replay that the transaction updates afterwards, and is locked in order with the others.
 */
export async function updateReplayCounts(
  tx: Database,
  detached: readonly ReplayMember[],
  currentReplayId: string | null = null,
): Promise<void> {
  const { tables, dialect } = tx;
  const finished = detached.filter(
    ({ replayId, state }) => replayId && (state === 'succeeded' || state === 'dead'),
  );
  if (finished.length === 0) return;
  const groups = [...Map.groupBy(finished, ({ replayId }) => replayId!)];
  const ids = [...groups.map(([id]) => id), ...(currentReplayId ? [currentReplayId] : [])];
  await tx.query(
    sql`select id from ${tables.replays} where id ${dialect.oneOf(ids, 'uuid')} order by id ${dialect.lock('no key update')}`,
  );
  const counts = dialect.rows(groups, {
    replay_id: ['uuid', ([id]) => id],
    succeeded: ['integer', ([, rows]) => rows.filter(({ state }) => state === 'succeeded').length],
    dead: ['integer', ([, rows]) => rows.filter(({ state }) => state === 'dead').length],
  });
  await tx.query(sql`
    update ${tables.replays} set detached_succeeded = detached_succeeded + c.succeeded, detached_dead = detached_dead + c.dead
    from ${counts} c where id = c.replay_id`);
}

function buildMemberSource({ tables, dialect }: Database, replayId: Sql): Sql {
  return sql`${tables.deliveries} d ${dialect.indexHint('webhook_deliveries_replay')} where d.replay_id = ${replayId}`;
}

/** One statement, so that all counts come from one snapshot. */
function readReplays(
  db: Database,
  tenantId: string | null,
  condition: Sql,
  limit: number,
): Promise<StoredReplayProgress[]> {
  const countMembers = (memberCondition: Sql): Sql =>
    sql`(select count(*) from ${buildMemberSource(db, sql`r.id`)} and ${memberCondition})`;
  return db.query(sql`
    select id, tenant_id, kind, filter, is_fully_queued, total,
      ${countMembers(sql`d.state = 'pending' and d.attempts = 0`)} as pending,
      ${countMembers(sql`d.state = 'pending' and d.attempts > 0`)} as retrying,
      ${countMembers(sql`d.state = 'succeeded'`)} + detached_succeeded as succeeded,
      ${countMembers(sql`d.state = 'dead'`)} + detached_dead as dead
    from (
      select * from ${db.tables.replays} where ${andAll(buildTenantCondition('tenant_id', tenantId), condition)}
      order by id desc limit ${limit}
    ) r order by id desc`);
}

export async function findReplay(
  db: Database,
  tenantId: string | null,
  replayId: string,
): Promise<StoredReplayProgress | undefined> {
  return (await readReplays(db, tenantId, sql`id = ${replayId}`, 1))[0];
}

/** Newest first, without those that queued nothing. */
export function listReplays(
  db: Database,
  tenantId: string | null,
  beforeId: string | null | undefined,
  limit: number,
): Promise<StoredReplayProgress[]> {
  return readReplays(db, tenantId, sql`id < ${beforeId ?? HIGHEST_ID} and total > 0`, limit);
}

/** Selects the replays that retention deletes: those that are old and have no pending delivery. */
export function buildExpiredReplayCondition(db: Database, historyMs: number): Sql {
  const firstKeptId = getFirstUuidAt(Math.max(Date.now() - Math.max(historyMs, MIN_REPLAY_RETENTION_MS), 0));
  return sql`id < ${firstKeptId} and (
    select 1 from ${buildMemberSource(db, sql`webhook_replays.id`)} and d.state = 'pending' limit 1) is null`;
}
