import type { Database, Tables } from '../database.js';

export function getFormat1StatsTable(tables: Tables): string {
  return tables.hourly_stats.sql.replace(/webhook_hourly_stats$/, 'webhook_tallies');
}

/** Format 1 is released, so these statements never change. `format-2.ts` renames several of their names. */
export function createFormat1({ tables, dialect }: Pick<Database, 'tables' | 'dialect'>): string[] {
  const { serialKey, name, uuid, bytes, clustered } = dialect.types;
  const registrations = tables.registrations.sql;
  const deliveries = tables.deliveries.sql;
  const tallies = getFormat1StatsTable(tables);
  return [
    ...dialect.setUp.before,
    `create table ${tables.meta.sql} (
  version integer not null,
  usable_from integer not null,
  last_turn bigint not null default 0,
  copied_from text
)`,
    `insert into ${tables.meta.sql} (version, usable_from) values (0, 0)`,

    `create table ${registrations} (
  key ${serialKey},
  tenant_id ${name} not null,
  id ${name} not null,
  active integer not null,
  generation integer not null default 0, -- rises at each unregister; a delivery of an older one is cancelled
  revision integer not null default 0,
  url text not null,
  settings text not null,
  details text not null,
  secrets text not null,
  sealed_with text,
  rate_limit float8,
  rate_spent_until float8 not null default 0,
  pause_reason text,
  failures integer not null default 0,
  tend_at bigint, -- when to probe it or, once resumed, to send what it holds
  created_at bigint not null,
  updated_at bigint not null,
  unique (tenant_id, id)
)`,
    `create index webhook_registrations_active on ${registrations} (tenant_id) where active = 1`,
    `create index webhook_registrations_tended on ${registrations} (key, tend_at) where tend_at is not null`,

    `create table ${tables.events.sql} (
  id ${uuid} primary key,
  occurred_at bigint not null,
  trace text,
  data ${bytes} not null
)`,

    `create table ${deliveries} (
  id ${uuid} primary key,
  event_id ${uuid} not null,
  registration_key integer not null,
  generation integer not null,
  tenant_id ${name} not null,
  job_id ${name} not null,
  event_type ${name} not null,
  size integer not null,
  state ${name} not null default 'pending',
  phase ${name}, -- while pending: new, blocked, ready, held, claimed or waiting
  queued_at bigint not null,
  due_at bigint, -- a retry's time, a claim's expiry, or a place in the lane
  token integer not null default 0, -- rises at each claim and settle, which fences out a stale worker
  turn bigint, -- while pending and ordered
  head integer not null default 0,
  attempts integer not null default 0, -- spent since it was last queued
  sends integer not null default 0,
  last_status integer,
  last_error text,
  closed_at bigint, -- where historyMs counts from; a dead letter has none until it is replayed
  failed_at bigint, -- this and the rest are the dead letter, which outlives a replay
  reason ${name},
  dead_attempts integer,
  dead_status integer,
  dead_error text,
  replayed integer not null default 0
)${clustered}`,
    `create index webhook_deliveries_lane on ${deliveries} (phase, registration_key, due_at, id, queued_at) where phase is not null`,
    `create index webhook_deliveries_timer on ${deliveries} (due_at) where phase in ('waiting', 'claimed')`,
    `create index webhook_deliveries_turn on ${deliveries} (registration_key, job_id, head desc, turn) where turn is not null`,
    `create index webhook_deliveries_history on ${deliveries} (tenant_id, id, registration_key, event_type, state)`,
    `create index webhook_deliveries_job on ${deliveries} (job_id, tenant_id, event_id)`,
    `create index webhook_deliveries_closed on ${deliveries} (closed_at) where closed_at is not null`,
    `create index webhook_deliveries_dead on ${deliveries} (tenant_id, replayed, failed_at, id, registration_key, reason, dead_status, event_type) where failed_at is not null`,
    `create index webhook_deliveries_all_dead on ${deliveries} (replayed, failed_at, id) where failed_at is not null`,

    `create table ${tables.attempts.sql} (
  delivery_id ${uuid} not null,
  number integer not null,
  started_at bigint not null,
  duration_ms integer not null,
  status integer,
  error text,
  response text,
  primary key (delivery_id, number)
)${clustered}`,

    // Digests keep the index entries short, and leave no name behind from an event that races an erasure.
    `create table ${tables.idempotency_keys.sql} (
  tenant_digest ${name} not null,
  key_digest ${name} not null,
  job_digest ${name} not null,
  created_at bigint not null,
  delivery_ids text not null,
  primary key (tenant_digest, key_digest)
)`,
    `create index webhook_idempotency_keys_job on ${tables.idempotency_keys.sql} (tenant_digest, job_digest)`,
    `create index webhook_idempotency_keys_age on ${tables.idempotency_keys.sql} (created_at)`,

    `create table ${tallies} (
  registration_key integer not null,
  hour bigint not null,
  bucket integer not null,
  succeeded integer not null,
  failed integer not null,
  primary key (registration_key, hour, bucket)
)${clustered}`,
    `create index webhook_tallies_age on ${tallies} (hour)`,

    `create table ${tables.audit_log.sql} (
  id ${uuid} primary key,
  tenant_id ${name},
  entry text not null
)`,
    `create index webhook_audit_log_tenant on ${tables.audit_log.sql} (tenant_id, id)`,

    `create table ${tables.portal_links.sql} (
  token_digest ${name} primary key,
  tenant_id ${name} not null,
  role text not null,
  actor text,
  expires_at bigint not null
)`,
    `create index webhook_portal_links_tenant on ${tables.portal_links.sql} (tenant_id)`,
    `create index webhook_portal_links_age on ${tables.portal_links.sql} (expires_at)`,
    ...dialect.setUp.after,
  ];
}
