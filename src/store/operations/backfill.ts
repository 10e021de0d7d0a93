import sql from 'sql-template-tag';
import { DEFAULT_FORMAT } from '../../model/format/default-format.js';
import { isPullEndpoint } from '../../model/registration/pull-mode.js';
import { generateUuid } from '../../model/uuid.js';
import type { Database } from '../database.js';
import type {
  BackfillBatch,
  BackfillTarget,
  ReplayBatchResult,
  StoredEndpoint,
  StoredEventSummary,
} from '../types.js';
import { buildIdList } from './clauses.js';
import { insertDeliveries } from './events.js';
import { replaceEventBodies } from './formats.js';
import { formatPurgedKey } from './purge.js';
import { advanceReplay } from './replay-progress.js';

/** Resolves with those of `events` that have no delivery to the registration, in any state, and whose `purged_registration_keys` lack it. */
export async function listUndeliveredEvents(
  db: Database,
  { tenantId, key }: BackfillTarget,
  events: readonly StoredEventSummary[],
): Promise<StoredEventSummary[]> {
  if (events.length === 0) return [];
  const { tables, dialect } = db;
  const candidates = dialect.rows(events, {
    event_id: ['uuid', ({ id }) => id],
    job_id: ['text', ({ jobId }) => jobId],
    tenant_id: ['text', () => tenantId],
  });
  // `+ 0` leaves the job index as the only one that matches.
  const rows = await db.query<{ eventId: string }>(sql`
    select event_id from ${candidates} c where (
      select 1 from ${tables.deliveries} d ${dialect.indexHint('webhook_deliveries_job')}
      where d.job_id = c.job_id and d.tenant_id = c.tenant_id and d.event_id = c.event_id and d.registration_key + 0 = ${key} limit 1
    ) is null and coalesce((select e.purged_registration_keys from ${tables.events} e where e.id = c.event_id), '')
      not like ${`%${formatPurgedKey(key)}%`}`);
  const undeliveredIds = new Set(rows.map(({ eventId }) => eventId));
  return events.filter(({ id }) => undeliveredIds.has(id));
}

/** Queues one batch of a backfill that `createReplay` has stored. The backfill ends if its registration is inactive. */
export function backfillEvents(
  db: Database,
  target: BackfillTarget,
  replayId: string,
  batch: BackfillBatch,
): Promise<ReplayBatchResult> {
  const { tables, dialect } = db;
  return advanceReplay(db, replayId, async (tx) => {
    // The lock orders this batch before or after a purge of its events, and before or after another backfill of them.
    const lockedRows = await tx.query<{ id: string }>(
      sql`select id from ${tables.events} where id ${buildIdList(tx, batch.events)} order by id ${dialect.lock('update')}`,
    );
    const [registration] = await tx.query<
      Pick<StoredEndpoint, 'generation' | 'settings' | 'format' | 'pullTokenDigest'> & { now: number }
    >(
      sql`select generation, settings, format, pull_token_digest, ${dialect.now} as now from ${tables.registrations} where key = ${target.key} and active = 1`,
    );
    if (!registration) return { count: 0, position: undefined };
    const { generation, settings, format, now } = registration;
    const { ordered } = JSON.parse(settings) as { ordered: boolean };
    const lockedIds = new Set(lockedRows.map(({ id }) => id));
    const existingEvents = batch.events.filter(({ id }) => lockedIds.has(id));
    for (const { id, expectedBodies, bodies } of batch.bodyChanges)
      await replaceEventBodies(tx, id, expectedBodies, bodies);
    const matchingEvents = existingEvents.filter(({ isSkipped }) => !isSkipped);
    const inserted = await insertDeliveries(
      tx,
      (await listUndeliveredEvents(tx, target, matchingEvents)).map((event) => ({
        ...event,
        tenantId: target.tenantId,
        deliveries: [
          {
            id: generateUuid(),
            registrationKey: target.key,
            generation,
            replayId,
            isPull: isPullEndpoint(registration),
            format: format === DEFAULT_FORMAT ? undefined : format,
            phase: (event.deliverAt ?? 0) > now ? 'scheduled' : ordered ? 'new' : 'ready',
          },
        ],
      })),
    );
    return { count: inserted.length, position: batch.position };
  });
}
