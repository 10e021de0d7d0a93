import type { WebhookPayload } from '../event/payload.js';
import type { WaitReason } from './wait-reason.js';

export const DELIVERY_STATES = ['pending', 'succeeded', 'dead', 'cancelled'] as const;
/** The state of a delivery. */
export type DeliveryState = (typeof DELIVERY_STATES)[number];

export const DEAD_REASONS = ['rejected', 'exhausted', 'egress_refused', 'expired', 'format_error'] as const;
/** Why a delivery became a dead letter: a 4xx response, the failure of its last attempt, `retention.pendingMs`, the egress gate, or a format that could not build its request. */
export type DeadReason = (typeof DEAD_REASONS)[number];

/** One page of a list. Pass `nextCursor` as `cursor` to get the next page. It is `null` on the last page. */
export interface Page<Item> {
  items: Item[];
  nextCursor: string | null;
}

/** One request and its result. */
export interface DeliveryAttempt {
  /** Starts at 1, and continues across replays and probes. */
  number: number;
  startedAt: Date;
  durationMs: number;
  httpStatus: number | null;
  /** Why it failed, or `null` if it succeeded. */
  error: string | null;
  /** The first 2 KiB of the response body, or `null` if no response arrived. */
  responseBody: string | null;
}

/** The result of `sendTest`. */
export interface TestAttempt extends DeliveryAttempt {
  deliveryId: string;
  succeeded: boolean;
}

/** The delivery of one event to one registration. */
export interface DeliveryRecord {
  deliveryId: string;
  tenantId: string;
  registrationId: string;
  eventId: string;
  /** `null` for an event without a job. */
  jobId: string | null;
  eventType: string;
  state: DeliveryState;
  /** Why it is dead, or `null` in any other state. */
  reason: DeadReason | null;
  /** The number of requests so far, including those of replays and probes. */
  attemptCount: number;
  lastHttpStatus: number | null;
  lastError: string | null;
  createdAt: Date;
  /** What it waits for. It is `null` if it is finished, is being sent, or waits only for a free worker. */
  waitingFor: WaitReason | null;
  /** When its retry or its `deliverAt` is due, or `null` if neither is scheduled. */
  nextAttemptAt: Date | null;
  finishedAt: Date | null;
}

/** A delivery with its payload and its attempts, oldest first. */
export interface DeliveryDetail extends DeliveryRecord {
  /** The event in the default format, whatever the delivery's format is. */
  payload: WebhookPayload;
  /** The format in which it is sent. A replay changes it to the registration's current format. */
  format: string;
  /** The body that a format other than `default` has built, decoded as UTF-8, or `null` if there is none. */
  formattedBody: string | null;
  attempts: DeliveryAttempt[];
}

/** The dead letters that have the same registration, reason and HTTP status. */
export interface DeadLetterGroup {
  tenantId: string;
  registrationId: string;
  reason: DeadReason;
  httpStatus: number | null;
  count: number;
  firstFailedAt: Date;
  lastFailedAt: Date;
}

/** The statistics of one registration. Attempt counts cover the current hour and the 23 hours before it. */
export interface RegistrationStats {
  tenantId: string;
  registrationId: string;
  /** Pending deliveries. */
  backlog: number;
  /** The age of the oldest pending delivery, or `null` if there is none. */
  oldestWaitingMs: number | null;
  /** The number of dead letters that have not been replayed. */
  deadLetters: number;
  succeeded: number;
  failed: number;
  /** The fraction of attempts that succeeded, from 0 to 1, or `null` if there were none. */
  successRate: number | null;
  /** Percentiles of the attempt duration, accurate to 5%, or `null` if there were no attempts. */
  latencyMs: { p50: number; p95: number; p99: number } | null;
  /** The hours that had attempts, oldest first. */
  hours: { start: Date; succeeded: number; failed: number }[];
}
