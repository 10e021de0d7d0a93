import { setTimeout as sleep } from 'node:timers/promises';
import { LEASE_MARGIN_MS } from '../../src/engine/claimed-delivery.js';
import { registerCleanup, waitUntil, createReceiver, type TestStore } from '../support/app.js';
import { PROCESS_EXITED, startAppProcess, type AppProcess } from './app-process.js';
import { DeliveryAuditor } from './delivery-auditor.js';

/** Set by `npm run faults`. */
export const IS_LONG_RUN = process.env['WEBHOOKS_FAULTS'] === 'long';

const DEFAULT_PROCESS_COUNT = 3;
const CALLERS_PER_PROCESS = 32;
const TENANT_COUNT = 20;
const MIN_IN_FLIGHT_REQUESTS = 10;
const PROGRESS_TIMEOUT_MS = 120_000;

/** Runs several processes on one store. Each enqueues and sends, and `auditor` records the acknowledged events. */
export class Cluster {
  /** The number of rejected calls, by error code. */
  readonly rejectionCounts: Record<string, number> = {};
  slowestRejectionMs = 0;
  /** Every process that was started, including those that have exited. */
  readonly allProcesses: AppProcess[] = [];
  private readonly currentProcesses: AppProcess[] = [];
  /** Numbers of the events with an idempotency key whose enqueue call failed. They are enqueued again. */
  private readonly retryEventNumbers: number[] = [];
  private readonly pendingResumes = new Map<number, Promise<void>>();
  private targetEventCount = 0;
  private pendingCallCount = 0;
  private lastEventNumber = 0;
  private isStopped = false;

  private constructor(
    private readonly store: TestStore,
    readonly auditor: DeliveryAuditor,
    private readonly timeoutMs: number,
  ) {}

  static async start(
    store: TestStore,
    timeoutMs = 4000,
    processCount = DEFAULT_PROCESS_COUNT,
  ): Promise<Cluster> {
    const receiver = await createReceiver();
    const cluster = new Cluster(store, new DeliveryAuditor(store, receiver), timeoutMs);
    await Promise.all(
      Array.from({ length: processCount }, (_, processIndex) => cluster.startProcess(processIndex)),
    );
    registerCleanup(() => (cluster.isStopped = true));
    for (let index = 0; index < TENANT_COUNT; index++) {
      const registration = {
        url: receiver.url,
        ordered: index === 1,
        ...(index === 2 && { rateLimitPerSecond: 5000 }),
      };
      await cluster.currentProcesses[0]!.call('register', { tenantId: `t${index}` }, registration);
    }
    for (let caller = 0; caller < processCount * CALLERS_PER_PROCESS; caller++)
      void cluster.runCallerLoop(caller % processCount);
    return cluster;
  }

  /** Raises the target by `count` events, and resolves when half of them are acknowledged, so that a fault occurs under load. */
  async generateLoad(count: number): Promise<void> {
    this.targetEventCount += count;
    await this.waitForAcknowledgements(this.targetEventCount - count / 2);
  }

  /** Enqueues events continuously until `condition` stops throwing. */
  async generateLoadUntil(condition: () => unknown): Promise<void> {
    const previousTarget = this.targetEventCount;
    this.targetEventCount = Infinity;
    await waitUntil(condition, PROGRESS_TIMEOUT_MS);
    this.targetEventCount = Math.max(previousTarget, this.auditor.acknowledged.size);
  }

  /** Calls `injectFault` while requests are in flight. The receiver responds to them once it has returned. */
  async injectDuringRequests(injectFault: () => unknown): Promise<void> {
    const deferral = this.auditor.deferResponses();
    await this.generateLoadUntil(() =>
      expect(deferral.requestCount).toBeGreaterThanOrEqual(MIN_IN_FLIGHT_REQUESTS),
    );
    await injectFault();
    deferral.release();
  }

  async restart(signal: 'SIGKILL' | 'SIGTERM', faultIndex: number): Promise<void> {
    const processIndex = this.selectProcessIndex(faultIndex);
    await this.currentProcesses[processIndex]!.terminate(signal);
    // SIGTERM permits no duplicate requests, so only SIGKILL records the deliveries in flight.
    if (signal === 'SIGKILL') await this.auditor.recordInFlightDeliveries();
    await this.startProcess(processIndex);
  }

  /** Suspends a process with SIGSTOP until its leases expire. Resolves before it resumes, so that other faults can overlap. */
  async suspend(faultIndex: number): Promise<void> {
    if (this.pendingResumes.size > 0) await this.waitForResumes().then(() => this.generateLoad(1000));
    const processIndex = this.selectProcessIndex(faultIndex);
    this.currentProcesses[processIndex]!.suspend();
    const resumed = sleep(this.timeoutMs + LEASE_MARGIN_MS + 1500).then(() => {
      this.currentProcesses[processIndex]!.resume();
      this.pendingResumes.delete(processIndex);
    });
    this.pendingResumes.set(processIndex, resumed);
    await this.auditor.recordInFlightDeliveries();
  }

