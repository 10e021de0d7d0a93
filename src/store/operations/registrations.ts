import sql, { empty, raw, type Sql } from 'sql-template-tag';
import type { Responsiveness } from '../../model/delivery/responsiveness.js';
import type { PauseReason } from '../../model/registration/registration.js';
import type { Database } from '../database.js';
import type { EncodedRegistration, StoredRegistration } from '../types.js';
import { andAll, buildTenantCondition } from './clauses.js';
import { buildDataKeyLock } from './data-keys.js';

export const ENDPOINT_COLUMNS = raw(
  'key, tenant_id, id, active, generation, url, format, settings, secrets, encryption_key_id, data_key_id, rate_limit, pause_reason, responsiveness, pull_token_digest',
);

export async function findRegistration(
  db: Database,
  tenantId: string,
  id: string,
): Promise<StoredRegistration | undefined> {
  const [row] = await db.query<StoredRegistration>(
    sql`select * from ${db.tables.registrations} where tenant_id = ${tenantId} and id = ${id}`,
  );
  return row;
}

/** Oldest first. */
export function listRegistrations(
  db: Database,
  tenantId: string | null,
  page: { active?: boolean | undefined; afterKey: number; limit: number },
): Promise<StoredRegistration[]> {
  const active = page.active !== undefined && raw(`active = ${Number(page.active)}`);
  return db.query(sql`
    select * from ${db.tables.registrations} where ${andAll(buildTenantCondition('tenant_id', tenantId), active)} and key > ${page.afterKey}
    order by key limit ${page.limit}`);
}

/**
 * Inserts a registration, or replaces the revision that the caller read. On `stale` the caller must retry. The row is
 * built outside the transaction, because the SQLite worker thread can neither validate nor encrypt.
 */
export function saveRegistration(
  db: Database,
  row: EncodedRegistration,
  read: StoredRegistration | undefined,
  maxActive: number,
  paused?: boolean,
): Promise<StoredRegistration | 'stale' | 'full'> {
  const { registrations } = db.tables;
  const { now } = db.dialect;
  return db.transaction(async (tx) => {
    if (row.active && !read?.active) {
      await tx.dialect.acquireAdvisoryLock(tx, `register ${row.tenantId}`);
      const [others] = await tx.query<{ count: number }>(
        sql`select count(*) as count from ${registrations} where tenant_id = ${row.tenantId} and active = 1 and id <> ${row.id}`,
      );
      if (others!.count >= maxActive) return 'full';
    }
    // An erasure may have deleted the data key since the caller read it. An existing registration prevents that.
    if (
      !read &&
      row.dataKeyId !== null &&
      (await tx.query(buildDataKeyLock(tx, [row.dataKeyId]))).length === 0
    )
      return 'stale';
    const [saved] = await tx.query<StoredRegistration>(
      read
        ? sql`
          update ${registrations} set revision = revision + 1, active = ${row.active},
            ${read.active === row.active ? empty : row.active ? buildReactivation(tx) : buildDeactivation(tx)}
            responsiveness = case when url = ${row.url} then responsiveness end,
            url = ${row.url}, event_patterns = ${row.eventPatterns}, event_filter = ${row.eventFilter},
            format = ${row.format}, public_key = ${row.publicKey}, settings = ${row.settings}, details = ${row.details}, secrets = ${row.secrets},
            encryption_key_id = ${row.encryptionKeyId}, data_key_id = ${row.dataKeyId}, rate_limit = ${row.rateLimit}, pull_token_digest = ${row.pullTokenDigest}, updated_at = ${now}
          where key = ${read.key} and revision = ${read.revision} returning *`
        : sql`
          insert into ${registrations}
            (tenant_id, id, active, url, event_patterns, event_filter, format, public_key, settings, details, secrets, encryption_key_id, data_key_id, rate_limit, pull_token_digest, created_at, updated_at)
          values (${row.tenantId}, ${row.id}, ${row.active}, ${row.url}, ${row.eventPatterns}, ${row.eventFilter},
            ${row.format}, ${row.publicKey}, ${row.settings}, ${row.details},
            ${row.secrets}, ${row.encryptionKeyId}, ${row.dataKeyId}, ${row.rateLimit}, ${row.pullTokenDigest}, ${now}, ${now})
          on conflict (tenant_id, id) do nothing returning *`,
    );
    if (!saved) return 'stale';
    return paused === undefined ? saved : (await setPaused(tx, row.tenantId, row.id, paused)).row!;
  });
}

