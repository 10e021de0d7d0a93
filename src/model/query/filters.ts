import { parseRangeEnd, parseRangeStart, type DateInput } from '../date-input.js';
import { DEAD_REASONS, DELIVERY_STATES, type DeadReason, type DeliveryState } from '../delivery/delivery.js';
import { createInvalidInputError, quoteText } from '../errors.js';
import { validatePattern } from '../event/event-patterns.js';
import { Field, type Transformer } from '../field.decorator.js';
import { isIdentifier, normalizeJobId } from '../identifier.js';
import { isUuid } from '../uuid.js';
import {
  combineDecorators,
  IsBooleanOrString,
  IsKeyword,
  IsNullable,
  ValidateWith,
  IsIdentifier,
  IsIntInRange,
  IsOptionalNonNull,
  parseDto,
  coerceInteger,
  normalizeKeyword,
} from '../validation.js';
import { DEFAULT_PAGE_SIZE, IsCursor, IsPageSize, PageDto, parsePage, type PageOptions } from './paging.js';

/** A time, which is parsed into Unix milliseconds. */
export function IsTime(transform: Transformer, description: string): PropertyDecorator {
  return combineDecorators(
    IsOptionalNonNull(),
    ValidateWith(Number.isSafeInteger, 'must be a time', { type: 'string', format: 'date-time' }),
    Field({ transform, description }),
  );
}

export function IsDeliveryId(): PropertyDecorator {
  return combineDecorators(
    IsOptionalNonNull(),
    ValidateWith(isUuid, 'must be a UUID', { type: 'string', format: 'uuid' }),
    Field({ transform: normalizeKeyword }),
  );
}

class EventFieldsFilterDto {
  /** An exact type, or a prefix that ends in `*`. */
  @IsOptionalNonNull()
  @IsIdentifier()
  @Field({ transform: parseEventTypeFilter, description: 'An exact type, or a prefix that ends in *.' })
  eventType?: string | undefined;

  @IsOptionalNonNull()
  @IsIdentifier()
  @Field({ transform: normalizeJobId })
  jobId?: string | undefined;

  @IsOptionalNonNull()
  @IsIdentifier()
  @Field({ transform: normalizeJobId })
  eventId?: string | undefined;
}

export class DeliveryFilterDto extends EventFieldsFilterDto {
  @IsDeliveryId()
  deliveryId?: string | undefined;

  @IsOptionalNonNull()
  @IsIdentifier()
  registrationId?: string | undefined;
}

export class EventFilterDto extends EventFieldsFilterDto {
  @IsTime(parseRangeStart, 'At this time or later.')
  since?: number | undefined;

  @IsTime(parseRangeEnd, 'At this time or earlier. A date without a time includes that whole UTC day.')
  until?: number | undefined;
}

export class CommonFilterDto extends EventFilterDto {
  @IsOptionalNonNull()
  @IsIdentifier()
  registrationId?: string | undefined;
}

export class DeadLetterFilterDto extends CommonFilterDto {
  @IsDeliveryId()
  deliveryId?: string | undefined;

  @IsOptionalNonNull()
  @IsKeyword(DEAD_REASONS)
  reason?: DeadReason | undefined;

  /** `null` selects the dead letters that received no response. */
  @IsNullable()
  @IsIntInRange(100, 999)
  @Field({
    transform: (value, subject) =>
      normalizeKeyword(value, subject) === 'null' ? null : coerceInteger(value, subject),
    description: 'null selects the dead letters that received no response.',
  })
  httpStatus?: number | null | undefined;

  /** Default: `false`. */
  @IsBooleanOrString()
  replayed: boolean = false;
}

export class HistoryQueryDto extends CommonFilterDto {
  @IsOptionalNonNull()
  @IsKeyword(DELIVERY_STATES)
  state?: DeliveryState | undefined;

  @IsCursor(isUuid)
  cursor?: string | null | undefined;

  @IsPageSize()
  limit: number = DEFAULT_PAGE_SIZE;
}

export class ReplayConditionDto {
  @IsTime(
    parseRangeStart,
    "Replays the delivery only if this is its finishedAt, or its dead letter's failedAt.",
  )
  ifFinishedAt?: number | undefined;
}

/** The options of `replay`. */
export interface ReplayCondition {
  /** Replays the delivery only if this is its `finishedAt`, so that a stale or duplicate call sends nothing. */
  ifFinishedAt?: DateInput | undefined;
}

export function isRegistrationKey(value: unknown): boolean {
  return typeof value === 'number' && value === (value | 0);
}

export class RegistrationQueryDto extends PageDto<number> {
  /** Default: both active and inactive registrations. */
  @IsOptionalNonNull()
  @IsBooleanOrString()
  @Field({ description: 'Default: both active and inactive endpoints.' })
  active?: boolean | undefined;

  @IsCursor(isRegistrationKey)
  declare cursor?: number | null | undefined;
}

/** The fields of a filter DTO as a caller passes them: all optional, and before the ids and the times are parsed. */
type FilterInput<Dto> = {
  [Name in keyof Dto as Exclude<Name, 'jobId' | 'eventId' | 'since' | 'until'>]?: Dto[Name] | undefined;
} & {
  jobId?: string | number | undefined;
  eventId?: string | number | undefined;
  /** At this time or later. */
  since?: DateInput | undefined;
  /** At this time or earlier. A date without a time includes that whole UTC day. */
  until?: DateInput | undefined;
};

/** Selects dead letters. `since` and `until` are compared with `failedAt`. */
export interface DeadLetterFilter extends FilterInput<DeadLetterFilterDto> {}

/** Selects deliveries. `since` and `until` are compared with `createdAt`. */
export interface HistoryQuery extends FilterInput<HistoryQueryDto> {}

/** Selects registrations. */
export interface RegistrationQuery extends PageOptions, Pick<RegistrationQueryDto, 'active'> {}

export type DeadLetterPosition = [failedAt: number, deliveryId: string];

function parseEventTypeFilter(value: unknown, subject: string): unknown {
  if (!isIdentifier(value)) return value;
  if (!value.includes(',')) return validatePattern(value.trim(), subject);
  throw createInvalidInputError(
    `${subject}: ${quoteText(value)} is a list. Use one event type or one prefix, like job.*.`,
  );
}

export function validateTimeRange<Criteria extends Pick<EventFilterDto, 'since' | 'until'>>(
  criteria: Criteria,
): Criteria {
  const { since = 0, until = Infinity } = criteria;
  if (since <= until) return criteria;
  throw createInvalidInputError(
    `since (${new Date(since).toISOString()}) is after until (${new Date(until).toISOString()}). Swap or correct them.`,
  );
}

export function parseDeadLetterFilter(filter: unknown): DeadLetterFilterDto {
  return validateTimeRange(parseDto(DeadLetterFilterDto, filter, 'The dead-letter filter'));
}

export function parseDeadLetterPage(page: unknown): PageDto<DeadLetterPosition> {
  return parsePage(
    page,
    (value) => Array.isArray(value) && Number.isSafeInteger(value[0]) && isUuid(value[1]),
  );
}

export function parseHistoryQuery(query: unknown): HistoryQueryDto {
  return validateTimeRange(parseDto(HistoryQueryDto, query, 'The history query'));
}
