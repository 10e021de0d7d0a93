import sql, { empty, raw, type Sql } from 'sql-template-tag';
import {
  SEQUENCE_BLOCK_SIZE,
  type Columns,
  type Database,
  type Dialect,
  type QueueQuota,
} from '../database.js';
import { toFieldName } from '../record-mapping.js';

/** VACUUM blocks every write, and holds a copy of the file in memory. */
const MAX_VACUUM_BYTES = 256 * 2 ** 20;

function buildMembershipTest(values: readonly unknown[]): Sql {
  return sql`in (select value from json_each(${JSON.stringify(values)}))`;
}

const noop = (): Promise<void> => Promise.resolve();

export const sqliteDialect: Dialect = {
  now: raw(`cast(round(unixepoch('subsec') * 1000) as integer)`),
  types: {
    // `autoincrement` never reuses a key, so cached state of an erased registration cannot match a new one.
    serialKey: 'integer primary key autoincrement',
    name: 'text',
    uuid: 'text',
    bytes: 'blob',
    clustered: ' without rowid',
  },
  setUp: { before: [], after: [] },
  retentionBatchSize: 500,
  tableNames: sql`select name from sqlite_schema where type = 'table'`,

  rows<Item>(items: readonly Item[], columns: Columns<Item>): Sql {
    const readers = Object.values(columns).map(([, read]) => read);
    const names = Object.keys(columns).map((name, index) => `value ->> ${index} as ${name}`);
    const json = JSON.stringify(items.map((item) => readers.map((read) => read(item))));
    // The limit prevents subquery flattening, which would extract a value again for each reference to it.
    return sql`(select ${raw(names.join(', '))} from jsonb_each(${json}) limit -1 offset 0)`;
  },
  oneOf: buildMembershipTest,
  oneOfQuery: (query) => sql`in (${query})`,
  lock: () => empty,
  indexHint: (index) => raw(`indexed by ${index}`),

  chainStatements<Row>(
    db: Database,
    first: Sql,
    column: string,
    second: (values: Sql) => Sql,
  ): Promise<Row[]> {
    const fieldName = toFieldName(column);
    return db.transaction(async (tx) => {
      const rows = await tx.query<Row>(first);
      await tx.query(
        second(buildMembershipTest(rows.map((row) => (row as Record<string, unknown>)[fieldName]))),
      );
      return rows;
    });
  },

  async queryPerQueue<Row>(
    db: Database,
    queues: readonly QueueQuota[],
    query: (key: Sql, limit: Sql) => Sql,
  ): Promise<Row[]> {
    const rows: Row[][] = [];
    // Without the cast, a parameter in `limit` makes SQLite prepare the statement again on each execution.
    for (const { key, count } of queues)
      rows.push(await db.query<Row>(query(sql`${key}`, sql`cast(${count} as integer)`)));
    return rows.flat();
  },

  async reserveSequenceNumbers(db) {
    const [meta] = await db.query<{ lastSequenceNumber: number }>(
      sql`update ${db.tables.meta} set last_sequence_number = last_sequence_number + ${SEQUENCE_BLOCK_SIZE} returning last_sequence_number`,
    );
    return meta!.lastSequenceNumber;
  },
  async discardOldPages(db, isRetry) {
    const [file] = await db.query<{ size: number }>(
      sql`select page_count * page_size as size from pragma_page_count, pragma_page_size`,
    );
    // `secure_delete` does not overwrite the copy that a row leaves behind when it moves to another page.
    if (!isRetry && file!.size <= MAX_VACUUM_BYTES) await db.query(sql`vacuum`);
    const [result] = await db.query<{ busy: number }>(sql`pragma wal_checkpoint(truncate)`);
    return result!.busy === 0;
  },
  acquireAdvisoryLock: noop,
  setLockTimeout: noop,
  notifyWorkers: noop,
};
