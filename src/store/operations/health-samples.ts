import sql from 'sql-template-tag';
import { classifyOutcomes, type HealthSample } from '../../model/delivery/endpoint-health.js';
import { EMPTY_LOG, mergeSamples, type HealthLog } from '../../model/delivery/health-log.js';
import { generateUuid } from '../../model/uuid.js';
import { BULK_BATCH_SIZE, type Database } from '../database.js';
import type { HealthBatch } from '../health-types.js';

/** `last_attempt_at` of a stable endpoint is updated at most this often. */
export const LAST_ATTEMPT_PRECISION_MS = 60_000;
/** Other processes can write between a batch's ambiguous commit and its retry, so a row remembers several batches. */
const REMEMBERED_BATCH_COUNT = 8;

interface StoredLog extends HealthLog {
  readonly batchIds: readonly string[];
}

interface LockedRow {
  registrationKey: number;
  /** JSON. A field that is absent has its value of `EMPTY_LOG`. */
  log: string;
  lastAttemptAt: number;
}

/** Returns those of `keys` whose stored health a further success would not change. */
export async function listStableEndpointKeys(db: Database, keys: number[], now: number): Promise<number[]> {
  // `|| ''` prevents a scan of all healthy endpoints through the index on `health`.
  const rows = await db.query<{ registrationKey: number }>(sql`
    select registration_key from ${db.tables.endpoint_health}
    where registration_key ${db.dialect.oneOf(keys, 'integer')}
      and health || '' = 'healthy' and last_error is null and last_attempt_at > ${now - LAST_ATTEMPT_PRECISION_MS}`);
  return rows.map((row) => row.registrationKey);
}

/** Updates the health of endpoints, and stores the alerts that result. It skips erased registrations. */
export function recordHealthSamples(db: Database, batch: HealthBatch, now: number): Promise<void> {
  const { tables, dialect } = db;
  const samplesByKey = new Map(batch.endpoints.map(({ key, samples }) => [key, samples]));
  const existingKeys = sql`
    select key from ${tables.registrations} where key ${dialect.oneOf([...samplesByKey.keys()], 'integer')}
    order by key ${dialect.lock('key share')}`;
  return db.transaction(async (tx) => {
    // One statement inserts the missing rows and locks the others, in key order, so that writers cannot deadlock.
    const rows = await tx.query<LockedRow>(sql`
      insert into ${tables.endpoint_health} as h (registration_key) select key from (${existingKeys}) r where true order by key
      on conflict (registration_key) do update set last_attempt_at = h.last_attempt_at
      returning registration_key, log, last_attempt_at`);
    await updateLockedRows(tx, rows, now, batch.id, samplesByKey);
  });
}

/** Stores the alerts of incident changes that have become final without a further attempt. */
export function finalizeIncidentChanges(db: Database, now: number): Promise<void> {
  return db.transaction(async (tx) => {
    const rows = await tx.query<LockedRow>(sql`
      select registration_key, log, last_attempt_at from ${tx.tables.endpoint_health} where finalize_at <= ${now}
      order by finalize_at limit ${BULK_BATCH_SIZE} ${tx.dialect.lock('update', 'skip locked')}`);
    await updateLockedRows(tx, rows, now);
  });
}

async function updateLockedRows(
  tx: Database,
  rows: readonly LockedRow[],
  now: number,
  batchId?: string,
  samplesByKey?: ReadonlyMap<number, readonly HealthSample[]>,
): Promise<void> {
  const { tables, dialect } = tx;
  const updates = rows.flatMap(({ registrationKey: key, log: json, lastAttemptAt }) => {
    const stored: StoredLog = { ...EMPTY_LOG, batchIds: [], ...(JSON.parse(json) as Partial<StoredLog>) };
    if (batchId !== undefined && stored.batchIds.includes(batchId)) return [];
    const samples = samplesByKey?.get(key) ?? [];
    const result = mergeSamples(stored, samples, now);
    const batchIds = stored.batchIds.concat(batchId ?? []).slice(-REMEMBERED_BATCH_COUNT);
    return {
      ...result,
      key,
      json: JSON.stringify({ ...result.log, batchIds }),
      health: classifyOutcomes(result.currentWindow.outcomes),
      lastAttemptAt: Math.max(lastAttemptAt, samples.at(-1)?.recordedAt ?? 0),
    };
  });
  if (updates.length === 0) return;
  const values = dialect.rows(updates, {
    row_key: ['integer', ({ key }) => key],
    new_log: ['text', ({ json }) => json],
    new_health: ['text', ({ health }) => health],
    new_failing_since: [
      'bigint',
      ({ health, currentWindow }) => (health === 'failing' ? currentWindow.failuresStartedAt : 0),
    ],
    new_error: ['text', ({ currentWindow }) => currentWindow.lastError],
    new_attempt_at: ['bigint', ({ lastAttemptAt }) => lastAttemptAt],
    new_finalize_at: ['bigint', ({ finalizeAt }) => finalizeAt],
  });
  await tx.query(sql`
    update ${tables.endpoint_health} set log = new_log, health = new_health, failing_since = new_failing_since,
      last_error = new_error, last_attempt_at = new_attempt_at, finalize_at = new_finalize_at
    from ${values} u where registration_key = row_key`);

  const alerts = updates.flatMap(({ key, changes }) =>
    changes.map((change) => ({ ...change, key, id: generateUuid() })),
  );
  if (alerts.length === 0) return;
  const alertValues = dialect.rows(alerts, {
    id: ['uuid', ({ id }) => id],
    registration_key: ['integer', ({ key }) => key],
    kind: ['text', ({ kind }) => kind],
    sample: ['text', ({ sample }) => JSON.stringify(sample)],
  });
  await tx.query(sql`
    insert into ${tables.alerts} (id, registration_key, kind, sample, due_at) select a.*, ${dialect.now} from ${alertValues} a`);
}
