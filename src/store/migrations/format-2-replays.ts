import type { Database } from '../database.js';

/** The part of format 2 that stores replays. `operations/replay-progress.ts` describes how it is used. */
export function createReplayTable({ tables, dialect }: Pick<Database, 'tables' | 'dialect'>): string[] {
  const { name, uuid } = dialect.types;
  return [
    `create table ${tables.replays.sql} (
  id ${uuid} primary key,
  tenant_id ${name},
  kind text not null,
  filter text not null,
  key_digest ${name} not null unique,
  request_digest text not null,
  upper_bound bigint not null,
  next_position text,
  is_fully_queued integer not null default 0,
  total integer not null default 0,
  detached_succeeded integer not null default 0,
  detached_dead integer not null default 0
)`,
    `create index webhook_replays_tenant on ${tables.replays.sql} (tenant_id, id)`,
    `alter table ${tables.deliveries.sql} add column replay_id ${uuid}`,
    `create index webhook_deliveries_replay on ${tables.deliveries.sql} (replay_id, state, attempts) where replay_id is not null`,
  ];
}
