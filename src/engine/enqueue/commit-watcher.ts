import { Injectable } from '@nestjs/common';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { Store } from '../../store/store.js';
import type { DeadlineTimer } from '../../util/deadline-timer.js';
import { TimerFactory } from '../../util/timer-factory.js';
import type { Endpoint } from '../attempt/endpoint-cache.js';
import { Dispatcher } from '../dispatch/dispatcher.js';
import { WorkNotifier } from '../dispatch/work-notifier.js';

const MIN_POLL_INTERVAL_MS = 1;
/** Under load the interval grows with the number of transactions, so that one query and one claim serve many. */
const BUSY_INTERVAL_MS_PER_COMMIT = 2;
const MAX_BUSY_INTERVAL_MS = 50;
/** An older transaction has rolled back or is slow. The workers' regular polls find its deliveries. */
const MAX_WATCH_MS = 2000;

interface OpenTransaction {
  readonly endpoints: readonly Endpoint[];
  readonly enqueuedAt: number;
}

/**
 * Notifies the workers when an application transaction has committed its deliveries, by polling for one of them. A
 * NOTIFY inside that transaction would hold a cluster-wide lock through its commit, which serializes all such commits.
 */
@Injectable()
export class CommitWatcher {
  private readonly transactionsByDeliveryId = new Map<string, OpenTransaction>();
  private readonly timer: DeadlineTimer;
  private nextPollAllowedAt = 0;

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly store: Store,
    private readonly dispatcher: Dispatcher,
    private readonly notifier: WorkNotifier,
    timers: TimerFactory,
  ) {
    this.timer = timers.createTimer('commits', () => this.pollCommits());
  }

  watchDelivery(deliveryId: string, endpoints: readonly Endpoint[]): void {
    const enqueuedAt = performance.now();
    this.transactionsByDeliveryId.set(deliveryId, { endpoints, enqueuedAt });
    this.timer.scheduleIn(Math.max(MIN_POLL_INTERVAL_MS, this.nextPollAllowedAt - enqueuedAt));
  }

  stop(): Promise<void> {
    return this.timer.stop();
  }

  /** Resolves with the milliseconds until the next poll. */
  private async pollCommits(): Promise<number> {
    const transactions = this.transactionsByDeliveryId;
    const committed = await this.store.operations.readProgress([...transactions.keys()]).catch(() => []);
    for (const { id } of committed) {
      if (this.options.worker)
        for (const { registration } of transactions.get(id)!.endpoints)
          this.dispatcher.markReady(registration);
      transactions.delete(id);
    }
    if (committed.length > 0) this.notifier.notifyRemoteWorkers();

    const now = performance.now();
    let minAgeMs = Infinity;
    for (const [id, { enqueuedAt }] of transactions) {
      if (now - enqueuedAt > MAX_WATCH_MS) transactions.delete(id);
      else minAgeMs = Math.min(minAgeMs, now - enqueuedAt);
    }
    const busyIntervalMs = Math.min(committed.length * BUSY_INTERVAL_MS_PER_COMMIT, MAX_BUSY_INTERVAL_MS);
    this.nextPollAllowedAt = now + busyIntervalMs;
    return Math.max(minAgeMs / 4, busyIntervalMs);
  }
}
