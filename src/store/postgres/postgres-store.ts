import { IsBoolean } from 'class-validator';
import pg from 'pg';
import sql, { raw } from 'sql-template-tag';
import { createInvalidInputError, getErrorMessage, WebhookError } from '../../model/errors.js';
import { isIdentifier } from '../../model/identifier.js';
import {
  IsIntInRange,
  IsOptionalNonNull,
  parseDto,
  ValidateWith,
  coerceInteger,
} from '../../model/validation.js';
import type { Database } from '../database.js';
import {
  FORMAT_VERSION,
  readFormatVersion,
  migrate as migrateDatabase,
  listMigrationStatements,
} from '../migrations/migrate.js';
import { bindOperations, getOperationKind } from '../operations.js';
import { WebhookStore, type Backend } from '../store.js';
import { claimInOneRoundTrip } from './claim-in-one-round-trip.js';
import { ConnectionPool } from './connection-pool.js';
import { CONNECTION_MODES, PostgresConnection, QUERY_TIMEOUT_MS } from './connection.js';
import { createPostgresSchema, type PostgresSchema } from './dialect.js';
import { NotificationListener } from './listener.js';
import { wrapApplicationTransaction } from './transactions.js';

/** A `pg.Pool`. The type is structural, so that the published types do not depend on `@types/pg`. */
export interface PostgresPool {
  readonly totalCount: number;
  connect(): Promise<unknown>;
}

/** The options of `postgresStore`. Pass either `connectionString` or the application's `pool`, which the store never closes. */
export interface PostgresStoreOptions {
  connectionString?: string | undefined;
  pool?: PostgresPool | undefined;
  /** Default: `webhooks`. */
  schema?: string | undefined;
  /** With `false`, the store runs no DDL at boot and only checks that the schema is up to date. Default: `true`. */
  migrate?: boolean | undefined;
}

class SchemaOptionsDto {
  @ValidateWith(
    (value) => isIdentifier(value) && Buffer.byteLength(value) <= 63,
    'must be a name of 1 to 63 bytes',
  )
  schema: string = 'webhooks';
}

class MigrationSqlDto extends SchemaOptionsDto {
  @IsIntInRange(0, FORMAT_VERSION) fromVersion: number = 0;
}

class PostgresStoreOptionsDto extends SchemaOptionsDto {
  @IsOptionalNonNull()
  @ValidateWith(
    (value) => typeof value === 'string' && /^(?:postgres(?:ql)?:\/\/|socket:|\/)/i.test(value),
    'must be a postgres:// URL',
  )
  connectionString?: string;
  @IsOptionalNonNull()
  @ValidateWith(
    (value) => typeof (value as PostgresPool | null)?.totalCount === 'number',
    'must be a pg.Pool',
  )
  pool?: pg.Pool;
  @IsBoolean() migrate: boolean = true;
}

/** @internal An open schema. Excluded from the published types, which would otherwise depend on `@types/pg`. */
export interface PostgresBackend extends Backend {
  readonly db: PostgresConnection;
  readonly schema: PostgresSchema;
}

const connectors = new WeakMap<WebhookStore, (migrate?: boolean) => Promise<PostgresBackend>>();
const trimString = (value: unknown): unknown => (typeof value === 'string' ? value.trim() : value);

function parseStoreOptions(options: PostgresStoreOptions): PostgresStoreOptionsDto {
  const dto = parseDto(PostgresStoreOptionsDto, options, 'postgresStore', {
    connectionString: trimString,
    schema: trimString,
  });
  if (!dto.connectionString === !dto.pool) {
    throw createInvalidInputError(
      `postgresStore needs either connectionString or pool, and has ${dto.pool ? 'both' : 'neither'}.`,
    );
  }
  return dto;
}

/** Creates a store in a schema of PostgreSQL 15 or later. Processes on several machines can share it. */
export function postgresStore(options: PostgresStoreOptions): WebhookStore {
  const dto = parseStoreOptions(options);
  const open = (migrate = dto.migrate): Promise<PostgresBackend> => openBackend(dto, migrate);
  const store = new WebhookStore('postgres', ({ mustExist }) => open(dto.migrate && !mustExist));
  connectors.set(store, open);
  return store;
}

/** @internal */
export function getConnector(
  store: unknown,
  subject: string,
): (migrate?: boolean) => Promise<PostgresBackend> {
  const connector = connectors.get(store as WebhookStore);
  if (!connector) throw createInvalidInputError(`${subject} must be what postgresStore() returns.`);
  return connector;
}

/** Creates or upgrades the schema. Call it from a deployment step whose role has the privileges to run DDL. */
export async function migrate(target: PostgresStoreOptions | WebhookStore): Promise<void> {
  const connector = getConnector(
    target instanceof WebhookStore ? target : postgresStore(target),
    'The store to migrate',
  );
  await (await connector(true)).close();
}

