import type { Database } from '../database.js';

/** Health is seeded from the attempts of at most this many deliveries, so that the migration is quick at any size. */
const SEED_DELIVERY_COUNT = 50_000;

/** The part of format 2 that adds endpoint health and stored alerts. It must follow the renames. */
export function createHealthTables(db: Pick<Database, 'tables' | 'dialect'>, isPostgres: boolean): string[] {
  const { name, uuid } = db.dialect.types;
  const health = db.tables.endpoint_health.sql;
  const alerts = db.tables.alerts.sql;
  return [
    `create table ${health} (
  registration_key integer primary key,
  log text not null default '{}', -- the other columns are derived from it
  health ${name} not null default 'healthy', -- failing, degraded or healthy
  failing_since bigint not null default 0,
  last_error text,
  last_attempt_at bigint not null default 0,
  finalize_at bigint -- when a provisional incident change becomes an alert
)`,
    seedFromAttempts(db, isPostgres),
    seedFromHourlyStats(db, isPostgres),
    `create index webhook_endpoint_health_order on ${health} (health, failing_since, registration_key)`,
    `create index webhook_endpoint_health_finalize on ${health} (finalize_at) where finalize_at is not null`,
    `create index webhook_registrations_paused on ${db.tables.registrations.sql} (key) where pause_reason is not null`,
    `create table ${alerts} (
  id ${uuid} primary key,
  registration_key integer not null,
  kind ${name} not null,
  sample text not null,
  due_at bigint not null, -- the expiry of a claim, or the time of a retry
  claim_count integer not null default 0
)`,
    `create index webhook_alerts_due on ${alerts} (kind, due_at)`,
    `create index webhook_alerts_registration on ${alerts} (registration_key, id)`,
  ];
}

/** `windows` is a query with the columns registration_key, outcomes, failures_started_at, last_error and last_attempt_at. */
function insertWindows({ tables }: Pick<Database, 'tables'>, isPostgres: boolean, windows: string): string {
  const buildObject = isPostgres ? 'json_build_object' : 'json_object';
  const isFailing = `outcomes like '%FFFFF' or outcomes not like '%S%'`;
  return `insert into ${tables.endpoint_health.sql} (registration_key, log, health, failing_since, last_error, last_attempt_at)
select registration_key,
  cast(${buildObject}('window', ${buildObject}('outcomes', outcomes, 'failuresStartedAt', failures_started_at,
    'lastError', last_error, 'isIncidentOpen', ${isPostgres ? 'false' : `json('false')`})) as text),
  case when ${isFailing} then 'failing' when outcomes like '%F%F%' then 'degraded' else 'healthy' end,
  case when ${isFailing} then coalesce(failures_started_at, last_attempt_at) else 0 end, last_error, last_attempt_at
from (${windows}) w where true on conflict do nothing`;
}

/** An endpoint with fewer than 20 of these attempts gets a leading success if its statistics show one. */
function seedFromAttempts(db: Pick<Database, 'tables'>, isPostgres: boolean): string {
  const { deliveries, attempts, hourly_stats: hourlyStats } = db.tables;
  return insertWindows(
    db,
    isPostgres,
    `select registration_key,
    case when count(*) < 20 and exists (
      select 1 from ${hourlyStats.sql} s where s.registration_key = n.registration_key and s.succeeded > 0
    ) then 'S' else '' end
      || string_agg(case when error is null then 'S' else 'F' end, '' order by recency desc) filter (where recency <= 20) as outcomes,
    min(started_at) filter (where later_success_count = 0) as failures_started_at,
    max(error) filter (where recency <= 20 and recency - later_success_count = 1) as last_error,
    max(started_at) as last_attempt_at
  from (
    select d.registration_key, a.started_at, a.error, row_number() over newest_first as recency,
      count(*) filter (where a.error is null) over newest_first as later_success_count
    from (select id, registration_key from ${deliveries.sql} order by id desc limit ${SEED_DELIVERY_COUNT}) d
    join ${attempts.sql} a on a.delivery_id = d.id
    window newest_first as (partition by d.registration_key order by a.started_at desc, a.delivery_id desc, a.number desc)
  ) n group by registration_key`,
  );
}

/** For the other endpoints. Statistics have no order, so the failures of the last active hour are placed first. */
function seedFromHourlyStats(db: Pick<Database, 'tables'>, isPostgres: boolean): string {
  const { registrations, endpoint_health: health, hourly_stats: hourlyStats } = db.tables;
  return insertWindows(
    db,
    isPostgres,
    `select registration_key,
    case when sum(succeeded) = 0 then substr('FFFFF', 1, cast(sum(failed) as integer))
      when sum(failed) >= 2 and sum(failed) * 9 >= sum(succeeded) then 'FFS' else 'S' end as outcomes,
    case when sum(succeeded) = 0 then hour end as failures_started_at, cast(null as text) as last_error,
    hour + 3600000 as last_attempt_at
  from (
    select key, (select max(hour) from ${hourlyStats.sql} where registration_key = key) as last_hour
    from ${registrations.sql} where not exists (select 1 from ${health.sql} where registration_key = key)
  ) r cross join ${hourlyStats.sql} where registration_key = key and hour = last_hour group by registration_key, hour`,
  );
}
