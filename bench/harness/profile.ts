import { writeFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { startCpuProfile } from 'node:v8';
import type { Worker } from 'node:worker_threads';

const TOP_FUNCTION_COUNT = 25;
const threads = new Set<Worker>();
process.on('worker', (thread) => threads.add(thread.once('exit', () => threads.delete(thread))));

/** Starts profiling all threads. Resolves with a function that saves the profiles and prints the top functions. */
export async function startProfile(pathPrefix: string): Promise<() => Promise<void>> {
  const mainProfile = startCpuProfile();
  const workerProfiles = await Promise.all(
    [...threads].map(async (thread) => ({ thread, handle: await thread.startCpuProfile() })),
  );
  return async () => {
    saveProfile(`${pathPrefix}.cpuprofile`, mainProfile.stop());
    for (const { thread, handle } of workerProfiles) {
      if (threads.has(thread))
        saveProfile(`${pathPrefix}-thread${thread.threadId}.cpuprofile`, await handle.stop());
    }
  };
}

function saveProfile(path: string, json: string): void {
  writeFileSync(path, json);
  const { nodes, samples = [], timeDeltas = [] } = JSON.parse(json) as Profiler.Profile;
  const names = new Map(nodes.map(({ id, callFrame }) => [id, formatCallFrame(callFrame)]));
  const selfMs = new Map<string, number>();
  for (const [index, id] of samples.entries()) {
    const name = names.get(id)!;
    selfMs.set(name, (selfMs.get(name) ?? 0) + timeDeltas[index]! / 1000);
  }
  for (const name of selfMs.keys()) if (/^\(idle\)|^startCpuProfile /.test(name)) selfMs.delete(name);
  const busyMs = selfMs.values().reduce((sum, ms) => sum + ms, 0);
  console.log(`\n${path}: ${busyMs.toFixed(0)} ms of non-idle wall-clock time`);
  for (const [name, ms] of [...selfMs].sort((a, b) => b[1] - a[1]).slice(0, TOP_FUNCTION_COUNT))
    console.log(`${ms.toFixed(0).padStart(7)} ms ${((100 * ms) / busyMs).toFixed(1).padStart(5)}%  ${name}`);
}

function formatCallFrame({ functionName, url, lineNumber }: Profiler.ProfileNode['callFrame']): string {
  const location =
    url && ` ${url.replace(/.*\/node_modules\/|.*\/(?=dist\/|bench\/)/, '')}:${lineNumber + 1}`;
  return `${functionName || '(anonymous)'}${location}`;
}
