import sql, { raw, type Sql } from 'sql-template-tag';
import { HOUR_MS } from '../../model/delivery/latency.js';
import { generateUuid } from '../../model/uuid.js';
import type { Database } from '../database.js';
import type { Backlog, HourlyStats, StoredStats } from '../types.js';
import { andAll, buildTenantCondition } from './clauses.js';
import { QUEUED_PHASES } from './phases.js';

export const STATS_HOURS = 24;

/** A row that already has `batchId` is skipped: an earlier write of this batch committed and then reported an error. */
export async function upsertHourlyStats(
  db: Database,
  hourlyStats: HourlyStats[],
  batchId = generateUuid(),
): Promise<void> {
  const { tables, dialect } = db;
  const rows = dialect.rows(hourlyStats, {
    registration_key: ['integer', (row) => row.registrationKey],
    hour: ['bigint', (row) => row.hour],
    bucket: ['integer', (row) => row.bucket],
    succeeded: ['integer', (row) => row.succeeded],
    failed: ['integer', (row) => row.failed],
  });
  const existingKeys = sql`
    select key from ${tables.registrations}
    where key ${dialect.oneOf(
      hourlyStats.map((row) => row.registrationKey),
      'integer',
    )} ${dialect.lock('key share')}`;
  await db.query(sql`
    insert into ${tables.hourly_stats} as t (registration_key, hour, bucket, succeeded, failed, last_batch_id)
    select n.*, cast(${batchId} as text) from ${rows} n where registration_key ${dialect.oneOfQuery(existingKeys)} order by registration_key, hour, bucket
    on conflict (registration_key, hour, bucket)
      do update set succeeded = t.succeeded + excluded.succeeded, failed = t.failed + excluded.failed,
        last_batch_id = excluded.last_batch_id
      where t.last_batch_id is distinct from excluded.last_batch_id`);
}

function buildBacklogQuery(db: Database): Sql {
  return sql`count(*) as backlog, ${db.dialect.now} - min(queued_at) as oldest_ms
    from ${db.tables.deliveries} ${db.dialect.indexHint('webhook_deliveries_queue')} where phase is not null`;
}

/** Reads the statistics of up to `limit` registrations whose key is greater than `afterKey`. */
export async function readStats(
  db: Database,
  tenantId: string | null,
  afterKey = 0,
  limit = 1000,
): Promise<StoredStats> {
  const registrations = await db.query<StoredStats['registrations'][number]>(sql`
    select key, tenant_id, id, active from ${db.tables.registrations}
    where ${andAll(buildTenantCondition('tenant_id', tenantId))} and key > ${afterKey} order by key limit ${limit}`);
  return {
    registrations,
    backlogs: await readBacklogs(db, registrations),
    deadLetters: await readDeadLetterCounts(db, registrations),
    hours: await readHourlyCounts(db, registrations),
    buckets: await sumCountsBy(db, registrations, 'bucket'),
  };
}

type RegistrationKeys = readonly { readonly key: number }[];

function buildKeyCondition(db: Database, registrations: RegistrationKeys): Sql {
  const keys = registrations.map(({ key }) => key);
  return sql`registration_key ${db.dialect.oneOf(keys, 'integer')}`;
}

function sumCountsBy<Row>(
  db: Database,
  registrations: RegistrationKeys,
  column: 'hour' | 'bucket',
): Promise<Row[]> {
  return db.query(sql`
    select registration_key, ${raw(column)}, sum(succeeded) as succeeded, sum(failed) as failed from ${db.tables.hourly_stats}
    where ${buildKeyCondition(db, registrations)} and hour > ${Date.now() - STATS_HOURS * HOUR_MS} group by 1, 2 order by 1, 2`);
}

/** The attempts of each registration in each of the last `STATS_HOURS` hours that had any. */
export function readHourlyCounts(
  db: Database,
  registrations: RegistrationKeys,
): Promise<StoredStats['hours']> {
  return sumCountsBy(db, registrations, 'hour');
}

/** Returns one row for each phase of each queue, because grouping in index order avoids a sort. */
export function readBacklogs(
  db: Database,
  registrations: RegistrationKeys,
): Promise<StoredStats['backlogs']> {
  return db.query(sql`
    select registration_key, ${buildBacklogQuery(db)}
      and phase in (${QUEUED_PHASES}, 'claimed') and ${buildKeyCondition(db, registrations)}
    group by phase, registration_key`);
}

export function readDeadLetterCounts(
  db: Database,
  registrations: readonly { key: number; tenantId: string }[],
): Promise<StoredStats['deadLetters']> {
  const tenantIds = db.dialect.oneOf([...new Set(registrations.map((row) => row.tenantId))], 'text');
  return db.query(sql`
    select registration_key, count(*) as count from ${db.tables.deliveries} ${db.dialect.indexHint('webhook_deliveries_dead')}
    where tenant_id ${tenantIds} and ${buildKeyCondition(db, registrations)} and failed_at is not null and replayed = 0
    group by registration_key`);
}

/** The backlog and the number of unreplayed dead letters of the whole store. */
export async function readTotals(db: Database): Promise<Backlog & { deadLetters: number }> {
  const [totals] = await db.query<Backlog & { deadLetters: number }>(sql`
    select (select count(*) from ${db.tables.deliveries} where failed_at is not null and replayed = 0) as dead_letters,
      ${buildBacklogQuery(db)} and phase <> 'scheduled'`);
  return totals!;
}
