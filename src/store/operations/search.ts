import sql, { raw, type Sql } from 'sql-template-tag';
import type { SearchMatch } from '../../model/query/search.js';
import { isUuid } from '../../model/uuid.js';
import type { Database, Table } from '../database.js';
import { buildEventColumn } from './event-lookup.js';

/** The indexes that start with an id and the tenant. `predicate` is that of a partial index. */
const ID_INDEXES: readonly {
  kind: SearchMatch['kind'];
  table: Table;
  index: string;
  column: string;
  predicate?: string;
}[] = [
  { kind: 'event', table: 'deliveries', index: 'webhook_deliveries_custom_event', column: 'custom_event_id' },
  { kind: 'event', table: 'events', index: 'webhook_events_custom', column: 'custom_id' },
  { kind: 'job', table: 'deliveries', index: 'webhook_deliveries_job', column: 'job_id' },
  {
    kind: 'job',
    table: 'events',
    index: 'webhook_events_job',
    column: 'job_id',
    predicate: 'retained is not null',
  },
];

/**
 * Lists up to `limit` distinct tenants with one index lookup each, however many rows they have. `selectNext` selects
 * the first matching tenant after `previous`, or null.
 */
async function listDistinctTenants(
  db: Database,
  selectNext: (previous: Sql) => Sql,
  limit: number,
): Promise<string[]> {
  const rows = await db.query<{ tenantId: string }>(sql`
    with recursive t (tenant_id, row_count) as (
      select (${selectNext(sql`''`)}), 1
      union all
      select (${selectNext(sql`t.tenant_id`)}), row_count + 1 from t where t.tenant_id is not null and row_count < ${limit}
    ) select tenant_id from t where tenant_id is not null`);
  return rows.map((row) => row.tenantId);
}

/** Searches all tenants. Each lookup returns up to `limit` matches, and two lookups can return the same match. */
export async function searchIds(db: Database, text: string, limit: number): Promise<SearchMatch[]> {
  const { tables, dialect } = db;
  const matches: SearchMatch[] = [];
  const lowercaseText = text.toLowerCase();
  if (isUuid(lowercaseText)) {
    const [owners] = await db.query<Record<'delivery' | 'event', string | null>>(sql`
      select (select tenant_id from ${tables.deliveries} where id = ${lowercaseText}) as delivery,
        ${buildEventColumn(db, 'tenant_id', lowercaseText)} as event`);
    for (const kind of ['delivery', 'event'] as const) {
      const tenantId = owners![kind];
      if (tenantId !== null) matches.push({ kind, tenantId, id: lowercaseText });
    }
  }
  for (const { kind, table, index, column, predicate = `${column} is not null` } of ID_INDEXES) {
    // A row-value comparison matches only this index, so the planner cannot scan the tenant index instead.
    const selectNext = (previous: Sql): Sql => sql`
      select case when x.${raw(column)} = ${text} then x.tenant_id end from ${tables[table]} x ${dialect.indexHint(index)}
      where ${raw(predicate)} and (x.${raw(column)}, x.tenant_id) >= (${text}, ${getSuccessor(previous)})
      order by x.${raw(column)}, x.tenant_id limit 1`;
    for (const tenantId of await listDistinctTenants(db, selectNext, limit))
      matches.push({ kind, tenantId, id: text });
  }
  for (const prefix of new Set([text, lowercaseText])) {
    const selectNext = (previous: Sql): Sql => sql`
      select case when substr(r.tenant_id, 1, length(cast(${prefix} as text))) = ${prefix} then r.tenant_id end
      from ${tables.registrations} r
      where r.tenant_id >= case when ${previous} = '' then ${prefix} else ${getSuccessor(previous)} end
      order by r.tenant_id limit 1`;
    for (const tenantId of await listDistinctTenants(db, selectNext, limit))
      matches.push({ kind: 'tenant', tenantId, id: tenantId });
  }
  return matches;
}

/** The lowest possible id after `id`. Ids contain no control character, so a space is their lowest character. */
function getSuccessor(id: Sql): Sql {
  return sql`${id} || ' '`;
}
