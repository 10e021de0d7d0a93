import type { Database } from '../database.js';

/** The part of format 2 that stores request formats. No statement rewrites a table. */
export function addFormatColumns(
  { tables, dialect }: Pick<Database, 'tables' | 'dialect'>,
  isPostgres: boolean,
): string[] {
  const { name, bytes } = dialect.types;
  // The default compression, pglz, is slow. The schema name is in the block, so it is an E string.
  const compressionBlock = `begin alter table ${tables.events.sql} alter bodies set compression lz4; exception when feature_not_supported then null; end`;
  return [
    `alter table ${tables.registrations.sql} add column format ${name} not null default 'default'`,
    `alter table ${tables.registrations.sql} add column public_key text`,
    // Both are null for the default format.
    `alter table ${tables.deliveries.sql} add column format ${name}`,
    `alter table ${tables.events.sql} add column bodies ${bytes}`,
    ...(isPostgres ? [`do E'${compressionBlock.replaceAll(/['\\]/g, '$&$&')}'`] : []),
  ];
}
