import { createInvalidInputError } from '../errors.js';
import { parseDto } from '../validation.js';
import { DeliveryFilterDto } from './filters.js';

/** Selects pending deliveries. It needs at least one field, and a delivery must match all that are given. */
export interface DeliveryFilter {
  deliveryId?: string | undefined;
  registrationId?: string | undefined;
  eventId?: string | number | undefined;
  jobId?: string | number | undefined;
  /** An exact type, or a prefix that ends in `*`. */
  eventType?: string | undefined;
}

export function parseDeliveryFilter(filter: unknown): DeliveryFilterDto {
  const criteria = parseDto(DeliveryFilterDto, filter ?? {}, 'The delivery filter');
  if (Object.values(criteria).some((value) => value !== undefined)) return criteria;
  throw createInvalidInputError(
    `The delivery filter is empty. Give at least one of ${Object.keys(criteria).join(', ')}.`,
  );
}
