// The arguments and results of store operations. They are plain data, so that they can be posted to a worker thread.
import type { DeadReason, DeliveryState } from '../model/delivery/delivery.js';
import type { ResponseClass } from '../model/delivery/outcome.js';
import type { ReplayKind } from '../model/delivery/replay.js';
import type { Responsiveness } from '../model/delivery/responsiveness.js';
import type { WaitState } from '../model/delivery/wait-reason.js';
import type { EventFilterDto, DeadLetterPosition, DeliveryFilterDto } from '../model/query/filters.js';
import type { PauseReason } from '../model/registration/registration.js';
import type { QueueQuota } from './database.js';
import type { EventCiphertext } from './encryption-types.js';

/** `tenantId` is `null` for a change across all tenants, and `entry` is JSON. */
export interface StoredAuditEntry {
  id: string;
  tenantId: string | null;
  entry: string;
}

/** The circuit breaker paused or resumed a registration because of the attempt at `index`. */
export interface BreakerChange {
  readonly index: number;
  readonly pauseReason: PauseReason | null;
}

export interface QueueCapacity extends QueueQuota {
  readonly bytes: number;
  /** Set in every queue of a claim for pull consumers, where it replaces the request's `leaseMs`. */
  readonly consumerLeaseMs?: number | undefined;
}

export interface ClaimRequest {
  readonly queues: readonly QueueCapacity[];
  readonly leaseMs: number;
  readonly probeMs: number;
  /** Large events that the caller has cached, which are not returned again. */
  readonly knownEventIds: readonly string[];
}

export interface ClaimedRecord {
  id: string;
  registrationKey: number;
  generation: number;
  eventId: string;
  customEventId: string | null;
  eventType: string;
  jobId: string;
  orderingKey: string | null;
  size: number;
  attempts: number;
  totalAttemptCount: number;
  claimToken: number;
  sequenceNumber: number | null;
  /** `null` for the default format. */
  format: string | null;
}

export interface ClaimResult {
  readonly queues: ClaimedQueue[];
  readonly events: StoredEventData[];
}

export interface ClaimedQueue {
  readonly endpoint: StoredEndpoint;
  readonly deliveries: ClaimedRecord[];
  /** Whether the single delivery is a probe of a paused endpoint. */
  readonly isProbe: boolean;
  /** When the queue may have more deliveries to claim, or `null` if it is empty. */
  readonly nextClaimInMs: number | null;
}

/** Identifies one claim. A write with an outdated `claimToken` changes nothing. */
export interface ClaimReference {
  readonly id: string;
  readonly claimToken: number;
}

/** The result of one attempt, and the delivery's next state. */
export interface AttemptResult extends ClaimReference {
  readonly registrationKey: number;
  readonly generation: number;
  /** Set if the delivery is ordered. */
  readonly orderingKey: string | null;
  readonly probe: boolean;
  readonly responseClass: ResponseClass;
  readonly state: DeliveryState;
  readonly reason: DeadReason | null;
  readonly retryInMs: number;
  readonly attempts: number;
  readonly number: number;
  readonly startedAt: number;
  readonly durationMs: number;
  readonly status: number | null;
  readonly error: string | null;
  readonly response: string | null;
}

export interface CompletionResult {
  /** For each result, the state that was written, or `null` if the claim had been lost. */
  readonly states: (DeliveryState | null)[];
  /** The pauses and resumes that the circuit breaker made. */
  readonly breakerChanges: BreakerChange[];
}

export interface StoredDeadLetterGroup {
  tenantId: string;
  registrationId: string;
  active: number;
  reason: DeadReason;
  deadStatus: number | null;
  count: number;
  firstAt: number;
  lastAt: number;
}

/** One batch of a bulk change. The next batch starts after `position`, which is `undefined` at the end. */
export interface BatchResult {
  readonly count: number;
  readonly position: DeadLetterPosition | undefined;
}

/** One call of `retryDeliveries` or `cancelDeliveries`. */
export interface DeliveryControl {
  readonly action: 'retry' | 'cancel';
  readonly tenantId: string;
  readonly criteria: DeliveryFilterDto;
}