  private async waitForResumes(): Promise<void> {
    await Promise.all(this.pendingResumes.values());
  }

  /** Waits until no delivery is pending, stops the processes, and returns the audit result. */
  async finish() {
    await this.waitForResumes();
    await this.waitForAcknowledgements(this.targetEventCount);
    this.isStopped = true;
    await waitForZero('pending calls', () => this.pendingCallCount);
    await waitForZero('pending deliveries', () => this.auditor.countPendingDeliveries(), 250);
    await Promise.all(this.currentProcesses.map((appProcess) => appProcess.terminate('SIGTERM')));
    const { metrics, violations } = await this.auditor.audit();
    const crashes = this.allProcesses.filter(({ crashed }) => crashed).map(({ log }) => log);
    return {
      metrics: {
        ...metrics,
        rejectionCounts: this.rejectionCounts,
        slowestRejectionMs: this.slowestRejectionMs,
      },
      violations,
      crashes,
    };
  }

  private selectProcessIndex(faultIndex: number): number {
    const processIndex = faultIndex % this.currentProcesses.length;
    return this.pendingResumes.has(processIndex) ? this.selectProcessIndex(faultIndex + 1) : processIndex;
  }

  private async startProcess(processIndex: number): Promise<void> {
    this.currentProcesses[processIndex] = await startAppProcess(this.store, { timeoutMs: this.timeoutMs });
    this.allProcesses.push(this.currentProcesses[processIndex]);
  }

  private waitForAcknowledgements(count: number): Promise<void> {
    return waitForZero('unacknowledged events', () => count - this.auditor.acknowledged.size);
  }

  private async runCallerLoop(processIndex: number): Promise<void> {
    while (!this.isStopped) {
      const isIdle =
        this.auditor.acknowledged.size + this.pendingCallCount >= this.targetEventCount ||
        !this.currentProcesses[processIndex]!.isAvailable;
      if (isIdle || !(await this.enqueue(this.currentProcesses[processIndex]!))) await sleep(25);
    }
  }

  private async enqueue(appProcess: AppProcess): Promise<boolean> {
    const eventNumber = this.retryEventNumbers.pop() ?? ++this.lastEventNumber;
    const idempotencyKey = eventNumber % 7 === 0 ? `key-${eventNumber}` : undefined;
    const data = { eventNumber, text: 'ü'.repeat(480) };
    const event = { type: 'job.completed', jobId: Math.floor(eventNumber / 100), data, idempotencyKey };
    const startedAt = performance.now();
    this.pendingCallCount++;
    try {
      const { deliveryIds } = await appProcess.call(
        'enqueue',
        { tenantId: `t${eventNumber % TENANT_COUNT}` },
        event,
      );
      this.auditor.acknowledged.set(deliveryIds[0], eventNumber);
      return true;
    } catch (error) {
      const { code } = error as { code: string };
      if (idempotencyKey) this.retryEventNumbers.push(eventNumber);
      if (code === PROCESS_EXITED) return false;
      this.rejectionCounts[code] = (this.rejectionCounts[code] ?? 0) + 1;
      this.slowestRejectionMs = Math.max(this.slowestRejectionMs, Math.round(performance.now() - startedAt));
      return false;
    } finally {
      this.pendingCallCount--;
    }
  }
}

/** Polls until `getCount` returns 0 or less. Throws if the count does not decrease for PROGRESS_TIMEOUT_MS. */
async function waitForZero(
  description: string,
  getCount: () => number | Promise<number>,
  intervalMs = 10,
): Promise<void> {
  for (let lowestCount = Infinity, lastProgressAt = Date.now(); ; await sleep(intervalMs)) {
    const remainingCount = await getCount();
    if (remainingCount <= 0) return;
    if (remainingCount < lowestCount) [lowestCount, lastProgressAt] = [remainingCount, Date.now()];
    if (Date.now() - lastProgressAt > PROGRESS_TIMEOUT_MS)
      throw new Error(`No progress for ${PROGRESS_TIMEOUT_MS} ms: ${remainingCount} ${description} remain.`);
  }
}

/** Prints `metrics` if IS_LONG_RUN is set. */
export function printMetrics(metrics: object): void {
  if (IS_LONG_RUN)
    process.stdout.write(`${expect.getState().currentTestName}\n  ${JSON.stringify(metrics)}\n`);
}
