import sql, { raw, type Sql } from 'sql-template-tag';
import { MAX_REGISTRATION_KEY, type Database } from '../database.js';
import type { LeaseLookup, LeaseRecord, PullQueue } from '../pull-types.js';
import type { StoredEndpoint } from '../types.js';
import { preventIndexUse } from './pending-batches.js';
import { buildSkipScan } from './queue-scan.js';
import { ENDPOINT_COLUMNS } from './registrations.js';

/** For up to this many queues, reading each is cheaper than an additional query. */
const MAX_UNFILTERED_QUEUES = 32;

export function findPullQueues(db: Database, tokenDigests: string[]): Promise<PullQueue[]> {
  return db.query(sql`
    select key, tenant_id, pull_token_digest from ${db.tables.registrations}
    where pull_token_digest ${db.dialect.oneOf(tokenDigests, 'text')} and pull_token_digest is not null and active + 0 = 1`);
}

/** Selects the keys of the pull queues with a backlog: at most `limit` for each of the two phases. */
function buildBacklogKeysQuery(db: Database, limit: number): Sql {
  return sql`
    with recursive ${buildSkipScan(db, 'pull_ready', 0, limit)}, ${buildSkipScan(db, 'pull_new', 0, limit)}
    select key from pull_ready_queues where key is not null union all select key from pull_new_queues where key is not null`;
}

/**
 * Resolves with those of `keys` from which a claim may lease a delivery. Its cost follows the smaller of two numbers:
 * the queues in `keys`, and the pull queues with a backlog.
 */
export async function listLeasableQueueKeys(db: Database, keys: number[]): Promise<number[]> {
  const { tables, dialect } = db;
  let candidateKeys = keys;
  if (keys.length > MAX_UNFILTERED_QUEUES) {
    // The limit is part of the statement's text, so it is rounded to keep the number of prepared statements small.
    const limit = 2 ** Math.floor(Math.log2(keys.length));
    const rows = await db.query<{ key: number }>(buildBacklogKeysQuery(db, limit));
    const backlogKeys = new Set(rows.map(({ key }) => key));
    if (rows.length < limit) candidateKeys = keys.filter((key) => backlogKeys.has(key));
  }
  if (candidateKeys.length === 0) return [];
  const selectFirst = (phase: string): Sql => sql`(
    select 1 from ${tables.deliveries} ${dialect.indexHint('webhook_deliveries_queue')}
    where phase = '${raw(phase)}' and registration_key = r.key order by due_at limit 1)`;
  const rows = await db.query<{ key: number }>(sql`
    select key from ${tables.registrations} r where key ${dialect.oneOf(candidateKeys, 'integer')}
      and (pause_reason is null or (pause_reason = 'failing' and coalesce(next_check_at, 0) <= ${dialect.now}))
      and coalesce(${selectFirst('pull_ready')}, ${selectFirst('pull_new')}) = 1`);
  return rows.map(({ key }) => key);
}

/** Resolves with those of `ids` whose lease has no stored result, and with their registrations. */
export async function findLeases(db: Database, ids: readonly string[]): Promise<LeaseLookup> {
  const { tables, dialect } = db;
  const leases = await db.query<LeaseRecord>(sql`
    select id, registration_key, generation, event_type, job_id, ordering_key, attempts, total_attempt_count, claim_token,
      sequence_number, leased_at, lease_expires_at, ${dialect.now} as now,
      (select trace from ${tables.events} e where e.id = d.event_id) as trace
    from ${tables.deliveries} d
    where id ${dialect.oneOf(ids, 'uuid')} and ${preventIndexUse(sql`phase = 'claimed' and is_pull = 1`)} order by id`);
  if (leases.length === 0) return { leases, endpoints: [] };
  const keys = [...new Set(leases.map(({ registrationKey }) => registrationKey))];
  const endpoints = await db.query<StoredEndpoint>(
    sql`select ${ENDPOINT_COLUMNS} from ${tables.registrations} where key ${dialect.oneOf(keys, 'integer')}`,
  );
  return { leases, endpoints };
}

/**
 * A transaction that commits after an unregister can leave deliveries in a pull queue, which no poll reads and no
 * consumer can claim. This sets `next_check_at` of such queues, so that a worker cancels them.
 */
export async function flagInactivePullQueues(db: Database): Promise<void> {
  const { tables, dialect } = db;
  const rows = await db.query<{ key: number }>(sql`
    select key from ${tables.registrations}
    where key ${dialect.oneOfQuery(buildBacklogKeysQuery(db, MAX_REGISTRATION_KEY))} and active = 0`);
  for (const { key } of rows)
    await db.query(
      sql`update ${tables.registrations} set next_check_at = ${dialect.now} where key = ${key} and active = 0`,
    );
}
