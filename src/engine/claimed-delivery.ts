import type { StoredEvent } from '../model/event/payload.js';
import type { Endpoint } from './attempt/endpoint-cache.js';

/** A lease exceeds `timeoutMs` by this margin: half for starting the request, half for storing its result. */
export const LEASE_MARGIN_MS = 10_000;

/**
 * The lease that all claims of one store write share. Its times are `performance.now()` values, computed before that
 * write so that they are never later than the store's.
 */
export interface Lease {
  readonly durationMs: number;
  /** A request that starts later could outlast the lease, and another worker would then send the delivery too. */
  readonly startDeadline: number;
  readonly expiresAt: number;
}

/** The format of a delivery that does not have the default one. */
export interface DeliveryFormat {
  readonly name: string;
  /** The primary key of the event's row. */
  readonly eventRecordId: string;
  /** The event's encoded bodies as they were read. They may lack this format's body. */
  readonly eventBodies: Uint8Array | null | undefined;
}

/** Returns the memory that the delivery's event uses, which counts towards the byte limits. */
export function getDeliveryBytes({ event, format }: ClaimedDelivery): number {
  return event.data.length + (format?.eventBodies?.length ?? 0);
}

/** A delivery that this process has claimed in the store. */
export interface ClaimedDelivery {
  readonly id: string;
  /** The fencing token. The store ignores a write whose token is no longer current. */
  readonly claimToken: number;
  readonly lease: Lease;
  readonly endpoint: Endpoint;
  readonly event: StoredEvent;
  /** `undefined` for the default format. It is fixed when the delivery is queued or replayed. */
  readonly format?: DeliveryFormat | undefined;
  /** Attempts since the delivery was last queued, which the retry policy counts. */
  readonly attemptCount: number;
  /** All attempts so far, including probes and the attempts before a replay. */
  readonly totalAttemptCount: number;
  readonly isOrdered: boolean;
  /** Whether this attempt tests an endpoint that the circuit breaker has paused. */
  readonly isProbe: boolean;
}

/** What the result of an attempt needs of its delivery. A consumer's lease has these fields without the event's data. */
export interface AttemptedDelivery extends Omit<ClaimedDelivery, 'lease' | 'format' | 'event' | 'endpoint'> {
  readonly endpoint: Pick<Endpoint, 'registration' | 'settings'>;
  readonly event: Pick<StoredEvent, 'tenantId' | 'type' | 'jobId' | 'orderingKey' | 'trace'>;
}
