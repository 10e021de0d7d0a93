import sql, { raw, type Sql } from 'sql-template-tag';
import type { Database } from '../database.js';
import type { NewPhase, ReadyPhase } from './phases.js';

/** When more rows are due than one poll promotes, each tenant also gets this many, so that one tenant cannot delay another. */
const MAX_PROMOTED_ROWS_PER_TENANT = 25;
const MAX_WAITING_QUEUES_PER_POLL = 2000;

/** Resolves with a few due rows of `phase` for each tenant of one page of queues, and with the next page's `afterKey`. */
export async function findDueRowsOfEachTenant(
  db: Database,
  phase: 'waiting' | 'scheduled',
  afterKey: number,
): Promise<[{ id: string }[], number]> {
  const { tables, dialect } = db;
  const selectDue = (column: Sql, key: Sql, limit: Sql): Sql => sql`
    select ${column} from ${tables.deliveries} ${dialect.indexHint('webhook_deliveries_queue')}
    where phase = '${raw(phase)}' and registration_key = ${key} and due_at <= ${dialect.now} order by due_at, id limit ${limit}`;
  const queues = await db.query<{ key: number; tenantId: string; dueAt: number | null }>(sql`
    with recursive ${buildSkipScan(db, phase, afterKey, MAX_WAITING_QUEUES_PER_POLL)}
    select key, (select tenant_id from ${tables.registrations} r where r.key = q.key) as tenant_id,
      (${selectDue(sql`due_at`, sql`q.key`, sql`1`)}) as due_at
    from ${raw(phase)}_queues q where key is not null order by key`);
  const dueQueues = queues
    .filter(({ dueAt }) => dueAt !== null)
    .sort((first, second) => first.dueAt! - second.dueAt!);
  const quotas = [...Map.groupBy(dueQueues, ({ tenantId }) => tenantId).values()].flatMap((tenantQueues) => {
    const count = Math.ceil(MAX_PROMOTED_ROWS_PER_TENANT / tenantQueues.length);
    return tenantQueues.slice(0, MAX_PROMOTED_ROWS_PER_TENANT).map(({ key }) => ({ key, count }));
  });
  const rows =
    quotas.length === 0
      ? []
      : await dialect.queryPerQueue<{ id: string }>(db, quotas, (key, limit) =>
          selectDue(sql`id`, key, limit),
        );
  return [rows, queues.length === MAX_WAITING_QUEUES_PER_POLL ? queues.at(-1)!.key : 0];
}

/** Defines `<phase>_queues`. A skip scan reads one index entry for each queue, so the length of a backlog does not matter. */
export function buildSkipScan(
  { tables, dialect }: Database,
  phase: ReadyPhase | NewPhase | 'waiting' | 'scheduled',
  afterKey: number,
  limit: number,
): Sql {
  const name = raw(`${phase}_queues`);
  const selectNextKey = (after: Sql): Sql => sql`(
    select registration_key from ${tables.deliveries} ${dialect.indexHint('webhook_deliveries_queue')}
    where phase = '${raw(phase)}' and registration_key > ${after} order by registration_key limit 1)`;
  return sql`${name} (key, n) as (
    select ${selectNextKey(sql`${afterKey}`)}, 1
    union all select ${selectNextKey(sql`${name}.key`)}, n + 1 from ${name} where key is not null and n < ${raw(String(limit))})`;
}
