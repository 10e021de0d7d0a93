import { resolve } from 'node:path';
import { WebhookError } from '../model/errors.js';
import { Keyring } from '../store/keyring.js';
import { FORMAT_VERSION } from '../store/migrations/migrate.js';
import { buildSqliteMigrationSql, readSqliteFormatVersion } from '../store/sqlite/file-format.js';
import { IN_MEMORY } from '../store/sqlite/open-file.js';
import { sqliteStore } from '../store/sqlite/sqlite-store.js';
import type { Store, WebhookStore } from '../store/store.js';
import { UsageError, type Command, type CommandContext } from './command.js';

export const STORE_OPTIONS: Command['options'] = {
  store: {
    valueName: 'PATH_OR_URL',
    description: 'A SQLite file or a postgres:// URL.',
    variable: 'WEBHOOK_STORE',
  },
  schema: {
    valueName: 'NAME',
    description: 'The PostgreSQL schema. Default: webhooks.',
    variable: 'WEBHOOK_SCHEMA',
  },
};

export const ENCRYPTION_KEY_OPTIONS: Command['options'] = {
  'encryption-keys': {
    valueName: 'KEYS',
    description: 'Keys separated by commas, the current one first.',
    variable: 'WEBHOOK_ENCRYPTION_KEYS',
  },
};

const POSTGRES_SCHEME = /^postgres(?:ql)?:\/\//i;
/** Another scheme, credentials without a scheme, or libpq's `key=value` form. A drive letter is not a scheme. */
const CONNECTION_STRING = /^[a-z][\w+.-]+:|:.*@|\b(?:host|dbname|user|password)\s*=/i;

/** A store that the arguments name. It may not exist yet. */
export interface StoreLocation {
  readonly store: WebhookStore;
  /** Names it in messages. It contains no credentials. */
  readonly label: string;
  /** Resolves with 0 if there is no store. It changes nothing. */
  readFormatVersion(): Promise<number>;
  buildMigrationSql(fromVersion: number): string;
}

export function isPostgresUrl(text: string): boolean {
  return POSTGRES_SCHEME.test(text);
}

/** Imports the PostgreSQL store on demand, because `pg` is an optional peer dependency. */
export async function importPostgres(): Promise<typeof import('../store/postgres/postgres-store.js')> {
  try {
    return await import('../store/postgres/postgres-store.js');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_MODULE_NOT_FOUND') throw error;
    throw new Error('PostgreSQL needs the package pg. Run npm install pg.', { cause: error });
  }
}

export async function locatePostgresStore(url: string, schema: string | undefined): Promise<StoreLocation> {
  const { postgresStore, migrationSql, readPostgresFormatVersion } = await importPostgres();
  const options = { connectionString: url.replace(POSTGRES_SCHEME, 'postgres://'), schema };
  return {
    store: postgresStore(options),
    label: `the PostgreSQL schema ${JSON.stringify(schema ?? 'webhooks')}`,
    readFormatVersion: () => readPostgresFormatVersion(options),
    buildMigrationSql: (fromVersion) => migrationSql({ schema, fromVersion }),
  };
}

export async function locateStore(context: CommandContext): Promise<StoreLocation> {
  const location = context.requireOption('store');
  if (isPostgresUrl(location)) return locatePostgresStore(location, context.getOption('schema'));
  if (location === IN_MEMORY || CONNECTION_STRING.test(location))
    throw new UsageError('--store must be the path of a SQLite file, or a URL that starts with postgres://.');
  const path = resolve(location);
  return {
    store: sqliteStore({ path }),
    label: JSON.stringify(path),
    readFormatVersion: () => readSqliteFormatVersion(path),
    buildMigrationSql: buildSqliteMigrationSql,
  };
}

/**
 * Rejects unless the store exists and has the current format. Opening it would otherwise create it, or upgrade it while
 * processes of the previous release still use it.
 */
export async function locateExistingStore(context: CommandContext): Promise<StoreLocation> {
  const location = await locateStore(context);
  const version = await location.readFormatVersion();
  if (version >= FORMAT_VERSION) return location;
  throw version === 0
    ? new WebhookError(
        'not_found',
        `The store does not exist: ${location.label} has no webhook tables. Check --store, or create it with the migrate command.`,
      )
    : new WebhookError(
        'conflict',
        `The store in ${location.label} has format ${version} of ${FORMAT_VERSION}. Stop the processes of the previous release, then run the migrate command.`,
      );
}

export async function withExistingStore<Result>(
  context: CommandContext,
  work: (store: Store) => Promise<Result>,
): Promise<Result> {
  const keys = context.getOption('encryption-keys');
  const keyring = new Keyring(keys === undefined ? undefined : parseEncryptionKeys(keys));
  const store = await (await locateExistingStore(context)).store.open({ mustExist: true }, keyring);
  try {
    return await work(store);
  } finally {
    await store.close();
  }
}

/** Accepts commas, whitespace or a JSON array. None of their characters occurs in base64. */
export function parseEncryptionKeys(text: string): string[] {
  return text.split(/[\s,;"'[\]]+/).filter((key) => key !== '');
}
