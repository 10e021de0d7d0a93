import { Injectable } from '@nestjs/common';
import { getLatencyBucket, HOUR_MS } from '../../model/delivery/latency.js';
import { generateUuid } from '../../model/uuid.js';
import { Store } from '../../store/store.js';
import type { AttemptResult, HourlyStats } from '../../store/types.js';
import { runInRootContext } from '../../util/async-context.js';
import type { DeadlineTimer } from '../../util/deadline-timer.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import { TimerFactory } from '../../util/timer-factory.js';
import { EngineEvents } from '../engine-events.js';

const FLUSH_INTERVAL_MS = 1000;

/**
 * Counts attempts by registration, hour and latency bucket, so that `WebhookHistory.stats` never scans the attempt
 * log. A crash loses at most `FLUSH_INTERVAL_MS` of counts.
 */
@Injectable()
export class StatsAggregator {
  private counts = new Map<string, HourlyStats>();
  /** The batch whose write has not succeeded yet. It keeps its id, so that a retry counts nothing twice. */
  private unwrittenBatch: { id: string; rows: HourlyStats[] } | undefined;
  private lastFlush: Promise<void> = Promise.resolve();
  private readonly timer: DeadlineTimer;

  constructor(
    private readonly store: Store,
    private readonly logger: ThrottledLogger,
    events: EngineEvents,
    timers: TimerFactory,
  ) {
    this.timer = timers.createTimer('stats', () => this.flush().then(() => Infinity));
    events.on('attemptsCompleted', (attempts) => {
      // A `format_error` sends no request, so it has no latency and is not a failure of the endpoint.
      for (const { result } of attempts)
        if (result.responseClass !== 'format_error') this.countAttempt(result);
    });
  }

  /** Never rejects: a failed write is logged and retried. */
  flush(): Promise<void> {
    return (this.lastFlush = runInRootContext(() => this.lastFlush.then(() => this.writeCounts())));
  }

  async stop(): Promise<void> {
    await this.timer.stop();
    await this.flush();
  }

  private countAttempt({ registrationKey, startedAt, durationMs, responseClass }: AttemptResult): void {
    if (this.counts.size === 0) this.timer.scheduleIn(FLUSH_INTERVAL_MS);
    const hour = startedAt - (startedAt % HOUR_MS);
    const bucket = getLatencyBucket(durationMs);
    const row = this.counts.getOrInsertComputed(`${registrationKey} ${hour / HOUR_MS} ${bucket}`, () => ({
      registrationKey,
      hour,
      bucket,
      succeeded: 0,
      failed: 0,
    }));
    row[responseClass === 'succeeded' ? 'succeeded' : 'failed'] += 1;
  }

  private async writeCounts(): Promise<void> {
    try {
      await this.writeBatch();
      if (this.counts.size === 0) return;
      this.unwrittenBatch = { id: generateUuid(), rows: [...this.counts.values()] };
      this.counts = new Map();
      await this.writeBatch();
    } catch (error) {
      this.logger.logWarning('Could not store statistics', error);
      this.timer.scheduleIn(FLUSH_INTERVAL_MS);
    }
  }

  private async writeBatch(): Promise<void> {
    if (!this.unwrittenBatch) return;
    await this.store.operations.upsertHourlyStats(this.unwrittenBatch.rows, this.unwrittenBatch.id);
    this.unwrittenBatch = undefined;
  }
}
