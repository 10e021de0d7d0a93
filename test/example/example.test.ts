import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { registerCleanup, waitUntil } from '../support/app.js';

const MAIN_PATH = 'example/dist/main.js';

beforeAll(() => void execFileSync('npx', ['tsc', '-p', 'example']), 120_000);

test('prints the output that the README shows, and exits', () => {
  const output = execFileSync(process.execPath, [MAIN_PATH], { encoding: 'utf8', timeout: 25_000 });
  expect(output).toContain('history: succeeded, attempts: 2');
  expect(readFileSync('README.md', 'utf8')).toContain(`\`\`\`text\n${output}\`\`\``);
});

test('with --portal serves a working portal link until SIGINT', async () => {
  const child = spawn(process.execPath, [MAIN_PATH, '--portal']);
  registerCleanup(() => child.kill('SIGKILL'));
  let output = '';
  child.stdout.on('data', (chunk) => (output += chunk));
  const link = await waitUntil(() => new URL(/http:\S+\n/.exec(output)![0]));

  expect((await fetch(link)).headers.get('content-type')).toContain('text/html');
  const headers = { authorization: `Bearer ${link.hash.replace('#token=', '')}` };
  const response = await fetch(new URL('api/registrations', link), { headers });
  expect(await response.json()).toMatchObject({ items: [{ id: 'reports', tenantId: 'acme' }] });

  child.kill('SIGINT');
  expect(await once(child, 'exit')).toEqual([0, null]);
});