/** @internal Resolves with 0 if the schema has no webhook tables. It changes nothing. */
export async function readPostgresFormatVersion(options: PostgresStoreOptions): Promise<number> {
  const { connectionString, pool: applicationPool, schema } = parseStoreOptions(options);
  const pool = new ConnectionPool(applicationPool ?? connectionString!);
  try {
    return await readFormatVersion(
      new PostgresConnection(pool, createPostgresSchema(schema), CONNECTION_MODES.management),
    );
  } catch (error) {
    throw createSchemaError(schema, error);
  } finally {
    await pool.close();
  }
}

function createSchemaError(schemaName: string, cause: unknown): WebhookError {
  return new WebhookError(
    'store_unavailable',
    `The webhook store cannot use the schema ${JSON.stringify(schemaName)}: ${getErrorMessage(cause)}.`,
  );
}

/** The options of `migrationSql`. */
export interface MigrationSqlOptions {
  /** Default: `webhooks`. */
  schema?: string | undefined;
  /** The store's format, from `select version from webhook_meta`. Default: 0, a database with no webhook tables. */
  fromVersion?: number | undefined;
}

/** The SQL that `migrate` runs on a store of format `fromVersion`, as one script. It fails on any other format. */
export function migrationSql(options: MigrationSqlOptions = {}): string {
  const { schema: schemaName, fromVersion } = parseDto(MigrationSqlDto, options, 'migrationSql', {
    schema: trimString,
    fromVersion: coerceInteger,
  });
  const schema = createPostgresSchema(schemaName);
  const versionCheck = `declare actual integer := (select version from ${schema.tables.meta.sql}); begin
  if actual is distinct from ${fromVersion} then
    raise 'This script is for fromVersion ${fromVersion}, but the webhook store has format %.', actual;
  end if;
end`;
  return [
    'begin',
    ...(fromVersion > 0 ? [`do ${pg.escapeLiteral(versionCheck).trim()}`] : []),
    ...listMigrationStatements(fromVersion, schema),
    'commit',
  ]
    .map((statement) => `${statement};\n`)
    .join('\n');
}

async function openBackend(
  { connectionString, pool: applicationPool, schema: schemaName }: PostgresStoreOptionsDto,
  mayMigrate: boolean,
): Promise<PostgresBackend> {
  const pool = new ConnectionPool(applicationPool ?? connectionString!);
  const schema = createPostgresSchema(schemaName);
  const db = new PostgresConnection(pool, schema, CONNECTION_MODES.management);
  const deliveryDb = new PostgresConnection(pool, schema, CONNECTION_MODES.delivery);
  const notify = (channel: string): Promise<unknown> =>
    deliveryDb.query(sql`select pg_notify(${channel}, '')`);
  let listener: NotificationListener | undefined;
  const close = async (): Promise<void> => {
    await listener?.close();
    await pool.close();
  };
  try {
    await assertServerSupported(db);
    await new PostgresConnection(pool, schema, CONNECTION_MODES.migration).transaction((tx) =>
      prepareSchema(tx, mayMigrate),
    );
  } catch (error) {
    await close();
    throw createSchemaError(schemaName, error);
  }
  const [callManagement, callDelivery] = [
    bindOperations(db),
    bindOperations(deliveryDb, { claimDeliveries: claimInOneRoundTrip }),
  ];
  return {
    db,
    schema,
    call: (name, args) => (getOperationKind(name) === 'delivery' ? callDelivery : callManagement)(name, args),
    bindTransaction: (transaction) => bindOperations(wrapApplicationTransaction(transaction, schema)),
    listen: (onNotification) =>
      void (listener ??= new NotificationListener(pool.clientConfig, notify, schema.channel, onNotification)),
    assertWritable: () => deliveryDb.assertWritable(),
    close,
  };
}

async function assertServerSupported(db: Database): Promise<void> {
  const [server] = await db.query<{ version: number; encoding: string }>(
    sql`select current_setting('server_version_num')::integer as version, current_setting('server_encoding') as encoding`,
  );
  if (server!.version < 150_000) throw new Error('the server is older than PostgreSQL 15');
  if (!['UTF8', 'SQL_ASCII'].includes(server!.encoding)) {
    throw new Error(
      `the database's encoding is ${server!.encoding}, which cannot represent every Unicode id. Use a UTF8 database`,
    );
  }
}

async function prepareSchema(tx: Database, mayMigrate: boolean): Promise<void> {
  // Waits for a migration that another process is running. It precedes the first read, whose table lock would deadlock
  // with that migration.
  await tx.dialect.acquireAdvisoryLock(tx, 'migrate');
  const version = await readFormatVersion(tx);
  if (version >= FORMAT_VERSION) return;
  if (mayMigrate) {
    // While DDL waits for a lock, every query on that table waits behind it.
    await tx.query(raw(`set local lock_timeout = ${QUERY_TIMEOUT_MS}`));
    return migrateDatabase(tx);
  }
  throw new Error(
    `${version === 0 ? 'it has no webhook tables' : `it has format ${version} of ${FORMAT_VERSION}`}, and this process may not migrate. Check its name, or run migrate() or the script from migrationSql(${version === 0 ? '' : `{ fromVersion: ${version} }`}) first`,
  );
}
