import { createInvalidInputError, quoteText, WebhookError } from '../model/errors.js';
import { WebhookPayload } from '../model/event/payload.js';
import { getEventId, toJobId } from '../model/event/stored-ids.js';
import { validateIdentifier } from '../model/identifier.js';
import { describeRegistration } from '../model/registration/registration-fields.js';
import { isUuid } from '../model/uuid.js';
import type { Store } from '../store/store.js';
import type { StoredDelivery } from '../store/types.js';

// An id that belongs to another tenant gives the same error as an id that does not exist.

export function createRegistrationNotFoundError(id: string): WebhookError {
  return new WebhookError('not_found', `${describeRegistration(id)} does not exist.`);
}

export function createDeliveryNotFoundError(id: string, resourceName = 'Delivery'): WebhookError {
  return new WebhookError('not_found', `${resourceName} ${quoteText(id)} does not exist.`);
}

export function createInactiveRegistrationError(subject: string): WebhookError {
  return new WebhookError('conflict', `${subject} is inactive. Register it again first.`);
}

export function validateRegistrationId(id: unknown): string {
  return validateIdentifier(id, 'The registration id');
}

export function validateDeliveryId(id: unknown, resourceName?: string): string {
  if (typeof id !== 'string' || id === '')
    throw createInvalidInputError('The delivery id must be a string that is not empty.');
  if (!isUuid(id)) throw createDeliveryNotFoundError(id, resourceName);
  return id;
}

/** Omits a delivery whose event was erased after the delivery was read. */
export async function loadPayloads(
  store: Store,
  tenantId: string | null,
  rows: readonly StoredDelivery[],
): Promise<[row: StoredDelivery, payload: WebhookPayload, bodies: Uint8Array | null][]> {
  const events = new Map(
    (await store.forTenant(tenantId).readEvents(rows.map((row) => row.eventId))).map((event) => [
      event.id,
      event,
    ]),
  );
  return rows.flatMap((row) => {
    const event = events.get(row.eventId);
    if (!event) return [];
    const payload = WebhookPayload.restore(row.id, {
      id: getEventId(row),
      hasCustomId: row.customEventId !== null,
      tenantId: row.tenantId,
      type: row.eventType,
      jobId: toJobId(row.jobId),
      orderingKey: row.orderingKey,
      occurredAt: event.occurredAt,
      data: event.data,
    });
    return [[row, payload, event.bodies]];
  });
}