/** The ids strictly between `low` and `high`. */
export interface IdRange {
  readonly low: string;
  readonly high: string;
}

export interface ControlCandidates {
  /** In no particular order. */
  readonly ids: string[];
  readonly remainingRange: IdRange | undefined;
}

export interface ControlBatchResult {
  readonly count: number;
  /** How many of the changed deliveries were claimed. */
  readonly claimedCount: number;
  /** The deliveries that another transaction had locked. */
  readonly skippedIds: string[];
}

/** An entry of the queue index, within one phase. */
export interface QueuePosition {
  readonly registrationKey: number;
  readonly dueAt: number;
  readonly id: string;
}

export type ExpiredDelivery = Pick<
  StoredDelivery,
  'id' | 'tenantId' | 'registrationId' | 'eventType' | 'deadError' | 'deadStatus'
>;

export interface NewReplay {
  readonly id: string;
  readonly tenantId: string | null;
  readonly kind: ReplayKind;
  /** A `ReplayCause` as JSON. */
  readonly filter: string;
  /** The call's arguments as text, of which only a digest is stored. */
  readonly request: string;
  readonly idempotencyKey: string | undefined;
  /** The time of the newest item to queue. */
  readonly upperBound: number;
}

export interface StoredReplay extends Omit<NewReplay, 'request' | 'idempotencyKey'> {
  /** JSON: the position after which the next batch starts. */
  readonly nextPosition: string | null;
  readonly isFullyQueued: number;
  readonly total: number;
}

export interface StoredReplayProgress extends Omit<StoredReplay, 'nextPosition' | 'upperBound'> {
  readonly pending: number;
  readonly retrying: number;
  readonly succeeded: number;
  readonly dead: number;
}

/** The registration that a backfill queues events for. */
export type BackfillTarget = Pick<StoredEndpoint, 'tenantId' | 'id' | 'key'>;

export interface BackfillBatch {
  /** The events that match, oldest first. One whose format builds no body `isSkipped`. */
  readonly events: (StoredEventSummary & { isSkipped: boolean })[];
  /** The bodies that were built for those events. */
  readonly bodyChanges: BodyChange[];
  /** The position of the last event that was examined, or `undefined` at the end of the backfill. */
  readonly position: string | undefined;
}

/** `count` is the number of deliveries that one batch queued, and `total` the number that its replay has queued. */
export interface ReplayBatchResult {
  readonly count: number;
  readonly total: number;
  readonly isFullyQueued: boolean;
}

/** `blocked` means that another transaction has locked all remaining rows. */
export type ErasureProgress = 'progress' | 'blocked' | 'done';

export interface NewDelivery {
  readonly id: string;
  /** The backfill that queues it. */
  readonly replayId?: string | undefined;
  readonly registrationKey: number;
  readonly generation: number;
  /** `claimed` if the caller sends it immediately, `scheduled` if it waits for the event's `deliverAt`, and otherwise `new` if it is ordered. */
  readonly phase: 'claimed' | 'ready' | 'new' | 'scheduled';
  readonly isPull?: boolean | undefined;
  /** `undefined` for the default format. */
  readonly format?: string | undefined;
}

export interface NewEvent {
  readonly id: string;
  /** The id that the caller gave the event. */
  readonly customId?: string | null | undefined;
  readonly tenantId: string;
  readonly type: string;
  /** `NO_JOB_ID` for an event without a job. */
  readonly jobId: string;
  readonly orderingKey?: string | null | undefined;
  readonly occurredAt: number;
  readonly deliverAt?: number | null | undefined;
  /** Whether `retention.eventsMs` keeps the event, with or without deliveries. */
  readonly isRetained?: boolean | undefined;
  /** Whether `deliver` sent it to one registration. Such an event is never listed or backfilled. */
  readonly isTargeted?: boolean | undefined;
  readonly trace: string | null | undefined;
  /** The position of the event's bytes in the batch's `data`. */
  readonly offset: number;
  readonly size: number;
  /** The idempotency key. */
  readonly key: string | undefined;
  readonly deliveries: readonly NewDelivery[];
  /** The position of the event's built bodies in the batch's `bodies`, if it has any. */
  readonly bodiesRange?: { readonly offset: number; readonly size: number } | undefined;
  /** Set by `StoreEncryption`. It then replaces the positions above, whose sizes remain those of the plaintext. */
  readonly ciphertext?: EventCiphertext | undefined;
}

