import type { Database } from '../database.js';

/** The part of format 2 that stores the optional fields of an event. Every column is nullable, so no table is rewritten. */
export function addEventFields(
  { tables, dialect }: Pick<Database, 'tables' | 'dialect'>,
  qualifier: string,
): string[] {
  const { name, uuid, bytes } = dialect.types;
  const deliveries = tables.deliveries.sql;
  const events = tables.events.sql;
  return [
    `alter table ${deliveries} add column custom_event_id ${name}`,
    `create index webhook_deliveries_custom_event on ${deliveries} (custom_event_id, tenant_id) where custom_event_id is not null`,
    // A delivery without an `ordering_key`, such as every delivery of format 1, is ordered by its job.
    `alter table ${deliveries} add column ordering_key ${name}`,
    `drop index ${qualifier}webhook_deliveries_turn`,
    `create index webhook_deliveries_sequence on ${deliveries} (registration_key, coalesce(ordering_key, job_id), head desc, sequence_number) where sequence_number is not null`,
    `create index webhook_deliveries_scheduled on ${deliveries} (due_at, id) where phase = 'scheduled'`,
    `alter table ${tables.idempotency_keys.sql} add column event_id text`,

    // Both are null in the events of format 1.
    `alter table ${events} add column tenant_id ${name}`,
    `alter table ${events} add column job_id ${name}`,
    `alter table ${events} add column is_targeted integer`,
    // These two are set only for an event that was stored with `retention.eventsMs`. `retained` is 1 until that time has passed, then 0.
    `alter table ${events} add column retained integer`,
    `alter table ${events} add column event_type ${name}`,
    `alter table ${events} add column custom_id ${name}`,
    `alter table ${events} add column ordering_key ${name}`,
    `alter table ${events} add column deliver_at bigint`,
    // The registrations whose delivery was deleted after `historyMs`, as `,3,,17,`. A backfill skips them.
    `alter table ${events} add column purged_registration_keys text`,
    `create index webhook_events_tenant on ${events} (tenant_id, id, event_type) where retained is not null`,
    `create index webhook_events_job on ${events} (job_id, tenant_id, id) where retained is not null`,
    `create index webhook_events_custom on ${events} (custom_id, tenant_id) where custom_id is not null`,
    `create index webhook_events_retained on ${events} (retained, id) where retained = 1`,

    `create table ${tables.staged_calls.sql} (
  id ${uuid} primary key,
  state ${name} not null,
  resume_at bigint not null
)`,
    `create table ${tables.staged_batches.sql} (
  call_id ${uuid} not null,
  batch_index integer not null,
  data ${bytes} not null,
  primary key (call_id, batch_index)
)`,
  ];
}
