import sql, { type Sql } from 'sql-template-tag';
import { HOUR_MS } from '../../model/delivery/latency.js';
import type { Retention } from '../../model/resolved-options.js';
import { getFirstUuidAt } from '../../model/uuid.js';
import type { Database } from '../database.js';
import { ALERT_RETENTION_MS } from './alerts.js';
import { endEventRetention } from './event-removal.js';
import { deleteWhere, purgeWhere } from './purge.js';
import { buildExpiredReplayCondition } from './replay-progress.js';
import { STATS_HOURS } from './stats.js';

/** Deletes one batch of expired rows from each table. Resolves with their number, which is 0 when none are left. */
export async function deleteExpiredRows(
  db: Database,
  { historyMs, deadLettersMs, eventsMs = 0 }: Retention,
): Promise<number> {
  const ago = (ms: number): Sql => sql`${db.dialect.now} - ${ms}`;
  const limit = db.dialect.retentionBatchSize;
  const deleteDeliveries = async (): Promise<number> => {
    const history = sql`closed_at < ${ago(historyMs)} order by closed_at`;
    const historyCount = await purgeWhere(db, 'webhook_deliveries_closed', history, limit, {
      recordsRecipients: true,
    });
    if (deadLettersMs === undefined) return historyCount;
    // An expired dead letter's registration is not recorded: it never received the event, so a backfill may send it.
    const deadLetters = sql`replayed = 0 and failed_at < ${ago(deadLettersMs)} order by failed_at`;
    return historyCount + (await purgeWhere(db, 'webhook_deliveries_all_dead', deadLetters, limit));
  };
  const deleteOtherRows = async (): Promise<number> =>
    (await endEventRetention(
      db,
      'webhook_events_retained',
      sql`retained = 1 and id < ${getFirstUuidAt(Math.max(Date.now() - eventsMs, 0))} order by retained, id`,
      limit,
    )) +
    (await deleteWhere(db, 'idempotency_keys', sql`created_at < ${ago(historyMs)}`, limit)) +
    (await deleteWhere(db, 'hourly_stats', sql`hour < ${ago((STATS_HOURS + 1) * HOUR_MS)}`, limit)) +
    (await deleteWhere(
      db,
      'audit_log',
      sql`id < ${getFirstUuidAt(Math.max(Date.now() - historyMs, 0))}`,
      limit,
    )) +
    (await deleteWhere(db, 'alerts', sql`id < ${getFirstUuidAt(Date.now() - ALERT_RETENTION_MS)}`, limit)) +
    (await deleteWhere(db, 'replays', buildExpiredReplayCondition(db, historyMs), limit)) +
    (await deleteWhere(db, 'portal_links', sql`expires_at < ${ago(0)}`, limit));
  // Concurrent, because with a remote database each of the two spends most of its time on round trips.
  const [deliveryCount, otherCount] = await Promise.all([deleteDeliveries(), deleteOtherRows()]);
  return deliveryCount + otherCount;
}
