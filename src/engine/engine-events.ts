import { Injectable } from '@nestjs/common';
import type { WebhookAlert } from '../model/delivery/alert.js';
import type { DeliveryAttempt, DeliveryState } from '../model/delivery/delivery.js';
import type { ResponseClass } from '../model/delivery/outcome.js';
import type { Responsiveness } from '../model/delivery/responsiveness.js';
import type { TransportError } from '../model/delivery/transport-result.js';
import type { PauseReason } from '../model/registration/registration.js';
import type { AttemptResult, StoredEndpoint } from '../store/types.js';
import { runInRootContext } from '../util/async-context.js';
import { ThrottledLogger } from '../util/throttled-logger.js';
import type { Lease } from './claimed-delivery.js';

/** A request has ended. Its result is not stored yet. */
export interface AttemptFinishedEvent {
  readonly tenantId: string;
  readonly registrationId: string;
  readonly deliveryId: string;
  readonly eventType: string;
  /** `undefined` for the attempt of a pull consumer. */
  readonly url: URL | undefined;
  readonly responseClass: ResponseClass;
  readonly attempt: DeliveryAttempt;
  /** Why no response arrived, or `undefined` if one did. */
  readonly failure: TransportError['failure'] | undefined;
  /** The W3C `traceparent` of the call that stored the event. */
  readonly trace: string | null | undefined;
}

/** An attempt whose result has been written to the store. */
export interface CompletedAttempt {
  readonly result: AttemptResult;
  readonly registration: StoredEndpoint;
  readonly eventType: string;
  /** When the retry is due, as a `performance.now()` value. It applies only if `state` is `pending`. */
  readonly retryAt: number;
  /** The delivery's stored state. */
  readonly state: DeliveryState;
  /** Set if this attempt made the circuit breaker pause the registration, or resume it (`null`). */
  readonly newPauseReason: PauseReason | null | undefined;
}

interface EventPayloads {
  attemptFinished: AttemptFinishedEvent;
  /** One batch of results has been committed. Results whose claim had been lost are omitted. */
  attemptsCompleted: readonly CompletedAttempt[];
  /** This process no longer holds these claims. There is one entry for each claim. */
  claimsClosed: readonly Lease[];
  /** Claims have been returned to the store without an attempt. */
  claimsReleased: undefined;
  /** The store may have deliveries that this process does not know about. */
  workAvailable: undefined;
  responsivenessChanged: { readonly key: number; readonly responsiveness: Responsiveness };
  alert: WebhookAlert;
}

type Listener<Name extends keyof EventPayloads> = (payload: EventPayloads[Name]) => void;

/**
 * The engine's event emitter. Components use it to notify those that call them, and the rest of the module subscribes to it.
 * Listeners run synchronously in the root async context. A listener's error is logged and affects no delivery.
 */
@Injectable()
export class EngineEvents {
  private readonly listeners: { [Name in keyof EventPayloads]: Listener<Name>[] } = {
    attemptFinished: [],
    attemptsCompleted: [],
    claimsClosed: [],
    claimsReleased: [],
    workAvailable: [],
    responsivenessChanged: [],
    alert: [],
  };

  constructor(private readonly logger: ThrottledLogger) {}

  on<Name extends keyof EventPayloads>(name: Name, listener: Listener<Name>): void {
    this.listeners[name].push(listener);
  }

  emit<Name extends keyof EventPayloads>(name: Name, payload: EventPayloads[Name]): void {
    for (const listener of this.listeners[name]) {
      try {
        runInRootContext(listener, payload);
      } catch (error) {
        this.logger.logErrorWithStack(`A listener of the engine event ${name} threw`, error);
      }
    }
  }
}
