import type { PauseReason } from '../registration/registration.js';
import type { DeadReason } from './delivery.js';

/** The kinds that are stored, and reach one process that has a handler for them. */
export const STORED_ALERT_KINDS = ['failing', 'recovered'] as const;
export type StoredAlertKind = (typeof STORED_ALERT_KINDS)[number];

export const ALERT_KINDS = ['dead-letter', 'paused', 'resumed', ...STORED_ALERT_KINDS] as const;
/** The kind of change that an alert reports. */
export type WebhookAlertKind = (typeof ALERT_KINDS)[number];

/** A change that the application may want to report to its customer or its own staff. */
export interface WebhookAlert {
  readonly kind: WebhookAlertKind;
  /** Set for `failing` and `recovered`. It is the same each time that the alert is passed to a handler. */
  readonly alertId?: string;
  /** Set for `failing` and `recovered`, which can reach a handler later: when the incident opened or closed. */
  readonly raisedAt?: Date;
  readonly tenantId: string;
  readonly registrationId: string;
  /** The event type of the delivery that caused the alert, or `null` for a manual pause or resume. */
  readonly eventType: string | null;
  readonly deliveryId: string | null;
  /** The reason for the dead letter or the pause. For a resume, it is `manual` or `recovered`. Otherwise it equals `kind`. */
  readonly cause: DeadReason | PauseReason | 'recovered';
  /** The error of the attempt that caused the alert. */
  readonly error: string | null;
  readonly httpStatus: number | null;
}
