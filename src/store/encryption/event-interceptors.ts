import { LoopYielder } from '../../util/loop-yielder.js';
import type { BodyChange, ClaimResult, EventBatch, NewEvent, StoredEventData } from '../types.js';
import { generateDiscardedKey } from './data-key-repository.js';
import { createAlteredError, type DataKey, type DataKeyLookup } from './data-key.js';
import { readDataKeyId } from './envelope.js';
import {
  decryptEventColumn,
  encryptBatch,
  encryptEventColumn,
  isEncryptedEvent,
  listEventKeyIds,
} from './event-encryption.js';
import type { InterceptorContext, Interceptors } from './interceptor.js';
import { prepareRegistrations } from './registration-interceptors.js';
import { encryptStoredRows } from './row-encryption.js';

const DECRYPTION_FAILURE_RETRY_MS = 5000;

/**
 * An event takes the key of its registrations, so a key that was cached before an erasure is never used after it: the
 * insert skips the erased registrations. A retained event without a delivery needs a read of its tenant's key.
 */
async function selectEventKeys(
  { connection, keys }: InterceptorContext,
  events: readonly NewEvent[],
): Promise<DataKey[]> {
  const cachedKeys = events.map(
    ({ deliveries }) => deliveries[0] && keys.getRegistrationKey(deliveries[0].registrationKey),
  );
  const remainingEvents = events.filter((_, index) => !cachedKeys[index]);
  if (remainingEvents.length === 0) return cachedKeys as DataKey[];
  const registrationKeys = await keys.loadRegistrationKeys(
    connection,
    remainingEvents.flatMap(({ deliveries }) => deliveries.map(({ registrationKey }) => registrationKey)),
  );
  const tenantKeys = await keys.loadTenantKeys(
    connection,
    remainingEvents.flatMap(({ tenantId, isRetained, deliveries }) =>
      isRetained && deliveries.length === 0 ? tenantId : [],
    ),
  );
  let discardedKey: DataKey | undefined;
  return events.map(
    ({ tenantId, deliveries }, index) =>
      cachedKeys[index] ??
      deliveries.map(({ registrationKey }) => registrationKeys.get(registrationKey)).find(Boolean) ??
      tenantKeys.get(tenantId) ??
      (discardedKey ??= generateDiscardedKey()),
  );
}

async function encryptEvents(context: InterceptorContext, batch: EventBatch): Promise<EventBatch> {
  return context.keys.canEncrypt ? encryptBatch(batch, await selectEventKeys(context, batch.events)) : batch;
}

/** Decrypts `events` in place. Resolves with the error of each event that cannot be decrypted, by its id. */
async function decryptEvents(
  { connection, keys }: InterceptorContext,
  events: readonly StoredEventData[],
  getTenantId: (eventId: string) => string | null,
): Promise<Map<string, unknown>> {
  const errors = new Map<string, unknown>();
  const encryptedEvents = events.filter((event) => isEncryptedEvent(event, keys.canEncrypt));
  if (encryptedEvents.length === 0) return errors;
  const getKey = await keys.loadKeys(connection, encryptedEvents.flatMap(listEventKeyIds));
  const yielder = new LoopYielder();
  const tasks: Promise<unknown>[] = [];
  for (const event of encryptedEvents) {
    tasks.push(
      decryptEvent(event, getTenantId(event.id), getKey).catch((error: unknown) =>
        errors.set(event.id, error),
      ),
    );
    await yielder.yieldIfDue();
  }
  await Promise.all(tasks);
  return errors;
}

async function decryptEvent(
  event: StoredEventData,
  tenantId: string | null,
  getKey: DataKeyLookup,
): Promise<void> {
  event.data = await decryptEventColumn(event.data, 'data', event.id, tenantId, getKey);
  event.bodies &&= await decryptEventColumn(event.bodies, 'bodies', event.id, tenantId, getKey);
}

