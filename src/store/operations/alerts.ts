import sql from 'sql-template-tag';
import type { StoredAlertKind } from '../../model/delivery/alert.js';
import type { Database } from '../database.js';
import type { AlertClaimResult, AlertDelay, ClaimedAlert } from '../health-types.js';
import { buildKeysetRange, LOWEST_ID } from './clauses.js';
import { finalizeIncidentChanges } from './health-samples.js';

/** An alert that no handler has accepted is deleted after this long. */
export const ALERT_RETENTION_MS = 7 * 24 * 3_600_000;

/**
 * Leases up to `limit` due alerts of these `kinds`. An alert waits for the earlier ones of its registration, so that
 * `recovered` does not overtake `failing`. With nothing due, this is one read and takes no write lock.
 */
export async function claimAlerts(
  db: Database,
  request: { kinds: StoredAlertKind[]; limit: number; leaseMs: number; now: number },
): Promise<AlertClaimResult> {
  const { tables, dialect } = db;
  const { limit, leaseMs, now } = request;
  const kinds = dialect.oneOf(request.kinds, 'text');
  const earlier = buildKeysetRange(
    null,
    ['e.registration_key', 'e.id'],
    [sql`a.registration_key`, LOWEST_ID],
    [sql`a.registration_key`, sql`a.id`],
    'asc',
  );
  const claimableIds = sql`
    select a.id from ${tables.alerts} a ${dialect.indexHint('webhook_alerts_due')}
    where a.kind ${kinds} and a.due_at <= ${dialect.now} and (
      select 1 from ${tables.alerts} e ${dialect.indexHint('webhook_alerts_registration')}
      where ${earlier.within} and e.kind || '' ${kinds} order by ${earlier.order} limit 1
    ) is null`;
  const [due] = await db.query<{ finalizeAt: number | null; alertId: string | null }>(sql`
    select (select min(finalize_at) from ${tables.endpoint_health} where finalize_at is not null) as finalize_at,
      (${claimableIds} limit 1) as alert_id`);
  const nextChangeInMs = (due!.finalizeAt ?? Infinity) - now;
  if (nextChangeInMs <= 0) await finalizeIncidentChanges(db, now);
  else if (due!.alertId === null) return { alerts: [], nextChangeInMs };
  const lockedIds = sql`${claimableIds} limit ${limit} ${dialect.lock('update', 'skip locked')}`;
  const alerts = await db.query<ClaimedAlert>(sql`
    update ${tables.alerts} set due_at = ${dialect.now} + ${leaseMs}, claim_count = claim_count + 1
    where id ${dialect.oneOfQuery(lockedIds)}
    returning id, registration_key, kind, sample, claim_count,
      (select r.tenant_id from ${tables.registrations} r where r.key = registration_key) as tenant_id,
      (select r.id from ${tables.registrations} r where r.key = registration_key) as registration_id`);
  return { alerts, nextChangeInMs };
}

/** Deletes the alerts whose handlers have succeeded, and delays the others. A delay with an outdated `claimCount` is ignored. */
export async function completeAlerts(
  db: Database,
  handledIds: string[],
  delays: AlertDelay[],
): Promise<void> {
  const { tables, dialect } = db;
  if (handledIds.length > 0)
    await db.query(sql`delete from ${tables.alerts} where id ${dialect.oneOf(handledIds, 'uuid')}`);
  if (delays.length === 0) return;
  const rows = dialect.rows(delays, {
    alert_id: ['uuid', ({ id }) => id],
    held_claim_count: ['integer', ({ claimCount }) => claimCount],
    delay_ms: ['bigint', ({ delayMs }) => delayMs],
  });
  await db.query(sql`
    update ${tables.alerts} set due_at = ${dialect.now} + delay_ms
    from ${rows} d where id = alert_id and claim_count = held_claim_count`);
}
