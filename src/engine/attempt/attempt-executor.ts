import { Injectable } from '@nestjs/common';
import type { DeliveryAttempt } from '../../model/delivery/delivery.js';
import {
  decideOutcome,
  classifyResponse,
  type Outcome,
  type ResponseClass,
} from '../../model/delivery/outcome.js';
import type { WebhookRetryPolicy } from '../../model/delivery/retry-policy.js';
import type { TransportError, TransportResult } from '../../model/delivery/transport-result.js';
import { DEFAULT_FORMAT } from '../../model/format/default-format.js';
import { describeMissingFormat } from '../../model/format/format.js';
import type { FormattedContent, SignedContent } from '../../request/request-builder.js';
import { addAccessTokens, formatAttemptError, redactResponseBody } from '../../request/response-redactor.js';
import { OAuth2Sender } from '../../transport/oauth2/oauth2-sender.js';
import { Transport } from '../../transport/transport.js';
import type { StoredEvent } from '../../model/event/payload.js';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { runInRootContext } from '../../util/async-context.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import type { AttemptedDelivery, ClaimedDelivery, DeliveryFormat } from '../claimed-delivery.js';
import { EngineEvents, type AttemptFinishedEvent } from '../engine-events.js';
import { BodyBuilder } from '../enqueue/body-builder.js';
import { BodyLoader } from './body-loader.js';
import type { Endpoint } from './endpoint-cache.js';

const SIGNING_FAILURE_RETRY_MS = 5000;
const LOCAL_FAILURE_RETRY_MS = 500;
/** The retry policy treats an acknowledgement as this response. The attempt's record has no status. */
const ACKNOWLEDGEMENT: TransportResult = { status: 204, body: new Uint8Array() };

interface SendResult {
  readonly transportResult: TransportResult;
  readonly responseClass: ResponseClass;
  readonly attempt: DeliveryAttempt;
}

/** An attempt that is recorded, with its delivery's next state. */
export interface ExecutedAttempt {
  readonly responseClass: ResponseClass;
  readonly attempt: DeliveryAttempt;
  readonly outcome: Outcome;
  /** The delivery's attempt count after this attempt. A failed probe does not increase it. */
  readonly attemptCount: number;
  readonly failure: TransportError['failure'] | undefined;
}

/** The attempt failed inside this process, so it is not recorded and the claim is released. */
export interface SkippedAttempt {
  readonly retryInMs: number;
}

