// Imported from Node's modules. An application's fake timers replace the globals, and results would never be stored.
import { clearTimeout, setTimeout } from 'node:timers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { getOrderingKey } from '../../model/event/stored-ids.js';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { OUTAGE_TIMEOUT_MS, Store } from '../../store/store.js';
import { CoalescingTask } from '../../util/coalescing-task.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import type { AttemptedDelivery, ClaimedDelivery, Lease } from '../claimed-delivery.js';
import { EngineEvents, type CompletedAttempt } from '../engine-events.js';
import { DeliveryWatcher } from '../subscribers/delivery-watcher.js';
import type { ExecutedAttempt } from './attempt-executor.js';

const MAX_BATCH_SIZE = 1000;
const WRITE_RETRY_DELAY_MS = 250;
/** Under load, results that no caller waits for are collected for this long, because each commit has a fixed cost. */
const BATCH_LINGER_MS = 15;

/** A result that is not stored yet. It does not reference the event's data, which can be garbage-collected. */
type UnstoredResult = Omit<CompletedAttempt, 'state' | 'newPauseReason'>;

interface PendingResult extends UnstoredResult {
  readonly lease: Lease;
}

export interface FinishedAttempt {
  readonly delivery: AttemptedDelivery;
  readonly execution: ExecutedAttempt;
}

interface PendingRelease {
  readonly id: string;
  readonly claimToken: number;
  readonly retryInMs: number;
  readonly lease: Lease;
}

