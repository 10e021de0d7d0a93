import sql, { raw, type Sql } from 'sql-template-tag';
import type { Database } from '../database.js';
import type { PollResult } from '../types.js';
import { buildIdList } from './clauses.js';
import { READY_PHASE } from './phases.js';
import { buildSkipScan, findDueRowsOfEachTenant } from './queue-scan.js';
import { releaseScheduledDeliveries } from './scheduled.js';
import { resumeStagedCall } from './staged-calls.js';

/** Small, so that a mass of due retries is released at a rate that leaves capacity for other tenants. */
const MAX_PROMOTED_ROWS = 50;
/** Longer than the furthest `deliverAt`. */
const SKIPPED_SCHEDULE_MS = 400 * 86_400_000;
/** Lets other processes take SQLite's write lock between two batches of a staged call. */
const STAGED_BATCH_DELAY_MS = 2;
/** How long the polling process has to record an expired lease. After that, another poll returns the lease again. */
const LEASE_EXPIRY_TIMEOUT_MS = 5000;
const MAX_QUEUES_PER_POLL = 1000;

/** Makes due deliveries and expired claims ready, then lists the queues that have work. It writes nothing unless one is due. */
export async function pollQueues(
  db: Database,
  afterKey: number,
  waitingAfterKey = 0,
  scheduledAfterKey = 0,
): Promise<PollResult> {
  let timers = await readTimers(db);
  if (timers.stagedCallMs !== null && timers.stagedCallMs <= 0) await resumeStagedCall(db);
  let nextScheduledAfterKey = 0;
  if (timers.scheduledMs !== null && timers.scheduledMs <= 0) {
    nextScheduledAfterKey = await releaseScheduledDeliveries(db, scheduledAfterKey);
    timers = await readTimers(db);
  }
  let queues: PollResult['queues'];
  let nextWaitingAfterKey = 0;
  let expiredLeaseIds: string[] = [];
  if (timers.deliveryMs === null || timers.deliveryMs > 0) {
    queues = await listQueuesWithWork(db, afterKey);
  } else {
    const due = sql`select id from ${buildTimedSource(db)} and due_at <= ${timers.now} order by due_at limit ${MAX_PROMOTED_ROWS}`;
    let rows: { id: string }[] = [];
    const promotedRows = await promoteRows(db, due);
    expiredLeaseIds = promotedRows.flatMap(({ leaseId }) => leaseId ?? []);
    if (promotedRows.length === MAX_PROMOTED_ROWS)
      [rows, nextWaitingAfterKey] = await findDueRowsOfEachTenant(db, 'waiting', waitingAfterKey);
    [, timers, queues] = await db.runBatch([
      (tx) => promoteRowsIfStillDue(tx, rows),
      readTimers,
      (tx) => listQueuesWithWork(tx, afterKey),
    ]);
  }
  return {
    queues,
    expiredLeaseIds,
    nextAfterKey: queues.length === MAX_QUEUES_PER_POLL ? queues.at(-1)!.key : 0,
    nextWaitingAfterKey,
    nextScheduledAfterKey,
    nextDueInMs: Math.min(
      timers.scheduledMs ?? Infinity,
      Math.max(timers.stagedCallMs ?? Infinity, STAGED_BATCH_DELAY_MS),
      timers.deliveryMs ?? Infinity,
      timers.probeMs ?? Infinity,
    ),
  };
}

function buildTimedSource(db: Database): Sql {
  return sql`${db.tables.deliveries} ${db.dialect.indexHint('webhook_deliveries_timer')} where phase in ('waiting', 'claimed')`;
}

interface Timers {
  now: number;
  deliveryMs: number | null;
  scheduledMs: number | null;
  stagedCallMs: number | null;
  probeMs: number | null;
}

async function readTimers(db: Database): Promise<Timers> {
  const { now } = db.dialect;
  const [timers] = await db.query<Timers>(sql`
    select ${now} as now, (select due_at from ${buildTimedSource(db)} order by due_at limit 1) - ${now} as delivery_ms,
      (select due_at from ${db.tables.deliveries} ${db.dialect.indexHint('webhook_deliveries_scheduled')}
        where phase = 'scheduled' order by due_at limit 1) - ${now} as scheduled_ms,
      (select min(resume_at) from ${db.tables.staged_calls}) - ${now} as staged_call_ms,
      (select min(next_check_at) from ${db.tables.registrations} ${db.dialect.indexHint('webhook_registrations_next_check')}
        where next_check_at > ${now}) - ${now} as probe_ms`);
  return timers!;
}

/**
 * A retry keeps its original position in the queue, ahead of the deliveries that were queued after it. A consumer's
 * expired lease stays claimed and is returned in `leaseId`, because the caller must record it as a failed attempt.
 */
function promoteRows(db: Database, selectIds: Sql): Promise<{ leaseId: string | null }[]> {
  const { tables, dialect } = db;
  const lockedIds = sql`${selectIds} ${dialect.lock('update', 'skip locked')}`;
  const isLease = sql`is_pull = 1 and phase = 'claimed'`;
  return db.query(sql`
    update ${tables.deliveries} set phase = case when ${isLease} then phase else ${READY_PHASE} end,
      due_at = case when ${isLease} then ${dialect.now} + ${LEASE_EXPIRY_TIMEOUT_MS} else queued_at end
    where id ${dialect.oneOfQuery(lockedIds)} returning case when ${isLease} then id end as lease_id`);
}

/** Another process may have promoted and claimed a row since it was read, so the condition is checked again. */
async function promoteRowsIfStillDue(db: Database, rows: readonly { id: string }[]): Promise<void> {
  if (rows.length === 0) return;
  // `coalesce` and `+ 0` disable the indexes on those columns, so that the rows are found by id.
  await promoteRows(
    db,
    sql`select id from ${db.tables.deliveries} where id ${buildIdList(db, rows)} and coalesce(phase, '') = 'waiting' and due_at + 0 <= ${db.dialect.now}`,
  );
}

function listQueuesWithWork(db: Database, afterKey: number): Promise<PollResult['queues']> {
  const { tables, dialect } = db;
  const limit = raw(String(MAX_QUEUES_PER_POLL));
  const skipScan = (phase: 'ready' | 'new'): Sql => buildSkipScan(db, phase, afterKey, MAX_QUEUES_PER_POLL);
  const keys = sql`
    with recursive ${skipScan('ready')}, ${skipScan('new')}
    select key from ready_queues union all select key from new_queues
    union all select key from ${tables.registrations} ${dialect.indexHint('webhook_registrations_next_check')}
      where next_check_at <= ${dialect.now} and key > ${afterKey}`;
  return db.query(
    sql`select key, tenant_id, responsiveness from ${tables.registrations} where key ${dialect.oneOfQuery(keys)} order by key limit ${limit}`,
  );
}

/** For tests: makes every retry, `deliverAt` and probe due now, and resets the rate limits. */
export function skipDelays(db: Database): Promise<void> {
  return db.transaction(async (tx) => {
    await tx.query(sql`update ${tx.tables.deliveries} set due_at = 0 where phase = 'waiting'`);
    // This moves every time into the past and keeps their order.
    await tx.query(sql`
      update ${tx.tables.deliveries} set due_at = due_at - ${SKIPPED_SCHEDULE_MS}, queued_at = ${tx.dialect.now}
      where phase = 'scheduled'`);
    await tx.query(
      sql`update ${tx.tables.registrations} set rate_limit_next_at = 0, next_check_at = case when next_check_at is not null then 0 end`,
    );
  });
}