/** Signs and sends every request: first attempts, retries, replays, probes and tests. */
@Injectable()
export class AttemptExecutor {
  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly transport: Transport,
    private readonly oauth2Sender: OAuth2Sender,
    private readonly bodyBuilder: BodyBuilder,
    private readonly bodyLoader: BodyLoader,
    private readonly events: EngineEvents,
    private readonly logger: ThrottledLogger,
  ) {}

  /** Never rejects. */
  async executeAttempt(delivery: ClaimedDelivery): Promise<ExecutedAttempt | SkippedAttempt> {
    const { id, endpoint, event, totalAttemptCount } = delivery;
    try {
      const content = delivery.format && (await this.loadContent(delivery, delivery.format));
      // Loading a body may have queried the store.
      if (content && performance.now() > delivery.lease.startDeadline) return { retryInMs: 0 };
      const result = await this.sendRequest(endpoint, id, event, totalAttemptCount + 1, content);
      if ('failure' in result.transportResult && result.transportResult.failure === 'local') {
        this.logger.logError('A request failed in this process and stays queued', result.attempt.error);
        return { retryInMs: LOCAL_FAILURE_RETRY_MS };
      }
      return cancelIfSkipped(this.applyRetryPolicy(delivery, result), content);
    } catch (error) {
      return this.skipUnsignedAttempt(error);
    }
  }

  /** Signs a leased delivery. It resolves with a failed attempt if the format cannot build it, and never rejects. */
  async signPullDelivery(
    delivery: ClaimedDelivery,
  ): Promise<SignedContent | ExecutedAttempt | SkippedAttempt> {
    const { id: deliveryId, endpoint, event, totalAttemptCount } = delivery;
    try {
      const content = delivery.format && (await this.loadContent(delivery, delivery.format));
      const startedAt = Date.now();
      const signed = endpoint
        .getRequestBuilder()
        .signContent({ deliveryId, event, attemptNumber: totalAttemptCount + 1, startedAt }, content);
      if (!('failure' in signed)) return signed;
      this.logFormatError(signed, content);
      const execution = this.evaluatePullAttempt(delivery, startedAt, 0, signed);
      this.reportPullAttempt(delivery, execution);
      return cancelIfSkipped(execution, content);
    } catch (error) {
      return this.skipUnsignedAttempt(error);
    }
  }

  /** Applies the retry policy to a lease that ended with `error`, or with an acknowledgement if that is `undefined`. */
  evaluatePullAttempt(
    delivery: AttemptedDelivery,
    startedAt: number,
    durationMs: number,
    error: TransportError | undefined,
  ): ExecutedAttempt {
    const transportResult = error ?? ACKNOWLEDGEMENT;
    const attempt = {
      number: delivery.totalAttemptCount + 1,
      startedAt: new Date(startedAt),
      durationMs,
      httpStatus: null,
      error: formatAttemptError(transportResult),
      responseBody: null,
    };
    return this.applyRetryPolicy(delivery, {
      transportResult,
      responseClass: classifyResponse(transportResult),
      attempt,
    });
  }

  reportPullAttempt(
    { id, endpoint, event }: AttemptedDelivery,
    { responseClass, attempt, failure }: ExecutedAttempt,
  ): void {
    this.emitAttemptFinished(endpoint, id, event, { url: undefined, responseClass, attempt, failure });
  }

  /** Sends an event that is not stored, in the registration's format. */
  sendTest(endpoint: Endpoint, deliveryId: string, event: StoredEvent): Promise<SendResult> {
    const formatName = endpoint.registration.format;
    if (formatName === DEFAULT_FORMAT) return this.sendRequest(endpoint, deliveryId, event, 1, undefined);
    const body = this.bodyBuilder.buildBody(event, formatName) ?? {
      kind: 'error',
      message: describeMissingFormat(formatName),
    };
    return this.sendRequest(endpoint, deliveryId, event, 1, { formatName, body });
  }

  /** Rejects only if the registration's secrets cannot be decrypted. No request is sent in that case. */
  private async sendRequest(
    endpoint: Endpoint,
    deliveryId: string,
    event: StoredEvent,
    attemptNumber: number,
    content: FormattedContent | undefined,
  ): Promise<SendResult> {
    const builder = endpoint.getRequestBuilder();
    const startedAt = new Date();
    const request = builder.buildRequest(
      { deliveryId, event, attemptNumber, startedAt: startedAt.getTime() },
      content,
    );
    const monotonicStart = performance.now();
    const { oauth2Client } = builder;
    let transportResult: TransportResult;
    let { secrets } = builder;
    if ('failure' in request) {
      transportResult = request;
      this.logFormatError(request, content);
    } else if (oauth2Client) {
      const authorized = await runInRootContext(() => this.oauth2Sender.send(request, oauth2Client));
      transportResult = authorized.transportResult;
      secrets = addAccessTokens(secrets, authorized.accessTokens);
    } else {
      transportResult = await runInRootContext(() => this.transport.send(request));
    }
    const responseClass = classifyResponse(transportResult, this.getRetryPolicy(endpoint).retryStatuses);
    const attempt = {
      number: attemptNumber,
      startedAt,
      durationMs: Math.round(performance.now() - monotonicStart),
      httpStatus: 'status' in transportResult ? transportResult.status : null,
      error: formatAttemptError(transportResult, secrets),
      responseBody: redactResponseBody(transportResult, secrets),
    };
    const failure = 'failure' in transportResult ? transportResult.failure : undefined;
    this.emitAttemptFinished(endpoint, deliveryId, event, {
      url: builder.url,
      responseClass,
      attempt,
      failure,
    });
    return { transportResult, responseClass, attempt };
  }

  private async loadContent(delivery: ClaimedDelivery, format: DeliveryFormat): Promise<FormattedContent> {
    return { formatName: format.name, body: await this.bodyLoader.loadBody(delivery, format) };
  }

  private skipUnsignedAttempt(error: unknown): SkippedAttempt {
    this.logger.logError('A delivery could not be signed and stays queued', error);
    return { retryInMs: SIGNING_FAILURE_RETRY_MS };
  }

  /** A failure of `buildBody` was logged when the body was built. */
  private logFormatError(
    { message, logMessage = message }: TransportError,
    content: FormattedContent | undefined,
  ): void {
    if (content?.body.kind === 'body') this.logger.logError('A format could not build a request', logMessage);
  }

  private emitAttemptFinished(
    { registration }: AttemptedDelivery['endpoint'],
    deliveryId: string,
    { tenantId, type: eventType, trace }: AttemptedDelivery['event'],
    {
      url,
      responseClass,
      attempt,
      failure,
    }: Pick<AttemptFinishedEvent, 'url' | 'responseClass' | 'attempt' | 'failure'>,
  ): void {
    this.events.emit('attemptFinished', {
      tenantId,
      registrationId: registration.id,
      deliveryId,
      eventType,
      url,
      responseClass,
      attempt,
      failure,
      trace,
    });
  }

  private getRetryPolicy({ settings }: AttemptedDelivery['endpoint']): WebhookRetryPolicy {
    return settings.retryPolicy ?? this.options.retryPolicy;
  }

  private applyRetryPolicy(
    delivery: AttemptedDelivery,
    { transportResult, responseClass, attempt }: SendResult,
  ): ExecutedAttempt {
    const failure = 'failure' in transportResult ? transportResult.failure : undefined;
    const isFailedProbe = delivery.isProbe && responseClass === 'retryable';
    const attemptCount = delivery.attemptCount + (isFailedProbe ? 0 : 1);
    const policy = this.getRetryPolicy(delivery.endpoint);
    const outcome: Outcome = isFailedProbe
      ? { state: 'pending', delayMs: 0 }
      : decideOutcome(transportResult, attemptCount, policy, Date.now(), Math.random());
    return { responseClass, attempt, outcome, attemptCount, failure };
  }
}

function cancelIfSkipped(execution: ExecutedAttempt, content: FormattedContent | undefined): ExecutedAttempt {
  return content?.body.kind === 'skipped' ? { ...execution, outcome: { state: 'cancelled' } } : execution;
}
