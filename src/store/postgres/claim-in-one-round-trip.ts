import sql, { empty, type Sql } from 'sql-template-tag';
import type { Database } from '../database.js';
import {
  buildClaimChanges,
  buildFirstRowsQuery,
  claimDeliveries,
  isConsumerClaim,
  MAX_CLAIM_BYTES,
  needsLock,
  readQueueRows,
} from '../operations/claim.js';
import type {
  ClaimedQueue,
  ClaimedRecord,
  ClaimRequest,
  ClaimResult,
  QueueCapacity,
  StoredEventData,
} from '../types.js';
import { buildPerQueueQuery } from './dialect.js';

/** A candidate is claimed if `occurredAt` is set. Only one of the candidates of an event has its `data` and `bodies`. */
interface CandidateRow extends ClaimedRecord {
  occurredAt: number | null;
  trace: string | null;
  data: Uint8Array | null;
  bodies: Uint8Array | null;
}

/**
 * Claims like `claimDeliveries`, whose transaction takes six round trips, but serves the common case with one. It passes
 * a queue on to that transaction if the queue has state, or if one of its next deliveries is large or must be cancelled.
 */
export async function claimInOneRoundTrip(db: Database, request: ClaimRequest): Promise<ClaimResult> {
  if (isConsumerClaim(request)) return claimDeliveries(db, request);
  // The registrations are read after the claim, so that a claimed delivery never has older settings than its claim.
  const [candidates, queueRows] = await db.runBatch([
    (tx) => claimCandidates(tx, request),
    (tx) =>
      readQueueRows(
        tx,
        request.queues.map(({ key }) => key),
        empty,
      ),
  ]);
  const candidatesByKey = Map.groupBy(candidates, (row) => row.registrationKey);
  const queueRowsByKey = new Map(queueRows.map((row) => [row.key, row]));
  const queues: ClaimedQueue[] = [];
  const remainingQueues: QueueCapacity[] = [];
  for (const capacity of request.queues) {
    const endpoint = queueRowsByKey.get(capacity.key);
    if (!endpoint) continue;
    const deliveries = candidatesByKey.get(capacity.key) ?? [];
    const hasState = needsLock(endpoint) || endpoint.active === 0;
    if (deliveries[0] ? deliveries[0].occurredAt === null : hasState) {
      remainingQueues.push(capacity);
      continue;
    }
    const hasMore = deliveries.length === capacity.count || hasState;
    queues.push({ endpoint, deliveries, isProbe: false, nextClaimInMs: hasMore ? 0 : null });
  }
  const events = candidates.flatMap(({ eventId: id, occurredAt, trace, data, bodies }): StoredEventData[] =>
    data ? [{ id, occurredAt: occurredAt!, trace, data, bodies }] : [],
  );
  if (remainingQueues.length === 0) return { queues, events };
  const rest = await claimDeliveries(db, { ...request, queues: remainingQueues }).catch((error: unknown) => {
    if (events.length === 0) throw error;
    // The first claims have committed, and would otherwise stay unsent until their leases expire.
    const retriedQueues = remainingQueues.map(({ key }) => ({
      endpoint: queueRowsByKey.get(key)!,
      deliveries: [],
      isProbe: false,
      nextClaimInMs: 0,
    }));
    return { queues: retriedQueues, events: [] };
  });
  return { queues: [...queues, ...rest.queues], events: [...events, ...rest.events] };
}

function claimCandidates(tx: Database, { queues, leaseMs }: ClaimRequest): Promise<CandidateRow[]> {
  const { tables, dialect } = tx;
  const totalCount = queues.reduce((sum, { count }) => sum + count, 0);
  // No byte limit can be reached while every delivery has at most this size.
  const maxSize = Math.floor(
    Math.min(MAX_CLAIM_BYTES / totalCount, ...queues.map(({ bytes, count }) => bytes / count)),
  );
  const selectKeyIfStateless = (key: Sql): Sql => sql`(
    select key from ${tables.registrations} r
    where key = ${key} and active = 1 and pause_reason is null and rate_limit is null and next_check_at is null
      and not exists (select from ${tables.deliveries} where phase = 'new' and registration_key = r.key offset 0))`;
  const candidates = buildPerQueueQuery(queues, (key, limit) =>
    buildFirstRowsQuery(tx, 'ready', selectKeyIfStateless(key), limit),
  );
  return tx.query(sql`
    with locked as (${candidates}),
    candidates as (
      select *, bool_and(size <= ${maxSize} and generation = (select generation from ${tables.registrations} where key = registration_key))
        over (partition by registration_key) as is_claimed
      from (select *, row_number() over () as position from locked) l),
    claimed as (
      update ${tables.deliveries} set ${buildClaimChanges(tx, leaseMs)}
      where id ${dialect.oneOfQuery(sql`select id from candidates where is_claimed`)})
    select c.id, registration_key, generation, event_id, custom_event_id, event_type, job_id, ordering_key, format, size, attempts, total_attempt_count,
      claim_token + 1 as claim_token, sequence_number, occurred_at, trace,
      case when position = min(position) over (partition by event_id, is_claimed) then data end as data,
      case when position = min(position) over (partition by event_id, is_claimed) then bodies end as bodies
    from candidates c left join lateral (select occurred_at, trace, data, bodies from ${tables.events} where id = event_id and is_claimed offset 0) e on true
    order by position`);
}
