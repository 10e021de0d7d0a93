import { waitUntil, type TestStore } from './app.js';

export async function countRows(store: TestStore, table: string, where = 'true'): Promise<number> {
  const [{ count }] = await store.query(`select count(*) as count from webhook_${table} where ${where}`);
  return Number(count);
}

export function waitForDeliveryCount(store: TestStore, where: string, count: number): Promise<void> {
  return waitUntil(async () => expect(await countRows(store, 'deliveries', where)).toBe(count));
}

/** Waits until a worker has moved `count` deliveries to the `held` phase, after which it cannot send them. */
export const waitUntilHeld = (store: TestStore, count: number) =>
  waitForDeliveryCount(store, `phase = 'held'`, count);

export const waitUntilNonePending = (store: TestStore) => waitForDeliveryCount(store, `state = 'pending'`, 0);

/** Returns the names of the tables that contain `text` in any column of any row. */
export async function listTablesContaining(store: TestStore, text: string): Promise<string[]> {
  const tables = await store.query(
    'path' in store.location
      ? `select name from sqlite_schema where type = 'table'`
      : `select tablename as name from pg_tables where schemaname = current_schema()`,
  );
  const containsText = (value: unknown) =>
    (ArrayBuffer.isView(value) ? Buffer.from(value as Uint8Array).toString() : String(value)).includes(text);
  const tableNames: string[] = [];
  for (const { name } of tables) {
    if ((await store.query(`select * from ${name}`)).flatMap(Object.values).some(containsText))
      tableNames.push(name);
  }
  return tableNames.sort();
}
