import { Field } from '../field.decorator.js';
import { IsBooleanOrString, IsIdentifier, IsOptionalNonNull } from '../validation.js';
import type { DeadReason } from './delivery.js';

export const REPLAY_KINDS = ['replay', 'backfill'] as const;
/** What a replay queues: dead letters, or stored events for one registration. */
export type ReplayKind = (typeof REPLAY_KINDS)[number];

export class ReplayOptionsDto {
  /** Counts the deliveries that would be queued, and changes nothing. */
  @IsBooleanOrString()
  @Field({ description: 'Counts the deliveries that would be queued, and sends nothing.' })
  dryRun?: boolean | undefined = false;

  /** A duplicate call with this key returns the first call's replay, and completes it if it was interrupted. */
  @IsOptionalNonNull()
  @IsIdentifier()
  @Field({
    description:
      "A duplicate request with this key returns the first request's replay, and completes it if it was interrupted.",
  })
  idempotencyKey?: string | undefined;
}

/** The options of `startReplay` and `replayAll`. */
export interface ReplayOptions extends ReplayOptionsDto {}

/** A replay or backfill whose deliveries are queued. */
export interface StartedReplay {
  replayId: string;
  /** The number of deliveries that it queued. */
  count: number;
}

/** The result of a call that may be a dry run, which starts no replay and has a `replayId` of `null`. */
export interface ReplayResult extends Omit<StartedReplay, 'replayId'> {
  replayId: string | null;
}

/** The deliveries that one replay queued, by their outcome in that replay. The other counts add up to `total`. */
export interface ReplayProgress {
  total: number;
  /** Pending, with no failed attempt since the replay. */
  pending: number;
  /** Pending, after a failed attempt. */
  retrying: number;
  succeeded: number;
  dead: number;
  /** Cancelled, or erased while pending. */
  cancelled: number;
}

/** The fields of a replay's filter that are stored with it. `jobId` and `eventId` are not, because erasure must remove them. */
export interface ReplayCause {
  registrationId?: string | undefined;
  eventType?: string | undefined;
  reason?: DeadReason | undefined;
  httpStatus?: number | null | undefined;
}

/** One replay or backfill, with its progress. */
export interface ReplayRecord extends ReplayProgress {
  replayId: string;
  /** `null` for a replay across all tenants. */
  tenantId: string | null;
  kind: ReplayKind;
  filter: ReplayCause;
  createdAt: Date;
  /** `false` while `total` can still increase: the call is in progress, or it was interrupted. */
  isFullyQueued: boolean;
}
