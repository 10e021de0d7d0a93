import type { Database } from '../database.js';
import { createDataKeyTable } from './format-2-encryption.js';
import { addEventFields } from './format-2-events.js';
import { addFormatColumns } from './format-2-formats.js';
import { addPullColumns } from './format-2-pull.js';
import { createReplayTable } from './format-2-replays.js';
import { getFormat1StatsTable } from './format-1.js';
import { createHealthTables } from './format-2-health.js';

const MAX_LOCK_ATTEMPTS = 20;

/**
 * A PostgreSQL block that runs `statements` again if they are the victim of a deadlock. Running processes lock the
 * tables in more than one order, so no order avoids a deadlock. Each failed attempt releases the locks that it took.
 */
function buildDeadlockRetryBlock(statements: string[]): string {
  const body = `begin
  for attempt in 1..${MAX_LOCK_ATTEMPTS} loop
    begin
      ${statements.join(';\n      ')};
      exit;
    exception when deadlock_detected then
      if attempt = ${MAX_LOCK_ATTEMPTS} then raise; end if;
    end;
  end loop;
end`;
  // The body contains the schema name. An E string is read the same under any standard_conforming_strings.
  return `do E'${body.replaceAll(/['\\]/g, '$&$&')}'`;
}

export function upgradeToFormat2(db: Pick<Database, 'tables' | 'dialect'>): string[] {
  const { tables } = db;
  const meta = tables.meta.sql;
  const registrations = tables.registrations.sql;
  const deliveries = tables.deliveries.sql;
  const hourlyStats = tables.hourly_stats.sql;
  // The schema name and a dot on PostgreSQL, and empty on SQLite.
  const qualifier = meta.replace(/webhook_meta$/, '');
  const isPostgres = qualifier !== '';
  const renameColumn = (table: string, oldName: string, newName: string): string =>
    `alter table ${table} rename column ${oldName} to ${newName}`;
  // SQLite cannot rename an index, so there it is rebuilt.
  const renameIndex = (oldName: string, newName: string, definition: string): string[] =>
    isPostgres
      ? [`alter index ${qualifier}${oldName} rename to ${newName}`]
      : [`drop index ${oldName}`, `create index ${newName} on ${definition}`];
  return [
    // Acquires every exclusive lock first. A sequence can be locked only by altering it.
    ...(isPostgres
      ? [
          buildDeadlockRetryBlock([
            `alter sequence ${qualifier}webhook_turns rename to webhook_sequence_numbers`,
            `lock table ${deliveries}, ${registrations}, ${tables.events.sql}, ${tables.idempotency_keys.sql}, ${getFormat1StatsTable(tables)}, ${tables.portal_links.sql}, ${meta}`,
          ]),
        ]
      : []),
    renameColumn(meta, 'last_turn', 'last_sequence_number'),
    renameColumn(registrations, 'tend_at', 'next_check_at'),
    renameColumn(registrations, 'sealed_with', 'encryption_key_id'),
    renameColumn(registrations, 'rate_spent_until', 'rate_limit_next_at'),
    renameColumn(deliveries, 'turn', 'sequence_number'),
    renameColumn(deliveries, 'sends', 'total_attempt_count'),
    renameColumn(deliveries, 'token', 'claim_token'),
    `alter table ${getFormat1StatsTable(tables)} rename to webhook_hourly_stats`,
    ...renameIndex(
      'webhook_deliveries_lane',
      'webhook_deliveries_queue',
      `${deliveries} (phase, registration_key, due_at, id, queued_at) where phase is not null`,
    ),
    ...addEventFields(db, qualifier),
    ...renameIndex(
      'webhook_registrations_tended',
      'webhook_registrations_next_check',
      `${registrations} (key, next_check_at) where next_check_at is not null`,
    ),
    ...renameIndex('webhook_tallies_age', 'webhook_hourly_stats_age', `${hourlyStats} (hour)`),
    ...(isPostgres
      ? [
          `alter index ${qualifier}webhook_tallies_pkey rename to webhook_hourly_stats_pkey`,
          // PostgreSQL rejects an update of a published table that has no primary key.
          `alter table ${meta} add primary key (version)`,
        ]
      : []),
    `alter table ${registrations} add column newest_succeeded_id text`,
    `alter table ${registrations} add column breaker_changed_by text`,
    `alter table ${registrations} add column responsiveness text`,
    // Sending reads `settings` for every claim, and does not need the patterns, which can be 255 KB.
    `alter table ${registrations} add column event_patterns text not null default '[]'`,
    isPostgres
      ? `update ${registrations} set event_patterns = settings::json ->> 'events', settings = (settings::jsonb - 'events')::text`
      : `update ${registrations} set event_patterns = settings -> '$.events', settings = json_remove(settings, '$.events')`,
    `alter table ${registrations} add column event_filter text`,
    `alter table ${hourlyStats} add column last_batch_id text`,
    ...addFormatColumns(db, isPostgres),
    ...addPullColumns(db),
    ...createReplayTable(db),
    ...createDataKeyTable(db),
    ...createHealthTables(db, isPostgres),
    `alter table ${tables.portal_links.sql} add column tenant_name text`,
  ];
}
