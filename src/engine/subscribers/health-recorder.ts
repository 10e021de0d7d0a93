import { randomBytes } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { SampleBuffer } from '../../model/delivery/health-log.js';
import type { HealthBatch } from '../../store/health-types.js';
import { Store } from '../../store/store.js';
import { runInRootContext } from '../../util/async-context.js';
import type { DeadlineTimer } from '../../util/deadline-timer.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import { TimerFactory } from '../../util/timer-factory.js';
import { EngineEvents, type CompletedAttempt } from '../engine-events.js';

/** A success is written within two of these intervals, which must be less than `REORDER_WINDOW_MS`. */
const FLUSH_INTERVAL_MS = 350;
/** Failures are written sooner, so that other processes find them before they discard their own successes. */
const FAILURE_FLUSH_INTERVAL_MS = 100;
const MAX_ENDPOINTS_PER_BATCH = 500;

/**
 * Writes the outcomes of attempts to each endpoint's health, in batches. The successes of a stable endpoint cost a
 * share of one read, and no write. A crash loses the samples that are still in memory.
 */
@Injectable()
export class HealthRecorder {
  private readonly buffers = new Map<number, SampleBuffer>();
  private readonly unwrittenBatches: HealthBatch[] = [];
  private lastFlush: Promise<void> = Promise.resolve();
  private lastWriteAt = -Infinity;
  private readonly timer: DeadlineTimer;

  constructor(
    private readonly store: Store,
    private readonly logger: ThrottledLogger,
    events: EngineEvents,
    timers: TimerFactory,
  ) {
    this.timer = timers.createTimer('health', () => this.flush().then(() => Infinity));
    events.on('attemptsCompleted', (attempts) => this.addSamples(attempts));
  }

  /** Never rejects: a failed write is logged and retried. */
  flush(): Promise<void> {
    return (this.lastFlush = runInRootContext(() => this.lastFlush.then(() => this.writeSamples())));
  }

  async stop(): Promise<void> {
    await this.timer.stop();
    await this.flush();
  }

  private addSamples(attempts: readonly CompletedAttempt[]): void {
    const recordedAt = Date.now();
    let hasFailure = false;
    for (const { result, eventType } of attempts) {
      // No request was sent, so the attempt shows nothing about the endpoint.
      if (result.responseClass === 'format_error') continue;
      const { registrationKey, id: deliveryId, startedAt, status: httpStatus, error } = result;
      this.buffers
        .getOrInsertComputed(registrationKey, () => new SampleBuffer())
        .add({ recordedAt, startedAt, deliveryId, eventType, httpStatus, error });
      hasFailure ||= error !== null;
    }
    this.timer.scheduleIn(
      hasFailure ? this.lastWriteAt + FAILURE_FLUSH_INTERVAL_MS - performance.now() : FLUSH_INTERVAL_MS,
    );
  }

  private async writeSamples(): Promise<void> {
    try {
      await this.writeBatches();
      await this.createBatches();
      await this.writeBatches();
    } catch (error) {
      this.logger.logWarning('Could not store the health of endpoints', error);
    }
    if (this.buffers.size + this.unwrittenBatches.length > 0) this.timer.scheduleIn(FLUSH_INTERVAL_MS);
  }

  /** Moves the samples of all endpoints that are not stable from `buffers` to `unwrittenBatches`. */
  private async createBatches(): Promise<void> {
    const now = Date.now();
    const entries = [...this.buffers];
    const successfulKeys = entries.filter(([, buffer]) => !buffer.hasFailure).map(([key]) => key);
    const stableKeys = new Set(
      successfulKeys.length === 0
        ? []
        : await this.store.operations.listStableEndpointKeys(successfulKeys, now),
    );
    const endpoints = entries.flatMap(([key, buffer]) => {
      const isStable = stableKeys.has(key) && !buffer.hasFailure;
      // A recent success is kept, because it may follow a failure that another process has not written yet.
      if (isStable) buffer.discardSuccessesBefore(now - FLUSH_INTERVAL_MS);
      if (!isStable || buffer.samples.length === 0) this.buffers.delete(key);
      return isStable ? [] : { key, samples: buffer.samples };
    });
    for (let start = 0; start < endpoints.length; start += MAX_ENDPOINTS_PER_BATCH) {
      this.unwrittenBatches.push({
        id: randomBytes(6).toString('base64url'),
        endpoints: endpoints.slice(start, start + MAX_ENDPOINTS_PER_BATCH),
      });
    }
  }

  private async writeBatches(): Promise<void> {
    for (; this.unwrittenBatches[0]; this.unwrittenBatches.shift()) {
      this.lastWriteAt = performance.now();
      await this.store.operations.recordHealthSamples(this.unwrittenBatches[0], Date.now());
    }
  }
}
