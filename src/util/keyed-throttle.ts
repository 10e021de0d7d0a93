import { setTimeout as sleep } from 'node:timers/promises';

/** Runs each key's CPU-bound tasks one at a time, with a delay after each, so that one key cannot block the event loop. */
export class KeyedThrottle {
  /** For each key, resolves when the delay after its last task has ended. */
  readonly #tails = new Map<string, Promise<void>>();

  /** Rejects without running `task` if `signal` has aborted by then. */
  async run<Result>(key: string, delayMs: number, task: () => Result, signal?: AbortSignal): Promise<Result> {
    const previous = this.#tails.get(key);
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#tails.set(key, promise);
    const release = (): void => {
      if (this.#tails.get(key) === promise) this.#tails.delete(key);
      resolve();
    };
    await previous;
    try {
      signal?.throwIfAborted();
      return task();
    } finally {
      if (signal?.aborted) release();
      else void sleep(delayMs).then(release);
    }
  }
}
