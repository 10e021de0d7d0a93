import { fork } from 'node:child_process';
import { cpus } from 'node:os';
import type { Receiver } from '../receiver/receiver.ts';
import { startProfile } from './profile.ts';
import type { Implementation } from './implementations.ts';
import type { Measurement, Target } from './measurement.ts';
import { getMonotonicMs } from './statistics.ts';

export interface RunOptions {
  readonly scale: number;
  /** Multiplies the duration of timed phases. */
  readonly durationMultiplier: number;
  /** The output directory for CPU profiles. Profiling is disabled if it is undefined. */
  readonly profileDirectory?: string | undefined;
  /** The absolute path of the checkout that the baseline implementations load. */
  readonly baselineDirectory?: string | undefined;
}

/** Empty storage for one run. */
export interface Storage {
  readonly directory: string;
  /** The PostgreSQL or Redis connection URL. Empty for SQLite. */
  readonly url: string;
}

/** The configuration passed to a run's process. */
export interface RunConfig extends RunOptions, Storage {
  readonly scenario: string;
  readonly implementation: Implementation;
  readonly step: 'prepare' | 'run';
}

/** Metrics of a workload, from its start to the arrival of its last delivery. */
export interface WorkMetrics {
  readonly ms: number;
  readonly perSecond: number;
  readonly newConnectionCount: number;
  /** CPU µs per delivery, for the sender's process, its main thread and the whole machine. */
  readonly cpu: { readonly sender: number; readonly mainThread: number; readonly machine: number };
}

/** One run of one scenario for one implementation. Each run has its own process. */
export class BenchmarkRun {
  readonly config: RunConfig;
  readonly receiver: Receiver;
  #saveProfile: (() => Promise<void>) | undefined;

  constructor(config: RunConfig, receiver: Receiver) {
    this.config = config;
    this.receiver = receiver;
  }

  scaleCount(count: number): number {
    return Math.ceil(count * this.config.scale);
  }

  /** Returns the duration of a timed phase: `ms` × `scale`, at least 1 s, times `durationMultiplier`. */
  scaleDuration(ms: number): number {
    return Math.max(ms * this.config.scale, 1000) * this.config.durationMultiplier;
  }

  report(name: string, value: number, target?: Target): void {
    process.send!({ name, value, target } satisfies Measurement);
  }

  /** Runs `work` and measures it until `count` deliveries have arrived on `channel`. */
  async measure(channel: string, count: number, work: () => Promise<unknown>): Promise<WorkMetrics> {
    const initialConnectionCount = await this.receiver.getConnectionCount();
    const before = readCpuTimes();
    const startedAt = getMonotonicMs();
    await work();
    const workDurationMs = getMonotonicMs() - startedAt;
    const { lastArrivalAt } = await this.receiver.collectArrivals(channel, count);
    const ms = Math.max(lastArrivalAt - startedAt, workDurationMs);
    const after = readCpuTimes();
    const getCpuPerDelivery = (part: keyof WorkMetrics['cpu']): number =>
      (after[part] - before[part]) / count;
    return {
      ms,
      perSecond: (1000 * count) / ms,
      newConnectionCount: (await this.receiver.getConnectionCount()) - initialConnectionCount,
      cpu: {
        sender: getCpuPerDelivery('sender'),
        mainThread: getCpuPerDelivery('mainThread'),
        machine: getCpuPerDelivery('machine'),
      },
    };
  }

  /** Marks the end of the warm-up, and starts the CPU profile if profiling is enabled. */
  async endWarmUp(): Promise<void> {
    const { profileDirectory, scenario, implementation } = this.config;
    if (profileDirectory)
      this.#saveProfile = await startProfile(`${profileDirectory}/${scenario}-${implementation}`);
  }

  /** Saves the CPU profile. Call it before closing an application, which terminates the profiled worker threads. */
  async stopProfile(): Promise<void> {
    await this.#saveProfile?.();
    this.#saveProfile = undefined;
  }

  /** Forks a worker that delivers from this run's store and exits when this process does. */
  startWorker(): Promise<void> {
    const worker = fork(new URL('./worker-process.ts', import.meta.url), [
      JSON.stringify(this.config),
      this.receiver.ca,
    ]);
    return new Promise((resolve, reject) => {
      worker.once('message', () => resolve());
      worker.once('exit', () => reject(new Error('The worker process exited before it was ready.')));
    });
  }
}

function readCpuTimes(): WorkMetrics['cpu'] {
  const sumCpuUsage = ({ user, system }: NodeJS.CpuUsage): number => user + system;
  return {
    sender: sumCpuUsage(process.cpuUsage()),
    mainThread: sumCpuUsage(process.threadCpuUsage()),
    machine: cpus().reduce((sum, { times }) => sum + 1000 * (times.user + times.sys + times.irq), 0),
  };
}
