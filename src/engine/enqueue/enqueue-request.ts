import type { StoredEvent } from '../../model/event/payload.js';

/** How long a call waits for an idempotency key that an open application transaction has locked. */
export const KEY_LOCK_TIMEOUT_MS = 10_000;

/** A validated, serialized event to store. */
export interface EnqueueRequest {
  readonly event: StoredEvent;
  /** The primary key of the event's row. It equals `event.id` unless the caller gave that id. */
  readonly recordId: string;
  readonly idempotencyKey?: string | undefined;
  /**
   * For an event whose caller cannot retry it. While the store is unavailable the event stays in memory, within the
   * pending-bytes limit, and the write is retried until it succeeds or the application has shut down.
   */
  readonly retryUntilStored?: boolean | undefined;
  /** Considers only this registration, whose event patterns and filter still apply. */
  readonly candidateId?: string | undefined;
  /** Creates one delivery with this id for this registration, whatever the tenant's subscriptions are. */
  readonly target?: { readonly registrationId: string; readonly deliveryId: string };
}

export interface EnqueueResult {
  readonly eventId: string;
  readonly deliveryIds: string[];
  /** Whether an earlier call with the same idempotency key created these deliveries. */
  readonly isDuplicate: boolean;
  /** Whether this process is already sending all of these deliveries. */
  readonly isDispatched: boolean;
}
