import sql, { join, raw } from 'sql-template-tag';
import { takeWithinBytes } from '../../util/take-within-bytes.js';
import { BULK_BATCH_SIZE, type Database } from '../database.js';
import type { AnyRow } from '../encryption-types.js';
import { toFieldName } from '../record-mapping.js';
import { andAll, type Condition } from './clauses.js';
import { PRIMARY_KEYS } from './purge.js';

export type CopiedTable = keyof typeof PRIMARY_KEYS;

/** The value of `copied_from` while a copy is in progress. */
export const UNFINISHED_COPY = 'unfinished';

const MAX_PAGE_BYTES = 8 * 2 ** 20;
/** The size expression of each table whose rows can be large. */
const LARGE_ROW_SIZES: Partial<Record<CopiedTable, string>> = {
  events: 'length(data) + coalesce(length(bodies), 0)',
  staged_batches: 'length(data)',
};

export async function countRows(db: Database, table: CopiedTable): Promise<number> {
  const [row] = await db.query<{ count: number }>(sql`select count(*) as count from ${db.tables[table]}`);
  return row!.count;
}

export function getPrimaryKey(table: CopiedTable, row: AnyRow): unknown[] {
  return PRIMARY_KEYS[table].split(', ').map((column) => row[toFieldName(column)]);
}

/** The next rows of a table in key order. `after` is the key of the last one read. */
export async function exportRows(
  db: Database,
  table: CopiedTable,
  after: unknown[] | undefined,
  condition: Condition = false,
): Promise<AnyRow[]> {
  const key = raw(PRIMARY_KEYS[table]);
  const orderedSource = sql`from ${db.tables[table]} where ${andAll(after !== undefined && sql`(${key}) > (${join(after)})`, condition)} order by ${key}`;
  const rowSize = LARGE_ROW_SIZES[table];
  const sizes =
    rowSize &&
    (await db.query<{ size: number }>(
      sql`select ${raw(rowSize)} as size ${orderedSource} limit ${BULK_BATCH_SIZE}`,
    ));
  return db.query(
    sql`select * ${orderedSource} limit ${sizes ? takeWithinBytes(sizes, MAX_PAGE_BYTES).length : BULK_BATCH_SIZE}`,
  );
}

/** The fingerprint of the store that this one was copied from, `UNFINISHED_COPY`, or `null`. */
export async function readCopySource(db: Database): Promise<string | null> {
  const [meta] = await db.query<{ copiedFrom: string | null }>(
    sql`select copied_from from ${db.tables.meta}`,
  );
  return meta!.copiedFrom;
}
