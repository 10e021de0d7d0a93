import { Injectable } from '@nestjs/common';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { Store } from '../../store/store.js';
import type { DeliveryProgress } from '../../store/types.js';
import type { DeadlineTimer } from '../../util/deadline-timer.js';
import { TimerFactory } from '../../util/timer-factory.js';
import { LEASE_MARGIN_MS } from '../claimed-delivery.js';
import { EngineEvents, type CompletedAttempt } from '../engine-events.js';
import type { EnqueueResult } from '../enqueue/enqueue-request.js';

const MAX_SUBSCRIPTIONS_PER_POLL = 1000;
const MIN_POLL_INTERVAL_MS = 10;
const MAX_POLL_INTERVAL_MS = 500;

/** How long `dispatch` and `deliver` wait: for the first attempts, or also for the retries. */
export type WaitUntil = 'first-attempt' | 'settled';

/** One caller that waits for one delivery. */
interface Subscription {
  readonly deliveryId: string;
  readonly tenantId: string;
  readonly until: WaitUntil;
  /**
   * Whether the call was a duplicate. It then counts a delivery that has succeeded on any attempt, not only the
   * first.
   */
  readonly isDuplicate: boolean;
  readonly createdAt: number;
  nextPollAt: number;
  readonly onEnd: (hasSucceeded: boolean) => void;
}

