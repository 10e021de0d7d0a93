import { parseArgs } from 'node:util';
import { parseNameList, parsePositiveNumber } from './harness/flags.ts';
import { printResult, printTargetSummary, summarizeRuns } from './harness/report.ts';
import { executeRun } from './harness/runner.ts';
import { PRODUCT_IMPLEMENTATIONS } from './harness/implementations.ts';
import { StorageProvider } from './harness/storage-provider.ts';
import { soak } from './scenarios/soak.ts';

const { values: flags } = parseArgs({
  options: {
    minutes: { type: 'string', default: '15' },
    implementations: { type: 'string', default: PRODUCT_IMPLEMENTATIONS.join() },
  },
});
const options = { scale: 1, durationMultiplier: parsePositiveNumber('minutes', flags.minutes) };
const implementations = parseNameList('implementation', flags.implementations, PRODUCT_IMPLEMENTATIONS);

console.log(`## soak, ${options.durationMultiplier} minutes: ${soak.description}\n`);
await using storageProvider = new StorageProvider();
// The soak test measures no timings, so the implementations can run concurrently.
const result = summarizeRuns(
  soak,
  await Promise.all(
    implementations.map((implementation) => executeRun(storageProvider, soak, implementation, options)),
  ),
);
console.log();
printResult(result);
printTargetSummary([result]);
if (result.failures.length > 0) process.exitCode = 1;
