import { Injectable } from '@nestjs/common';
import type { Responsiveness } from '../../model/delivery/responsiveness.js';
import { Store } from '../../store/store.js';
import type { DeadlineTimer } from '../../util/deadline-timer.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import { TimerFactory } from '../../util/timer-factory.js';
import { EngineEvents } from '../engine-events.js';

const FLUSH_INTERVAL_MS = 250;

/** Stores changes of endpoints' responsiveness, so that other processes and the next start know which endpoints hang. */
@Injectable()
export class ResponsivenessWriter {
  private changesByKey = new Map<number, Responsiveness>();
  private readonly timer: DeadlineTimer;

  constructor(
    private readonly store: Store,
    private readonly logger: ThrottledLogger,
    events: EngineEvents,
    timers: TimerFactory,
  ) {
    this.timer = timers.createTimer('responsiveness', () => this.flush().then(() => Infinity));
    events.on('responsivenessChanged', ({ key, responsiveness }) => {
      this.changesByKey.set(key, responsiveness);
      this.timer.scheduleIn(FLUSH_INTERVAL_MS);
    });
  }

  async stop(): Promise<void> {
    await this.timer.stop();
    await this.flush();
  }

  /** The stored value is only a hint, so a failed write is not retried. */
  private async flush(): Promise<void> {
    const changes = Array.from(this.changesByKey, ([key, responsiveness]) => ({ key, responsiveness }));
    this.changesByKey = new Map();
    if (changes.length === 0) return;
    try {
      await this.store.operations.saveResponsiveness(changes);
    } catch (error) {
      this.logger.logWarning('Could not store the responsiveness of endpoints', error);
    }
  }
}
