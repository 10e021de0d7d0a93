import type { DateInput } from '../date-input.js';
import { isUuid } from '../uuid.js';
import { parseDto } from '../validation.js';
import { EventFilterDto, validateTimeRange } from './filters.js';
import { DEFAULT_PAGE_SIZE, IsCursor, IsPageSize, type PageOptions } from './paging.js';

export class EventQueryDto extends EventFilterDto {
  @IsCursor(isUuid)
  cursor?: string | null | undefined;

  @IsPageSize()
  limit: number = DEFAULT_PAGE_SIZE;
}

/** Selects stored events. `since` and `until` are compared with `createdAt`. */
export interface EventQuery extends PageOptions {
  /** An exact type, or a prefix that ends in `*`. */
  eventType?: string | undefined;
  jobId?: string | number | undefined;
  eventId?: string | number | undefined;
  /** At this time or later. */
  since?: DateInput | undefined;
  /** At this time or earlier. A date without a time includes that whole UTC day. */
  until?: DateInput | undefined;
}

export function parseEventQuery(query: unknown): EventQueryDto {
  return validateTimeRange(parseDto(EventQueryDto, query, 'The event query'));
}
