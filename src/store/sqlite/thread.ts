import { MessageChannel, Worker, type MessagePort } from 'node:worker_threads';
import { SQLITE_WORKER_SOURCE } from '../../generated/sqlite-worker.js';
import type { OperationName } from '../operations.js';

export interface ThreadOptions {
  readonly path: string;
  readonly readOnly: boolean;
}

export interface WorkerData extends ThreadOptions {
  /** Carries requests and responses. `parentPort` is shared with Node's watch mode and with instrumentation. */
  readonly port: MessagePort;
}

interface RunningThread {
  readonly worker: Worker;
  readonly port: MessagePort;
}

export interface ThreadRequest {
  readonly id: number;
  readonly name: OperationName | 'open' | 'close';
  readonly args: unknown[];
}

export type ThreadResponse = { readonly id: number } & (
  { readonly result: unknown } | { readonly errorMessage: string }
);

/**
 * A connection on a worker thread, because `node:sqlite` blocks during each fsync. Each request is a whole operation,
 * so the write lock is never held while waiting for the main thread. The thread starts on first use, and again after
 * it exits.
 */
export class SqliteThread {
  private runningThread: Promise<RunningThread> | undefined;
  private readonly pendingRequests = new Map<number, PromiseWithResolvers<unknown>>();
  private lastRequestId = 0;

  constructor(private readonly options: ThreadOptions) {}

  open(): Promise<RunningThread> {
    return (this.runningThread ??= this.start());
  }

  async call(name: OperationName, args: unknown[]): Promise<unknown> {
    return this.send(await this.open(), name, args);
  }

  async close(): Promise<void> {
    const thread = await this.runningThread?.catch(() => undefined);
    if (!thread) return;
    await Promise.allSettled(this.pendingRequests.values().map(({ promise }) => promise));
    await this.send(thread, 'close', []).finally(() => thread.worker.terminate());
  }

  private async start(): Promise<RunningThread> {
    const { port1: port, port2: workerPort } = new MessageChannel();
    const worker = new Worker(SQLITE_WORKER_SOURCE, {
      eval: true,
      workerData: { ...this.options, port: workerPort } satisfies WorkerData,
      transferList: [workerPort],
      // The application's flags and NODE_OPTIONS are for its own entry point. Inherited, they would run its preloads,
      // such as a tracing agent, again in each thread, and some flags stop a worker from starting.
      execArgv: [],
      env: {},
      // The thread's objects are short-lived. With the default limit, its young generation grows to about 50 MB.
      resourceLimits: { maxYoungGenerationSizeMb: 8 },
    });
    let exitError = new Error('the SQLite worker thread has exited');
    worker.on('error', (error: Error) => (exitError = error));
    worker.on('exit', () => {
      port.close();
      this.runningThread = undefined;
      for (const { reject } of this.pendingRequests.values()) reject(exitError);
      this.pendingRequests.clear();
    });
    port.on('message', (response: ThreadResponse) => {
      const request = this.pendingRequests.get(response.id);
      // The 'exit' handler has already rejected a request whose response arrives after it.
      if (!request) return;
      this.pendingRequests.delete(response.id);
      // An idle thread must not keep the process alive, for example after the application has failed to boot.
      if (this.pendingRequests.size === 0) worker.unref();
      if ('errorMessage' in response) request.reject(new Error(response.errorMessage));
      else request.resolve(response.result);
    });
    // Only the worker keeps the process alive, and only while a request is pending.
    port.unref();
    const thread = { worker, port };
    try {
      await this.send(thread, 'open', []);
      return thread;
    } catch (error) {
      await worker.terminate();
      throw error;
    }
  }

  private send(
    { worker, port }: RunningThread,
    name: ThreadRequest['name'],
    args: unknown[],
  ): Promise<unknown> {
    const request = Promise.withResolvers<unknown>();
    port.postMessage({ id: ++this.lastRequestId, name, args } satisfies ThreadRequest);
    this.pendingRequests.set(this.lastRequestId, request);
    worker.ref();
    return request.promise;
  }
}
