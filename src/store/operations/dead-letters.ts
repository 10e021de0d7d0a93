import sql, { empty, type Sql } from 'sql-template-tag';
import type { DeadLetterFilterDto, DeadLetterPosition } from '../../model/query/filters.js';
import { takeWithinBytes } from '../../util/take-within-bytes.js';
import { BULK_BATCH_SIZE, type Database } from '../database.js';
import type { BatchResult, StoredDeadLetterGroup, StoredDelivery } from '../types.js';
import {
  andAll,
  HIGHEST_ID,
  LOWEST_ID,
  buildFilter,
  buildTenantCondition,
  buildKeysetRange,
  selectsById,
} from './clauses.js';
import { buildDeliveryColumns, findDelivery } from './history.js';
import { PURGE_BYTES, purgeLockedRows, type PurgeableRow } from './purge.js';
import type { ReplayMember } from './replay-progress.js';

const MAX_GROUPS_FOR_ALL_TENANTS = 1000;

function buildDeadLetterSource(db: Database, tenantId: string | null, criteria: DeadLetterFilterDto): Sql {
  const { reason, httpStatus, jobId } = criteria;
  const index = jobId === undefined ? (tenantId === null ? 'all_dead' : 'dead') : 'job';
  const indexHint = selectsById(criteria) ? empty : db.dialect.indexHint(`webhook_deliveries_${index}`);
  return sql`${db.tables.deliveries} d ${indexHint} where ${andAll(
    // `coalesce` disables the partial indexes, so that an `eventId` is found by its own index.
    criteria.eventId === undefined ? sql`d.failed_at is not null` : sql`coalesce(d.failed_at, -1) >= 0`,
    buildFilter(db, tenantId, criteria),
    reason !== undefined && sql`d.reason = ${reason}`,
    httpStatus !== undefined &&
      (httpStatus === null ? sql`d.dead_status is null` : sql`d.dead_status = ${httpStatus}`),
  )}`;
}

/** Builds the `from`, `where` and `order by` clauses for the matching dead letters after `position`. */
function buildOrderedSource(
  db: Database,
  tenantId: string | null,
  criteria: DeadLetterFilterDto,
  direction: 'asc' | 'desc',
  position: DeadLetterPosition | null | undefined,
): Sql {
  let low: DeadLetterPosition = [criteria.since ?? 0, LOWEST_ID];
  let high: DeadLetterPosition = [criteria.until ?? Number.MAX_SAFE_INTEGER, HIGHEST_ID];
  if (position && direction === 'asc') low = position;
  if (position && direction === 'desc' && position[0] <= high[0]) high = position;
  const replayed = Number(criteria.replayed);
  const { within, order } = buildKeysetRange(
    selectsById(criteria) ? null : tenantId,
    // "+ 0" prevents the use of the dead-letter index, so that a job or event filter uses its own index.
    [
      criteria.jobId === undefined && !selectsById(criteria) ? 'd.replayed' : 'd.replayed + 0',
      'd.failed_at',
      'd.id',
    ],
    [replayed, ...low],
    [replayed, ...high],
    direction,
  );
  return sql`${buildDeadLetterSource(db, tenantId, criteria)} and ${within} order by ${order}`;
}

/** Newest first. */
export function listDeadLetters(
  db: Database,
  tenantId: string | null,
  criteria: DeadLetterFilterDto,
  before: DeadLetterPosition | null | undefined,
  limit: number,
): Promise<StoredDelivery[]> {
  return db.query(
    sql`select ${buildDeliveryColumns(db)} from ${buildOrderedSource(db, tenantId, criteria, 'desc', before)} limit ${limit}`,
  );
}

/** The end of a query whose rows are the groups `g`, each joined with its registration `r`. */
function buildGroupSource(db: Database, tenantId: string | null, criteria: DeadLetterFilterDto): Sql {
  const { since, until } = criteria;
  const conditions = andAll(
    buildTenantCondition('d.tenant_id', tenantId),
    sql`d.replayed = ${Number(criteria.replayed)}`,
    since !== undefined && sql`d.failed_at >= ${since}`,
    until !== undefined && sql`d.failed_at <= ${until}`,
  );
  return sql`(
      select registration_key, reason, dead_status, count(*) as count, min(failed_at) as first_at, max(failed_at) as last_at
      from ${buildDeadLetterSource(db, tenantId, criteria)} and ${conditions} group by registration_key, reason, dead_status
    ) g join ${db.tables.registrations} r on r.key = g.registration_key`;
}

/** Largest group first. Across all tenants it returns at most `MAX_GROUPS_FOR_ALL_TENANTS` groups. */
export function summarizeDeadLetters(
  db: Database,
  tenantId: string | null,
  criteria: DeadLetterFilterDto,
): Promise<StoredDeadLetterGroup[]> {
  return db.query(sql`
    select r.tenant_id, r.id as registration_id, r.active, g.reason, g.dead_status, g.count, g.first_at, g.last_at
    from ${buildGroupSource(db, tenantId, criteria)}
    order by g.count desc, g.last_at desc, r.key ${tenantId === null ? sql`limit ${MAX_GROUPS_FOR_ALL_TENANTS}` : empty}`);
}

/** Counts the matching dead letters whose registration is active. */
export async function countReplayableDeadLetters(
  db: Database,
  tenantId: string | null,
  criteria: DeadLetterFilterDto,
): Promise<number> {
  const [row] = await db.query<{ count: number }>(
    sql`select cast(coalesce(sum(g.count * r.active), 0) as bigint) as count from ${buildGroupSource(db, tenantId, criteria)}`,
  );
  return row!.count;
}

/** Locks the next matching dead letters, oldest first. It skips those that a concurrent call has locked. */
export function lockDeadLetters(
  tx: Database,
  tenantId: string | null,
  criteria: DeadLetterFilterDto,
  after: DeadLetterPosition | undefined,
): Promise<(PurgeableRow & ReplayMember & { failedAt: number })[]> {
  return tx.query(sql`
    select id, event_id, tenant_id, registration_key, job_id, ordering_key, sequence_number, size, state, failed_at, replay_id
    from ${buildOrderedSource(tx, tenantId, criteria, 'asc', after)} limit ${BULK_BATCH_SIZE} ${tx.dialect.lock('update', 'skip locked')}`);
}

export function toBatchResult(rows: readonly { id: string; failedAt: number }[], count: number): BatchResult {
  const last = rows.at(-1);
  return { count, position: last && [last.failedAt, last.id] };
}

export function clearDeadLetters(
  db: Database,
  tenantId: string | null,
  criteria: DeadLetterFilterDto,
  after: DeadLetterPosition | undefined,
): Promise<BatchResult> {
  return db.transaction(async (tx) => {
    const rows = takeWithinBytes(await lockDeadLetters(tx, tenantId, criteria, after), PURGE_BYTES);
    return toBatchResult(
      rows,
      await purgeLockedRows(
        tx,
        rows.filter(({ state }) => state === 'dead'),
      ),
    );
  });
}

export async function markReplayed(
  db: Database,
  tenantId: string,
  id: string,
): Promise<StoredDelivery | undefined> {
  await db.query(sql`
    update ${db.tables.deliveries} set replayed = 1, closed_at = ${db.dialect.now}
    where id = ${id} and tenant_id = ${tenantId} and state = 'dead' and replayed = 0`);
  return findDelivery(db, tenantId, id);
}