/** Replaces an event's `bodies` if they still equal `expectedBodies`. */
export interface BodyChange {
  readonly id: string;
  readonly expectedBodies: Uint8Array | null;
  readonly bodies: Uint8Array;
}

export interface EventBatch {
  readonly events: readonly NewEvent[];
  /** The data of all events as one binary parameter, which needs no escaping or parsing. */
  readonly data: Uint8Array;
  readonly leaseMs: number;
  readonly idempotencyTtlMs: number;
  /** Whether an id may already exist: a caller chose it, or this write is a retry. */
  readonly mayContainExistingIds: boolean;
  /** The application's own transaction may wait for a locked idempotency key. A shared batch must not. */
  readonly mayWaitForLocks: boolean;
  /** Nothing is inserted unless each of these tenants still has this version. It requires a batch without idempotency keys. */
  readonly expectedVersions?: readonly SubscriptionVersion[] | undefined;
  /** The built bodies of all events, if any has one. */
  readonly bodies?: Uint8Array | undefined;
}

/** `version` changes whenever the tenant's events would be routed differently. It is empty without an active registration. */
export interface SubscriptionVersion {
  readonly tenantId: string;
  readonly version: string;
}

/** What the first call with an idempotency key returned. */
export interface OriginalEvent {
  /** `null` if format 1 stored the key and no delivery of that event exists. */
  readonly eventId: string | null;
  readonly deliveryIds: string[];
}

export interface InsertResult {
  /** By event id: the first call's ids, for each event whose idempotency key was used before. */
  readonly duplicates: Map<string, OriginalEvent>;
  /** By event id: the delivery ids that were inserted. It is empty if all were. */
  readonly partialInserts: Map<string, string[]>;
}

export interface StoredEventData {
  id: string;
  occurredAt: number;
  trace: string | null;
  data: Uint8Array;
  /** The bodies that formats have built, as opaque bytes. */
  bodies: Uint8Array | null;
}

export interface EventCriteria extends EventFilterDto {
  /** The `position` of the last event that was read. */
  readonly cursor?: string | null | undefined;
  readonly limit: number;
}

export interface StoredEventSummary {
  /** A UUIDv7 by which the tenant's events are ordered. */
  position: string;
  /** The primary key. */
  id: string;
  customId: string | null;
  type: string;
  jobId: string;
  orderingKey: string | null;
  occurredAt: number;
  deliverAt: number | null;
  size: number;
}

export interface StoredDelivery extends WaitState {
  id: string;
  eventId: string;
  tenantId: string;
  registrationId: string;
  customEventId: string | null;
  jobId: string;
  orderingKey: string | null;
  eventType: string;
  size: number;
  state: DeliveryState;
  phase: string | null;
  dueAt: number | null;
  totalAttemptCount: number;
  lastStatus: number | null;
  lastError: string | null;
  closedAt: number | null;
  failedAt: number | null;
  reason: DeadReason | null;
  deadAttempts: number | null;
  deadStatus: number | null;
  deadError: string | null;
  replayed: number;
  /** `null` for the default format. */
  format: string | null;
}

export interface StoredAttempt {
  number: number;
  startedAt: number;
  durationMs: number;
  status: number | null;
  error: string | null;
  response: string | null;
}

/** The progress of a delivery that a caller waits for. */
export interface DeliveryProgress {
  id: string;
  state: DeliveryState;
  phase: string | null;
  totalAttemptCount: number;
  /** 1 if its registration is paused or has been unregistered. */
  isPausedOrInactive: number;
  /** 1 if its registration's mode is `pull`. */
  isPull?: number | null;
}

