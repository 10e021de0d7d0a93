import sql, { join, raw, type Sql } from 'sql-template-tag';
import { getFirstUuidAt, getUuidTime, isUuid } from '../../model/uuid.js';
import type { Columns, Database, ValueType } from '../database.js';
import type { AnyRow, EncryptedTable, RowReplacement } from '../encryption-types.js';
import { ENVELOPE_MARKER, TEXT_PREFIX } from '../encryption/envelope.js';
import { toColumnName, toFieldName } from '../record-mapping.js';
import { andAll } from './clauses.js';
import { exportRows, getPrimaryKey } from './copy.js';
import { PRIMARY_KEYS } from './purge.js';

/** One call examines at most this many rows, however few of them match. */
const SCAN_WINDOW_SIZE = 2000;
/** Format 1 generated the ids of an event and of its deliveries in one synchronous step. */
const ID_TIME_TOLERANCE_MS = 100;

/** Returns a condition that is false for most rows that need no change. The caller checks the others. */
function buildCandidateCondition({ dialect }: Database, table: EncryptedTable, currentKeyId: string): Sql {
  const isPlaintext = (column: string): Sql =>
    sql`(${raw(column)} <> '' and substr(${raw(column)}, 1, ${raw(String(TEXT_PREFIX.length))}) <> ${TEXT_PREFIX})`;
  const conditions: Partial<Record<EncryptedTable, Sql>> = {
    data_keys: sql`encryption_key_id <> ${currentKeyId}`,
    registrations: sql`data_key_id is null`,
    events: sql`substr(data, 1, 1) <> cast(${Buffer.of(ENVELOPE_MARKER)} as ${raw(dialect.types.bytes)})`,
    deliveries: sql`(${isPlaintext('last_error')} or ${isPlaintext('dead_error')})`,
    attempts: sql`(${isPlaintext('error')} or ${isPlaintext('response')})`,
  };
  return conditions[table] ?? sql`true`;
}

/** Reads the next rows that may need encryption. `position` is the next call's `after`, or `undefined` at the end. */
export async function listRowsToEncrypt(
  db: Database,
  table: EncryptedTable,
  after: unknown[] | undefined,
  currentKeyId: string,
): Promise<{ rows: AnyRow[]; position: unknown[] | undefined }> {
  const key = raw(PRIMARY_KEYS[table]);
  const [windowEnd] = await db.query<AnyRow>(sql`
    select ${key} from ${db.tables[table]} where ${andAll(after !== undefined && sql`(${key}) > (${join(after)})`)}
    order by ${key} limit 1 offset ${SCAN_WINDOW_SIZE - 1}`);
  const rows = await exportRows(
    db,
    table,
    after,
    andAll(
      windowEnd !== undefined && sql`(${key}) <= (${join(getPrimaryKey(table, windowEnd))})`,
      buildCandidateCondition(db, table, currentKeyId),
    ),
  );
  const lastRow = rows.at(-1) ?? windowEnd;
  return { rows, position: lastRow && getPrimaryKey(table, lastRow) };
}

export function readDeliveryTenants(
  db: Database,
  ids: readonly string[],
): Promise<{ id: string; tenantId: string }[]> {
  return db.query(
    sql`select id, tenant_id from ${db.tables.deliveries} where id ${db.dialect.oneOf(ids, 'uuid')}`,
  );
}

/** For events of format 1, which stored the tenant only in their deliveries. `ids` must be in ascending order. */
export async function readEventTenants(
  db: Database,
  ids: readonly string[],
): Promise<{ id: string; tenantId: string }[]> {
  // The cast prevents a full scan of the job index, whose last column is `event_id`.
  const readTenants = (
    eventIds: readonly string[],
    range: Sql,
  ): Promise<{ id: string; tenantId: string }[]> =>
    db.query(sql`
      select distinct event_id as id, tenant_id from ${db.tables.deliveries} d
      where ${range} and cast(event_id as text) ${db.dialect.oneOf(eventIds, 'text')}`);
  const low = getFirstUuidAt(Math.max(getUuidTime(ids[0]!).getTime() - ID_TIME_TOLERANCE_MS, 0));
  const high = getFirstUuidAt(getUuidTime(ids.at(-1)!).getTime() + ID_TIME_TOLERANCE_MS);
  const rows = await readTenants(ids, sql`d.id >= ${low} and d.id < ${high}`);
  const remainingIds = [...new Set(ids).difference(new Set(rows.map(({ id }) => id)))];
  // A retried write kept the ids of its deliveries, and generated a later one for its event.
  return remainingIds.length === 0 ? rows : [...rows, ...(await readTenants(remainingIds, sql`true`))];
}

