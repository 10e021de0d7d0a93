import type { SchedulerRegistry } from '@nestjs/schedule';
import { runInRootContext } from './async-context.js';

const MIN_COOLDOWN_MS = 5;
const MAX_COOLDOWN_MS = 250;
const BACKUP_TIMER_DELAY_MS = 20;

/** Handles its own errors, and resolves with the milliseconds until its next run, or `Infinity` for none. */
export type TimerTask = () => Promise<number>;

/**
 * Runs a task at the earliest requested time, in the root async context and never concurrently with itself. After
 * each run it waits half as long as the task ran, so that a busy task leaves time for other work.
 */
export class DeadlineTimer {
  private dueAt = Infinity;
  private cooldownEndsAt = 0;
  private lastDurationMs = 0;
  private running: Promise<void> | undefined;
  private backupTimer: NodeJS.Timeout | undefined;
  private isStopped = false;

  constructor(
    private readonly registry: SchedulerRegistry,
    private readonly name: string,
    private readonly task: TimerTask,
    private readonly keepProcessAlive: boolean,
  ) {}

  /** Has no effect if an earlier run is already scheduled. */
  scheduleIn(delayMs: number): void {
    const dueAt = Math.max(performance.now() + delayMs, this.cooldownEndsAt);
    if (dueAt >= this.dueAt) return;
    this.dueAt = dueAt;
    if (!this.running) this.setTimers();
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.clearTimers();
    await this.running;
  }

  private setTimers(): void {
    this.clearTimers();
    if (this.isStopped || this.dueAt === Infinity) return;
    const delayMs = Math.max(Math.ceil(Math.max(this.dueAt, this.cooldownEndsAt) - performance.now()), 0);
    this.registry.addTimeout(this.name, this.createTimeout(delayMs));
    // The application may delete or clear every timeout in its registry, which must not stop the task.
    this.backupTimer = this.createTimeout(delayMs + BACKUP_TIMER_DELAY_MS);
  }

  private createTimeout(delayMs: number): NodeJS.Timeout {
    const timeout = runInRootContext(() => setTimeout(() => void (this.running ??= this.runTask()), delayMs));
    return this.keepProcessAlive ? timeout : timeout.unref();
  }

  private clearTimers(): void {
    clearTimeout(this.backupTimer);
    if (this.registry.doesExist('timeout', this.name)) this.registry.deleteTimeout(this.name);
  }

  private async runTask(): Promise<void> {
    clearTimeout(this.backupTimer);
    this.dueAt = Infinity;
    const startedAt = performance.now();
    const nextRunInMs = await this.task();
    const now = performance.now();
    // Uses the shorter of the last two durations, because a single slow run has usually waited for I/O, not used the
    // CPU.
    const durationMs = Math.min(now - startedAt, this.lastDurationMs);
    this.lastDurationMs = now - startedAt;
    this.cooldownEndsAt = now + Math.min(Math.max(durationMs / 2, MIN_COOLDOWN_MS), MAX_COOLDOWN_MS);
    this.dueAt = Math.min(this.dueAt, now + nextRunInMs);
    this.running = undefined;
    this.setTimers();
  }
}
