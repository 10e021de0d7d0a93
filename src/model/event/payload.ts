import type { WebhookBody } from '../../signing/body.js';
import { computeNextpdfDigest } from '../../signing/schemes/nextpdf.js';
import { createInvalidInputError } from '../errors.js';
import { validateIdentifier } from '../identifier.js';
import { generateUuid } from '../uuid.js';
import { serializeData } from './event-data.js';
import { toJobEvent, type JobEvent, type JobEventInit } from './job-event.js';

/** The maximum value of the `maxPayloadBytes` option. */
export const MAX_PAYLOAD_LIMIT_BYTES = 64 * 2 ** 20;

/** A validated event as it is stored, with its data serialized. */
export interface StoredEvent {
  /** The id that the caller gave the event, or else a generated UUID. */
  readonly id: string;
  /** Whether the caller gave the `id`. */
  readonly hasCustomId: boolean;
  readonly tenantId: string;
  readonly type: string;
  readonly jobId: string | null;
  readonly orderingKey?: string | null | undefined;
  readonly occurredAt: number;
  /** Set only until the event is stored. */
  readonly deliverAt?: number | undefined;
  readonly data: Uint8Array;
  /** The W3C `traceparent` of the call that stored it. */
  readonly trace?: string | null | undefined;
}

export type { WebhookBody };

/** `generatedId` becomes the id of an event that has none. */
export function toStoredEvent(
  event: JobEvent,
  {
    generatedId,
    tenantId,
    data,
    trace,
  }: Pick<StoredEvent, 'tenantId' | 'data' | 'trace'> & { generatedId: string },
): StoredEvent {
  return {
    id: event.id ?? generatedId,
    hasCustomId: event.id !== undefined,
    tenantId,
    type: event.type,
    jobId: event.jobId ?? null,
    orderingKey: event.orderingKey,
    occurredAt: event.occurredAt.getTime(),
    deliverAt: event.deliverAt?.getTime(),
    data,
    trace,
  };
}

/** Returns the text before and after the event's data in a delivery's body. */
export function buildEnvelope(deliveryId: string, event: StoredEvent): [head: string, tail: string] {
  return [
    `{"delivery_id":"${deliveryId}","job_id":${JSON.stringify(event.jobId)},"event_type":${JSON.stringify(event.type)},"data":`,
    `,"timestamp":"${new Date(event.occurredAt).toISOString()}","tenant_id":${JSON.stringify(event.tenantId)}}`,
  ];
}

/** Parses JSON into a value for which `JSON.stringify` writes the original digits of every number. */
export function parseJsonExactly(json: string): unknown {
  return JSON.parse(json, (_key: string, value: unknown, context?: { source?: string }) =>
    typeof value === 'number' && context?.source && context.source !== String(value)
      ? JSON.rawJSON(context.source)
      : value,
  );
}

/** The body of one delivery. */
export class WebhookPayload {
  readonly deliveryId: string;
  readonly tenantId: string;
  readonly eventId: string;
  /** `null` for an event without a job. */
  readonly jobId: string | null;
  readonly eventType: string;
  /** When the event occurred. */
  readonly timestamp: Date;
  readonly #event: StoredEvent;

  private constructor(deliveryId: string, event: StoredEvent) {
    this.deliveryId = deliveryId;
    this.tenantId = event.tenantId;
    this.eventId = event.id;
    this.jobId = event.jobId;
    this.eventType = event.type;
    this.timestamp = new Date(event.occurredAt);
    this.#event = event;
    Object.freeze(this);
  }

  /** Creates a payload with a new delivery id. The event must have a `tenantId`. */
  static fromJobEvent(init: JobEventInit): WebhookPayload {
    const event = toJobEvent(init);
    const tenantId = validateIdentifier(event.tenantId, 'The tenantId of an event that becomes a payload');
    const data = serializeData(event.data, MAX_PAYLOAD_LIMIT_BYTES);
    return new WebhookPayload(
      generateUuid(),
      toStoredEvent(event, { generatedId: generateUuid(), tenantId, data }),
    );
  }

  /** @internal */
  static restore(deliveryId: string, event: StoredEvent): WebhookPayload {
    return new WebhookPayload(deliveryId, event);
  }

  /** @internal */
  get event(): StoredEvent {
    return this.#event;
  }

  /** A fresh copy of the event's data. */
  get data(): unknown {
    return this.toArray().data;
  }

  /** The body, exactly as it is sent. */
  toJson(): string {
    return buildEnvelope(this.deliveryId, this.#event).join(new TextDecoder().decode(this.#event.data));
  }

  /** The body as a plain object. */
  toArray(): WebhookBody {
    return JSON.parse(this.toJson()) as WebhookBody;
  }

  /** `JSON.stringify` writes the body, keeping the digits of numbers that a double cannot hold. */
  toJSON(): unknown {
    return parseJsonExactly(this.toJson());
  }

  /** The hex HMAC-SHA256 of `{timestamp}.{body}`. */
  sign(secret: string, timestamp: number = this.signedTimestamp()): string {
    if (typeof secret !== 'string' || secret === '')
      throw createInvalidInputError('The secret must be a string that is not empty.');
    if (!Number.isSafeInteger(timestamp))
      throw createInvalidInputError('The timestamp must be an integer number of Unix seconds.');
    return computeNextpdfDigest(secret, timestamp, [this.toJson()]);
  }

  /** Returns the default timestamp of `sign`: the event's time in Unix seconds. */
  signedTimestamp(): number {
    return Math.floor(this.#event.occurredAt / 1000);
  }
}