export interface PollResult {
  /** Registrations that have work now, in key order. */
  readonly queues: Pick<StoredEndpoint, 'key' | 'tenantId' | 'responsiveness'>[];
  /** Deliveries whose consumer's lease has expired. The caller records a failed attempt for each. */
  readonly expiredLeaseIds: string[];
  /** The `afterKey` for the next poll, or 0 after the last queue. */
  readonly nextAfterKey: number;
  /** The `waitingAfterKey` for the next poll. */
  readonly nextWaitingAfterKey: number;
  /** The `scheduledAfterKey` for the next poll. */
  readonly nextScheduledAfterKey: number;
  /** Until the next retry, `deliverAt`, probe or expiry of a claim. */
  readonly nextDueInMs: number;
}

export interface StoredPortalLink {
  tokenDigest: string;
  /** Empty for an operator, which no tenant's id can be. */
  tenantId: string;
  tenantName?: string | null | undefined;
  role: 'viewer' | 'manager' | 'operator';
  actor: string | null;
  expiresAt: number;
}

/** The fields of a registration that sending needs. */
export interface StoredEndpoint {
  /** The registration's internal primary key, which also identifies its queue. `id` is the tenant's own id. */
  key: number;
  tenantId: string;
  id: string;
  active: number;
  /** Increases on each deactivation. A pending delivery of an earlier generation is cancelled instead of sent. */
  generation: number;
  url: string;
  settings: string;
  secrets: string;
  /** Set if format 1 encrypted `secrets` directly with one of `encryptionKeys`. */
  encryptionKeyId: string | null;
  /** Set if `url`, `secrets`, `details` and `eventFilter` are ciphertext. Read them with `decodeRegistration`. */
  dataKeyId: string | null;
  rateLimit: number | null;
  pauseReason: PauseReason | null;
  responsiveness: Responsiveness | null;
  /** `null` unless the mode is `pull`. */
  pullTokenDigest: string | null;
  format: string;
}

/** What routing an event needs of a registration. */
export interface StoredSubscription extends StoredEndpoint {
  revision: number;
  /** JSON, or `null` if the list and the filter are long and must be read with `readEventPatterns`. */
  inlineEventPatterns: string | null;
  /** JSON, or `null` if there is no filter or `inlineEventPatterns` is `null`. */
  inlineEventFilter: string | null;
}

export interface StoredRegistration extends StoredEndpoint {
  /** JSON. */
  eventPatterns: string;
  /** JSON, or `null` if there is no filter. */
  eventFilter: string | null;
  revision: number;
  details: string;
  createdAt: number;
  updatedAt: number;
  publicKey: string | null;
}

export type EncodedRegistration = Omit<
  StoredRegistration,
  'key' | 'generation' | 'revision' | 'pauseReason' | 'responsiveness' | 'createdAt' | 'updatedAt'
>;

/** The attempts of one registration in one hour and one latency bucket. */
export interface HourlyStats {
  registrationKey: number;
  hour: number;
  bucket: number;
  succeeded: number;
  failed: number;
}

/** `oldestMs` is `null` if there is no backlog. */
export interface Backlog {
  backlog: number;
  oldestMs: number | null;
}

export interface StoredStats {
  registrations: { key: number; tenantId: string; id: string; active: number }[];
  backlogs: (Backlog & { registrationKey: number })[];
  deadLetters: { registrationKey: number; count: number }[];
  hours: Omit<HourlyStats, 'bucket'>[];
  buckets: Omit<HourlyStats, 'hour'>[];
}

/** The fields of an audit entry that an operation's result can supply. */
export interface AuditDetails {
  registrationId?: string;
  deliveryId?: string;
  count?: number;
}

/** An audit entry that commits with its change. */
export interface PendingAuditEntry {
  readonly id: string;
  readonly tenantId: string | null;
  readonly content: { readonly count: number | null; readonly [field: string]: unknown };
  /** Skips the entry if the tenant has no registration, because an erasure has then removed its data. */
  readonly unlessErased: boolean;
}
