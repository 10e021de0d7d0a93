import sql, { empty, raw, type Sql } from 'sql-template-tag';
import { RateLimit } from '../../model/delivery/rate-limit.js';
import { isPullEndpoint } from '../../model/registration/pull-mode.js';
import { takeWithinBytes } from '../../util/take-within-bytes.js';
import { BULK_BATCH_SIZE, type Database, type QueueQuota } from '../database.js';
import type {
  ClaimRequest,
  ClaimResult,
  ClaimedQueue,
  ClaimedRecord,
  QueueCapacity,
  StoredEndpoint,
} from '../types.js';
import { cancelLockedRows } from './cancel.js';
import { buildIdList } from './clauses.js';
import { readEvents } from './events.js';
import { promoteHeads } from './ordering.js';
import type { NewPhase, ReadyPhase } from './phases.js';
import { ENDPOINT_COLUMNS } from './registrations.js';

export const MAX_CLAIM_BYTES = 16 * 2 ** 20;
/** The minimum delay for a queue that another process has locked, or that has reached its rate limit. */
const MIN_RETRY_DELAY_MS = 10;

interface QueueRow extends StoredEndpoint {
  rateLimitNextAt: number;
  nextCheckAt: number | null;
  hasNew: number;
  now: number;
}

interface ClaimPlan extends QueueCapacity {
  readonly queue: QueueRow;
  readonly from: ReadyPhase | 'held';
  readonly probe: boolean;
  readonly rateLimit: RateLimit | undefined;
}

/** Claims up to each queue's capacity, applying ordering, pauses and rate limits. */
export function claimDeliveries(db: Database, request: ClaimRequest): Promise<ClaimResult> {
  return db.transaction(async (tx) => {
    const { queues, contended } = await readQueues(
      tx,
      request.queues.map(({ key }) => key),
    );
    const keysWithRemainingRows = new Set([
      ...(await blockNewOrderedRows(tx, queues)),
      ...(await parkPausedRows(tx, queues)),
    ]);

    const capacities = new Map(request.queues.map((capacity) => [capacity.key, capacity]));
    const plans = queues.map((queue) => planClaim(queue, capacities.get(queue.key)!));
    const lockedRows: ClaimedRecord[][] = [];
    for (const [phase, phasePlans] of Map.groupBy(plans, ({ from }) => from))
      lockedRows.push(await lockFirstRows(tx, phase, phasePlans));
    const rowsByQueue = Map.groupBy(lockedRows.flat(), (row) => row.registrationKey);

    let remainingBytes = MAX_CLAIM_BYTES;
    const staleGenerationRows: ClaimedRecord[] = [];
    const claimed = plans.map((plan): ClaimedQueue => {
      const rows = rowsByQueue.get(plan.key) ?? [];
      const { current = [], stale = [] } = Object.groupBy(rows, (row) =>
        row.generation === plan.queue.generation ? 'current' : 'stale',
      );
      const deliveries = canClaim(plan.queue, plan)
        ? takeWithinBytes(current, Math.min(plan.bytes, remainingBytes))
        : [];
      for (const row of deliveries) {
        remainingBytes -= row.size;
        row.claimToken += 1;
      }
      staleGenerationRows.push(...stale);
      plan.rateLimit?.consume(deliveries.length);
      const hasMore =
        rows.length === plan.count ||
        deliveries.length < current.length ||
        stale.length > 0 ||
        plan.from === 'held';
      const delayMs = plan.rateLimit?.waitMs ? Math.max(plan.rateLimit.waitMs, MIN_RETRY_DELAY_MS) : 0;
      const nextClaimInMs = keysWithRemainingRows.has(plan.key)
        ? 0
        : hasMore && !isPaused(plan.queue) && (canClaim(plan.queue, plan) || plan.queue.active === 0)
          ? delayMs
          : null;
      return { endpoint: plan.queue, deliveries, isProbe: plan.probe, nextClaimInMs };
    });

    const claimedRows = claimed.flatMap(({ deliveries }) => deliveries);
    if (isConsumerClaim(request)) await leaseRows(tx, claimedRows, capacities);
    else await updateRows(tx, claimedRows, buildClaimChanges(tx, request.leaseMs));
    await cancelLockedRows(tx, staleGenerationRows);
    await saveQueues(
      tx,
      plans.filter(({ queue }) => needsLock(queue)),
      request.probeMs,
    );
    const knownEventIds = new Set(request.knownEventIds);
    return {
      queues: [
        ...claimed,
        ...contended.map((endpoint) => ({
          endpoint,
          deliveries: [],
          isProbe: false,
          nextClaimInMs: MIN_RETRY_DELAY_MS,
        })),
      ],
      events: await readEvents(
        tx,
        claimedRows.map((row) => row.eventId).filter((id) => !knownEventIds.has(id)),
      ),
    };
  });
}

