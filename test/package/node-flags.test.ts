import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { registerCleanup, waitUntil, createTempDirectory } from '../support/app.js';
import { execFileAsync } from './bundlers.js';

/** Opens a SQLite file store and queries it on both the writer thread and the reader thread. */
function createApplicationDirectory() {
  const directory = createTempDirectory();
  writeFileSync(
    join(directory, 'main.mjs'),
    `import { sqliteStore } from '${new URL('../../dist/index.js', import.meta.url).href}';
    const store = await sqliteStore({ path: 'webhooks.db' }).open();
    await store.operations.readTotals();
    console.log('registration count:', String(await store.operations.countRows('registrations')));
    await store.close();`,
  );
  return directory;
}

test('the SQLite store runs under node --watch', async () => {
  const child = spawn(process.execPath, ['--watch', 'main.mjs'], { cwd: createApplicationDirectory() });
  const exitPromise = once(child, 'exit');
  registerCleanup(() => (child.kill(), exitPromise));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));

  await waitUntil(() => expect(output).toMatch(/(Completed|Failed) running/), 25_000);
  expect(output).toContain('registration count: 0');
  expect(output).toContain('Completed running');
});

test.each(['--require', '--import'])(
  'a %s preload in NODE_OPTIONS runs only in the main thread',
  async (flag) => {
    const cwd = createApplicationDirectory();
    writeFileSync(
      join(cwd, 'agent.cjs'),
      `require('node:fs').appendFileSync('threads.txt', require('node:worker_threads').threadId + ';');`,
    );
    const env = { NODE_OPTIONS: `${flag} ./agent.cjs` };
    const { stdout } = await execFileAsync(process.execPath, ['main.mjs'], { cwd, env });
    expect(stdout).toBe('registration count: 0\n');
    expect(readFileSync(join(cwd, 'threads.txt'), 'utf8')).toBe('0;');
  },
);

test('messages that instrumentation posts to every worker do not reach the SQLite store', async () => {
  const cwd = createApplicationDirectory();
  writeFileSync(join(cwd, 'agent.cjs'), `process.on('worker', (worker) => worker.postMessage(null));`);
  const result = await execFileAsync(process.execPath, ['--require', './agent.cjs', 'main.mjs'], { cwd });
  expect(result).toEqual({ stdout: 'registration count: 0\n', stderr: '' });
});
