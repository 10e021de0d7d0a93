import sql, { type Sql } from 'sql-template-tag';
import type { Database } from '../database.js';
import type { StoredRegistration, StoredSubscription, SubscriptionVersion } from '../types.js';
import { ENDPOINT_COLUMNS } from './registrations.js';

/** Longer patterns and filters are read separately, so that one tenant cannot make a shared query large. */
const IS_INLINE = sql`octet_length(event_patterns) + coalesce(octet_length(event_filter), 0) <= 512`;
const VERSION = sql`string_agg(key || ':' || revision || ':' || coalesce(pause_reason, ''), ',' order by key)`;

function buildActiveSource({ tables, dialect }: Database, tenantCondition: Sql): Sql {
  return sql`${tables.registrations} ${dialect.indexHint('webhook_registrations_active')}
    where active = 1 and tenant_id ${tenantCondition}`;
}

export function listActiveEndpoints(db: Database, tenantIds: string[]): Promise<StoredSubscription[]> {
  return db.query(sql`
    select ${ENDPOINT_COLUMNS}, revision,
      case when ${IS_INLINE} then event_patterns end as inline_event_patterns,
      case when ${IS_INLINE} then event_filter end as inline_event_filter
    from ${buildActiveSource(db, db.dialect.oneOf(tenantIds, 'text'))} order by key`);
}

/** A tenant without active registrations has no row. */
export function readSubscriptionVersions(db: Database, tenantIds: string[]): Promise<SubscriptionVersion[]> {
  return db.query(sql`
    select tenant_id, ${VERSION} as version
    from ${buildActiveSource(db, db.dialect.oneOf(tenantIds, 'text'))} group by tenant_id`);
}

/** Returns a condition that is true if every tenant has its expected version. */
export function buildVersionCheck(db: Database, versions: readonly SubscriptionVersion[]): Sql {
  const expected = db.dialect.rows(versions, {
    expected_tenant_id: ['text', ({ tenantId }) => tenantId],
    expected_version: ['text', ({ version }) => version],
  });
  const current = sql`select ${VERSION} from ${buildActiveSource(db, sql`= expected_tenant_id`)}`;
  return sql`not exists (select 1 from ${expected} v where expected_version <> coalesce((${current}), ''))`;
}

export function readEventPatterns(
  db: Database,
  keys: number[],
): Promise<
  Pick<StoredRegistration, 'key' | 'tenantId' | 'id' | 'dataKeyId' | 'eventPatterns' | 'eventFilter'>[]
> {
  return db.query(
    sql`select key, tenant_id, id, data_key_id, event_patterns, event_filter from ${db.tables.registrations} where key ${db.dialect.oneOf(keys, 'integer')}`,
  );
}

/** Returns, in order, up to `limit` tenants after `afterTenantId` that have an active registration. */
export async function listActiveTenantIds(
  db: Database,
  afterTenantId: string,
  limit: number,
): Promise<string[]> {
  const rows = await db.query<{ tenantId: string }>(sql`
    select distinct tenant_id from ${buildActiveSource(db, sql`> ${afterTenantId}`)} order by tenant_id limit ${limit}`);
  return rows.map(({ tenantId }) => tenantId);
}
