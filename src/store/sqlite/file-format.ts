import { existsSync } from 'node:fs';
import { getErrorMessage, WebhookError } from '../../model/errors.js';
import { buildTableNames } from '../database.js';
import { listMigrationStatements, readFormatVersion } from '../migrations/migrate.js';
import { SqliteConnection } from './connection.js';
import { sqliteDialect } from './dialect.js';

/** Resolves with 0 if the file does not exist or has no webhook tables. It does not create or change the file. */
export async function readSqliteFormatVersion(path: string): Promise<number> {
  if (!existsSync(path)) return 0;
  let connection: SqliteConnection | undefined;
  try {
    connection = new SqliteConnection(path, { readOnly: true });
    return await readFormatVersion(connection);
  } catch (error) {
    throw new WebhookError(
      'store_unavailable',
      `The webhook store cannot use ${JSON.stringify(path)}: ${getErrorMessage(error)}.`,
    );
  } finally {
    await connection?.close();
  }
}

/** The statements that upgrade a file of format `fromVersion`, as one script. */
export function buildSqliteMigrationSql(fromVersion: number): string {
  const statements = listMigrationStatements(fromVersion, {
    tables: buildTableNames(''),
    dialect: sqliteDialect,
  });
  return ['begin', ...statements, 'commit'].map((statement) => `${statement};\n`).join('\n');
}
