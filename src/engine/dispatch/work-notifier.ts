import { randomUUID } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { Store } from '../../store/store.js';
import { runInRootContext } from '../../util/async-context.js';
import type { DeadlineTimer } from '../../util/deadline-timer.js';
import { TimerFactory } from '../../util/timer-factory.js';
import { EngineEvents } from '../engine-events.js';

const MIN_NOTIFY_INTERVAL_MS = 20;

/** Tells workers that the store has new work. A lost notification only delays that work until the next poll. */
@Injectable()
export class WorkNotifier {
  private readonly processId = randomUUID();
  private readonly timer: DeadlineTimer;
  private lastNotifiedAt = -Infinity;

  constructor(
    private readonly store: Store,
    private readonly events: EngineEvents,
    timers: TimerFactory,
  ) {
    this.timer = timers.createTimer('notify', () => this.sendNotification());
    events.on('claimsReleased', () => this.notifyAllWorkers());
    events.on('attemptsCompleted', (attempts) => {
      if (attempts.some(({ newPauseReason }) => newPauseReason !== undefined)) this.notifyAllWorkers();
    });
  }

  /** Starts receiving the notifications of other processes. */
  start(): void {
    runInRootContext(() =>
      this.store.listen((senderId) => {
        if (senderId !== this.processId) this.events.emit('workAvailable', undefined);
      }),
    );
  }

  stop(): Promise<void> {
    return this.timer.stop();
  }

  notifyRemoteWorkers(): void {
    this.timer.scheduleIn(this.lastNotifiedAt + MIN_NOTIFY_INTERVAL_MS - performance.now());
  }

  notifyAllWorkers(): void {
    this.events.emit('workAvailable', undefined);
    this.notifyRemoteWorkers();
  }

  private async sendNotification(): Promise<number> {
    this.lastNotifiedAt = performance.now();
    await this.store.operations.notifyWorkers(this.processId).catch(() => undefined);
    return Infinity;
  }
}
