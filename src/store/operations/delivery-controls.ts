import sql, { empty, raw, type Sql } from 'sql-template-tag';
import type { DeliveryFilterDto } from '../../model/query/filters.js';
import { getFirstUuidAt, getUuidTime } from '../../model/uuid.js';
import type { Database } from '../database.js';
import type { ControlBatchResult, ControlCandidates, DeliveryControl, IdRange } from '../types.js';
import { cancelLockedRows } from './cancel.js';
import { updateRows } from './claim.js';
import { andAll, buildFilter, buildKeysetRange, selectsById } from './clauses.js';
import { lockPendingRows, preventIndexUse, scanIndexWindow, SCAN_WINDOW_SIZE } from './pending-batches.js';
import { QUEUED_PHASES } from './phases.js';

/** No registration has this generation, so a claim query cancels the delivery instead of sending it. */
const CANCELLED_GENERATION = -1;

const PHASES = {
  retry: raw(`'waiting'`),
  cancel: sql`${QUEUED_PHASES}, 'scheduled', 'claimed'`,
};

function buildControlCondition(db: Database, { action, tenantId, criteria }: DeliveryControl): Sql {
  return andAll(
    sql`d.tenant_id = ${tenantId}`,
    buildFilter(db, tenantId, criteria),
    action === 'retry' && sql`d.phase = 'waiting' and d.attempts > 0 and d.due_at > ${db.dialect.now}`,
  );
}

/** Selects a superset of the matching deliveries from the narrowest index. */
function buildCandidateSource(db: Database, { action, tenantId, criteria }: DeliveryControl): Sql {
  const { tables, dialect } = db;
  const { deliveryId, eventId, jobId, registrationId } = criteria;
  const buildSource = (indexHint: Sql, fields: DeliveryFilterDto): Sql =>
    sql`${tables.deliveries} d ${indexHint} where ${buildFilter(db, tenantId, fields)}`;
  if (selectsById(criteria)) return buildSource(empty, { deliveryId, eventId });
  if (jobId !== undefined) return buildSource(dialect.indexHint('webhook_deliveries_job'), { jobId });
  const keys = sql`
    select key from ${tables.registrations}
    where ${andAll(sql`tenant_id = ${tenantId}`, registrationId !== undefined && sql`id = ${registrationId}`)}`;
  return sql`${tables.deliveries} d ${dialect.indexHint('webhook_deliveries_queue')}
    where phase in (${PHASES[action]}) and phase is not null and registration_key ${dialect.oneOfQuery(keys)}`;
}

/**
 * Resolves with the ids of the deliveries that may match or, if there are many, with the range that contains them.
 * Either is read from one snapshot, so that a delivery that changes its phase is not missed.
 */
export async function findControlCandidates(
  db: Database,
  control: DeliveryControl,
): Promise<ControlCandidates> {
  const source = buildCandidateSource(db, control);
  const rows = await db.query<{ id: string }>(sql`select d.id from ${source} limit ${SCAN_WINDOW_SIZE + 1}`);
  if (rows.length <= SCAN_WINDOW_SIZE) return { ids: rows.map(({ id }) => id), remainingRange: undefined };
  // PostgreSQL has no `min` or `max` for the type uuid.
  const selectBound = (direction: Sql): Sql =>
    sql`(select id from candidates order by id ${direction} limit 1)`;
  const [bounds] = await db.query<{ firstId: string | null; lastId: string | null }>(sql`
    with candidates as materialized (select d.id from ${source})
    select ${selectBound(sql`asc`)} as first_id, ${selectBound(sql`desc`)} as last_id`);
  const { firstId, lastId } = bounds!;
  if (firstId === null || lastId === null) return { ids: [], remainingRange: undefined };
  const low = getFirstUuidAt(getUuidTime(firstId).getTime());
  return { ids: [], remainingRange: { low, high: getFirstUuidAt(getUuidTime(lastId).getTime() + 1) } };
}

/** Reads the next window of `range` from the history index, in which a delivery never moves. */
export async function scanControlCandidates(
  db: Database,
  control: DeliveryControl,
  range: IdRange,
  direction: 'asc' | 'desc',
): Promise<ControlCandidates> {
  const { tables, dialect } = db;
  const { within, order } = buildKeysetRange(
    control.tenantId,
    ['d.id'],
    [range.low],
    [range.high],
    direction,
  );
  const { ids, lastEntry } = await scanIndexWindow<{ id: string }>(db, {
    source: sql`from ${tables.deliveries} d ${dialect.indexHint('webhook_deliveries_history')} where ${within} order by ${order}`,
    columns: 'id, state',
    condition: sql`case when w.state = 'pending' then (
      select 1 from ${tables.deliveries} d where d.id = w.id and ${preventIndexUse(buildControlCondition(db, control))}) end = 1`,
  });
  return {
    ids,
    remainingRange: lastEntry && { ...range, [direction === 'asc' ? 'low' : 'high']: lastEntry.id },
  };
}

/** Retries or cancels those of `ids` that match. */
export function applyDeliveryControl(
  db: Database,
  control: DeliveryControl,
  ids: readonly string[],
): Promise<ControlBatchResult> {
  return db.transaction(async (tx) => {
    const { rows, skippedIds } = await lockPendingRows(tx, ids, buildControlCondition(tx, control));
    const { claimed = [], unclaimed = [] } = Object.groupBy(rows, ({ phase }) =>
      phase === 'claimed' ? 'claimed' : 'unclaimed',
    );
    if (control.action === 'retry') {
      await updateRows(tx, rows, sql`due_at = ${tx.dialect.now}`);
    } else {
      // A claimed delivery keeps its claim and its position. Its attempt is then recorded when it ends, and the next
      // delivery of its ordering key does not overtake it.
      await updateRows(
        tx,
        claimed,
        sql`state = 'cancelled', generation = ${CANCELLED_GENERATION}, closed_at = ${tx.dialect.now}`,
      );
      await cancelLockedRows(tx, unclaimed);
    }
    return { count: rows.length, claimedCount: claimed.length, skippedIds };
  });
}
