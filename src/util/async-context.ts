import { AsyncLocalStorage } from 'node:async_hooks';

/**
 * Runs a function in the async context in which this package was imported, which belongs to no request or job.
 * Work that callers share (batches, timers, connections, alert handlers) starts through it. Otherwise that work would
 * inherit the `AsyncLocalStorage` stores of whichever caller came first, such as its tenant, trace or transaction.
 */
export const runInRootContext: <Result, Args extends unknown[]>(
  callback: (...args: Args) => Result,
  ...args: Args
) => Result = AsyncLocalStorage.snapshot();