export function isConsumerClaim({ queues }: ClaimRequest): boolean {
  return queues.some(({ consumerLeaseMs }) => consumerLeaseMs !== undefined);
}

/** Only a consumer gets the deliveries of a pull queue. A worker reads one only to cancel its deliveries or clear `next_check_at`. */
function canClaim(queue: QueueRow, { consumerLeaseMs }: QueueCapacity): boolean {
  return isPullEndpoint(queue) === (consumerLeaseMs !== undefined);
}

async function leaseRows(
  tx: Database,
  rows: readonly ClaimedRecord[],
  capacities: ReadonlyMap<number, QueueCapacity>,
): Promise<void> {
  if (rows.length === 0) return;
  const { now } = tx.dialect;
  const leases = tx.dialect.rows(rows, {
    delivery_id: ['uuid', ({ id }) => id],
    lease_ms: ['bigint', ({ registrationKey }) => capacities.get(registrationKey)!.consumerLeaseMs],
  });
  await tx.query(sql`
    update ${tx.tables.deliveries} set ${buildClaimChanges(tx, sql`lease_ms`)}, leased_at = ${now}, lease_expires_at = ${now} + lease_ms
    from ${leases} l where id = delivery_id`);
}

export function buildClaimChanges({ dialect }: Database, leaseMs: number | Sql): Sql {
  return sql`phase = 'claimed', claim_token = claim_token + 1, due_at = ${dialect.now} + ${leaseMs}`;
}

/** A pause does not apply to an inactive registration, because all of its deliveries must be cancelled. */
function isPaused(queue: QueueRow): boolean {
  return queue.pauseReason !== null && queue.active === 1;
}

export function needsLock(queue: QueueRow): boolean {
  return (
    queue.pauseReason !== null || queue.rateLimit !== null || queue.nextCheckAt !== null || queue.hasNew === 1
  );
}

export function readQueueRows(tx: Database, keys: number[], lock: Sql): Promise<QueueRow[]> {
  const { tables, dialect } = tx;
  const selectFirst = (phase: NewPhase): Sql =>
    sql`(select 1 from ${tables.deliveries} where phase = '${raw(phase)}' and registration_key = r.key order by due_at limit 1)`;
  return tx.query(sql`
      select ${ENDPOINT_COLUMNS}, rate_limit_next_at, next_check_at, ${dialect.now} as now,
        coalesce(case when pull_token_digest is null then ${selectFirst('new')} else ${selectFirst('pull_new')} end, 0) as has_new
      from ${tables.registrations} r where key ${dialect.oneOf(keys, 'integer')} ${lock}`);
}

/**
 * Reads the queues, and locks those for which `needsLock` is true. One that another process has locked is returned in
 * `contended`.
 */
async function readQueues(
  tx: Database,
  keys: number[],
): Promise<{ queues: QueueRow[]; contended: QueueRow[] }> {
  const { lockFree = [], toLock = [] } = Object.groupBy(await readQueueRows(tx, keys, empty), (queue) =>
    needsLock(queue) ? 'toLock' : 'lockFree',
  );
  const locked =
    toLock.length === 0
      ? []
      : await readQueueRows(
          tx,
          toLock.map(({ key }) => key),
          tx.dialect.lock('no key update', 'skip locked'),
        );
  const byKey = new Map([...lockFree, ...locked].map((queue) => [queue.key, queue]));
  return {
    // Keeps the caller's round-robin order, which decides which queues get deliveries when `MAX_CLAIM_BYTES` is reached.
    queues: keys.flatMap((key) => byKey.get(key) ?? []),
    contended: toLock.filter(({ key }) => !byKey.has(key)),
  };
}

function planClaim(queue: QueueRow, capacity: QueueCapacity): ClaimPlan {
  const isPull = isPullEndpoint(queue);
  const isCheckDue = queue.nextCheckAt === null ? isPull : queue.nextCheckAt <= queue.now;
  const maxCount = canClaim(queue, capacity) ? capacity.count : 0;
  const probe = isPaused(queue) && queue.pauseReason === 'failing' && isCheckDue && maxCount > 0;
  const rateLimit =
    queue.rateLimit === null ? undefined : new RateLimit(queue.rateLimit, queue.rateLimitNextAt, queue.now);
  const requested = queue.active === 0 ? BULK_BATCH_SIZE : isPaused(queue) ? Number(probe) : maxCount;
  const count = Math.min(requested, rateLimit?.available ?? Infinity);
  const from = isPull ? 'pull_ready' : queue.nextCheckAt === null ? 'ready' : 'held';
  return { ...capacity, queue, count, probe, rateLimit, from };
}

async function lockFirstRows(
  tx: Database,
  phase: NewPhase | ReadyPhase | 'held',
  quotas: readonly QueueQuota[],
): Promise<ClaimedRecord[]> {
  const queues = quotas.filter(({ count }) => count > 0);
  if (queues.length === 0) return [];
  return tx.dialect.queryPerQueue(tx, queues, (key, limit) => buildFirstRowsQuery(tx, phase, key, limit));
}

