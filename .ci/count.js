import { readFileSync } from 'node:fs';

const results = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const tests = results.testResults.flatMap((file) => file.assertionResults);
for (const { status, fullName } of tests) {
  if (status === 'passed' || status === 'failed') continue;
  console.error(`Skipped: ${fullName}`);
  // Filling a disk needs the right to mount one, which no package can give.
  if (!fullName.includes('disk is full')) process.exitCode = 1;
}
const failed = results.numFailedTests + results.numRuntimeErrorTestSuites;
console.log(`${results.numPassedTests} passed, ${failed} failed`);