/** Removes the deliveries whose event cannot be decrypted from a claim, and releases them. They stay queued. */
export async function decryptClaim(context: InterceptorContext, claim: ClaimResult): Promise<ClaimResult> {
  await prepareRegistrations(
    context,
    claim.queues.map(({ endpoint }) => endpoint),
  );
  if (!claim.events.some((event) => isEncryptedEvent(event, context.keys.canEncrypt))) return claim;
  const tenantIds = new Map<string, string>();
  const sharedEventIds: string[] = [];
  for (const { endpoint, deliveries } of claim.queues)
    for (const { eventId } of deliveries)
      if (tenantIds.getOrInsert(eventId, endpoint.tenantId) !== endpoint.tenantId)
        sharedEventIds.push(eventId);
  const errors = await decryptEvents(context, claim.events, (eventId) => tenantIds.get(eventId)!);
  for (const eventId of sharedEventIds) errors.set(eventId, createAlteredError(`event ${eventId}`));
  if (errors.size === 0) return claim;

  for (const error of errors.values())
    context.logger.logError('A delivery could not be decrypted and stays queued', error);
  const failedClaims = claim.queues
    .flatMap(({ deliveries }) => deliveries.filter(({ eventId }) => errors.has(eventId)))
    .map(({ id, claimToken }) => ({ id, claimToken, retryInMs: DECRYPTION_FAILURE_RETRY_MS }));
  // If the release fails, the leases expire. The other deliveries of the claim must still be sent.
  await context.connection.call('releaseClaims', failedClaims).catch(() => undefined);
  return {
    events: claim.events.filter(({ id }) => !errors.has(id)),
    queues: claim.queues.map((queue) => ({
      ...queue,
      deliveries: queue.deliveries.filter(({ eventId }) => !errors.has(eventId)),
    })),
  };
}

/**
 * Translates compare-and-swap changes from plaintext to ciphertext, and omits those whose comparison already fails.
 * A plaintext event is encrypted first, so that a concurrent `reencrypt` cannot leave it with plaintext bodies.
 */
async function encryptBodyChanges(
  { connection, keys, tenantId }: InterceptorContext,
  changes: BodyChange[],
): Promise<BodyChange[]> {
  if (!keys.canEncrypt || changes.length === 0) return changes;
  const ids = changes.map(({ id }) => id);
  let events = await connection.call('readEvents', ids);
  const plaintextEvents = events.filter((event) => !isEncryptedEvent(event, true));
  if (plaintextEvents.length > 0) {
    const rows = plaintextEvents.map(({ id, data, bodies }) => ({ id, data, bodies, tenantId }));
    await encryptStoredRows(keys, connection, 'events', rows);
    events = (await connection.call('readEvents', ids)).filter((event) => isEncryptedEvent(event, true));
  }
  const getKey = await keys.loadKeys(connection, events.flatMap(listEventKeyIds));
  const eventsById = new Map(events.map((event) => [event.id, event]));
  const yielder = new LoopYielder();
  const encryptedChanges: BodyChange[] = [];
  for (const { id, expectedBodies, bodies } of changes) {
    const event = eventsById.get(id);
    if (!event) continue;
    const storedBodies =
      event.bodies && (await decryptEventColumn(event.bodies, 'bodies', id, tenantId, getKey));
    if (
      storedBodies && expectedBodies ? !storedBodies.equals(expectedBodies) : storedBodies !== expectedBodies
    )
      continue;
    encryptedChanges.push({
      id,
      expectedBodies: event.bodies,
      bodies: await encryptEventColumn(getKey(readDataKeyId(event.data)), 'bodies', id, bodies),
    });
    await yielder.yieldIfDue();
  }
  return encryptedChanges;
}

export const EVENT_INTERCEPTORS: Interceptors = {
  async insertEvents(context, batch) {
    return context.connection.call('insertEvents', await encryptEvents(context, batch));
  },

  async insertEventBatches(context, batches) {
    const yielder = new LoopYielder();
    const encryptedBatches: EventBatch[] = [];
    for (const batch of batches) {
      encryptedBatches.push(await encryptEvents(context, batch));
      await yielder.yieldIfDue();
    }
    return context.connection.call('insertEventBatches', encryptedBatches);
  },

  async stageEventBatch(context, callId, index, batchCount, batch) {
    const encryptedBatch = await encryptEvents(context, batch);
    return context.connection.call('stageEventBatch', callId, index, batchCount, encryptedBatch);
  },

  async claimDeliveries(context, request) {
    return decryptClaim(context, await context.connection.call('claimDeliveries', request));
  },

  /** A call for all tenants omits an event that cannot be decrypted, so that it still returns the other tenants' events. */
  async readEvents(context, ids) {
    const events = await context.connection.call('readEvents', ids);
    const errors = await decryptEvents(context, events, () => context.tenantId);
    for (const error of errors.values()) {
      if (context.tenantId !== null) throw error;
      context.logger.logError('An event could not be decrypted and is not listed', error);
    }
    return events.filter(({ id }) => !errors.has(id));
  },

  async replaceEventBodies(context, id, expectedBodies, bodies) {
    const [change] = await encryptBodyChanges(context, [{ id, expectedBodies, bodies }]);
    return change
      ? context.connection.call('replaceEventBodies', id, change.expectedBodies, change.bodies)
      : false;
  },

  async backfillEvents(context, target, replayId, batch) {
    const bodyChanges = await encryptBodyChanges(context, batch.bodyChanges);
    return context.connection.call('backfillEvents', target, replayId, { ...batch, bodyChanges });
  },
};
