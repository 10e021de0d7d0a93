import { hash } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { DeliveryEngine, type EnqueueRequest, type EnqueueResult } from '../engine/delivery-engine.js';
import { createInvalidInputError, createProgrammingError, WebhookError } from '../model/errors.js';
import { toJobEvent, type JobEvent, type JobEventInit } from '../model/event/job-event.js';
import { generateUuid } from '../model/uuid.js';
import { Store } from '../store/store.js';
import { LoopYielder } from '../util/loop-yielder.js';
import { EventPublisherService } from './event-publisher.service.js';

const MAX_EVENTS = 100_000;
const MAX_DATA_BYTES = 128 * 2 ** 20;
const BROADCAST_PAGE_SIZE = 500;

/** The result of `broadcastEvent`. */
export interface Broadcast {
  /** The event's `id`, or a generated one. It is the same for every tenant. */
  eventId: string;
  /** The tenants that have a delivery of the event, including those from an earlier call with the same `id`. */
  tenantCount: number;
}

/** Publishes many events in one call, or one event to many tenants. */
@Injectable()
export class BulkPublisherService {
  constructor(
    private readonly store: Store,
    private readonly publisher: EventPublisherService,
    private readonly engine: DeliveryEngine,
  ) {}

  /** Validates every event before it stores any. With a `tenantId` of `null`, each event names its tenant. */
  async publishMany(
    tenantId: string | null,
    events: readonly JobEventInit[],
    transaction: unknown,
  ): Promise<EnqueueResult[]> {
    assertEventList(events);
    const yielder = new LoopYielder();
    const requests: EnqueueRequest[] = [];
    let byteCount = 0;
    // The copy keeps the caller from changing the list between two time slices.
    for (const [index, init] of Array.from(events).entries()) {
      const request = await this.buildRequest(tenantId, init, index);
      byteCount += request.event.data.length;
      if (byteCount > MAX_DATA_BYTES)
        throw new WebhookError(
          'payload_too_large',
          `enqueueMany: the data of the events exceeds 128 MiB at index ${index}. Divide them between several calls.`,
        );
      requests.push(request);
      await yielder.yieldIfDue();
    }
    return this.engine.enqueueMany(requests, transaction);
  }

  async broadcast(init: JobEventInit): Promise<Broadcast> {
    const event = toJobEvent(init);
    if (event.tenantId !== undefined)
      throw createInvalidInputError(
        'broadcastEvent sends the event to every tenant. Remove its tenantId, or use enqueue.',
      );
    const eventId = getBroadcastId(event);
    // The data is validated and serialized once. Each tenant's request replaces the tenant id.
    const template = await this.publisher.prepareRequest('', event, async (request) => request);
    let tenantCount = 0;
    for (let afterTenantId: string | undefined = ''; afterTenantId !== undefined;) {
      const tenantIds: string[] = await this.store
        .forTenant(null)
        .listActiveTenantIds(afterTenantId, BROADCAST_PAGE_SIZE);
      tenantCount += await this.engine.enqueueSubscribed(
        tenantIds.map((tenantId) => ({
          event: { ...template.event, tenantId, id: eventId, hasCustomId: true },
          recordId: generateUuid(),
          idempotencyKey: event.idempotencyKey ?? eventId,
        })),
      );
      afterTenantId = tenantIds[BROADCAST_PAGE_SIZE - 1];
    }
    return { eventId, tenantCount };
  }

  private async buildRequest(
    scopeTenantId: string | null,
    init: JobEventInit,
    index: number,
  ): Promise<EnqueueRequest> {
    try {
      const event = toJobEvent(init);
      const tenantId = scopeTenantId ?? event.tenantId;
      if (tenantId === undefined)
        throw createInvalidInputError('With ALL_TENANTS, each event needs a tenantId.');
      return await this.publisher.prepareRequest(tenantId, event, async (request) => request);
    } catch (error) {
      // A 503 is not caused by this event.
      if (!(error instanceof WebhookError) || error.getStatus() === 503) throw error;
      const message = `enqueueMany: events[${index}]: ${error.message}`;
      throw error.getStatus() === 500
        ? createProgrammingError(message)
        : new WebhookError(error.code, message, { cause: error.cause });
    }
  }
}

function assertEventList(events: unknown): void {
  if (!Array.isArray(events)) throw createInvalidInputError('enqueueMany: events must be an array.');
  if (events.length > MAX_EVENTS)
    throw createInvalidInputError(
      `enqueueMany takes at most 100,000 events, and received ${events.length}. Divide them between several calls.`,
    );
}

/** Calls that share an `idempotencyKey` get the same id, which does not reveal the key to the receivers. */
function getBroadcastId({ id, type, idempotencyKey }: JobEvent): string {
  return (
    id ??
    (idempotencyKey === undefined
      ? generateUuid()
      : hash('sha256', `${type}\n${idempotencyKey}`).slice(0, 32))
  );
}
