import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 2;

/** Divides a long loop of one caller into time slices. Unlike `TimeSlicer`, it keeps the caller's async context. */
export class LoopYielder {
  private deadline = performance.now() + SLICE_MS;

  /** Yields to the event loop if the current slice has ended. */
  async yieldIfDue(): Promise<void> {
    if (performance.now() < this.deadline) return;
    await setImmediate();
    this.deadline = performance.now() + SLICE_MS;
  }
}
