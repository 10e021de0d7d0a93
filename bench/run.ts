import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, loadavg, totalmem } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { parseBuildDirectory, parseNameList, parsePositiveNumber } from './harness/flags.ts';
import {
  formatNumber,
  printResult,
  printTargetSummary,
  summarizeRuns,
  type ScenarioResult,
} from './harness/report.ts';
import { isInterrupted, executeRun, type RunResult } from './harness/runner.ts';
import {
  BASELINE_IMPLEMENTATIONS,
  IMPLEMENTATIONS,
  isBaseline,
  isProduct,
  PRODUCT_IMPLEMENTATIONS,
  type Implementation,
} from './harness/implementations.ts';
import type { Scenario } from './harness/scenario.ts';
import { StorageProvider } from './harness/storage-provider.ts';
import { GROUPS, SCENARIOS } from './scenarios/index.ts';

const USAGE = `npm run bench -- [scenario ...] [flags]

  --implementations a,b  any of ${IMPLEMENTATIONS.join(', ')}
  --baseline directory   another built checkout to compare with; adds ${BASELINE_IMPLEMENTATIONS.join(' and ')}
  --rounds n             number of runs of each implementation
  --scale x              multiplies counts and durations; the targets apply to scale 1
  --long                 makes timed phases 10 times longer, and drains the entire backlog
  --profile              writes the product's CPU profiles to bench/results and prints the top functions
${Object.entries(GROUPS)
  .flatMap(([group, scenarios]) => [
    `\nScenarios in the group "${group}":`,
    ...scenarios.map(({ name, description }) => `  ${name.padEnd(17)} ${description}`),
  ])
  .join('\n')}`;

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    implementations: { type: 'string' },
    baseline: { type: 'string' },
    rounds: { type: 'string' },
    scale: { type: 'string', default: '1' },
    long: { type: 'boolean' },
    profile: { type: 'boolean' },
    help: { type: 'boolean', short: 'h' },
  },
});
if (flags.help) {
  console.log(USAGE);
  process.exit();
}
const scenariosByName = new Map([
  ...Object.entries(GROUPS),
  ...SCENARIOS.map((scenario) => [scenario.name, [scenario]] as [string, Scenario[]]),
]);
const names = parseNameList('scenario', positionals.join() || Object.keys(GROUPS).join(), [
  ...scenariosByName.keys(),
]);
const scenarios = new Set(names.flatMap((name) => scenariosByName.get(name)!));
const baselineDirectory =
  flags.baseline === undefined ? undefined : parseBuildDirectory('baseline', flags.baseline);
const available = [...IMPLEMENTATIONS, ...(baselineDirectory ? BASELINE_IMPLEMENTATIONS : [])];
const implementations = parseNameList('implementation', flags.implementations ?? available.join(), available);
const rounds = flags.rounds === undefined ? undefined : parsePositiveNumber('rounds', flags.rounds);
const options = {
  scale: parsePositiveNumber('scale', flags.scale),
  durationMultiplier: flags.long ? 10 : 1,
  baselineDirectory,
};
const resultsDirectory = join(import.meta.dirname, 'results');
mkdirSync(resultsDirectory, { recursive: true });

function addBaseline(implementation: Implementation): Implementation[] {
  return isProduct(implementation) ? [implementation, `${implementation}-baseline`] : [implementation];
}

/**
 * Yields the implementations round by round. The order rotates each round, so that drift in the machine's speed
 * affects all of them equally.
 */
function* scheduleRuns(scenario: Scenario): Generator<Implementation> {
  let remaining = (scenario.implementations ?? PRODUCT_IMPLEMENTATIONS)
    .flatMap(addBaseline)
    .filter((implementation) => implementations.includes(implementation));
  for (let round = 1; remaining.length > 0; round++) {
    yield* remaining;
    remaining = remaining.filter(
      (implementation) => round < (rounds ?? scenario.rounds?.(implementation) ?? 1),
    );
    remaining.push(...remaining.splice(0, 1));
  }
}

const machine = `Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}, ${formatNumber(totalmem() / 2 ** 30)} GiB, load ${formatNumber(loadavg()[0]!)} at startup`;
console.log(`${machine}. Scale ${options.scale}.`);

const results: ScenarioResult[] = [];
await using storageProvider = new StorageProvider();
for (const scenario of scenarios) {
  const schedule = [...scheduleRuns(scenario)];
  if (schedule.length === 0 || isInterrupted()) continue;
  console.log(`\n## ${scenario.name}: ${scenario.description}\n`);
  const startedAt = performance.now();
  const runResults: RunResult[] = [];
  for (const implementation of schedule) {
    if (isInterrupted()) break;
    const shouldProfile = flags.profile && (isProduct(implementation) || isBaseline(implementation));
    const profileDirectory = shouldProfile ? resultsDirectory : undefined;
    runResults.push(
      await executeRun(storageProvider, scenario, implementation, { ...options, profileDirectory }),
    );
  }
  results.push(summarizeRuns(scenario, runResults));
  printResult(results.at(-1)!);
  console.log(`\nTook ${formatNumber((performance.now() - startedAt) / 1000)} s`);
  writeFileSync(
    join(resultsDirectory, 'latest.json'),
    JSON.stringify({ machine, options, results }, null, 2),
  );
}
printTargetSummary(results);
console.log(`\n${formatNumber(performance.now() / 60_000)} minutes in total`);
if (results.some(({ failures }) => failures.length > 0)) process.exitCode = 1;
