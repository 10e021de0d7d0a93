// Imported from Node's modules, because an application's fake timers replace the globals.
import { performance } from 'node:perf_hooks';
import { clearInterval, clearTimeout, setImmediate, setInterval, setTimeout } from 'node:timers';
import { runInRootContext } from './async-context.js';

const SAMPLE_INTERVAL_MS = 25;
/** A gap between two samples that is longer than this is a stall of the event loop. */
const STALL_THRESHOLD_MS = 100;

let activeTimeoutCount = 0;
let sampler: NodeJS.Timeout | undefined;
let lastSampleAt = 0;
let totalStallMs = 0;

/** Returns the total duration of the stalls that occurred while any `IoTimeout` was active. */
function sampleTotalStallMs(): number {
  const now = performance.now();
  // One sample interval of each gap counts as elapsed, so a timeout expires even if every tick is a stall.
  if (sampler && now - lastSampleAt > STALL_THRESHOLD_MS)
    totalStallMs += now - lastSampleAt - SAMPLE_INTERVAL_MS;
  lastSampleAt = now;
  sampler ??= runInRootContext(() => setInterval(sampleOrStop, SAMPLE_INTERVAL_MS).unref());
  return totalStallMs;
}

function sampleOrStop(): void {
  sampleTotalStallMs();
  if (activeTimeoutCount > 0) return;
  clearInterval(sampler);
  sampler = undefined;
}

/**
 * A timeout for a wait on another process. Time during which this process's event loop was blocked does not count,
 * because no request could be written and no response read during it.
 */
export class IoTimeout {
  #timer: NodeJS.Timeout | undefined;
  #stallMsAtStart = 0;
  #dueAt = 0;
  readonly #onTimeout: () => void;

  constructor(timeoutMs: number, onTimeout: () => void) {
    this.#onTimeout = onTimeout;
    activeTimeoutCount += 1;
    this.#startTimer(timeoutMs);
  }

  /** Cancels the timeout. Further calls have no effect. */
  clear(): void {
    if (!this.#timer) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    activeTimeoutCount -= 1;
  }

  /** Returns 0 or less once the timeout has expired or been cleared. */
  getRemainingMs(): number {
    if (!this.#timer) return 0;
    return this.#dueAt + sampleTotalStallMs() - this.#stallMsAtStart - performance.now();
  }

  #startTimer(delayMs: number): void {
    this.#stallMsAtStart = sampleTotalStallMs();
    this.#dueAt = lastSampleAt + delayMs;
    // Node runs timers before it polls for I/O. setImmediate lets it read a response that has already arrived.
    this.#timer = setTimeout(() => setImmediate(() => this.#expire()), delayMs);
  }

  #expire(): void {
    if (!this.#timer) return;
    const stallMs = sampleTotalStallMs() - this.#stallMsAtStart;
    const remainingMs = this.getRemainingMs();
    if (stallMs > 0 && remainingMs > 0) return this.#startTimer(remainingMs);
    this.clear();
    this.#onTimeout();
  }
}
