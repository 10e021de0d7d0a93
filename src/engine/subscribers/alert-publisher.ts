import { Injectable } from '@nestjs/common';
import type { StoredAlertKind, WebhookAlert } from '../../model/delivery/alert.js';
import { quoteText } from '../../model/errors.js';
import type { ExpiredDelivery, StoredEndpoint } from '../../store/types.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import { EngineEvents, type CompletedAttempt } from '../engine-events.js';

const LOG_MESSAGES = { 'dead-letter': 'A delivery became a dead letter', paused: 'An endpoint was paused' };

/** Emits an `alert` event for each stored dead letter, pause and resume. */
@Injectable()
export class AlertPublisher {
  constructor(
    private readonly events: EngineEvents,
    private readonly logger: ThrottledLogger,
  ) {
    events.on('attemptsCompleted', (attempts) => {
      for (const attempt of attempts) {
        const { state, result, newPauseReason } = attempt;
        if (state === 'dead') this.publishForAttempt('dead-letter', result.reason!, attempt);
        if (newPauseReason === null) this.publishForAttempt('resumed', 'recovered', attempt);
        else if (newPauseReason) this.publishForAttempt('paused', newPauseReason, attempt);
      }
    });
  }

  publishManualChange(kind: 'paused' | 'resumed', registration: StoredEndpoint): void {
    this.publish(registration, {
      kind,
      cause: 'manual',
      eventType: null,
      deliveryId: null,
      error: null,
      httpStatus: null,
    });
  }

  publishExpiry({ id, tenantId, registrationId, eventType, deadError, deadStatus }: ExpiredDelivery): void {
    this.publish(
      { tenantId, id: registrationId },
      {
        kind: 'dead-letter',
        cause: 'expired',
        eventType,
        deliveryId: id,
        error: deadError,
        httpStatus: deadStatus,
      },
    );
  }

  private publishForAttempt(
    kind: Exclude<WebhookAlert['kind'], StoredAlertKind>,
    cause: WebhookAlert['cause'],
    { registration, eventType, result: { id, error, status } }: CompletedAttempt,
  ): void {
    this.publish(registration, { kind, cause, eventType, deliveryId: id, error, httpStatus: status });
  }

  private publish(
    registration: Pick<StoredEndpoint, 'tenantId' | 'id'>,
    fields: Omit<WebhookAlert, 'tenantId' | 'registrationId'>,
  ): void {
    const { kind, cause, deliveryId } = fields;
    if (deliveryId !== null && (kind === 'dead-letter' || kind === 'paused')) {
      const detail = `registration ${quoteText(registration.id)} of tenant ${quoteText(registration.tenantId)}, delivery ${deliveryId} (${cause})`;
      this.logger.logWarning(LOG_MESSAGES[kind], detail);
    }
    const alert = { tenantId: registration.tenantId, registrationId: registration.id, ...fields };
    this.events.emit('alert', Object.freeze(alert));
  }
}
