import { randomUUID } from 'node:crypto';
import { Injectable, Optional } from '@nestjs/common';
import { SchedulerRegistry } from '@nestjs/schedule';
import { DeadlineTimer, type TimerTask } from './deadline-timer.js';

/** Creates timers in the application's `SchedulerRegistry`, or in a private one if the application has none. */
@Injectable()
export class TimerFactory {
  /** @param keepProcessAlive Whether a scheduled timer keeps the process running, as a worker with no HTTP server needs. */
  constructor(
    @Optional() private readonly registry: SchedulerRegistry = new SchedulerRegistry(),
    @Optional() private readonly keepProcessAlive: boolean = true,
  ) {}

  createTimer(name: string, task: TimerTask, keepProcessAlive = this.keepProcessAlive): DeadlineTimer {
    return new DeadlineTimer(this.registry, `webhooks:${name}:${randomUUID()}`, task, keepProcessAlive);
  }
}
