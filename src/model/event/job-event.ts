import { parseDateInput, parseRangeStart, type DateInput } from '../date-input.js';
import { createInvalidInputError } from '../errors.js';
import { validateIdentifier, normalizeJobId, trimSpaces } from '../identifier.js';
import { assertKnownFields } from '../validation.js';

/** Something that happened in the application, such as the completion of a job. */
export interface JobEventInit<Type extends string = string, Data = unknown> {
  /** Free text, such as `job.completed`. */
  type: Type;
  /** Shared by all of the event's deliveries, and the default `idempotencyKey`. Default: a generated UUID. */
  id?: string | number | bigint | undefined;
  /** The job that the event belongs to, if any. An integer is converted to a string. */
  jobId?: string | number | bigint | undefined;
  /** The key by which a registration with `ordered: true` orders events. Default: `jobId`. */
  orderingKey?: string | number | bigint | undefined;
  /** Sent as JSON. A value whose content JSON would omit is `invalid_input`. Default: `{}`. */
  data?: Data;
  /** Default: the current time. */
  occurredAt?: DateInput | undefined;
  /** No attempt is made before this time, which is at most a year ahead. Default: now. */
  deliverAt?: DateInput | undefined;
  /** A second event with the same tenant, type and key stores nothing new. */
  idempotencyKey?: string | undefined;
  /** If set, it must equal the tenant of the call. */
  tenantId?: string | undefined;
}

const FIELDS = [
  'type',
  'id',
  'jobId',
  'orderingKey',
  'data',
  'occurredAt',
  'deliverAt',
  'idempotencyKey',
  'tenantId',
];

const MAX_DELAY_MS = 366 * 86_400_000;
/** A smaller number is more likely a delay than a time in the first days of 1970. */
const MIN_TIMESTAMP_MS = 1e8;

/** A validated, immutable job event. */
export class JobEvent<Type extends string = string, Data = unknown> {
  readonly type: Type;
  readonly id: string | undefined;
  readonly jobId: string | undefined;
  readonly orderingKey: string | undefined;
  readonly data: Data;
  readonly occurredAt: Date;
  readonly deliverAt: Date | undefined;
  readonly idempotencyKey: string | undefined;
  readonly tenantId: string | undefined;

  // Validated without class-validator, whose reflection would cost more for each event than signing it.
  constructor(init: JobEventInit<Type, Data>) {
    assertKnownFields(init, FIELDS, 'The job event');
    const { occurredAt, idempotencyKey, tenantId } = init;
    this.type = validateIdentifier(trimSpaces(init.type), "The event's type") as Type;
    this.id = parseOptionalId(init.id, "The event's id");
    this.jobId = parseOptionalId(init.jobId, "The event's jobId");
    this.orderingKey = parseOptionalId(init.orderingKey, "The event's orderingKey");
    this.data = init.data === undefined ? ({} as Data) : init.data;
    this.occurredAt =
      occurredAt === undefined ? new Date() : new Date(parseDateInput(occurredAt, "The event's occurredAt"));
    this.deliverAt = init.deliverAt === undefined ? undefined : parseDeliverAt(init.deliverAt);
    this.idempotencyKey =
      idempotencyKey === undefined
        ? undefined
        : validateIdentifier(idempotencyKey, "The event's idempotencyKey");
    this.tenantId = tenantId === undefined ? undefined : validateIdentifier(tenantId, "The event's tenantId");
    Object.freeze(this);
  }
}

function parseOptionalId(value: unknown, subject: string): string | undefined {
  return value === undefined ? undefined : validateIdentifier(normalizeJobId(value), subject);
}

function parseDeliverAt(value: unknown): Date {
  const subject = "The event's deliverAt";
  const deliverAt = new Date(parseRangeStart(value, subject));
  if (typeof value === 'number' && value < MIN_TIMESTAMP_MS)
    throw createInvalidInputError(
      `${subject} (${value}) looks like a delay. Pass a time, such as Date.now() + ${value}.`,
    );
  if (deliverAt.getTime() > Date.now() + MAX_DELAY_MS)
    throw createInvalidInputError(
      `${subject} (${deliverAt.toISOString()}) is more than a year ahead. Use an earlier time.`,
    );
  return deliverAt;
}

export function toJobEvent(event: JobEventInit): JobEvent {
  return event instanceof JobEvent ? event : new JobEvent(event);
}