// Sets next_check_at to now, so that a worker cancels the paused deliveries if this process exits first.
function buildDeactivation(db: Database): Sql {
  return sql`generation = generation + 1, next_check_at = ${db.dialect.now},`;
}

// Reactivation keeps a pause by the circuit breaker. Probes stop while a registration is inactive, so this schedules the next one.
function buildReactivation(db: Database): Sql {
  return sql`next_check_at = case pause_reason when 'failing' then ${db.dialect.now} else next_check_at end,`;
}

/** Deactivates one registration, or all of the tenant's if `id` is omitted. Resolves with those that were active. */
export function deactivateRegistrations(
  db: Database,
  tenantId: string,
  id?: string,
): Promise<{ key: number; generation: number }[]> {
  const { registrations } = db.tables;
  const active = sql`
    select key from ${registrations} where ${andAll(sql`tenant_id = ${tenantId} and active = 1`, id !== undefined && sql`id = ${id}`)}
    order by key ${db.dialect.lock('no key update')}`;
  return db.query(sql`
    update ${registrations} set ${buildDeactivation(db)} active = 0, revision = revision + 1, updated_at = ${db.dialect.now}
    where key ${db.dialect.oneOfQuery(active)} returning key, generation`);
}

/** Pauses manually, or resumes. `changed` is false if the registration was already in that state. */
export async function setPaused(
  db: Database,
  tenantId: string,
  id: string,
  paused: boolean,
): Promise<{ row: StoredRegistration | undefined; changed: boolean }> {
  const [row] = await db.query<StoredRegistration>(sql`
    update ${db.tables.registrations}
    set ${paused ? sql`pause_reason = 'manual', next_check_at = null` : sql`pause_reason = null, failures = 0, next_check_at = ${db.dialect.now}`}
    where tenant_id = ${tenantId} and id = ${id}
      and ${paused ? sql`pause_reason is distinct from 'manual'` : sql`pause_reason is not null`}
    returning *`);
  return { row: row ?? (await findRegistration(db, tenantId, id)), changed: row !== undefined };
}

export interface RegistrationState {
  key: number;
  generation: number;
  failures: number;
  pauseReason: PauseReason | null;
}

export function readRegistrationStates(
  db: Database,
  keys: readonly number[],
  lock = empty,
): Promise<RegistrationState[]> {
  return db.query(sql`
    select key, generation, failures, pause_reason from ${db.tables.registrations}
    where key ${db.dialect.oneOf(keys, 'integer')} order by key ${lock}`);
}

/** Locks in key order, so that concurrent callers cannot deadlock. The lock does not block inserts of deliveries. */
export function lockRegistrations(tx: Database, keys: readonly number[]): Promise<RegistrationState[]> {
  return readRegistrationStates(tx, keys, tx.dialect.lock('no key update'));
}

/** Skips a row that another transaction has locked, because the value is only a hint. */
export async function saveResponsiveness(
  db: Database,
  changes: { key: number; responsiveness: Responsiveness }[],
): Promise<void> {
  const { tables, dialect } = db;
  for (const [responsiveness, rows] of Map.groupBy(changes, (change) => change.responsiveness)) {
    const keys = dialect.oneOf(
      rows.map(({ key }) => key),
      'integer',
    );
    const unlockedKeys = sql`select key from ${tables.registrations} where key ${keys} ${dialect.lock('no key update', 'skip locked')}`;
    await db.query(
      sql`update ${tables.registrations} set responsiveness = ${responsiveness} where key ${dialect.oneOfQuery(unlockedKeys)}`,
    );
  }
}