/** Resolves callers that wait for deliveries: immediately for this process's attempts, and by polling for the others. */
@Injectable()
export class DeliveryWatcher {
  private readonly subscriptionsByDelivery = new Map<string, Set<Subscription>>();
  private readonly timer: DeadlineTimer;
  private isStopped = false;

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly store: Store,
    events: EngineEvents,
    timers: TimerFactory,
  ) {
    this.timer = timers.createTimer('watcher', () => this.pollProgress(), true);
    events.on('attemptsCompleted', (attempts) => {
      for (const attempt of attempts) this.handleCompletedAttempt(attempt);
    });
  }

  /** Resolves with the number of deliveries that succeeded. */
  waitForDeliveries(
    tenantId: string,
    { deliveryIds, isDuplicate, isDispatched }: EnqueueResult,
    until: WaitUntil,
  ): Promise<number> {
    if (deliveryIds.length === 0 || this.isStopped) return Promise.resolve(0);
    const { promise, resolve } = Promise.withResolvers<number>();
    let remainingCount = deliveryIds.length;
    let successCount = 0;
    const onEnd = (hasSucceeded: boolean): void => {
      successCount += Number(hasSucceeded);
      if (--remainingCount === 0) resolve(successCount);
    };
    const createdAt = performance.now();
    const delayMs = isDuplicate ? 0 : isDispatched ? MAX_POLL_INTERVAL_MS : MIN_POLL_INTERVAL_MS;
    for (const deliveryId of deliveryIds) {
      this.subscriptionsByDelivery
        .getOrInsertComputed(deliveryId, () => new Set())
        .add({ deliveryId, tenantId, until, isDuplicate, createdAt, nextPollAt: createdAt + delayMs, onEnd });
    }
    this.timer.scheduleIn(delayMs);
    return promise;
  }

  isWatching(deliveryId: string): boolean {
    return this.subscriptionsByDelivery.has(deliveryId);
  }

  /** Polls this tenant's deliveries now, after a pause or a cancellation. */
  refreshTenant(tenantId: string): void {
    for (const subscription of this.listSubscriptions())
      if (subscription.tenantId === tenantId) subscription.nextPollAt = 0;
    if (this.subscriptionsByDelivery.size > 0) this.timer.scheduleIn(0);
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await this.timer.stop();
    for (const subscription of this.listSubscriptions()) this.endSubscription(subscription, false);
  }

  private listSubscriptions(): IteratorObject<Subscription> {
    return this.subscriptionsByDelivery.values().flatMap((subscriptions) => subscriptions);
  }

  private handleCompletedAttempt({
    result: { id, number },
    state,
    registration,
    newPauseReason,
  }: CompletedAttempt): void {
    for (const subscription of this.subscriptionsByDelivery.get(id) ?? [])
      this.evaluateProgress(subscription, {
        id,
        state,
        totalAttemptCount: number,
        phase: null,
        isPausedOrInactive: 0,
      });
    if (newPauseReason !== undefined) this.refreshTenant(registration.tenantId);
  }

  /** Resolves with the milliseconds until the next poll. */
  private async pollProgress(): Promise<number> {
    const now = performance.now();
    const due = this.listSubscriptions()
      .filter(({ nextPollAt }) => nextPollAt <= now)
      .take(MAX_SUBSCRIPTIONS_PER_POLL)
      .toArray();
    for (const subscription of due) {
      const intervalMs = MIN_POLL_INTERVAL_MS + (now - subscription.createdAt) / 4;
      subscription.nextPollAt = now + Math.min(intervalMs, MAX_POLL_INTERVAL_MS);
      this.moveToEnd(subscription.deliveryId);
    }
    if (due.length > 0) await this.readProgress(due);
    if (due.length === MAX_SUBSCRIPTIONS_PER_POLL) return 0;
    const nextPollAt = this.listSubscriptions().reduce(
      (earliest, next) => Math.min(earliest, next.nextPollAt),
      Infinity,
    );
    return nextPollAt - performance.now();
  }

  /** Gives round-robin order when more subscriptions are due than one poll reads. */
  private moveToEnd(deliveryId: string): void {
    const subscriptions = this.subscriptionsByDelivery.get(deliveryId)!;
    this.subscriptionsByDelivery.delete(deliveryId);
    this.subscriptionsByDelivery.set(deliveryId, subscriptions);
  }

  private async readProgress(subscriptions: readonly Subscription[]): Promise<void> {
    try {
      const records = await this.store.operations.readProgress(
        subscriptions.map(({ deliveryId }) => deliveryId),
      );
      const progressById = new Map(records.map((record) => [record.id, record]));
      for (const subscription of subscriptions)
        this.evaluateProgress(subscription, progressById.get(subscription.deliveryId));
    } catch {
      // The events are stored, so a store outage does not reject the call. A 'first-attempt' wait still times out.
      for (const subscription of subscriptions)
        if (hasTimedOut(subscription, 2 * this.options.timeoutMs)) this.endSubscription(subscription, false);
    }
  }

  private evaluateProgress(subscription: Subscription, progress: DeliveryProgress | undefined): void {
    const isFirstAttemptOnly = subscription.until === 'first-attempt';
    if (progress?.state === 'succeeded')
      return this.endSubscription(
        subscription,
        !isFirstAttemptOnly || subscription.isDuplicate || progress.totalAttemptCount === 1,
      );
    if (progress?.state !== 'pending' || progress.isPausedOrInactive === 1 || progress.phase === 'scheduled')
      return this.endSubscription(subscription, false);
    // A pull registration's consumer may be offline for any length of time.
    if (progress.isPull === 1) return this.endSubscription(subscription, false);
    const { timeoutMs } = this.options;
    // An attempt that started in time may run until its lease expires. After that, its worker has probably crashed.
    const waitTimeoutMs = progress.phase === 'claimed' ? 2 * timeoutMs + LEASE_MARGIN_MS : timeoutMs;
    if ((isFirstAttemptOnly && progress.totalAttemptCount > 0) || hasTimedOut(subscription, waitTimeoutMs))
      this.endSubscription(subscription, false);
  }

  private endSubscription(subscription: Subscription, hasSucceeded: boolean): void {
    const subscriptions = this.subscriptionsByDelivery.get(subscription.deliveryId);
    if (!subscriptions?.delete(subscription)) return;
    if (subscriptions.size === 0) this.subscriptionsByDelivery.delete(subscription.deliveryId);
    subscription.onEnd(hasSucceeded);
  }
}

function hasTimedOut({ until, createdAt }: Subscription, timeoutMs: number): boolean {
  return until === 'first-attempt' && performance.now() - createdAt > timeoutMs;
}
