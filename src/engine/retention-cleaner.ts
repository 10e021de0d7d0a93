import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { ResolvedWebhookOptions } from '../model/resolved-options.js';
import { Store } from '../store/store.js';
import type { DeadlineTimer } from '../util/deadline-timer.js';
import { ThrottledLogger } from '../util/throttled-logger.js';
import { TimerFactory } from '../util/timer-factory.js';

const MIN_INTERVAL_MS = 250;
const MAX_INTERVAL_MS = 60_000;
/** Lets other processes take SQLite's write lock between two batches. */
export const BATCH_DELAY_MS = 5;
/** A batch with fewer rows is followed by a longer delay, so that rows that expire continuously are deleted together. */
const SMALL_BATCH_ROWS = 100;
const SMALL_BATCH_DELAY_MS = 50;

/** The interval between two checks of a retention period. */
export function getRetentionIntervalMs(retentionMs: number): number {
  return Math.min(Math.max(retentionMs / 4, MIN_INTERVAL_MS), MAX_INTERVAL_MS);
}

/** Applies the `retention` option by deleting expired rows in small batches. */
@Injectable()
export class RetentionCleaner {
  private readonly timer: DeadlineTimer;
  private isStopped = false;

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly store: Store,
    private readonly logger: ThrottledLogger,
    timers: TimerFactory,
  ) {
    this.timer = timers.createTimer('retention', () => this.deleteExpiredRows());
  }

  start(): void {
    this.timer.scheduleIn(0);
  }

  stop(): Promise<void> {
    this.isStopped = true;
    return this.timer.stop();
  }

  /** Resolves with the milliseconds until the next run. */
  private async deleteExpiredRows(): Promise<number> {
    const { retention } = this.options;
    try {
      await this.store.operations.flagInactivePullQueues();
      while (!this.isStopped) {
        const rowCount = await this.store.operations.deleteExpiredRows(retention);
        if (rowCount === 0) break;
        await sleep(rowCount < SMALL_BATCH_ROWS ? SMALL_BATCH_DELAY_MS : BATCH_DELAY_MS);
      }
    } catch (error) {
      this.logger.logWarning('Could not delete expired history', error);
    }
    const shortestRetentionMs = Math.min(
      retention.historyMs,
      retention.deadLettersMs ?? Infinity,
      retention.eventsMs || Infinity,
    );
    return getRetentionIntervalMs(shortestRetentionMs);
  }
}
