/*
 * The dispatcher decides which delivery this process sends next. It alone owns the concurrency slots, the set of
 * ready queues, the leases and the decision to stop.
 *
 * States
 *   running        Claims and sends.
 *   backpressured  The completer cannot store results fast enough. Requests in flight continue; nothing new is claimed.
 *   stopped        `stop` was called. Nothing is claimed, and an unsent claim is released.
 *
 * A claim in this process
 *   admitted -> claimed in the store -> dispatched [-> buffered] -> request in flight -> result queued -> closed
 *   The admission comes from `tryAdmit`, for a delivery that is inserted as claimed, or from the claim loop. It is a
 *   permit for a concurrency slot or, for a busy endpoint whose slots are in use, a reservation in the prefetch buffer.
 *   A dispatched claim that must not be sent is released instead, which uses no attempt.
 *
 * Invariants
 *   1. A delivery is claimed only after it is admitted, and no request starts without a permit.
 *   2. Each admission is either passed to `dispatch` or released by whoever obtained it.
 *   3. Each dispatched claim reaches the completer once, as a result or as a release.
 *   4. No request starts after its lease's `startDeadline`.
 *   5. A new delivery is not inserted as claimed while its queue is in the ready set, and gets no permit while its
 *      queue has buffered deliveries, so it cannot overtake a backlog.
 *   6. A buffered delivery is released when this process changes its tenant's registrations, or when it expires.
 */
import { Injectable } from '@nestjs/common';
import { isPullEndpoint } from '../../model/registration/pull-mode.js';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { CoalescingTask } from '../../util/coalescing-task.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import { AttemptCompleter } from '../attempt/attempt-completer.js';
import { AttemptExecutor, type ExecutedAttempt, type SkippedAttempt } from '../attempt/attempt-executor.js';
import type { Endpoint } from '../attempt/endpoint-cache.js';
import { getDeliveryBytes, LEASE_MARGIN_MS, type ClaimedDelivery, type Lease } from '../claimed-delivery.js';
import { EngineEvents } from '../engine-events.js';
import { ConcurrencyLimiter, type Permit } from './concurrency-limiter.js';
import { DeliveryClaimer, type QueueClaim } from './delivery-claimer.js';
import { EndpointMonitor, type QueueId } from './endpoint-monitor.js';
import { PrefetchBuffer, type Reservation } from './prefetch-buffer.js';
import { ReadyQueueSet, type ReadyQueue } from './ready-queue-set.js';
import { SendThrottle } from './send-throttle.js';

const MAX_QUEUES_PER_CLAIM = 250;
/** More deliveries would only wait in the send throttle. */
const MAX_DELIVERIES_PER_CLAIM = 250;
/** Most queues have one due retry. Further permits would be unavailable to other queues during the claim query. */
const FIRST_CLAIM_SIZE = 2;
/** A prefetch buffer is refilled when it is below this fraction of its limit, so that each claim is large. */
const REFILL_FRACTION = 1 / 2;
const FAILED_CLAIM: QueueClaim = { deliveries: [], nextClaimInMs: 500 };
const EMPTY_CLAIM: QueueClaim = { deliveries: [], nextClaimInMs: null };

/** The right to claim one delivery. */
export type Admission = Permit | Reservation;

