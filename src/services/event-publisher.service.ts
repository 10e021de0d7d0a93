import { Injectable } from '@nestjs/common';
import { DeliveryEngine, type EnqueueRequest, type EnqueueResult } from '../engine/delivery-engine.js';
import { assertSameTenant } from '../model/access/tenant.js';
import { serializeData, createPayloadTooLargeError } from '../model/event/event-data.js';
import { toJobEvent, type JobEvent, type JobEventInit } from '../model/event/job-event.js';
import { toStoredEvent, type WebhookPayload } from '../model/event/payload.js';
import { ResolvedWebhookOptions } from '../model/resolved-options.js';
import { omitPrivateProperties } from '../model/event/schema-output.js';
import { generateUuid } from '../model/uuid.js';
import { TraceContextReader } from './trace-context-reader.js';

export type PublishOptions = Pick<EnqueueRequest, 'retryUntilStored'>;

/** Validates and serializes an event before it enters the engine, so that an invalid event cannot fail a shared batch. */
@Injectable()
export class EventPublisherService {
  /** The events that `JobEvents` has queued. If a handler dispatches one of them again, it is treated as a duplicate. */
  private readonly busEvents = new WeakMap<
    JobEventInit,
    { tenantId: string; result: Promise<EnqueueResult> }
  >();

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly engine: DeliveryEngine,
    private readonly traceContext: TraceContextReader,
  ) {}

  publish(
    tenantId: string,
    event: JobEventInit,
    transaction?: unknown,
    options?: PublishOptions,
  ): Promise<EnqueueResult> {
    const queued = this.busEvents.get(event);
    if (queued?.tenantId !== tenantId)
      return this.prepareRequest(
        tenantId,
        toJobEvent(event),
        (request) => this.engine.enqueue(request, transaction),
        options,
      );
    return queued.result.then(({ eventId, deliveryIds }) => ({
      eventId,
      deliveryIds: [...deliveryIds],
      isDuplicate: true,
      isDispatched: false,
    }));
  }

  /** Records the event before it is stored, because the listeners of the application's emitter do not wait for the write. */
  publishFromBus(
    tenantId: string,
    event: JobEvent,
    transaction: unknown,
    options?: PublishOptions,
  ): Promise<EnqueueResult> {
    const result = this.publish(tenantId, event, transaction, options);
    this.busEvents.set(event, { tenantId, result });
    result.catch(() => this.busEvents.delete(event));
    return result;
  }

  /**
   * Runs `work`, which publishes `event` from the bus in `transaction`. The event counts as queued only until `work` ends,
   * because the transaction may roll back and its retry may emit the same object. `onForget` is called then.
   */
  async runBusScope<Result>(
    event: JobEvent,
    transaction: unknown,
    work: () => Promise<Result>,
    onForget?: () => void,
  ): Promise<Result> {
    if (transaction === undefined || this.busEvents.has(event)) return work();
    try {
      return await work();
    } finally {
      this.busEvents.delete(event);
      onForget?.();
    }
  }

  /** A payload's bytes are fixed, so the catalogue's schema can reject its data but does not transform it. */
  publishTo(registrationId: string, payload: WebhookPayload): Promise<EnqueueResult> {
    const { eventTypes, maxPayloadBytes } = this.options;
    const recordId = generateUuid();
    const id = payload.event.hasCustomId ? payload.eventId : recordId;
    const event = { ...payload.event, id, trace: this.traceContext.getTraceparent() };
    if (event.data.length > maxPayloadBytes)
      throw createPayloadTooLargeError("The payload's data", maxPayloadBytes);
    const data = eventTypes.definitions.get(event.type)?.schema && payload.data;
    const target = { registrationId, deliveryId: payload.deliveryId };
    return eventTypes.validateData(event.type, data, () => this.engine.enqueue({ event, recordId, target }));
  }

  /** Calls `use` with the validated, serialized event, in the same tick unless the catalogue's schema is asynchronous. */
  prepareRequest<Result>(
    tenantId: string,
    event: JobEvent,
    use: (request: EnqueueRequest) => Promise<Result>,
    options?: PublishOptions,
  ): Promise<Result> {
    assertSameTenant(tenantId, event.tenantId, 'The event');
    this.engine.assertCanEnqueue(tenantId);
    const recordId = generateUuid();
    const trace = this.traceContext.getTraceparent();
    return this.options.eventTypes.validateData(event.type, event.data, (validatedData) => {
      const data = serializeData(
        omitPrivateProperties(validatedData, event.data),
        this.options.maxPayloadBytes,
      );
      return use({
        event: toStoredEvent(event, { generatedId: recordId, tenantId, data, trace }),
        recordId,
        idempotencyKey: event.idempotencyKey ?? event.id,
        retryUntilStored: options?.retryUntilStored,
      });
    });
  }
}
