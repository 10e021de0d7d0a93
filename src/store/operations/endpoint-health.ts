import sql, { empty, raw, type Sql } from 'sql-template-tag';
import { HEALTH_STATES, IDLE_AFTER_MS, type HealthState } from '../../model/delivery/endpoint-health.js';
import type { EndpointHealthQueryDto } from '../../model/query/health-query.js';
import type { Database } from '../database.js';
import type { StoredEndpointHealth, UnhealthyEndpointCounts } from '../health-types.js';
import { andAll, buildTenantCondition } from './clauses.js';
import { LAST_ATTEMPT_PRECISION_MS } from './health-samples.js';
import { readBacklogs, readDeadLetterCounts } from './stats.js';

type HealthRow = Omit<StoredEndpointHealth, 'backlog' | 'deadLetters'>;

/** The `from` and `where` clauses for the active registrations `r` that have this `health`, with their health rows `h`. */
function buildHealthSource(db: Database, tenantId: string | null, health: HealthState, now: number): Sql {
  const { tables, dialect } = db;
  const inScope = andAll(buildTenantCondition('r.tenant_id', tenantId), sql`r.active = 1`);
  const hasRecentAttempt = sql`h.last_attempt_at > ${now - IDLE_AFTER_MS - LAST_ATTEMPT_PRECISION_MS}`;
  const tenantIndex = tenantId === null ? empty : dialect.indexHint('webhook_registrations_active');
  const joinHealth = sql`left join ${tables.endpoint_health} h on h.registration_key = r.key`;
  if (health === 'paused') {
    const index = tenantId === null ? dialect.indexHint('webhook_registrations_paused') : tenantIndex;
    return sql`${tables.registrations} r ${index} ${joinHealth} where ${inScope} and r.pause_reason is not null`;
  }
  const isSending = sql`${inScope} and r.pause_reason is null`;
  if (health === 'idle')
    return sql`${tables.registrations} r ${tenantIndex} ${joinHealth} where ${isSending} and (${hasRecentAttempt}) is not true`;
  // SQLite reads the left table of a cross join first.
  const source =
    tenantId === null
      ? sql`${tables.endpoint_health} h ${dialect.indexHint('webhook_endpoint_health_order')} cross join ${tables.registrations} r`
      : sql`${tables.registrations} r ${tenantIndex} cross join ${tables.endpoint_health} h`;
  // For one tenant, `|| ''` prevents a scan of all tenants through the index on `health`.
  const storedHealth = raw(tenantId === null ? 'h.health' : `h.health || ''`);
  return sql`${source} where h.registration_key = r.key and ${isSending} and ${storedHealth} = ${health} and ${hasRecentAttempt}`;
}

/** The order of the endpoints that have this `health`, and the condition for those after `cursor`. */
function buildKeyset(
  health: HealthState,
  cursor: EndpointHealthQueryDto['cursor'],
): { order: Sql; isAfter: Sql } {
  const [, time, key] = cursor?.[0] === health ? cursor : [health, 0, 0];
  if (health === 'paused' || health === 'idle') return { order: sql`r.key`, isAfter: sql`r.key > ${key}` };
  const order = sql`h.failing_since, h.registration_key`;
  // SQLite seeks by only the first column of this row value, and that column is 0 unless the endpoint is failing.
  return health === 'failing'
    ? { order, isAfter: sql`(${order}) > (${time}, ${key})` }
    : { order, isAfter: sql`h.failing_since = 0 and h.registration_key > ${key} and r.key > ${key}` };
}

/** Returns up to `limit + 1` endpoints in the order of `HEALTH_STATES`. Those that have failed longest come first. */
export async function listEndpointHealth(
  db: Database,
  tenantId: string | null,
  { health: requestedHealth, cursor, limit }: EndpointHealthQueryDto,
  now: number,
): Promise<StoredEndpointHealth[]> {
  const rows: HealthRow[] = [];
  for (const health of HEALTH_STATES.slice(cursor ? HEALTH_STATES.indexOf(cursor[0]) : 0)) {
    if (rows.length > limit || (requestedHealth ?? health) !== health) continue;
    const { order, isAfter } = buildKeyset(health, cursor);
    const groupRows = await db.query<Omit<HealthRow, 'health'>>(sql`
      select r.key, r.tenant_id, r.id, coalesce(h.failing_since, 0) as failing_since, h.last_error
      from ${buildHealthSource(db, tenantId, health, now)} and ${isAfter}
      order by ${order} limit ${limit + 1 - rows.length}`);
    rows.push(...groupRows.map((row) => ({ ...row, health })));
  }
  if (rows.length === 0) return [];
  const backlogs = Map.groupBy(await readBacklogs(db, rows), (row) => row.registrationKey);
  const deadLetters = new Map(
    (await readDeadLetterCounts(db, rows)).map(({ registrationKey, count }) => [registrationKey, count]),
  );
  return rows.map((row) => ({
    ...row,
    backlog: (backlogs.get(row.key) ?? []).reduce((total, { backlog }) => total + backlog, 0),
    deadLetters: deadLetters.get(row.key) ?? 0,
  }));
}

/** Counts the endpoints of all tenants. */
export async function countUnhealthyEndpoints(db: Database, now: number): Promise<UnhealthyEndpointCounts> {
  const buildCount = (health: HealthState): Sql =>
    sql`(select count(*) from ${buildHealthSource(db, null, health, now)}) as ${raw(health)}`;
  const [counts] = await db.query<UnhealthyEndpointCounts>(
    sql`select ${buildCount('failing')}, ${buildCount('paused')}, ${buildCount('degraded')}`,
  );
  return counts!;
}