/** Stores attempt results in batches. If a write fails, the write is retried; the request is not sent again. */
@Injectable()
export class AttemptCompleter {
  private readonly flushTask = new CoalescingTask(() => this.flush());
  private readonly pendingResults: PendingResult[] = [];
  private readonly pendingReleases: PendingRelease[] = [];
  private isFailing = false;
  private isFlushRequested = false;
  private endLinger: (() => void) | undefined;
  private lastWriteAt = -Infinity;
  private retryDeadline = Infinity;

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly store: Store,
    private readonly watcher: DeliveryWatcher,
    private readonly events: EngineEvents,
    private readonly logger: ThrottledLogger,
  ) {}

  get isBusy(): boolean {
    return this.flushTask.isBusy;
  }

  /**
   * Whether results cannot be stored fast enough. Each unstored result would become a duplicate request after a
   * crash.
   */
  get isBackpressured(): boolean {
    return this.isFailing || this.pendingResults.length > 2 * MAX_BATCH_SIZE;
  }

  completeAttempt(delivery: ClaimedDelivery, execution: ExecutedAttempt): void {
    this.isFlushRequested ||=
      delivery.isOrdered || execution.responseClass !== 'succeeded' || this.watcher.isWatching(delivery.id);
    if (this.isFlushRequested) this.endLinger?.();
    this.pendingResults.push(Object.assign(toUnstoredResult(delivery, execution), { lease: delivery.lease }));
    this.flushTask.schedule();
  }

  /** Stores results with one write that is not retried, and resolves with those whose claim was still current. */
  async storeAttemptsNow(attempts: readonly FinishedAttempt[]): Promise<CompletedAttempt[]> {
    if (attempts.length === 0) return [];
    const results = attempts.map(({ delivery, execution }) => toUnstoredResult(delivery, execution));
    const completed = await this.storeResults(results, false);
    this.events.emit('attemptsCompleted', completed);
    return completed;
  }

  /** Returns a claim to the store without using an attempt. */
  releaseClaim({ id, claimToken, lease }: ClaimedDelivery, retryInMs: number): void {
    this.pendingReleases.push({ id, claimToken, retryInMs, lease });
    this.flushTask.schedule();
  }

  /** For shutdown. Results that cannot be stored within the outage timeout are dropped, and their claims expire. */
  drain(): Promise<void> {
    this.retryDeadline = performance.now() + OUTAGE_TIMEOUT_MS;
    return this.flushTask.waitUntilIdle();
  }

  private async flush(): Promise<void> {
    if (!this.isFlushRequested && performance.now() - this.lastWriteAt < BATCH_LINGER_MS) await this.linger();
    this.isFlushRequested = false;
    try {
      if (this.pendingResults.length > 0) await this.writeResults();
      if (this.pendingReleases.length > 0) await this.writeReleases();
    } catch (error) {
      this.isFailing = true;
      this.logger.logError('Could not store the outcome of attempts', error);
      if (performance.now() > this.retryDeadline)
        this.pendingResults.length = this.pendingReleases.length = 0;
      else await sleep(WRITE_RETRY_DELAY_MS);
    }
    if (this.pendingResults.length + this.pendingReleases.length > 0) this.flushTask.schedule();
  }

  private async linger(): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(resolve, BATCH_LINGER_MS);
    this.endLinger = resolve;
    await promise;
    clearTimeout(timer);
  }

  private async writeResults(): Promise<void> {
    const batch = this.pendingResults.slice(0, MAX_BATCH_SIZE);
    const completed = await this.storeResults(batch, true);
    this.lastWriteAt = performance.now();
    this.closeClaims(this.pendingResults, batch.length);
    this.events.emit('attemptsCompleted', completed);
  }

  private async storeResults(
    batch: readonly UnstoredResult[],
    mayBeStored: boolean,
  ): Promise<CompletedAttempt[]> {
    const now = performance.now();
    // The extra millisecond covers the rounding of the store's clock, so that a retry is never early.
    const results = batch.map(({ result, retryAt }) =>
      retryAt > now ? { ...result, retryInMs: Math.ceil(retryAt - now) + 1 } : result,
    );
    const { states, breakerChanges } = await this.store.operations.completeAttempts(
      results,
      this.options.circuitBreaker,
      mayBeStored,
    );
    const pauseReasons = new Map(breakerChanges.map(({ index, pauseReason }) => [index, pauseReason]));
    const completed: CompletedAttempt[] = [];
    for (const [index, { result, registration, eventType, retryAt }] of batch.entries()) {
      const state = states[index];
      if (state)
        completed.push({
          result,
          registration,
          eventType,
          retryAt,
          state,
          newPauseReason: pauseReasons.get(index),
        });
    }
    return completed;
  }

  private async writeReleases(): Promise<void> {
    const releases = this.pendingReleases.map(({ id, claimToken, retryInMs }) => ({
      id,
      claimToken,
      retryInMs,
    }));
    await this.store.operations.releaseClaims(releases);
    this.closeClaims(this.pendingReleases, releases.length);
    this.events.emit('claimsReleased', undefined);
  }

  /** Removes the first `count` entries of `pending`, whose write has succeeded. */
  private closeClaims(pending: { readonly lease: Lease }[], count: number): void {
    this.isFailing = false;
    const leases = pending.splice(0, count).map(({ lease }) => lease);
    this.events.emit('claimsClosed', leases);
  }
}

function toUnstoredResult(
  delivery: AttemptedDelivery,
  { responseClass, attempt, outcome, attemptCount }: ExecutedAttempt,
): UnstoredResult {
  const { registration } = delivery.endpoint;
  return {
    registration,
    eventType: delivery.event.type,
    retryAt: outcome.state === 'pending' ? performance.now() + outcome.delayMs : 0,
    result: {
      id: delivery.id,
      claimToken: delivery.claimToken,
      registrationKey: registration.key,
      generation: registration.generation,
      orderingKey: delivery.isOrdered ? getOrderingKey(delivery.event) : null,
      probe: delivery.isProbe,
      responseClass,
      state: outcome.state,
      reason: outcome.state === 'dead' ? outcome.reason : null,
      retryInMs: 0,
      attempts: attemptCount,
      number: attempt.number,
      startedAt: attempt.startedAt.getTime(),
      durationMs: attempt.durationMs,
      status: attempt.httpStatus,
      error: attempt.error,
      response: attempt.responseBody,
    },
  };
}
