import { Injectable } from '@nestjs/common';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { MAX_REGISTRATION_KEY } from '../../store/database.js';
import { Store } from '../../store/store.js';
import type { PollResult } from '../../store/types.js';
import type { DeadlineTimer } from '../../util/deadline-timer.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import { TimerFactory } from '../../util/timer-factory.js';
import { EngineEvents } from '../engine-events.js';
import { LeaseCompleter } from '../pull/lease-completer.js';
import { Dispatcher } from './dispatcher.js';

/** The maximum interval between polls. Without notifications, it bounds the delay of deliveries that another process queued. */
const POLL_INTERVAL_MS = 500;
/** Covers the rounding of the store's clock, so that the poll finds the retry due. */
const CLOCK_ROUNDING_MS = 2;

/** Polls the store when the next retry, probe or claim expiry is due, and marks the queues with work as ready. */
@Injectable()
export class RetryExecutor {
  private readonly timer: DeadlineTimer;
  /** The registration key after which the next poll continues, or 0 to start from the first. */
  private afterKey = 0;
  /** Like `afterKey`, for the scan that makes each tenant's due retries ready. */
  private waitingAfterKey = 0;
  /** Like `waitingAfterKey`, for deliveries whose `deliverAt` has passed. */
  private scheduledAfterKey = 0;
  /** Without a worker: the `performance.now()` value from which `pollWithoutWorker` polls again. */
  private nextPollAt = 0;

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly store: Store,
    private readonly dispatcher: Dispatcher,
    private readonly leaseCompleter: LeaseCompleter,
    private readonly logger: ThrottledLogger,
    events: EngineEvents,
    timers: TimerFactory,
  ) {
    this.timer = timers.createTimer('retries', () => this.pollStore());
    // Subscribed before `start`, because an application may await a retry in its own startup hooks.
    events.on('workAvailable', () => this.schedulePollIn(0));
    events.on('attemptsCompleted', (attempts) => {
      for (const { state, retryAt } of attempts) {
        if (state !== 'pending') continue;
        this.schedulePoll(retryAt - performance.now());
      }
    });
  }

  start(): void {
    this.timer.scheduleIn(0);
  }

  stop(): Promise<void> {
    return this.timer.stop();
  }

  /** Schedules a poll for a retry or lease that is due in `dueInMs`. */
  schedulePoll(dueInMs: number): void {
    this.schedulePollIn(Math.min(dueInMs + CLOCK_ROUNDING_MS, POLL_INTERVAL_MS));
  }

  /**
   * In a process with `worker: false`, makes due deliveries ready and expires leases, so that its pull consumers depend
   * on no other process. It claims nothing, and queries the store only when a poll is due.
   */
  async pollWithoutWorker(): Promise<void> {
    if (this.options.worker || performance.now() < this.nextPollAt) return;
    this.nextPollAt = performance.now() + POLL_INTERVAL_MS;
    const { nextDueInMs, expiredLeaseIds } = await this.pollQueues(MAX_REGISTRATION_KEY);
    this.schedulePollIn(nextDueInMs);
    await this.leaseCompleter.expireLeases(expiredLeaseIds);
  }

  /** Resolves with the milliseconds until the next poll. */
  async pollStore(): Promise<number> {
    if (!this.dispatcher.canRequeueExpiredClaims) return POLL_INTERVAL_MS / 10;
    try {
      const { queues, nextAfterKey, nextDueInMs, expiredLeaseIds } = await this.pollQueues(this.afterKey);
      for (const queue of queues) this.dispatcher.markReady(queue);
      this.afterKey = nextAfterKey;
      if (expiredLeaseIds.length > 0) await this.leaseCompleter.expireLeases(expiredLeaseIds);
      return nextAfterKey === 0 ? Math.min(nextDueInMs, POLL_INTERVAL_MS) : 0;
    } catch (error) {
      this.logger.logError('Could not poll for due deliveries', error);
      return POLL_INTERVAL_MS;
    }
  }

  private schedulePollIn(delayMs: number): void {
    if (this.options.worker) this.timer.scheduleIn(delayMs);
    else this.nextPollAt = Math.min(this.nextPollAt, performance.now() + delayMs);
  }

  private async pollQueues(afterKey: number): Promise<PollResult> {
    const result = await this.store.operations.pollQueues(
      afterKey,
      this.waitingAfterKey,
      this.scheduledAfterKey,
    );
    this.waitingAfterKey = result.nextWaitingAfterKey;
    this.scheduledAfterKey = result.nextScheduledAfterKey;
    return result;
  }
}
