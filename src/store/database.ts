import { raw, type Sql } from 'sql-template-tag';

const TABLES = [
  'meta',
  'data_keys',
  'registrations',
  'events',
  'deliveries',
  'attempts',
  'idempotency_keys',
  'hourly_stats',
  'audit_log',
  'portal_links',
  'staged_calls',
  'staged_batches',
  'replays',
  'endpoint_health',
  'alerts',
] as const;

export type Table = (typeof TABLES)[number];
export type Tables = Readonly<Record<Table, Sql>>;

export function buildTableNames(qualifier: string): Tables {
  return Object.fromEntries(TABLES.map((table) => [table, raw(`${qualifier}webhook_${table}`)])) as Tables;
}

export type ValueType = 'text' | 'uuid' | 'integer' | 'bigint' | 'float8';
export type Columns<Item> = Readonly<
  Record<string, readonly [ValueType, (item: Item) => string | number | null | undefined]>
>;

export interface QueueQuota {
  readonly key: number;
  readonly count: number;
}

/** A connection, with the SQL fragments that differ between SQLite and PostgreSQL. Every operation takes one. */
export interface Database {
  readonly tables: Tables;
  readonly dialect: Dialect;
  query<Row = never>(statement: Sql): Promise<Row[]>;
  /** Inside a transaction, it runs `work` in that same transaction. */
  transaction<Result>(work: (tx: Database) => Promise<Result>): Promise<Result>;
  /**
   * Runs `steps` in order in one transaction, which on PostgreSQL is one round trip. Each step must therefore issue at
   * most one statement there, synchronously, and without a binary parameter.
   */
  runBatch<Results extends unknown[]>(steps: BatchSteps<Results>): Promise<Results>;
}

export type BatchSteps<Results extends unknown[]> = [
  ...{ [Index in keyof Results]: (tx: Database) => Promise<Results[Index]> },
];

/** Implements `runBatch` for a database that gains nothing from sending the statements together. */
export function runStepsSequentially<Results extends unknown[]>(
  db: Database,
  steps: BatchSteps<Results>,
): Promise<Results> {
  return db.transaction(async (tx) => {
    const results: unknown[] = [];
    for (const step of steps) results.push(await step(tx));
    return results as Results;
  });
}

export interface Dialect {
  /** The database's clock in Unix milliseconds, which every process shares. */
  readonly now: Sql;
  readonly types: Readonly<Record<'serialKey' | 'name' | 'uuid' | 'bytes' | 'clustered', string>>;
  /** The statements before and after the tables of format 1. */
  readonly setUp: { readonly before: readonly string[]; readonly after: readonly string[] };
  /** Lists the tables in the store's file or schema. */
  readonly tableNames: Sql;
  /** The number of rows that retention deletes at a time. On SQLite a batch blocks all other writes; on PostgreSQL it costs round trips. */
  readonly retentionBatchSize: number;

  /** Returns `items` as a table expression for a `from` clause. It needs an alias. */
  rows<Item>(items: readonly Item[], columns: Columns<Item>): Sql;
  /** Returns the operator and right-hand side of a membership test. */
  oneOf(values: readonly (string | number)[], type: ValueType): Sql;
  /** Like `oneOf`, for the result of a query, which is evaluated exactly once. */
  oneOfQuery(query: Sql): Sql;
  /** A row lock. SQLite has one writer and needs none. */
  lock(strength: 'update' | 'no key update' | 'key share', contention?: 'skip locked'): Sql;
  /** Forces an index on SQLite, whose planner has no statistics. It is empty on PostgreSQL. */
  indexHint(index: string): Sql;

  /** Runs `first`, which returns `column`, then `second` on those values, atomically. Resolves with the rows of `first`. */
  chainStatements<Row>(
    db: Database,
    first: Sql,
    column: string,
    second: (values: Sql) => Sql,
  ): Promise<Row[]>;
  /** Runs a query with a limit for each queue. */
  queryPerQueue<Row>(
    db: Database,
    queues: readonly QueueQuota[],
    query: (key: Sql, limit: Sql) => Sql,
  ): Promise<Row[]>;
  /** Acquires a named lock until the end of the transaction. */
  acquireAdvisoryLock(tx: Database, name: string): Promise<void>;
  /** Makes the rest of the transaction fail instead of waiting for a lock. */
  setLockTimeout(tx: Database): Promise<void>;
  /** Resolves with the first of `SEQUENCE_BLOCK_SIZE` numbers that are greater than all earlier ones. */
  reserveSequenceNumbers(db: Database): Promise<number>;
  /** Removes old versions of rows from SQLite's files. Resolves with `false` if the write-ahead log was in use. */
  discardOldPages(db: Database, isRetry: boolean): Promise<boolean>;
  /** Notifies the other processes, if the database supports that. */
  notifyWorkers(db: Database, sender: string): Promise<void>;
}

/** Greater than the number of deliveries in any one write. */
export const SEQUENCE_BLOCK_SIZE = 4096;

/** The number of rows in one batch of a bulk change. Other tenants' writes run between the batches. */
export const BULK_BATCH_SIZE = 500;

/** The largest value of a registration's `key` column. */
export const MAX_REGISTRATION_KEY = 2 ** 31 - 1;
