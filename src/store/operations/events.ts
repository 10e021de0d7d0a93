import sql, { empty, raw, type Sql } from 'sql-template-tag';
import type { Columns, Database } from '../database.js';
import type { EventBatch, InsertResult, NewEvent, StoredEventData } from '../types.js';
import { buildDataKeyLock } from './data-keys.js';
import { insertIdempotencyKeys } from './idempotency.js';
import { toPullPhase } from './phases.js';
import { createSequenceAllocator } from './sequence-numbers.js';
import { buildVersionCheck } from './subscriptions.js';

export async function insertEvents(db: Database, batch: EventBatch): Promise<InsertResult> {
  if (!batch.events.some(({ key }) => key))
    return { duplicates: new Map(), partialInserts: await insertRows(db, batch, batch.events) };
  return db.transaction(async (tx) => {
    if (!batch.mayWaitForLocks) await tx.dialect.setLockTimeout(tx);
    const duplicates = await insertIdempotencyKeys(tx, batch.events, batch.idempotencyTtlMs);
    return {
      duplicates,
      partialInserts: await insertRows(
        tx,
        batch,
        batch.events.filter(({ id }) => !duplicates.has(id)),
      ),
    };
  });
}

/** Inserts the batches in order, in one transaction. */
export function insertEventBatches(db: Database, batches: readonly EventBatch[]): Promise<InsertResult[]> {
  const insertAll = async (tx: Database): Promise<InsertResult[]> => {
    const results: InsertResult[] = [];
    for (const batch of batches) results.push(await insertEvents(tx, batch));
    return results;
  };
  return batches.length === 1 ? insertAll(db) : db.transaction(insertAll);
}

/** The fields of an event that its deliveries store. */
export type DeliveredEvent = Pick<
  NewEvent,
  | 'id'
  | 'customId'
  | 'tenantId'
  | 'type'
  | 'jobId'
  | 'orderingKey'
  | 'deliverAt'
  | 'size'
  | 'bodiesRange'
  | 'deliveries'
>;
type InsertSettings = Pick<EventBatch, 'leaseMs' | 'expectedVersions' | 'mayContainExistingIds'>;
type InsertedRow = { id: string; eventId: string };

/**
 * Inserts deliveries of events that are already stored, and resolves with the inserted rows. The caller must have
 * locked the events' rows in this transaction, so that no purge deletes them.
 */
export async function insertDeliveries(
  tx: Database,
  events: readonly DeliveredEvent[],
): Promise<InsertedRow[]> {
  if (countDeliveries(events) === 0) return [];
  return tx.query(await buildDeliveryInsert(tx, events, { leaseMs: 0, mayContainExistingIds: false }));
}

async function insertRows(
  db: Database,
  batch: EventBatch,
  events: readonly NewEvent[],
): Promise<Map<string, string[]>> {
  const deliveryCount = countDeliveries(events);
  if (deliveryCount === 0 && !events.some(({ isRetained }) => isRetained)) return new Map();
  const written = await db.dialect.chainStatements<InsertedRow>(
    db,
    await buildDeliveryInsert(db, events, batch),
    'event_id',
    (eventIds) => buildEventInsert(db, batch, events, eventIds),
  );
  if (written.length === deliveryCount) return new Map();
  const byEvent = Map.groupBy(written, (row) => row.eventId);
  return new Map(events.map(({ id }) => [id, byEvent.get(id)?.map((row) => row.id) ?? []]));
}

function countDeliveries(events: readonly DeliveredEvent[]): number {
  return events.reduce((sum, { deliveries }) => sum + deliveries.length, 0);
}

/** Omits the columns that are null for every item, because each column costs time for every row. */
function omitNullColumns<Item>(items: readonly Item[], columns: Columns<Item>): Columns<Item> {
  return Object.fromEntries(
    Object.entries(columns).filter(([, [, read]]) => items.some((item) => (read(item) ?? null) !== null)),
  );
}

function buildConflictClause({ mayContainExistingIds }: InsertSettings): Sql {
  return mayContainExistingIds ? sql`on conflict (id) do nothing` : empty;
}

