import { fork } from 'node:child_process';
import { once } from 'node:events';
import { isBaseline, type Implementation } from './implementations.ts';
import type { Measurement } from './measurement.ts';
import type { Scenario } from './scenario.ts';
import type { StorageProvider } from './storage-provider.ts';
import type { RunConfig, RunOptions } from './benchmark-run.ts';

const STEP_TIMEOUT_MS = 300_000;

export interface RunResult {
  readonly implementation: Implementation;
  /** For a failed run, the measurements that it reported before the failure. */
  readonly measurements: Measurement[];
  failure?: string;
}

const interruption = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => interruption.abort());
/** True after SIGINT or SIGTERM. The caller then stops the servers and prints the results collected so far. */
export const isInterrupted = (): boolean => interruption.signal.aborted;

/** Runs a scenario for one implementation in new processes, on empty storage. Returns an error as `failure`. */
export async function executeRun(
  storageProvider: StorageProvider,
  scenario: Scenario,
  implementation: Implementation,
  options: RunOptions,
): Promise<RunResult> {
  const runResult: RunResult = { implementation, measurements: [] };
  try {
    await using storage = await storageProvider.createStorage(implementation);
    const config = {
      ...options,
      directory: storage.directory,
      url: storage.url,
      scenario: scenario.name,
      implementation,
    };
    if (scenario.prepare) await runStep({ ...config, step: 'prepare' }, runResult.measurements);
    await runStep({ ...config, step: 'run' }, runResult.measurements);
  } catch (error) {
    runResult.failure = (error as Error).message;
  }
  return runResult;
}

async function runStep(config: RunConfig, measurements: Measurement[]): Promise<void> {
  const timeoutMs = Math.ceil(STEP_TIMEOUT_MS * Math.max(config.scale, 1) * config.durationMultiplier);
  const timeoutSignal = AbortSignal.timeout(timeoutMs);
  const child = fork(new URL('./run-process.ts', import.meta.url), [JSON.stringify(config)], {
    execArgv: ['--expose-gc'],
    env: {
      ...process.env,
      BENCH_BUILD_DIRECTORY: isBaseline(config.implementation) ? config.baselineDirectory : undefined,
    },
    serialization: 'advanced',
    signal: AbortSignal.any([interruption.signal, timeoutSignal]),
    killSignal: 'SIGKILL',
  });
  child.on('message', (measurement: Measurement) => measurements.push(measurement));
  const [code, signal] = await once(child, 'close').catch((error: unknown) => {
    throw timeoutSignal.aborted
      ? new Error(`The "${config.step}" step timed out after ${timeoutMs} ms.`)
      : error;
  });
  if (code !== 0)
    throw new Error(
      `The "${config.step}" process exited with ${signal ?? code}; see its error output above.`,
    );
}
