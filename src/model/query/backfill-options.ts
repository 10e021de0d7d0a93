import { parseRangeEnd, parseRangeStart, type DateInput } from '../date-input.js';
import { ReplayOptionsDto, type ReplayOptions } from '../delivery/replay.js';
import { createInvalidInputError } from '../errors.js';
import { Field } from '../field.decorator.js';
import { parseDto } from '../validation.js';
import { IsTime, validateTimeRange } from './filters.js';

export class BackfillOptionsDto extends ReplayOptionsDto {
  @IsTime(parseRangeStart, 'Events that were stored at this time or later.')
  @Field({ isRequired: true })
  since?: number | undefined;

  @IsTime(
    parseRangeEnd,
    'Events that were stored at this time or earlier. A date without a time includes that whole UTC day.',
  )
  until?: number | undefined;
}

/** The options of `backfillEvents`. `since` and `until` are compared with an event's `createdAt`. */
export interface BackfillOptions extends ReplayOptions {
  /** At this time or later. */
  since: DateInput;
  /** At this time or earlier. A date without a time includes that whole UTC day. Default: now. */
  until?: DateInput | undefined;
}

export function parseBackfillOptions(options: unknown): BackfillOptionsDto {
  const subject = 'The options of the backfill';
  const parsed = parseDto(BackfillOptionsDto, options ?? {}, subject);
  if (parsed.since !== undefined) return validateTimeRange(parsed);
  throw createInvalidInputError(`${subject}: since is required. Give the time of the oldest event to send.`);
}
