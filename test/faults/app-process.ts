import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type {
  WebhookDelivery,
  WebhookHistory,
  WebhookManager,
  WebhookModuleOptions,
} from '../../src/index.js';
import { registerCleanup, LOOPBACK_EGRESS, QUICK_RETRIES, type TestStore } from '../support/app.js';

/** The error code of a call whose process exits before it responds. */
export const PROCESS_EXITED = 'process_exited';

/** An application in a child process, which a test can kill or suspend. */
export class AppProcess {
  /** The process's stderr output. */
  log = '';
  /** Whether the process exited without a call to `terminate`. */
  crashed = false;
  readonly booted: Promise<unknown>;
  private readonly child: ChildProcess;
  private readonly exited: Promise<unknown>;
  private readonly pendingCalls = new Map<number, PromiseWithResolvers<any>>();
  private lastCallId = 0;
  private isTerminating = false;
  private isSuspended = false;

  constructor(store: TestStore, overrides: WebhookModuleOptions = {}, clockAheadMs = 0) {
    const { encryptionKeys } = store.options;
    const options = { egress: LOOPBACK_EGRESS, retryPolicy: QUICK_RETRIES, encryptionKeys, ...overrides };
    this.child = fork(
      new URL('./app-main.js', import.meta.url),
      [JSON.stringify({ location: store.location, options, clockAheadMs })],
      {
        execArgv: [],
        stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      },
    );
    this.child.stderr!.on('data', (chunk: Buffer) => (this.log += chunk.toString()));
    this.child.on('message', ({ id, result, error }: any) => {
      if (error) this.pendingCalls.get(id)!.reject(Object.assign(new Error(error.message), error));
      else this.pendingCalls.get(id)!.resolve(result);
      this.pendingCalls.delete(id);
    });
    this.exited = once(this.child, 'close').then(() => {
      this.crashed = !this.isTerminating;
      for (const { reject } of this.pendingCalls.values()) reject(this.createExitError());
    });
    this.booted = this.waitForResponse(0);
  }

  get isAvailable(): boolean {
    return !this.isTerminating && !this.isSuspended && !this.crashed;
  }

  call(
    method: keyof WebhookManager | keyof WebhookDelivery | keyof WebhookHistory | 'blockEventLoop',
    ...args: unknown[]
  ): Promise<any> {
    if (!this.child.connected) return Promise.reject(this.createExitError());
    this.child.send({ id: ++this.lastCallId, method, args }, () => undefined);
    return this.waitForResponse(this.lastCallId);
  }

  /** Blocks the main thread for `durationMs`, and resolves when the block starts. Worker threads continue. */
  blockEventLoop(durationMs: number): Promise<void> {
    return this.call('blockEventLoop', durationMs);
  }

  suspend(): void {
    this.isSuspended = true;
    this.child.kill('SIGSTOP');
  }

  resume(): void {
    this.isSuspended = false;
    this.child.kill('SIGCONT');
  }

  async terminate(signal: 'SIGKILL' | 'SIGTERM' = 'SIGKILL'): Promise<void> {
    this.isTerminating = true;
    this.child.kill(signal);
    await this.exited;
  }

  private waitForResponse(id: number): Promise<unknown> {
    return this.pendingCalls.set(id, Promise.withResolvers()).get(id)!.promise;
  }

  private createExitError(): Error {
    return Object.assign(new Error(`The process exited. ${this.log}`), { code: PROCESS_EXITED });
  }
}

export async function startAppProcess(
  ...args: ConstructorParameters<typeof AppProcess>
): Promise<AppProcess> {
  const appProcess = new AppProcess(...args);
  registerCleanup(() => appProcess.terminate());
  await appProcess.booted;
  return appProcess;
}