export function buildFirstRowsQuery(
  { tables, dialect }: Database,
  phase: NewPhase | ReadyPhase | 'held',
  key: Sql,
  limit: Sql,
): Sql {
  return sql`
    select id, registration_key, generation, event_id, custom_event_id, event_type, job_id, ordering_key, format, size, attempts, total_attempt_count, claim_token, sequence_number
    from ${tables.deliveries} ${dialect.indexHint('webhook_deliveries_queue')}
    where phase = '${raw(phase)}' and registration_key = ${key}
    order by due_at, id limit ${limit} ${dialect.lock('update', 'skip locked')}`;
}

export async function updateRows(tx: Database, rows: readonly { id: string }[], changes: Sql): Promise<void> {
  if (rows.length > 0)
    await tx.query(sql`update ${tx.tables.deliveries} set ${changes} where id ${buildIdList(tx, rows)}`);
}

/** Moves a bounded number of rows to another phase. `keysWithRemainingRows` lists the queues that may have more such rows. */
async function transitionPhase(
  tx: Database,
  queues: readonly QueueRow[],
  from: NewPhase | 'ready',
  to: 'blocked' | 'held',
): Promise<{ rows: ClaimedRecord[]; keysWithRemainingRows: number[] }> {
  const count = Math.ceil(BULK_BATCH_SIZE / queues.length);
  const rows = await lockFirstRows(
    tx,
    from,
    queues.map(({ key }) => ({ key, count })),
  );
  await updateRows(tx, rows, sql`phase = ${to}`);
  const byQueue = Map.groupBy(rows, (row) => row.registrationKey);
  return {
    rows,
    keysWithRemainingRows: queues.map(({ key }) => key).filter((key) => byQueue.get(key)?.length === count),
  };
}

async function blockNewOrderedRows(tx: Database, queues: readonly QueueRow[]): Promise<number[]> {
  const queuesByPhase = Map.groupBy(
    queues.filter((queue) => queue.hasNew === 1),
    (queue): NewPhase => (isPullEndpoint(queue) ? 'pull_new' : 'new'),
  );
  const keys: number[] = [];
  for (const [phase, phaseQueues] of queuesByPhase) {
    const { rows, keysWithRemainingRows } = await transitionPhase(tx, phaseQueues, phase, 'blocked');
    await promoteHeads(tx, rows);
    keys.push(...keysWithRemainingRows);
  }
  return keys;
}

/**
 * Moves the `ready` rows of paused queues to `held`. Polls do not read that phase, so paused queues add no cost to
 * them.
 */
async function parkPausedRows(tx: Database, queues: readonly QueueRow[]): Promise<number[]> {
  const { rows, keysWithRemainingRows } = await transitionPhase(tx, queues.filter(isPaused), 'ready', 'held');
  // A delivery that was in flight during an unregister is cancelled now instead of after a resume.
  const generations = new Map(queues.map(({ key, generation }) => [key, generation]));
  await cancelLockedRows(
    tx,
    rows.filter((row) => row.generation !== generations.get(row.registrationKey)),
  );
  return keysWithRemainingRows;
}

/**
 * Stores each queue's rate-limit state and `next_check_at`. For a paused queue, that is the time of the next probe.
 * For a resumed queue, it stays set until no `held` rows remain. A pull queue has no such rows.
 */
async function saveQueues(tx: Database, plans: readonly ClaimPlan[], probeMs: number): Promise<void> {
  const changed = plans.filter(
    ({ queue, rateLimit }) => rateLimit !== undefined || queue.nextCheckAt !== null,
  );
  if (changed.length === 0) return;
  const rows = tx.dialect.rows(changed, {
    queue_key: ['integer', ({ key }) => key],
    next_at: ['float8', ({ rateLimit }) => rateLimit?.theoreticalArrivalTime ?? 0],
    paused: ['integer', ({ queue }) => Number(isPaused(queue))],
    probe_at: ['bigint', (plan) => getNextProbeTime(plan, probeMs)],
  });
  await tx.query(sql`
    update ${tx.tables.registrations} set rate_limit_next_at = p.next_at,
      next_check_at = case when p.paused = 1 then p.probe_at else (
        select next_check_at from ${tx.tables.deliveries} where phase = 'held' and registration_key = p.queue_key order by due_at limit 1
      ) end
    from ${rows} p where key = p.queue_key`);
}

/** A pull queue waits for a consumer to probe it. Its due time is cleared, so that polls stop listing the queue. */
function getNextProbeTime({ queue, probe }: ClaimPlan, probeMs: number): number | null {
  if (probe) return queue.now + probeMs;
  if (queue.pauseReason !== 'failing' || queue.nextCheckAt === null) return null;
  return isPullEndpoint(queue) && queue.nextCheckAt <= queue.now ? null : queue.nextCheckAt;
}