async function buildDeliveryInsert(
  db: Database,
  events: readonly DeliveredEvent[],
  settings: InsertSettings,
): Promise<Sql> {
  const { tables, dialect } = db;
  const deliveries = events.flatMap((event) => event.deliveries.map((delivery) => ({ event, delivery })));
  const allocateSequenceNumber = await createSequenceAllocator(
    db,
    deliveries.filter(({ delivery }) => delivery.phase === 'new').length,
  );
  const columns: Columns<(typeof deliveries)[number]> = {
    id: ['uuid', ({ delivery }) => delivery.id],
    event_id: ['uuid', ({ event }) => event.id],
    registration_key: ['integer', ({ delivery }) => delivery.registrationKey],
    generation: ['integer', ({ delivery }) => delivery.generation],
    tenant_id: ['text', ({ event }) => event.tenantId],
    job_id: ['text', ({ event }) => event.jobId],
    event_type: ['text', ({ event }) => event.type],
    // A claim reads the event's bodies with its data, so both count towards the byte limits.
    size: ['integer', ({ event }) => event.size + (event.bodiesRange?.size ?? 0)],
    phase: ['text', ({ delivery }) => (delivery.isPull ? toPullPhase(delivery.phase) : delivery.phase)],
    sequence_number: [
      'bigint',
      ({ delivery }) => (delivery.phase === 'new' ? allocateSequenceNumber() : null),
    ],
    ...omitNullColumns(deliveries, {
      custom_event_id: ['text', ({ event }) => event.customId],
      ordering_key: ['text', ({ event }) => event.orderingKey],
      format: ['text', ({ delivery }) => delivery.format],
      is_pull: ['integer', ({ delivery }) => (delivery.isPull ? 1 : null)],
      replay_id: ['uuid', ({ delivery }) => delivery.replayId],
    }),
  };
  const scheduleColumns = omitNullColumns(deliveries, {
    deliver_at: [
      'bigint',
      ({ event, delivery }) => (delivery.phase === 'scheduled' ? event.deliverAt : null),
    ],
  });
  const queuedAt = scheduleColumns.deliver_at ? sql`coalesce(deliver_at, ${dialect.now})` : dialect.now;
  // The share lock orders this insert entirely before or entirely after a concurrent erasure.
  const keys = [...new Set(deliveries.map(({ delivery }) => delivery.registrationKey))];
  const versionCheck = settings.expectedVersions
    ? sql`and ${buildVersionCheck(db, settings.expectedVersions)}`
    : empty;
  const existingKeys = sql`select key from ${tables.registrations} where key ${dialect.oneOf(keys, 'integer')} ${versionCheck} ${dialect.lock('key share')}`;
  const columnNames = raw(Object.keys(columns).join(', '));
  return sql`
    insert into ${tables.deliveries} (${columnNames}, queued_at, due_at)
    select ${columnNames}, ${queuedAt}, ${queuedAt} + case phase when 'claimed' then ${settings.leaseMs} else 0 end
    from ${dialect.rows(deliveries, { ...columns, ...scheduleColumns })} n where registration_key ${dialect.oneOfQuery(existingKeys)}
    ${buildConflictClause(settings)} returning id, event_id`;
}

function getStoredBodiesRange({ ciphertext, bodiesRange }: NewEvent): NewEvent['bodiesRange'] {
  return ciphertext?.bodies ?? bodiesRange;
}

/** Inserts the events that are retained, and those whose id passes the membership test `deliveredIds`. */
function buildEventInsert(
  db: Database,
  batch: EventBatch,
  events: readonly NewEvent[],
  deliveredIds: Sql,
): Sql {
  const { tables, dialect } = db;
  const retainedKeyIds = new Set(
    events.flatMap(({ isRetained, ciphertext }) => (isRetained && ciphertext ? ciphertext.dataKeyId : [])),
  );
  const columns: Columns<NewEvent> = {
    id: ['uuid', (event) => event.id],
    tenant_id: ['text', (event) => event.tenantId],
    job_id: ['text', (event) => event.jobId],
    occurred_at: ['bigint', (event) => event.occurredAt],
    ...omitNullColumns(events, {
      trace: ['text', (event) => event.trace],
      custom_id: ['text', (event) => event.customId],
      ordering_key: ['text', (event) => event.orderingKey],
      deliver_at: ['bigint', (event) => event.deliverAt],
      is_targeted: ['integer', (event) => (event.isTargeted ? 1 : null)],
      retained: ['integer', (event) => (event.isRetained ? 1 : null)],
      event_type: ['text', (event) => (event.isRetained ? event.type : null)],
      data_size: ['integer', (event) => (event.isRetained && event.ciphertext ? event.size : null)],
    }),
  };
  const rows = dialect.rows(events, {
    ...columns,
    start: ['integer', (event) => (event.ciphertext?.data ?? event).offset + 1],
    size: ['integer', (event) => (event.ciphertext?.data ?? event).size],
    ...(batch.bodies && {
      bodies_start: ['integer', (event) => (getStoredBodiesRange(event)?.offset ?? 0) + 1],
      bodies_size: ['integer', (event) => getStoredBodiesRange(event)?.size],
    }),
    ...(retainedKeyIds.size > 0 && { data_key_id: ['text', (event) => event.ciphertext?.dataKeyId] }),
  });
  // Like a delivery, a retained event is skipped if a concurrent erasure of its tenant has finished first.
  const isRetained =
    retainedKeyIds.size === 0
      ? sql`retained = 1`
      : sql`retained = 1 and data_key_id ${dialect.oneOfQuery(buildDataKeyLock(db, [...retainedKeyIds]))}`;
  const bytesType = raw(dialect.types.bytes);
  const bodies =
    batch.bodies && sql`, substr(cast(${batch.bodies} as ${bytesType}), bodies_start, bodies_size)`;
  const columnNames = raw(Object.keys(columns).join(', '));
  return sql`
    insert into ${tables.events} (${columnNames}, data ${bodies ? sql`, bodies` : empty})
    select ${columnNames}, substr(cast(${batch.data} as ${bytesType}), start, size) ${bodies ?? empty}
    from ${rows} e where id ${deliveredIds} ${columns.retained ? sql`or ${isRetained}` : empty} ${buildConflictClause(batch)}`;
}

export async function readEvents(db: Database, ids: readonly string[]): Promise<StoredEventData[]> {
  if (ids.length === 0) return [];
  return db.query(
    sql`select id, occurred_at, trace, data, bodies from ${db.tables.events} where id ${db.dialect.oneOf([...new Set(ids)], 'uuid')}`,
  );
}

/** Sends a notification to the workers of other processes. */
export function notifyWorkers(db: Database, senderId: string): Promise<void> {
  return db.dialect.notifyWorkers(db, senderId);
}
