import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { ResolvedWebhookOptions } from '../model/resolved-options.js';
import { getUuidTime } from '../model/uuid.js';
import { splitIntoBatches } from '../store/batches.js';
import { Store } from '../store/store.js';
import type { ClaimedQueue, ExpiredDelivery, QueuePosition } from '../store/types.js';
import type { DeadlineTimer } from '../util/deadline-timer.js';
import { ThrottledLogger } from '../util/throttled-logger.js';
import { TimerFactory } from '../util/timer-factory.js';
import { BATCH_DELAY_MS, getRetentionIntervalMs } from './retention-cleaner.js';
import { AlertPublisher } from './subscribers/alert-publisher.js';

/** `blocked` and the new phases are first, so that the expiry of an ordering key's head does not promote an expired delivery. */
const EXPIRING_PHASES = ['blocked', 'new', 'pull_new', 'held', 'ready', 'pull_ready', 'waiting'];

/** Applies `retention.pendingMs`: to all pending deliveries periodically, and to each claim before it is sent. */
@Injectable()
export class DeliveryExpirer {
  private readonly pendingMs: number | undefined;
  private readonly timer: DeadlineTimer;
  private isStopped = false;

  constructor(
    options: ResolvedWebhookOptions,
    private readonly store: Store,
    private readonly alerts: AlertPublisher,
    private readonly logger: ThrottledLogger,
    timers: TimerFactory,
  ) {
    this.pendingMs = options.retention.pendingMs;
    this.timer = timers.createTimer('expiry', () => this.expireAllPhases(this.pendingMs!));
  }

  start(): void {
    if (this.pendingMs !== undefined) this.timer.scheduleIn(0);
  }

  stop(): Promise<void> {
    this.isStopped = true;
    return this.timer.stop();
  }

  /** Expires those of this process's new claims that must not be sent, and resolves with the others. */
  async removeExpiredClaims(queues: ClaimedQueue[], pendingMs: number): Promise<ClaimedQueue[]> {
    // A delivery is never due before its id was generated, so recent deliveries need no query.
    const latestCreatedAt = Date.now() - pendingMs;
    const ids = queues
      .flatMap(({ deliveries }) => deliveries.map(({ id }) => id))
      .filter((id) => getUuidTime(id).getTime() <= latestCreatedAt);
    if (ids.length === 0) return queues;
    const expiredIds = new Set((await this.expireBatch(ids, pendingMs, true)).map(({ id }) => id));
    return queues.map((queue) => {
      const deliveries = queue.deliveries.filter(({ id }) => !expiredIds.has(id));
      if (deliveries.length === queue.deliveries.length) return queue;
      // An expiry can make the next delivery of an ordering key ready.
      return { ...queue, deliveries, nextClaimInMs: queue.nextClaimInMs ?? 0 };
    });
  }

  /** Resolves with the milliseconds until the next run. */
  private async expireAllPhases(pendingMs: number): Promise<number> {
    try {
      for (const phase of EXPIRING_PHASES) await this.expirePhase(phase, pendingMs);
    } catch (error) {
      this.logger.logWarning('Could not expire pending deliveries', error);
    }
    return getRetentionIntervalMs(pendingMs);
  }

  private async expirePhase(phase: string, pendingMs: number): Promise<void> {
    let after: QueuePosition | undefined;
    while (!this.isStopped) {
      const { ids, lastEntry } = await this.store.operations.findExpiredDeliveries(pendingMs, phase, after);
      for (const batch of splitIntoBatches(ids)) {
        if (this.isStopped) return;
        await this.expireBatch(batch, pendingMs, false);
        await sleep(BATCH_DELAY_MS);
      }
      if (!lastEntry) return;
      after = lastEntry;
    }
  }

  private async expireBatch(
    ids: string[],
    pendingMs: number,
    areClaimed: boolean,
  ): Promise<ExpiredDelivery[]> {
    const expired = await this.store.operations.expireDeliveries(ids, pendingMs, areClaimed);
    for (const delivery of expired) this.alerts.publishExpiry(delivery);
    return expired;
  }
}