/** Skips a row that is locked, or that no longer equals `previous`. Resolves with the number of rows written. */
export function replaceRows(
  db: Database,
  table: EncryptedTable,
  replacements: readonly RowReplacement[],
): Promise<number> {
  const { tables, dialect } = db;
  const keyColumn = PRIMARY_KEYS[table].split(', ')[0]!;
  const keyField = toFieldName(keyColumn);
  const keys = replacements.map(({ previous }) => previous[keyField] as string | number);
  return db.transaction(async (tx) => {
    // Waiting for a lock could deadlock with the completion of attempts, which locks deliveries in another order.
    const lockedRows = await tx.query<AnyRow>(sql`
      select ${raw(keyColumn)} from ${tables[table]} where ${raw(keyColumn)} ${dialect.oneOf(keys, getKeyType(keys[0]))}
      ${dialect.lock('no key update', 'skip locked')}`);
    const lockedKeys = new Set(lockedRows.map((row) => row[keyField]));
    const writable = replacements.filter(({ previous }) => lockedKeys.has(previous[keyField]));
    return writable.length === 0 ? 0 : (await tx.query(buildReplacement(db, table, writable))).length;
  });
}

function getKeyType(value: unknown): ValueType {
  return typeof value === 'number' ? 'integer' : isUuid(value) ? 'uuid' : 'text';
}

function buildReplacement(db: Database, table: EncryptedTable, items: readonly RowReplacement[]): Sql {
  const keyColumns = PRIMARY_KEYS[table].split(', ');
  const columns: Record<string, Columns<RowReplacement>[string]> = {};
  /** Adds the values to `columns`, and returns the expression that reads them. */
  const addValues = (side: keyof RowReplacement, field: string): Sql => {
    const name = `${side}_${toColumnName(field)}`;
    const values = items.map((item) => item[side][field] ?? null);
    const sample = values.find((value) => value !== null);
    if (sample === undefined) return sql`null`;
    if (!ArrayBuffer.isView(sample)) {
      const isTextValue = typeof sample === 'string' && !keyColumns.includes(toColumnName(field));
      columns[name] = [
        isTextValue ? 'text' : getKeyType(sample),
        (item) => item[side][field] as string | number,
      ];
      return raw(name);
    }
    // As in `insertEvents`, all rows share one binary parameter.
    const readBytes = (item: RowReplacement): Uint8Array | null => item[side][field] as Uint8Array | null;
    const starts = new Map<RowReplacement, number>();
    items.reduce((start, item) => (starts.set(item, start), start + (readBytes(item)?.length ?? 0)), 1);
    columns[`start_of_${name}`] = ['integer', (item) => starts.get(item)];
    columns[`size_of_${name}`] = ['integer', (item) => readBytes(item)?.length];
    const bytes = Buffer.concat(values.filter((value) => value !== null) as Uint8Array[]);
    return sql`substr(cast(${bytes} as ${raw(db.dialect.types.bytes)}), start_of_${raw(name)}, size_of_${raw(name)})`;
  };
  const assignments = Object.keys(items[0]!.changes).map(
    (field) => sql`${raw(toColumnName(field))} = ${addValues('changes', field)}`,
  );
  const conditions = Object.keys(items[0]!.previous).map((field) => {
    const column = toColumnName(field);
    return sql`${raw(column)} ${raw(keyColumns.includes(column) ? '=' : 'is not distinct from')} ${addValues('previous', field)}`;
  });
  return sql`
    update ${db.tables[table]} set ${join(assignments)} from ${db.dialect.rows(items, columns)} r
    where ${andAll(...conditions)} returning 1`;
}

export function discardOldPages(db: Database, isRetry = false): Promise<boolean> {
  return db.dialect.discardOldPages(db, isRetry);
}
