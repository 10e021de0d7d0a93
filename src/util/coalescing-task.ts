import { setImmediate } from 'node:timers/promises';
import { runInRootContext } from './async-context.js';

/**
 * Runs an async task in the root async context, never concurrently with itself. All calls to `schedule` during one
 * run cause one further run, which gives group commit without a timer. The task must handle its own errors.
 */
export class CoalescingTask {
  private isRunRequested = false;
  private running: Promise<void> | undefined;

  constructor(private readonly task: () => Promise<void>) {}

  get isBusy(): boolean {
    return this.running !== undefined;
  }

  schedule(): void {
    this.isRunRequested = true;
    this.running ??= runInRootContext(() => this.runWhileRequested());
  }

  async waitUntilIdle(): Promise<void> {
    await this.running;
  }

  private async runWhileRequested(): Promise<void> {
    while (this.isRunRequested) {
      await setImmediate();
      this.isRunRequested = false;
      await this.task();
    }
    this.running = undefined;
  }
}
