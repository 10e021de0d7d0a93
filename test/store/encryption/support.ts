import { execFileSync } from 'node:child_process';
import { existsSync, globSync } from 'node:fs';
import { generateEncryptionKey, type TestStore } from '../../support/app.js';
import { findProgram } from '../../support/postgres-server.js';

const MARKER_PATTERN = /marker-[a-z]+/g;
const pgDumpPath = findProgram('pg_dump', globSync('/usr/lib/postgresql/*/bin').sort().reverse());

/** Returns `store` with an encryption key, which a SQLite test store lacks. */
export function addEncryptionKey(
  store: TestStore,
): TestStore & { options: { encryptionKeys: readonly string[] } } {
  return { ...store, options: { encryptionKeys: [generateEncryptionKey()], ...store.options } };
}

export function listMarkers(text: string): string[] {
  return [...new Set(text.match(MARKER_PATTERN))].sort();
}

/** Lists the markers in the SQLite files or in a pg_dump, whose binary columns are hexadecimal. */
export function listStoredMarkers({ location }: TestStore): string[] {
  if ('path' in location) {
    // A child process reads them, because closing a descriptor here would release this process's SQLite locks.
    const files = ['', '-wal', '-shm']
      .map((suffix) => location.path + suffix)
      .filter((file) => existsSync(file));
    return listMarkers(execFileSync('cat', files, { encoding: 'latin1', maxBuffer: Infinity }));
  }
  const dump = execFileSync(
    pgDumpPath ?? 'pg_dump',
    ['--schema', location.schema, location.connectionString],
    {
      encoding: 'utf8',
      maxBuffer: Infinity,
    },
  );
  return listMarkers(
    dump.replace(/\\\\x([\da-f]+)/g, (_, hex) => Buffer.from(hex, 'hex').toString('latin1')),
  );
}

/** Returns `bytes` as a SQL literal of this store. */
export function toBytesLiteral({ location }: TestStore, bytes: Uint8Array): string {
  const hex = Buffer.from(bytes).toString('hex');
  return 'path' in location ? `x'${hex}'` : `'\\x${hex}'`;
}
