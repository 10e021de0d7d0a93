import sql, { join, raw, type Sql } from 'sql-template-tag';
import type { CommonFilterDto } from '../../model/query/filters.js';
import type { Database } from '../database.js';
import { buildEventDeliveriesQuery } from './event-lookup.js';

export const LOWEST_ID = '00000000-0000-0000-0000-000000000000';
export const HIGHEST_ID = 'ffffffff-ffff-ffff-ffff-ffffffffffff';

export type Condition = Sql | false;

export function andAll(...conditions: Condition[]): Sql {
  return join([sql`true`, ...conditions.filter((condition) => condition !== false)], ' and ');
}

/** A `tenantId` of `null` matches all tenants. */
export function buildTenantCondition(column: string, tenantId: string | null): Condition {
  return tenantId !== null && sql`${raw(column)} = ${tenantId}`;
}

/**
 * Selects the rows strictly between two positions of an index, and gives the matching order. A row-value comparison
 * matches only that index, so the planner cannot choose another one that scans all tenants' rows.
 */
export function buildKeysetRange(
  tenantId: string | null,
  columns: readonly string[],
  low: readonly unknown[],
  high: readonly unknown[],
  direction: 'asc' | 'desc',
): { within: Sql; order: Sql } {
  const names = tenantId === null ? columns : ['d.tenant_id', ...columns];
  const tenantValues = tenantId === null ? [] : [tenantId];
  const row = raw(`(${names.join(', ')})`);
  return {
    within: sql`${row} > (${join([...tenantValues, ...low])}) and ${row} < (${join([...tenantValues, ...high])})`,
    order: raw(names.map((name) => `${name} ${direction}`).join(', ')),
  };
}

/** The SQL form of `matchesPattern`. It avoids LIKE, which ignores letter case in SQLite. */
function buildEventTypeCondition(pattern: string): Sql {
  if (!pattern.endsWith('*')) return sql`d.event_type = ${pattern}`;
  const prefix = pattern.slice(0, -1);
  return sql`substr(d.event_type, 1, length(cast(${prefix} as text))) = ${prefix}`;
}

type FilterCriteria = CommonFilterDto & { deliveryId?: string | undefined };

/** Whether `buildFilter` selects rows by their primary key. It then also applies the tenant. */
export function selectsById({ eventId, deliveryId }: FilterCriteria): boolean {
  return (eventId ?? deliveryId) !== undefined;
}

/** The filters that deliveries and dead letters share, on a table aliased `d`. If `selectsById`, that table must have no index hint. */
export function buildFilter(db: Database, tenantId: string | null, criteria: FilterCriteria): Sql {
  const { registrationId, eventType, jobId, eventId, deliveryId } = criteria;
  const keys = sql`(select key from ${db.tables.registrations} where ${andAll(buildTenantCondition('tenant_id', tenantId))} and id = ${registrationId})`;
  return andAll(
    registrationId !== undefined && sql`d.registration_key ${raw(tenantId === null ? 'in' : '=')} ${keys}`,
    eventType !== undefined && buildEventTypeCondition(eventType),
    jobId !== undefined && andAll(buildTenantCondition('d.tenant_id', tenantId), sql`d.job_id = ${jobId}`),
    deliveryId !== undefined &&
      andAll(buildTenantCondition(`d.tenant_id || ''`, tenantId), sql`d.id = ${deliveryId}`),
    eventId !== undefined &&
      sql`d.id ${db.dialect.oneOfQuery(buildEventDeliveriesQuery(db, tenantId, eventId))}`,
  );
}

export function buildIdList(db: Database, rows: readonly { id: string }[]): Sql {
  return db.dialect.oneOf(
    rows.map(({ id }) => id),
    'uuid',
  );
}

/**
 * A row count for `limit` or `offset` that the planner cannot see. PostgreSQL then reads an index in order even if its
 * statistics underestimate the range. Otherwise it would sort the whole range for each batch of a bulk change.
 */
export function buildOpaqueCount(count: number): Sql {
  return sql`(select cast(${count} as integer))`;
}