@Injectable()
export class Dispatcher {
  /** The number of claims dispatched since the start. */
  dispatchedCount = 0;
  private isStopped = false;
  private readonly claimTask = new CoalescingTask(() => this.claimAndDispatch());
  /** A buffer whose queue has no request in flight gets its slot from another queue's release. */
  private readonly bufferTask = new CoalescingTask(async () => {
    for (const key of this.buffer.listKeys()) this.startBufferedDeliveries(key);
  });
  private readonly readyQueues = new ReadyQueueSet(() => this.scheduleClaim());
  private readonly throttle = new SendThrottle();
  private readonly monitor = new EndpointMonitor();
  private readonly buffer = new PrefetchBuffer((delivery) => this.completer.releaseClaim(delivery, 0));
  private readonly limiter: ConcurrencyLimiter;
  /** For each lease, the number of its claims that are dispatched and not yet closed. */
  private readonly openClaimCounts = new Map<Lease, number>();
  private lastClaimDurationMs = 0;
  private inFlightCount = 0;
  private idleSignal: PromiseWithResolvers<void> | undefined;

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly claimer: DeliveryClaimer,
    private readonly executor: AttemptExecutor,
    private readonly completer: AttemptCompleter,
    private readonly logger: ThrottledLogger,
    private readonly events: EngineEvents,
  ) {
    this.limiter = new ConcurrencyLimiter(options.concurrency, options.timeoutMs, this.monitor, (queue) => {
      if (queue) {
        this.startBufferedDeliveries(queue.key);
        this.readyQueues.unblock(queue.key);
      }
      if (!this.buffer.isEmpty) this.bufferTask.schedule();
      this.scheduleClaim();
    });
    events.on('claimsClosed', (leases) => {
      for (const lease of leases) this.countOpenClaim(lease, -1);
      this.scheduleClaim();
    });
    events.on('attemptsCompleted', (attempts) => {
      for (const { result, state, registration, newPauseReason } of attempts) {
        // The end of an ordered delivery makes the next one of its ordering key ready.
        if (state !== 'pending' && result.orderingKey !== null) this.markReady(registration);
        if (newPauseReason) this.discardBufferedDeliveries(registration.tenantId);
      }
    });
  }

  get isBusy(): boolean {
    return this.claimTask.isBusy || this.inFlightCount > 0 || !this.buffer.isEmpty;
  }

  /**
   * False while this process may hold an expired claim, after a stall or while results cannot be stored. A poll would
   * make that delivery ready again, and it would be sent twice.
   */
  get canRequeueExpiredClaims(): boolean {
    const now = performance.now();
    return (
      !this.completer.isBackpressured && this.openClaimCounts.keys().every(({ expiresAt }) => expiresAt > now)
    );
  }

  /** Records that the store may have deliveries to claim for this queue. It ignores a pull registration. */
  markReady(queue: QueueId & { readonly pullTokenDigest?: string | null }): void {
    if (!this.isStopped && !isPullEndpoint(queue)) this.readyQueues.markReady(queue);
  }

  /** Releases the tenant's buffered claims, which were read before a change to its registrations or deliveries. */
  discardBufferedDeliveries(tenantId: string): void {
    this.buffer.discardWhere((queue) => queue.tenantId === tenantId);
  }

  /** Ends the delays of rate-limited, locked and unreachable queues. */
  skipQueueDelays(): void {
    this.monitor.resetRateLimits();
    this.readyQueues.skipDelays();
  }

  /** Resolves when the send throttle has capacity. A producer awaits it before it acquires more permits. */
  waitForCapacity(): Promise<void> {
    return this.throttle.waitForCapacity();
  }

  createLease(extraMarginMs = 0): Lease {
    const now = performance.now();
    const marginMs = LEASE_MARGIN_MS + Math.ceil(extraMarginMs);
    const durationMs = this.options.timeoutMs + marginMs;
    return { durationMs, startDeadline: now + marginMs / 2, expiresAt: now + durationMs };
  }

  /** Returns an admission if a new delivery to this endpoint may be inserted as claimed. */
  tryAdmit({ registration, settings }: Endpoint, bytes: number): Admission | undefined {
    if (isPullEndpoint(registration)) return undefined;
    // Only the claim query applies ordering, pauses and rate limits.
    const needsClaimQuery =
      settings.ordered || registration.pauseReason !== null || registration.rateLimit !== null;
    if (needsClaimQuery || !this.options.worker || !this.canClaim || this.readyQueues.has(registration.key))
      return undefined;
    return this.tryAcquireOrReserve(registration, bytes, 0, 1);
  }

  /** Sends or buffers a claimed delivery, and takes ownership of its admission. */
  dispatch(delivery: ClaimedDelivery, admission: Admission): void {
    this.dispatchedCount += 1;
    this.countOpenClaim(delivery.lease, 1);
    if (!('fill' in admission)) return this.scheduleAttempt(delivery, admission);
    admission.fill(delivery);
    this.startBufferedDeliveries(delivery.endpoint.registration.key);
  }

  /** Claims nothing more, and resolves when no request is in flight. It may be called again. */
  async stop(): Promise<void> {
    this.isStopped = true;
    this.buffer.discardWhere(() => true);
    await this.claimTask.waitUntilIdle();
    this.readyQueues.skipDelays();
    if (this.inFlightCount > 0) await (this.idleSignal ??= Promise.withResolvers()).promise;
    this.idleSignal = undefined;
  }

  private get canClaim(): boolean {
    return !this.isStopped && !this.completer.isBackpressured;
  }

  private scheduleClaim(): void {
    if (this.canClaim && this.readyQueues.hasClaimableQueues) this.claimTask.schedule();
  }

  /** One iteration of the dispatch loop: admit deliveries, claim that many, and send them. */
  private async claimAndDispatch(): Promise<void> {
    await this.throttle.waitForCapacity();
    if (!this.canClaim) return;
    const admissionsByQueue = this.admitDeliveries();
    if (admissionsByQueue.size === 0) return;
    const claims = await this.claimDeliveries(admissionsByQueue);
    for (const [queue, admissions] of admissionsByQueue) {
      const { deliveries, nextClaimInMs } = claims ? (claims.get(queue.key) ?? EMPTY_CLAIM) : FAILED_CLAIM;
      this.readyQueues.completeClaim(queue, nextClaimInMs);
      for (const [index, admission] of admissions.entries()) {
        const delivery = deliveries[index];
        if (!delivery) {
          admission.release();
          continue;
        }
        if ('addBytes' in admission) admission.addBytes(getDeliveryBytes(delivery));
        this.dispatch(delivery, admission);
      }
    }
  }

  /** Admits round-robin, one delivery for each queue in each round, so that the first queues cannot take every slot. */
  private admitDeliveries(): Map<ReadyQueue, Admission[]> {
    const admissionsByQueue = new Map<ReadyQueue, Admission[]>();
    const now = performance.now();
    const tryAdd = (queue: ReadyQueue, bufferFraction: number): boolean => {
      const admission = this.tryAcquireOrReserve(queue, 0, now - queue.readySince, bufferFraction);
      if (admission) admissionsByQueue.getOrInsert(queue, []).push(admission);
      return admission !== undefined;
    };
    let queues = this.readyQueues.takeForClaim(
      Math.min(MAX_QUEUES_PER_CLAIM, this.limiter.freeSlots),
      (tenantId) => this.limiter.hasCapacity(tenantId),
      (queue) => tryAdd(queue, REFILL_FRACTION),
    );
    if (queues.length === MAX_QUEUES_PER_CLAIM) this.claimTask.schedule();
    for (
      let round = 2, count = queues.length;
      queues.length > 0 && count < MAX_DELIVERIES_PER_CLAIM;
      round++
    ) {
      queues = queues.filter((queue) => (queue.hasMore || round <= FIRST_CLAIM_SIZE) && tryAdd(queue, 1));
      count += queues.length;
    }
    return admissionsByQueue;
  }

  /** Reserves only while the queue's buffer holds less than `bufferFraction` of its prefetch limit. */
  private tryAcquireOrReserve(
    queue: QueueId,
    bytes: number,
    waitedMs: number,
    bufferFraction: number,
  ): Admission | undefined {
    const permit = this.buffer.peekNext(queue.key)
      ? undefined
      : this.limiter.tryAcquire(queue, bytes, waitedMs);
    // A buffered delivery takes its queue's next free slot, which is fair only while other queues can get one too.
    if (permit || !this.limiter.hasCapacity(queue.tenantId)) return permit;
    return this.buffer.tryReserve(queue, this.monitor.getPrefetchLimit(queue) * bufferFraction, bytes);
  }

  private startBufferedDeliveries(key: number): void {
    for (let delivery; this.canClaim && (delivery = this.buffer.peekNext(key));) {
      const permit = this.limiter.tryAcquire(delivery.endpoint.registration, getDeliveryBytes(delivery));
      if (!permit) return;
      this.buffer.takeNext(key);
      this.scheduleAttempt(delivery, permit);
    }
  }

  private scheduleAttempt(delivery: ClaimedDelivery, permit: Permit): void {
    this.inFlightCount += 1;
    this.throttle.scheduleRequest(
      delivery.event.tenantId,
      getDeliveryBytes(delivery),
      () => void this.runAttempt(delivery, permit),
      permit.isPriority,
    );
  }

  /** Resolves with `undefined` if the store failed. */
  private async claimDeliveries(
    admissionsByQueue: Map<ReadyQueue, Admission[]>,
  ): Promise<Map<number, QueueClaim> | undefined> {
    const capacities = Array.from(admissionsByQueue, ([queue, admissions]) => ({
      key: queue.key,
      count: admissions.length,
      bytes: this.limiter.getFreeBytes(queue),
    }));
    const startedAt = performance.now();
    try {
      // A slow store gets a longer lease. Otherwise every claim would return after its `startDeadline`.
      const claims = await this.claimer.claimDeliveries(
        capacities,
        this.createLease(3 * this.lastClaimDurationMs),
      );
      if (claims.values().some(({ deliveries }) => deliveries.length > 0))
        this.lastClaimDurationMs = performance.now() - startedAt;
      return claims;
    } catch (error) {
      this.logger.logError('Could not claim deliveries', error);
      return undefined;
    }
  }

  private async runAttempt(delivery: ClaimedDelivery, permit: Permit): Promise<void> {
    if (this.isStopped) {
      this.completer.releaseClaim(delivery, 0);
    } else if (performance.now() > delivery.lease.startDeadline) {
      this.logger.logWarning(
        'A claim was released because the store or the event loop was slow',
        `delivery ${delivery.id}`,
      );
      this.completer.releaseClaim(delivery, 0);
    } else {
      this.handleExecution(delivery, await this.executor.executeAttempt(delivery));
    }
    permit.release();
    if (--this.inFlightCount === 0) this.idleSignal?.resolve();
  }

  private handleExecution(delivery: ClaimedDelivery, execution: ExecutedAttempt | SkippedAttempt): void {
    if ('retryInMs' in execution) return this.completer.releaseClaim(delivery, execution.retryInMs);
    const { registration } = delivery.endpoint;
    const { attempt, failure } = execution;
    // No request was sent, so the attempt shows nothing about the endpoint's responsiveness.
    if (failure === 'format_error') return this.completer.completeAttempt(delivery, execution);
    const previous = this.monitor.getResponsiveness(registration);
    const responsiveness = this.monitor.recordAttempt(registration, {
      durationMs: attempt.durationMs,
      failure,
    });
    // A rate limit is applied when a delivery is claimed, so buffered deliveries could exceed it.
    if (execution.responseClass === 'succeeded' && registration.rateLimit === null)
      this.monitor.recordSuccess(registration, attempt.durationMs);
    if (responsiveness !== previous)
      this.events.emit('responsivenessChanged', { key: registration.key, responsiveness });
    // The shutdown itself may have caused this timeout, so it uses no attempt.
    if (this.isStopped && failure === 'timeout') this.completer.releaseClaim(delivery, 0);
    else this.completer.completeAttempt(delivery, execution);
  }

  private countOpenClaim(lease: Lease, change: 1 | -1): void {
    const count = (this.openClaimCounts.get(lease) ?? 0) + change;
    if (count === 0) this.openClaimCounts.delete(lease);
    else this.openClaimCounts.set(lease, count);
  }
}
