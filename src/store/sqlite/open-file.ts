import { accessSync, chmodSync, constants, realpathSync, statSync, writeFileSync } from 'node:fs';
import { raw } from 'sql-template-tag';
import { FORMAT_VERSION, readFormatVersion, migrate } from '../migrations/migrate.js';
import { SqliteConnection } from './connection.js';

export const IN_MEMORY = ':memory:';

const PRAGMAS = [
  'journal_mode = wal',
  'synchronous = full',
  // Overwrites deleted content, so that erased secrets and payloads do not remain in free pages.
  'secure_delete = on',
  'cache_size = -16384',
  'temp_store = memory',
  'wal_autocheckpoint = 4000',
  'journal_size_limit = 67108864',
];

/** Opens or creates the store. Rejects without modifying a file that is not a webhook store or has a newer format. */
export async function openFile(path: string): Promise<SqliteConnection> {
  if (path !== IN_MEMORY) createFileIfMissing(path);
  const connection = new SqliteConnection(path);
  try {
    const tables = await connection.query(connection.dialect.tableNames);
    const version = await readFormatVersion(connection);
    if (version === 0 && tables.length > 0) {
      throw new Error("it contains another program's tables. Use a separate file for the webhook store");
    }
    if (path !== IN_MEMORY) restrictPermissionsToOwner(realpathSync(path));
    for (const pragma of PRAGMAS) await connection.query(raw(`pragma ${pragma}`));
    // Skipping `migrate` on an up-to-date store avoids the write lock, which another process may hold.
    if (version < FORMAT_VERSION) await migrate(connection);
    return connection;
  } catch (error) {
    await connection.close();
    throw error;
  }
}

// Never opens an existing file: closing that descriptor would release the POSIX locks of this process's connections.
function createFileIfMissing(path: string): void {
  try {
    writeFileSync(path, '', { flag: 'wx', mode: 0o600 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    // SQLite would silently open an unwritable file as read-only.
    accessSync(path, constants.R_OK | constants.W_OK);
    // SQLite would treat a 1-byte file as empty and overwrite it.
    if (statSync(path).size === 1) throw new Error('file is not a database');
  }
}

function restrictPermissionsToOwner(path: string): void {
  for (const file of [path, `${path}-wal`, `${path}-shm`]) {
    const mode = statSync(file, { throwIfNoEntry: false })?.mode ?? 0;
    if (mode & 0o077) chmodSync(file, mode & 0o700);
  }
}
