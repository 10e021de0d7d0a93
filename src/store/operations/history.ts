import sql, { empty, type Sql } from 'sql-template-tag';
import type { HistoryQueryDto } from '../../model/query/filters.js';
import { getFirstUuidAt } from '../../model/uuid.js';
import type { Database } from '../database.js';
import type { DeliveryProgress, StoredAttempt, StoredDelivery } from '../types.js';
import { andAll, HIGHEST_ID, LOWEST_ID, buildFilter, buildKeysetRange } from './clauses.js';

const MAX_ATTEMPTS_SHOWN = 1000;

/** The select list of a `StoredDelivery`, for a table aliased `d`. */
export function buildDeliveryColumns(db: Database): Sql {
  return sql`d.*, (select id from ${db.tables.registrations} where key = d.registration_key) as registration_id,
    case when d.state = 'pending' then (
      select case when pause_reason is not null then 'pause' when rate_limit is not null then 'rate_limit' end
      from ${db.tables.registrations} where key = d.registration_key
    ) end as queue_limit`;
}

/** Returns up to `limit + 1` rows, newest first. An id starts with its creation time, so the time range is an id range. */
export function listDeliveries(
  db: Database,
  tenantId: string | null,
  criteria: HistoryQueryDto,
): Promise<StoredDelivery[]> {
  const { since, until, cursor, state, jobId, eventId } = criteria;
  const high = [cursor ?? HIGHEST_ID, until === undefined ? HIGHEST_ID : getFirstUuidAt(until + 1)].sort()[0];
  const low = since === undefined ? LOWEST_ID : getFirstUuidAt(since);
  const { within, order } = buildKeysetRange(
    jobId === undefined && eventId === undefined ? tenantId : null,
    ['d.id'],
    [low],
    [high],
    'desc',
  );
  const index =
    eventId !== undefined || (tenantId === null && jobId === undefined)
      ? empty
      : db.dialect.indexHint(`webhook_deliveries_${jobId === undefined ? 'history' : 'job'}`);
  // The ids come from an index-only scan, so a selective filter does not read the rows that it skips.
  const ids = sql`
    select d.id from ${db.tables.deliveries} d ${index}
    where ${andAll(within, buildFilter(db, tenantId, criteria), state !== undefined && sql`d.state = ${state}`)}
    order by ${order} limit ${criteria.limit + 1}`;
  return db.query(
    sql`select ${buildDeliveryColumns(db)} from ${db.tables.deliveries} d where d.id ${db.dialect.oneOfQuery(ids)} order by d.id desc`,
  );
}

export async function findDelivery(
  db: Database,
  tenantId: string,
  id: string,
): Promise<StoredDelivery | undefined> {
  const [row] = await db.query<StoredDelivery>(
    sql`select ${buildDeliveryColumns(db)} from ${db.tables.deliveries} d where d.id = ${id} and d.tenant_id = ${tenantId}`,
  );
  return row;
}

/** The latest attempts up to number `totalAttemptCount`, oldest first. */
export function listAttempts(
  db: Database,
  deliveryId: string,
  totalAttemptCount: number,
): Promise<StoredAttempt[]> {
  return db.query(sql`
    select * from ${db.tables.attempts}
    where delivery_id = ${deliveryId} and number > ${totalAttemptCount - MAX_ATTEMPTS_SHOWN} and number <= ${totalAttemptCount} order by number`);
}

export function readProgress(db: Database, ids: string[]): Promise<DeliveryProgress[]> {
  return db.query(sql`
    select id, state, phase, total_attempt_count, is_pull, (
      select case when r.pause_reason is null and r.generation = d.generation then 0 else 1 end
      from ${db.tables.registrations} r where r.key = d.registration_key
    ) as is_paused_or_inactive
    from ${db.tables.deliveries} d where id ${db.dialect.oneOf(ids, 'uuid')}`);
}
