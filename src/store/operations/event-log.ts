import sql, { empty, type Sql } from 'sql-template-tag';
import { getFirstUuidAt, isUuid } from '../../model/uuid.js';
import type { Database } from '../database.js';
import type { EventCriteria, StoredEventSummary } from '../types.js';
import { andAll, buildFilter, buildKeysetRange, buildOpaqueCount, HIGHEST_ID, LOWEST_ID } from './clauses.js';

type Direction = 'asc' | 'desc';

/** The positions strictly between `low` and `high`. */
interface Range {
  readonly low: string;
  readonly high: string;
  readonly direction: Direction;
}

/**
 * Returns up to `limit + 1` of a tenant's events after `cursor`, without their data.
 *
 * Only an event that was stored with `retention.eventsMs` has an entry in a tenant index. Every other event is found
 * through its first delivery, whose id is then its position. Both kinds of id start with the time of the enqueue.
 */
export async function listStoredEvents(
  db: Database,
  tenantId: string,
  criteria: EventCriteria,
  direction: Direction,
): Promise<StoredEventSummary[]> {
  const { since, until, cursor, limit } = criteria;
  const narrowRange = (range: Range, side: 'low' | 'high', position: string | null | undefined): Range =>
    position && position > range.low && position < range.high ? { ...range, [side]: position } : range;
  const timeRange = {
    low: since === undefined ? LOWEST_ID : getFirstUuidAt(since),
    high: until === undefined ? HIGHEST_ID : getFirstUuidAt(until + 1),
    direction,
  };
  if (cursor && (direction === 'asc' ? cursor >= timeRange.high : cursor <= timeRange.low)) return [];
  const range = narrowRange(timeRange, direction === 'asc' ? 'low' : 'high', cursor);
  const indexed = await listIndexedEvents(db, tenantId, criteria, range);
  // No event beyond a full page of indexed events can be on this page, which bounds the scan of the deliveries.
  const remainingRange = narrowRange(range, direction === 'asc' ? 'high' : 'low', indexed[limit]?.position);
  const sign = direction === 'asc' ? 1 : -1;
  return [
    ...indexed,
    ...(await listEventsByFirstDelivery(db, tenantId, criteria, remainingRange, remainingRange !== range)),
  ]
    .sort((first, second) => (first.position < second.position ? -sign : sign))
    .slice(0, limit + 1);
}

function buildRangeClauses(
  tenantId: string,
  { jobId, eventId }: EventCriteria,
  { low, high, direction }: Range,
): { within: Sql; order: Sql } {
  return buildKeysetRange(
    (jobId ?? eventId) === undefined ? tenantId : null,
    ['d.id'],
    [low],
    [high],
    direction,
  );
}

function listIndexedEvents(
  db: Database,
  tenantId: string,
  criteria: EventCriteria,
  range: Range,
): Promise<StoredEventSummary[]> {
  const { tables, dialect } = db;
  const { eventId, jobId, eventType } = criteria;
  const { within, order } = buildRangeClauses(tenantId, criteria, range);
  const indexHint =
    eventId === undefined
      ? dialect.indexHint(`webhook_events_${jobId === undefined ? 'tenant' : 'job'}`)
      : empty;
  // The alias is `d`, because the shared clauses expect it.
  const ids = sql`
    select d.id from ${tables.events} d ${indexHint}
    where ${andAll(
      // `coalesce` disables the partial indexes, so that an `eventId` is found by its own index.
      eventId === undefined ? sql`d.retained is not null` : sql`coalesce(d.retained, -1) >= 0`,
      within,
      buildFilter(db, tenantId, { jobId, eventType }),
      eventId !== undefined && sql`d.id ${dialect.oneOfQuery(buildEventIdQuery(db, tenantId, eventId))}`,
    )} order by ${order} limit ${buildOpaqueCount(criteria.limit + 1)}`;
  return db.query(sql`
    select id as position, id, custom_id, event_type as type, job_id, ordering_key, occurred_at, deliver_at, coalesce(data_size, length(data)) as size
    from ${tables.events} where id ${dialect.oneOfQuery(ids)} order by id ${range.direction === 'asc' ? sql`asc` : sql`desc`}`);
}

/** Selects the primary keys of the tenant's events that have this public id. */
function buildEventIdQuery({ tables, dialect }: Database, tenantId: string, eventId: string): Sql {
  const byCustomId = sql`
    select id from ${tables.events} ${dialect.indexHint('webhook_events_custom')}
    where custom_id = ${eventId} and tenant_id = ${tenantId}`;
  const primaryKey = eventId.trim().toLowerCase();
  return isUuid(primaryKey)
    ? sql`${byCustomId} union all select id from ${tables.events} where id = ${primaryKey} and tenant_id = ${tenantId} and custom_id is null`
    : byCustomId;
}

function listEventsByFirstDelivery(
  db: Database,
  tenantId: string,
  criteria: EventCriteria,
  range: Range,
  isOnePage: boolean,
): Promise<StoredEventSummary[]> {
  const { tables, dialect } = db;
  const { eventId, jobId, eventType } = criteria;
  const { within, order } = buildRangeClauses(tenantId, criteria, range);
  const indexHint =
    eventId === undefined
      ? dialect.indexHint(`webhook_deliveries_${jobId === undefined ? 'history' : 'job'}`)
      : empty;
  // `coalesce` leaves the job index as the only one that matches.
  const earlierDelivery = sql`
    select 1 from ${tables.deliveries} o ${dialect.indexHint('webhook_deliveries_job')}
    where o.job_id = d.job_id and o.tenant_id = d.tenant_id and o.event_id = d.event_id
      and coalesce(o.id, d.id) < d.id limit 1`;
  const isUnindexed = sql`select 1 from ${tables.events} u where u.id = d.event_id and coalesce(u.retained, u.is_targeted) is null`;
  // PostgreSQL does not end an index scan at the second column of a row comparison. Without plain bounds, each page of a
  // backfill would read the rest of the tenant's history. The membership test keeps `tenant_id` in the sort order.
  const plainBounds =
    isOnePage &&
    (jobId ?? eventId) === undefined &&
    sql`d.tenant_id ${dialect.oneOfQuery(sql`select cast(${tenantId} as text)`)} and d.id > ${range.low} and d.id < ${range.high}`;
  const ids = sql`
    select d.id from ${tables.deliveries} d ${indexHint}
    where ${andAll(plainBounds || within, buildFilter(db, tenantId, { eventId, jobId, eventType }))}
      and case when (${earlierDelivery}) is null then (${isUnindexed}) end is not null
    order by ${order} limit ${buildOpaqueCount(criteria.limit + 1)}`;
  const readEventColumn = (column: Sql): Sql =>
    sql`(select e.${column} from ${tables.events} e where e.id = f.event_id) as ${column}`;
  return db.query(sql`
    select f.id as position, event_id as id, custom_event_id as custom_id, event_type as type, job_id, ordering_key, size,
      ${readEventColumn(sql`occurred_at`)}, ${readEventColumn(sql`deliver_at`)}
    from ${tables.deliveries} f where f.id ${dialect.oneOfQuery(ids)}`);
}
