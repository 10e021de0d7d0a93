import sql, { raw, type Sql } from 'sql-template-tag';
import { isUuid } from '../../model/uuid.js';
import type { Database } from '../database.js';

/**
 * Returns an expression for the tenant or job of the event with this primary key.
 * Format 1 stored them only in the deliveries. It generated the ids of an event's deliveries immediately before the
 * event's own, or after it in a retried write, so a primary key scan that starts at `eventId` ends after a few rows.
 */
export function buildEventColumn({ tables }: Database, column: 'tenant_id' | 'job_id', eventId: string): Sql {
  // The cast prevents a full scan of the job index, whose last column is `event_id`.
  const selectNearest = (operator: string, direction: string): Sql => sql`(
    select n.${raw(column)} from ${tables.deliveries} n
    where n.id ${raw(operator)} e.id and cast(n.event_id as text) = cast(e.id as text) order by n.id ${raw(direction)} limit 1)`;
  return sql`(
    select coalesce(e.${raw(column)}, ${selectNearest('<=', 'desc')}, ${selectNearest('>', 'asc')})
    from ${tables.events} e where e.id = ${eventId})`;
}

/**
 * Selects the ids of the deliveries of the event with this public id. A generated id is resolved through the job index,
 * so that no delivery needs an index entry for it.
 */
export function buildEventDeliveriesQuery(db: Database, tenantId: string | null, eventId: string): Sql {
  const { tables, dialect } = db;
  const tenantCondition = tenantId === null ? sql`true` : sql`c.tenant_id = ${tenantId}`;
  const byCustomId = sql`
    select c.id from ${tables.deliveries} c ${dialect.indexHint('webhook_deliveries_custom_event')}
    where c.custom_event_id = ${eventId} and ${tenantCondition}`;
  const primaryKey = eventId.trim().toLowerCase();
  if (!isUuid(primaryKey)) return byCustomId;
  // `|| ''` leaves the job index as the only one that matches.
  const generatedTenantCondition = tenantId === null ? sql`true` : sql`g.tenant_id || '' = ${tenantId}`;
  return sql`${byCustomId} union all
    select g.id from ${tables.deliveries} g ${dialect.indexHint('webhook_deliveries_job')}
    where g.job_id = ${buildEventColumn(db, 'job_id', primaryKey)}
      and g.tenant_id = ${buildEventColumn(db, 'tenant_id', primaryKey)}
      and g.event_id = ${primaryKey} and g.custom_event_id is null and ${generatedTenantCondition}`;
}
