import type { Database } from '../database.js';

/** The part of format 2 that stores data keys. It encrypts no row, so it is quick at any size. */
export function createDataKeyTable({ tables, dialect }: Pick<Database, 'tables' | 'dialect'>): string[] {
  const { name } = dialect.types;
  const dataKeys = tables.data_keys.sql;
  return [
    `create table ${dataKeys} (
  id ${name} primary key,
  tenant_id ${name} not null,
  is_primary integer not null,
  wrapped_key text not null,
  encryption_key_id text not null
)`,
    `create index webhook_data_keys_tenant on ${dataKeys} (tenant_id)`,
    `create unique index webhook_data_keys_primary on ${dataKeys} (tenant_id) where is_primary = 1`,
    `alter table ${tables.registrations.sql} add column data_key_id text`,
    // The size of encrypted data as plaintext. It can be null unless the event is retained.
    `alter table ${tables.events.sql} add column data_size integer`,
  ];
}
