import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { setTimeout as sleep } from 'node:timers/promises';
import type { INestApplicationContext, LoggerService, ModuleMetadata } from '@nestjs/common';
import { Test, type TestingModuleBuilder } from '@nestjs/testing';
import {
  sqliteStore,
  WebhookDelivery,
  WebhookHistory,
  WebhookManager,
  WebhookModule,
  type WebhookModuleOptions,
  type WebhookStore,
} from '../../src/index.js';
import { postgresStore } from '../../src/postgres.js';
import { ca } from './certificates.js';
import {
  ownPostgresAvailable,
  postgresAvailable,
  queryOnce,
  startPostgres,
  type PostgresOptions,
  type PostgresServer,
} from './postgres-server.js';
import { startReceiver, type Receiver, type ReceiverOptions } from './receiver.js';

export const acme = { tenantId: 'acme' };
export const globex = { tenantId: 'globex' };
export const LOOPBACK_EGRESS = { allow: ['localhost', '127.0.0.1', '::1'], allowHttp: true, ca };
export const QUICK_RETRIES = { maxAttempts: 3, baseDelayMs: 10, maxDelayMs: 40 };

export const generateEncryptionKey = () => randomBytes(32).toString('base64');

const cleanups: (() => unknown)[] = [];
afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

/** Registers `cleanup` to run after the current test. Cleanups run in reverse order of registration. */
export function registerCleanup(cleanup: () => unknown): void {
  cleanups.push(cleanup);
}

export function createTempDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), 'webhooks-test-'));
  registerCleanup(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

export async function createReceiver(options?: ReceiverOptions): Promise<Receiver> {
  const receiver = await startReceiver(options);
  registerCleanup(() => receiver.close());
  return receiver;
}

type SqliteFile = { path: string };
type PostgresSchema = { connectionString: string; schema: string };

/** An empty store. Creating a second application with its `options` simulates a restart or a second replica. */
export interface TestStore<Location = SqliteFile | PostgresSchema> {
  readonly options: { store: WebhookStore; encryptionKeys?: readonly string[] };
  /** The store's location as JSON data, for a child process. */
  readonly location: Location;
  /** Runs SQL on a separate connection. Table names need no schema prefix: `webhook_deliveries`. */
  query(text: string): Promise<any[]>;
}

export function createSqliteStore(directory = createTempDirectory()): TestStore<SqliteFile> {
  const location = { path: join(directory, 'webhooks.db') };
  return {
    location,
    options: { store: sqliteStore(location) },
    async query(text) {
      const sqlite = new DatabaseSync(location.path, { timeout: 10_000 });
      try {
        return sqlite
          .prepare(text)
          .all()
          .map((row) => ({ ...row }));
      } finally {
        sqlite.close();
      }
    },
  };
}

export function createPostgresStore(connectionString: string): TestStore<PostgresSchema> {
  const location = { connectionString, schema: `test_${randomBytes(6).toString('hex')}` };
  const schemaUrl = new URL(connectionString);
  schemaUrl.searchParams.set('options', `--search_path=${location.schema}`);
  return {
    location,
    options: { store: postgresStore(location), encryptionKeys: [generateEncryptionKey()] },
    query: (text) => queryOnce(schemaUrl.href, text),
  };
}

/** Declares the same tests for SQLite and for PostgreSQL. The latter are skipped if it is not installed. */
export function describeEachStore(
  title: string,
  declareTests: (createStore: () => TestStore, kind: string) => void,
): void {
  describe(`${title}, on SQLite`, () => declareTests(createSqliteStore, 'sqlite'));
  describePostgres(`${title}, on PostgreSQL`, (url) =>
    declareTests(() => createPostgresStore(url()), 'postgres'),
  );
}

/** Declares tests that share one PostgreSQL database. They are skipped if PostgreSQL is not installed. */
export function describePostgres(
  title: string,
  declareTests: (url: () => string) => void,
  options: PostgresOptions = {},
): void {
  ((options.own ? ownPostgresAvailable : postgresAvailable) ? describe : describe.skip)(title, () => {
    let server: PostgresServer;
    beforeAll(async () => void (server = await startPostgres({ fsync: false, ...options })), 120_000);
    afterAll(() => server?.stop());
    declareTests(() => server.url);
  });
}

export interface TestApp {
  readonly app: INestApplicationContext;
  readonly manager: WebhookManager;
  readonly delivery: WebhookDelivery;
  readonly history: WebhookHistory;
  /** The messages passed to Nest's logger at level `warn` or above. */
  readonly logs: string[];
  /** Closes the application. It is also called after the test. */
  close(this: void): Promise<void>;
}

/** Starts the module with loopback egress and short retry delays. Default store: a new SQLite file. */
export async function createTestApp(
  options: WebhookModuleOptions = {},
  metadata: ModuleMetadata = {},
  override = (builder: TestingModuleBuilder) => builder,
): Promise<TestApp> {
  const store = 'store' in options ? {} : createSqliteStore().options;
  const webhooks = WebhookModule.forRoot({
    egress: LOOPBACK_EGRESS,
    retryPolicy: QUICK_RETRIES,
    ...store,
    ...options,
  });
  const logs: string[] = [];
  const recordLog = (...parts: unknown[]) => void logs.push(parts.map(String).join(' '));
  const logger: LoggerService = { log: () => undefined, warn: recordLog, error: recordLog, fatal: recordLog };
  const builder = Test.createTestingModule({ ...metadata, imports: [webhooks, ...(metadata.imports ?? [])] });
  const app = await override(builder).setLogger(logger).compile();
  let closePromise: Promise<void> | undefined;
  const close = () => (closePromise ??= app.close());
  await app.init();
  registerCleanup(close);
  return {
    app,
    logs,
    close,
    manager: app.get(WebhookManager),
    delivery: app.get(WebhookDelivery),
    history: app.get(WebhookHistory),
  };
}

/** Calls `check` until it does not throw, and returns its result. Rethrows its error after `timeoutMs`. */
export async function waitUntil<Result>(
  check: () => Result | Promise<Result>,
  timeoutMs = 20_000,
): Promise<Result> {
  for (const deadline = Date.now() + timeoutMs; ; await sleep(10)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export function createJobEvent(fields: object = {}) {
  return { type: 'job.completed', jobId: 'job-1', data: { pages: 12 }, ...fields };
}
