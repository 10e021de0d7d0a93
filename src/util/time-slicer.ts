import { runInRootContext } from './async-context.js';

/** Each tick of the event loop is delayed by at most this long, plus one step. */
const SLICE_MS = 0.5;

interface Task {
  readonly steps: Iterator<void, unknown>;
  readonly resolve: (result: never) => void;
  readonly reject: (error: unknown) => void;
}

/** Runs long computations in short slices, one slice in each tick. Keys are served round-robin, and each key's tasks in order. */
export class TimeSlicer {
  private readonly tasksByKey = new Map<string, Task[]>();
  private isScheduled = false;
  private abortError: Error | undefined;

  hasTasks(key: string): boolean {
    return this.tasksByKey.has(key);
  }

  /** Resolves with the return value of `steps`. Each `yield` is a point at which a slice can end. */
  runTask<Result>(key: string, steps: Iterator<void, Result>): Promise<Result> {
    if (this.abortError) return Promise.reject(this.abortError);
    const { promise, resolve, reject } = Promise.withResolvers<Result>();
    this.tasksByKey.getOrInsert(key, []).push({ steps, resolve, reject });
    this.scheduleSlice();
    return promise;
  }

  /** Rejects the unfinished tasks, and all later ones, with `error`. */
  abortTasks(error: Error): void {
    this.abortError = error;
    for (const tasks of this.tasksByKey.values()) for (const { reject } of tasks) reject(error);
    this.tasksByKey.clear();
  }

  private scheduleSlice(): void {
    if (this.isScheduled || this.tasksByKey.size === 0) return;
    this.isScheduled = true;
    runInRootContext(() => setImmediate(() => this.runSlice()));
  }

  private runSlice(): void {
    const deadline = performance.now() + SLICE_MS;
    // A key that is inserted again moves to the end of the map, where this loop visits it again.
    for (const [key, tasks] of this.tasksByKey) {
      if (runStep(tasks[0]!)) tasks.shift();
      this.tasksByKey.delete(key);
      if (tasks.length > 0) this.tasksByKey.set(key, tasks);
      if (performance.now() >= deadline) break;
    }
    this.isScheduled = false;
    this.scheduleSlice();
  }
}

/** Returns whether the task has ended. */
function runStep({ steps, resolve, reject }: Task): boolean {
  try {
    const { done = false, value } = steps.next();
    if (done) resolve(value as never);
    return done;
  } catch (error) {
    reject(error);
    return true;
  }
}
