import type { WebhookPayload } from '../event/payload.js';
import type { DeadReason } from './delivery.js';

type Fields = Omit<DeadLetterEntry, 'markReplayed'>;

export type DeadLetterSummary = Omit<Fields, 'payload'>;

/** A delivery that failed permanently, in its state at that time. */
export class DeadLetterEntry {
  declare readonly deliveryId: string;
  declare readonly tenantId: string;
  declare readonly registrationId: string;
  declare readonly eventType: string;
  declare readonly eventId: string;
  declare readonly jobId: string | null;
  declare readonly payload: WebhookPayload;
  declare readonly attempts: number;
  declare readonly lastError: string;
  declare readonly lastHttpStatus: number | null;
  declare readonly reason: DeadReason;
  declare readonly failedAt: Date;
  declare readonly replayed: boolean;
  readonly #markReplayed: () => Promise<DeadLetterEntry>;

  /** @internal */
  constructor(fields: Fields, markReplayed: () => Promise<DeadLetterEntry>) {
    this.#markReplayed = markReplayed;
    Object.freeze(Object.assign(this, fields));
  }

  /** Marks the dead letter as replayed without sending it, and resolves with the updated entry. */
  markReplayed(): Promise<DeadLetterEntry> {
    return this.#markReplayed();
  }
}
