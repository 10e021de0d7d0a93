// This file depends on the tables in src/store/migrations. Columns that it does not name are copied unchanged.
import type { Database } from './database.ts';

const HOUR_MS = 3_600_000;

/** Copies the stored deliveries, with their events and attempts, until there are `total` deliveries. */
export async function replicateDeliveries(db: Database, total: number, spreadOverMs: number): Promise<void> {
  await db.query(`
    create temporary table originals as
    select id as original_id, event_id as original_event, row_number() over (order by id) as row_index
    from webhook_deliveries`);
  const originalCount = (await db.query('select row_index from originals')).length;
  const serial = `((copy - 1) * ${originalCount} + row_index)`;
  const timestamp = `(${Date.now() - spreadOverMs} + ${serial} * ${spreadOverMs} / ${total})`;
  const deliveryId = db.buildUuidSql(timestamp, 1, serial);
  const eventId = db.buildUuidSql(timestamp, 2, serial);
  const replaceTimestamp = (column: string): string => `${timestamp} + 0 * t.${column}`; // NULL stays NULL.
  const copyTable = async (
    table: string,
    joinCondition: string,
    changes: Record<string, string>,
  ): Promise<void> => {
    await db.query(`
      create temporary table original_${table} as select * from originals, webhook_${table} where ${joinCondition} order by row_index`);
    await insertCopies(
      db,
      `webhook_${table}`,
      `${db.buildSeriesSql(Math.ceil(total / originalCount) - 1)} c cross join original_${table} t where ${serial} <= ${total - originalCount}`,
      changes,
    );
  };

  await copyTable('events', 'id = original_event', { id: eventId, occurred_at: timestamp });
  await copyTable('attempts', 'delivery_id = original_id', {
    delivery_id: deliveryId,
    started_at: timestamp,
  });
  await copyTable('deliveries', 'id = original_id', {
    id: deliveryId,
    event_id: eventId,
    job_id: `t.job_id || '-' || copy`,
    queued_at: timestamp,
    due_at: replaceTimestamp('due_at'),
    closed_at: replaceTimestamp('closed_at'),
    failed_at: replaceTimestamp('failed_at'),
  });
  // A schema change could make the copy insert too few rows, which would inflate the results.
  const [stored] = await db.query<{ count: number | string }>(
    'select count(*) as count from webhook_deliveries',
  );
  if (Number(stored!.count) !== total)
    throw new Error(`Seeded ${stored!.count} deliveries; expected ${total}.`);
  // A baseline build may still use store format 1, in which the statistics table has a different name.
  const [meta] = await db.query<{ version: number | string }>('select version from webhook_meta');
  const statsTable = Number(meta!.version) === 1 ? 'webhook_tallies' : 'webhook_hourly_stats';
  // Fill one day of hourly statistics. The original rows may span two hours; only the later hour is copied.
  await insertCopies(
    db,
    statsTable,
    `${db.buildSeriesSql(22)} c cross join ${statsTable} t where hour = (select max(hour) from ${statsTable})`,
    { hour: `hour - (copy + 1) * ${HOUR_MS}` },
  );
}

export async function insertCopies(
  db: Database,
  table: string,
  source: string,
  changes: Record<string, string>,
): Promise<void> {
  const [sample] = await db.query<object>(`select * from ${table} limit 1`);
  if (!sample) return;
  const values = Object.keys(sample).map((column) => changes[column] ?? `t.${column}`);
  // Rebuilding the indexes after the insert is several times faster than updating them for each row.
  const indexes = await db.listIndexes(table);
  for (const { name } of indexes) await db.query(`drop index ${name}`);
  await db.query(`insert into ${table} select ${values.join(', ')} from ${source}`);
  for (const { definition } of indexes) await db.query(definition);
}
