import { writeLines } from './terminal.js';

const MIN_INTERVAL_MS = 1000;
const HEARTBEAT_INTERVAL_MS = 5000;

/** Writes progress to standard error. For work that reports none, it writes the elapsed time. */
export class ProgressReporter implements Disposable {
  private readonly startedAt = performance.now();
  private lastReportAt = -Infinity;
  private readonly heartbeat = setInterval(() => {
    this.report(`Still running after ${Math.round((performance.now() - this.startedAt) / 1000)} s.`);
  }, HEARTBEAT_INTERVAL_MS).unref();

  report(message: string): void {
    if (performance.now() - this.lastReportAt < MIN_INTERVAL_MS) return;
    this.lastReportAt = performance.now();
    this.heartbeat.refresh();
    writeLines(process.stderr, [message]);
  }

  [Symbol.dispose](): void {
    clearInterval(this.heartbeat);
  }
}
