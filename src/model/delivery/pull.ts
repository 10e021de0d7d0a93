import { createInvalidInputError } from '../errors.js';
import { Field } from '../field.decorator.js';
import { isUuid } from '../uuid.js';
import { coerceInteger, IsDuration, IsIntInRange, IsOptionalNonNull, ValidateWith } from '../validation.js';

export const MAX_RECEIVE_LIMIT = 500;
export const MAX_WAIT_MS = 20_000;
const MAX_LEASE_MS = 3_600_000;
const MAX_ACKNOWLEDGED_IDS = 1000;
/** A response ends with the delivery at which its bodies and headers reach this size. */
export const MAX_RESPONSE_BYTES = 4 * 2 ** 20;

export class ReceiveDto {
  @IsIntInRange(1, MAX_RECEIVE_LIMIT)
  @Field({ transform: coerceInteger, description: 'The maximum number of deliveries.' })
  limit: number = 50;

  @IsDuration(0, MAX_WAIT_MS)
  @Field({ transform: coerceInteger, description: 'How long to wait for the first delivery.' })
  waitMs: number = 0;

  @IsDuration(1, MAX_LEASE_MS)
  @Field({
    transform: coerceInteger,
    description: 'How long the consumer has to acknowledge the deliveries.',
  })
  leaseMs: number = 30_000;
}

export class ReceiveOptionsDto extends ReceiveDto {
  @IsOptionalNonNull()
  @ValidateWith((value) => value instanceof AbortSignal, 'must be an AbortSignal')
  signal?: AbortSignal | undefined;
}

/** The options of `receiveDeliveries`. */
export interface ReceiveOptions {
  /** The maximum number of deliveries, up to 500. Default: 50. */
  limit?: number | undefined;
  /** How long to wait for the first delivery, up to 20 seconds. Default: 0. */
  waitMs?: number | undefined;
  /** How long the consumer has to acknowledge the deliveries, up to 1 hour. Default: 30 seconds. */
  leaseMs?: number | undefined;
  /** Ends the wait. The call then resolves with no items and leases nothing. */
  signal?: AbortSignal | undefined;
}

export class AcknowledgeDto {
  @ValidateWith(Array.isArray, 'must be an array of delivery ids', {
    type: 'array',
    items: { type: 'string', format: 'uuid' },
    maxItems: MAX_ACKNOWLEDGED_IDS,
  })
  @Field({ transform: parseDeliveryIds, isRequired: true })
  deliveryIds!: string[];
}

/** A leased delivery, with the headers and body that a request would have. */
export interface PulledDelivery {
  deliveryId: string;
  headers: Record<string, string>;
  body: string;
  /** Set only if a format built a body that is not UTF-8. The signatures cover the decoded bytes. */
  bodyEncoding?: 'base64';
}

/** The result of `receiveDeliveries`. */
export interface PulledDeliveries {
  items: PulledDelivery[];
}

function parseDeliveryIds(value: unknown, subject: string): unknown {
  if (!Array.isArray(value)) return value;
  if (value.length > MAX_ACKNOWLEDGED_IDS)
    throw createInvalidInputError(
      `${subject} has ${value.length} ids, which is over the limit of ${MAX_ACKNOWLEDGED_IDS}. Split the call.`,
    );
  return Array.from(value, (item: unknown, index) => {
    const id = typeof item === 'string' ? item.trim().toLowerCase() : '';
    if (isUuid(id)) return id;
    throw createInvalidInputError(
      `${subject}[${index}] must be the deliveryId of a received item, which is a UUID.`,
    );
  });
}
