import { statSync } from 'node:fs';
import { DatabaseSync } from 'node:sqlite';
import type { RunConfig } from '../harness/benchmark-run.ts';
import { usesSqlite } from '../harness/implementations.ts';
import { DEFAULT_STORE_NAME, getSqlitePath } from '../senders/product.ts';

/** Direct SQL access to a store, for seeding data that would take minutes to write through the public API. */
export interface Database extends AsyncDisposable {
  query<Row>(sql: string): Promise<Row[]>;
  /** Returns a table expression whose column `copy` ranges from 1 to `count`. */
  buildSeriesSql(count: number): string;
  /** Returns an expression for a UUIDv7 with timestamp `ms`. `kindDigit` and `serial` make it unique. */
  buildUuidSql(ms: string, kindDigit: number, serial: string): string;
  /** Returns the indexes of `table` that do not back a constraint. */
  listIndexes(table: string): Promise<{ name: string; definition: string }[]>;
  /** Puts the store in its steady state: WAL mode on SQLite; vacuumed, analyzed and checkpointed on PostgreSQL. */
  finalizeSeed(): Promise<unknown>;
}

export async function openDatabase(config: RunConfig, storeName: string): Promise<Database> {
  return usesSqlite(config.implementation)
    ? openSqlite(getSqlitePath(config, storeName))
    : openPostgres(config.url, storeName);
}

/** Runs one statement on the default store. Unlike `openDatabase`, it may be used while the product is running. */
export async function queryLiveStore<Row>(config: RunConfig, sql: string): Promise<Row[]> {
  if (usesSqlite(config.implementation)) {
    using db = new DatabaseSync(getSqlitePath(config, DEFAULT_STORE_NAME), { timeout: 10_000 });
    return db.prepare(sql).all() as Row[];
  }
  await using db = await openPostgres(config.url, DEFAULT_STORE_NAME);
  return await db.query<Row>(sql);
}

/** Returns the store's size on disk. It includes the write-ahead log on SQLite, but not on PostgreSQL. */
export async function getStoreBytes(config: RunConfig, storeName: string): Promise<number> {
  if (usesSqlite(config.implementation)) {
    const path = getSqlitePath(config, storeName);
    return statSync(path).size + statSync(`${path}-wal`).size;
  }
  await using db = await openPostgres(config.url, storeName);
  const [size] = await db.query<{ bytes: string }>(
    'select sum(pg_total_relation_size(relid)) as bytes from pg_stat_user_tables',
  );
  return Number(size!.bytes);
}

function openSqlite(path: string): Database {
  const db = new DatabaseSync(path);
  db.exec('pragma journal_mode = off; pragma cache_size = -500000; pragma temp_store = memory');
  const query = async <Row>(sql: string): Promise<Row[]> => db.prepare(sql).all() as Row[];
  return {
    query,
    buildSeriesSql: (count) =>
      `(with recursive c (copy) as (select 1 union all select copy + 1 from c limit ${count}) select copy from c)`,
    buildUuidSql: (ms, kindDigit, serial) =>
      `printf('%08x-%04x-7000-800${kindDigit}-%012x', (${ms}) >> 16, (${ms}) & 65535, ${serial})`,
    listIndexes: (table) =>
      query(
        `select name, sql as definition from sqlite_schema where type = 'index' and tbl_name = '${table}' and sql is not null`,
      ),
    // Skip ANALYZE: the product never runs it on SQLite, and it would change the query plans.
    finalizeSeed: () => query('pragma journal_mode = wal'),
    [Symbol.asyncDispose]: async () => db.close(),
  };
}

async function openPostgres(url: string, schema: string): Promise<Database> {
  const { Client } = await import('pg');
  const client = new Client(url);
  await client.connect();
  await client.query(`set search_path = ${schema}; set maintenance_work_mem = '256MB'`);
  const query = async <Row>(sql: string): Promise<Row[]> => (await client.query(sql)).rows as Row[];
  return {
    query,
    buildSeriesSql: (count) => `(select generate_series(1::bigint, ${count}) as copy)`,
    buildUuidSql: (ms, kindDigit, serial) =>
      `(lpad(to_hex(${ms}), 12, '0') || '7000800${kindDigit}' || lpad(to_hex(${serial}), 12, '0'))::uuid`,
    listIndexes: (table) =>
      query(`
        select indexrelid::regclass::text as name, pg_get_indexdef(indexrelid) as definition
        from pg_index where indrelid = '${table}'::regclass and not indisunique`),
    finalizeSeed: () => query('vacuum analyze').then(() => query('checkpoint')),
    [Symbol.asyncDispose]: () => client.end(),
  };
}
