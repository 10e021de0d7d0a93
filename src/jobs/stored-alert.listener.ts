import { Injectable, type BeforeApplicationShutdown, type OnApplicationBootstrap } from '@nestjs/common';
import { STORED_ALERT_KINDS, type StoredAlertKind, type WebhookAlert } from '../model/delivery/alert.js';
import type { HealthSample } from '../model/delivery/endpoint-health.js';
import type { ClaimedAlert } from '../store/health-types.js';
import { Store } from '../store/store.js';
import type { DeadlineTimer } from '../util/deadline-timer.js';
import { ThrottledLogger } from '../util/throttled-logger.js';
import { TimerFactory } from '../util/timer-factory.js';
import { waitWithTimeout } from '../util/wait-with-timeout.js';
import { HANDLER_SHUTDOWN_TIMEOUT_MS } from './alert.listener.js';
import { HandlerExplorer } from './handler.explorer.js';

const POLL_INTERVAL_MS = 500;
const LEASE_MS = 10_000;
const LEASE_RENEWAL_INTERVAL_MS = 2000;
/** A handler that runs longer is treated as failed, so that it cannot hold its alert for ever. */
const HANDLER_TIMEOUT_MS = 5 * 60_000;
const BASE_RETRY_DELAY_MS = 1000;
const MAX_RETRY_DELAY_MS = 15 * 60_000;
const MAX_CONCURRENT_ALERTS = 50;

/** An alert that this process has claimed. Its times are `performance.now()` values. */
interface AlertRun {
  readonly alert: ClaimedAlert;
  readonly startedAt: number;
  readonly finished: Promise<void>;
  renewedAt: number;
  state: 'running' | 'succeeded' | 'failed';
}

/**
 * Claims stored alerts and passes them to the `@OnWebhookAlert` handlers. An alert is deleted only after its handlers
 * have succeeded. A process without a handler for these kinds never polls.
 */
@Injectable()
export class StoredAlertListener implements OnApplicationBootstrap, BeforeApplicationShutdown {
  private kinds: StoredAlertKind[] = [];
  private readonly runs = new Set<AlertRun>();
  private readonly timer: DeadlineTimer;
  private isStopping = false;

  constructor(
    private readonly store: Store,
    private readonly handlers: HandlerExplorer,
    private readonly logger: ThrottledLogger,
    timers: TimerFactory,
  ) {
    // A script that only enqueues must still be able to exit.
    this.timer = timers.createTimer('alerts', () => this.pollStore(), false);
  }

  onApplicationBootstrap(): void {
    this.kinds = STORED_ALERT_KINDS.filter((kind) => this.handlers.hasHandler('OnWebhookAlert', kind));
    if (this.kinds.length > 0) this.timer.scheduleIn(0);
  }

  /** The lease of an alert whose handler is still running after the timeout expires, and another process claims it. */
  async beforeApplicationShutdown(): Promise<void> {
    this.isStopping = true;
    await this.timer.stop();
    if (this.runs.size === 0) return;
    await waitWithTimeout(
      Promise.all(Array.from(this.runs, (run) => run.finished)),
      HANDLER_SHUTDOWN_TIMEOUT_MS,
    );
    await this.pollStore();
  }

  /** Resolves with the milliseconds until the next poll. */
  private async pollStore(): Promise<number> {
    try {
      await this.storeResults();
      const limit = MAX_CONCURRENT_ALERTS - this.runs.size;
      if (this.isStopping || limit === 0) return POLL_INTERVAL_MS;
      const request = { kinds: this.kinds, limit, leaseMs: LEASE_MS, now: Date.now() };
      const { alerts, nextChangeInMs } = await this.store.operations.claimAlerts(request);
      for (const alert of alerts) this.startRun(alert);
      return Math.min(nextChangeInMs, POLL_INTERVAL_MS);
    } catch (error) {
      this.logger.logWarning('Could not read or update the stored alerts', error);
      return POLL_INTERVAL_MS;
    }
  }

  /** Stores the results of finished runs, and renews the leases of the others. */
  private async storeResults(): Promise<void> {
    const now = performance.now();
    const {
      succeeded = [],
      failed = [],
      running = [],
    } = Object.groupBy(this.runs, (run) =>
      run.state === 'running' && now - run.startedAt > HANDLER_TIMEOUT_MS ? 'failed' : run.state,
    );
    const renewed = running.filter((run) => now - run.renewedAt > LEASE_RENEWAL_INTERVAL_MS);
    if (succeeded.length + failed.length + renewed.length === 0) return;
    await this.store.operations.completeAlerts(
      succeeded.map(({ alert }) => alert.id),
      [
        ...failed.map(({ alert }) => ({ ...alert, delayMs: getRetryDelayMs(alert.claimCount) })),
        ...renewed.map(({ alert }) => ({ ...alert, delayMs: LEASE_MS })),
      ],
    );
    for (const run of renewed) run.renewedAt = now;
    for (const run of [...succeeded, ...failed]) this.runs.delete(run);
  }

  private startRun(alert: ClaimedAlert): void {
    const startedAt = performance.now();
    const finished = this.handlers
      .runHandlers('OnWebhookAlert', alert.kind, toWebhookAlert(alert))
      .then((hasSucceeded) => {
        run.state = hasSucceeded ? 'succeeded' : 'failed';
        this.timer.scheduleIn(0);
      });
    const run: AlertRun = { alert, startedAt, finished, renewedAt: startedAt, state: 'running' };
    this.runs.add(run);
  }
}

function getRetryDelayMs(claimCount: number): number {
  return Math.min(BASE_RETRY_DELAY_MS * 2 ** (claimCount - 1), MAX_RETRY_DELAY_MS);
}

function toWebhookAlert({ id, kind, tenantId, registrationId, sample }: ClaimedAlert): WebhookAlert {
  const { recordedAt, eventType, deliveryId, error, httpStatus } = JSON.parse(sample) as HealthSample;
  return Object.freeze({
    alertId: id,
    raisedAt: new Date(recordedAt),
    kind,
    tenantId,
    registrationId,
    eventType,
    deliveryId,
    cause: kind,
    error,
    httpStatus,
  });
}
