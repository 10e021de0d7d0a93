import { spawnSync } from 'node:child_process';
import { globSync, mkdtempDisposableSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { COMPILER_PATH, describeWithHistory, extractReleasedFiles } from './released-version.js';

/** Returns the standard output of a Node.js process, which must succeed. */
function runNode(cwd: string, ...args: string[]): string {
  const { status, stdout, stderr } = spawnSync(process.execPath, args, {
    cwd,
    encoding: 'utf8',
    timeout: 150_000,
  });
  expect(status === 0 ? '' : `Exit status ${status}: ${stdout}${stderr}`).toBe('');
  return stdout;
}

/** The directory is inside the current package and has no package.json, so the package's name resolves to the current build. */
function extractReleasedPrograms() {
  const directory = mkdtempDisposableSync('.samples-');
  extractReleasedFiles(directory.path, ['*.md', 'example', 'tsconfig.json']);
  return directory;
}

describeWithHistory('programs of the released version, against the current package', () => {
  test('every TypeScript sample in its docs compiles', () => {
    using directory = extractReleasedPrograms();
    const cwd = directory.path;
    const samples = globSync('**/*.md', { cwd }).flatMap((path) =>
      Array.from(
        readFileSync(join(cwd, path), 'utf8').matchAll(/^```ts\n(.*?)^```/gms),
        ([, code], index) => ({
          fileName: `${path.replaceAll('/', '-')}-${index + 1}.ts`,
          code,
        }),
      ),
    );
    expect(samples.length).toBeGreaterThan(10);
    for (const { fileName, code } of samples) writeFileSync(join(cwd, fileName), `${code}\nexport {};\n`);
    writeFileSync(
      join(cwd, 'samples.json'),
      JSON.stringify({ extends: './tsconfig.json', include: ['*.ts'] }),
    );
    runNode(cwd, COMPILER_PATH, '-p', 'samples.json');
  }, 180_000);

  test('its examples compile, and the basic example runs', () => {
    using directory = extractReleasedPrograms();
    // The changelog's upgrade step for an event without a job: `jobId` can be null.
    const tourPath = join(directory.path, 'example/src/tour.ts');
    writeFileSync(
      tourPath,
      readFileSync(tourPath, 'utf8').replace('(acme, dead.jobId)', '(acme, dead.jobId!)'),
    );
    runNode(directory.path, COMPILER_PATH, '-p', 'example/production', '--noEmit');
    runNode(directory.path, COMPILER_PATH, '-p', 'example');
    expect(runNode(directory.path, 'example/dist/main.js').match(/(?<=history: ).*/g)).toEqual([
      'succeeded, attempts: 1',
      'succeeded, attempts: 2',
      'dead, attempts: 1',
      'succeeded, attempts: 2',
    ]);
  }, 180_000);
});
