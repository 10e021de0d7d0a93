import sql, { raw } from 'sql-template-tag';
import type { Database } from '../database.js';
import { MIGRATIONS } from './migrations.js';

export const FORMAT_VERSION = MIGRATIONS.length;

/**
 * Resolves with the store's format version, or 0 if it has no `webhook_meta` table. Rejects if this release cannot
 * use that format.
 */
export async function readFormatVersion(db: Database): Promise<number> {
  const tables = await db.query<{ name: string }>(db.dialect.tableNames);
  if (!tables.some(({ name }) => name === 'webhook_meta')) return 0;
  const [meta] = await db.query<{ version: number; usableFrom: number }>(
    sql`select version, usable_from from ${db.tables.meta}`,
  );
  if (!meta) throw new Error('its table webhook_meta is empty, so it is damaged or not a webhook store');
  if (meta.version > FORMAT_VERSION && meta.usableFrom > FORMAT_VERSION) {
    throw new Error(
      `it has format ${meta.version}, from a newer release, and this release reads format ${FORMAT_VERSION}. Upgrade nestjs-tenant-webhooks`,
    );
  }
  return meta.version;
}

export function listMigrationStatements(version: number, db: Pick<Database, 'tables' | 'dialect'>): string[] {
  const migrations = MIGRATIONS.slice(version);
  if (migrations.length === 0) return [];
  return [
    ...migrations.flatMap((migration) => migration.statements(db)),
    // Last, because webhook_meta has a primary key only from format 2, and a published table needs one for an update.
    `update ${db.tables.meta.sql} set version = ${FORMAT_VERSION}, usable_from = ${migrations.at(-1)!.usableFrom}`,
  ];
}

/**
 * Runs the missing migrations. It locks before any DDL, so that several processes can start concurrently on an empty
 * database.
 */
export function migrate(db: Database): Promise<void> {
  return db.transaction(async (tx) => {
    await tx.dialect.acquireAdvisoryLock(tx, 'migrate');
    for (const statement of listMigrationStatements(await readFormatVersion(tx), tx))
      await tx.query(raw(statement));
  });
}
