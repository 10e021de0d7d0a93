import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { checkoutDirectory, packTarball } from '../package/application-project.js';
import { installOffline, readManifest } from '../package/offline-install.js';
import { registerCleanup, waitUntil, createReceiver, createTempDirectory } from '../support/app.js';
import { findFreePort } from '../support/postgres-server.js';

const NEST_CLI = join(checkoutDirectory, 'node_modules/@nestjs/cli/bin/nest.js');
const section = /^## In your own application\n(.*?)^## /ms.exec(readFileSync('README.md', 'utf8'))![1]!;
const [tarballPath, ...namedPackages] = /^npm install (.*)/m.exec(section)![1]!.split(' ');

/** Generates the application with `nest new`, and installs what it and the README's `npm install` name. */
function scaffoldApplication(flags: string[]) {
  const directory = createTempDirectory();
  const args = ['new', 'app', '--skip-install', '--skip-git', '--skip-skills', '--no-interactive', ...flags];
  execFileSync(process.execPath, [NEST_CLI, ...args], { cwd: directory });
  const project = join(directory, 'app');
  const { tarball } = packTarball(directory);
  expect(basename(tarballPath!)).toBe(basename(tarball));
  const { dependencies } = readManifest(project);
  installOffline(project, tarball, [...Object.keys(dependencies), ...namedPackages, '@types/node']);
  mkdirSync(join(project, 'node_modules/.bin'));
  symlinkSync(NEST_CLI, join(project, 'node_modules/.bin/nest'));
  // tsconfig.json names the test runner's global types, which only the spec files use. The build excludes those files.
  for (const name of ['vitest/globals', '@types/jest']) {
    mkdirSync(join(project, 'node_modules', name), { recursive: true });
    writeFileSync(join(project, 'node_modules', name, 'index.d.ts'), '');
  }
  return project;
}

/** Writes each `ts` block to the file named before it, and inserts the added lines of each `diff` block. */
function applyCodeBlocks(project: string, steps: string) {
  for (const [, name, language, code] of steps.matchAll(/`(src\/\S+)`:\n\n```(ts|diff)\n(.*?)^```/gms)) {
    const path = join(project, name!);
    writeFileSync(path, language === 'ts' ? code! : insertAddedLines(readFileSync(path, 'utf8'), code!));
  }
}

/** Each added line goes after the context line that precedes it, or at the start if there is none. */
function insertAddedLines(source: string, diff: string) {
  let context = '';
  for (const line of diff.split('\n')) {
    if (line.startsWith('+')) source = source.replace(context, `${context}${line.slice(1)}\n`);
    else context = line.trim();
  }
  return source;
}

/** Runs a shell command until the test ends, and returns a function that reads its output so far. */
function startCommand(command: string, cwd: string, env = {}) {
  const child = spawn(command, { shell: true, detached: true, cwd, env: { PATH: process.env.PATH, ...env } });
  const closePromise = once(child, 'close');
  registerCleanup(async () => {
    if (child.exitCode === null) process.kill(-child.pid!, 'SIGKILL');
    await closePromise;
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  return () => output;
}

test.each([
  ['its defaults', []],
  ['CommonJS and no @nestjs/observe', ['--type', 'cjs', '--no-observe']],
])(
  "the README's steps deliver a webhook in an application from nest new with %s",
  async (_description, flags) => {
    const project = scaffoldApplication(flags);
    const [applicationPort, receiverPort] = [await findFreePort(), await findFreePort()];
    const steps = section.replaceAll(/\b[34]000\b/g, (port) =>
      String(port === '3000' ? applicationPort : receiverPort),
    );
    applyCodeBlocks(project, steps);
    const [receiverCommand, applicationCommand, curlCommand] = /^node -e.*?(?=\n```)/ms
      .exec(steps)![0]
      .split('\n');

    // The scaffold's telemetry agent reports to this loopback server in place of its hosted service.
    const collector = await createReceiver({ tls: false });
    const readReceiverOutput = startCommand(receiverCommand!, project);
    const readApplicationOutput = startCommand(applicationCommand!, project, {
      PORT: applicationPort,
      OBSERVE_ENDPOINT: new URL(collector.url).origin,
      npm_config_update_notifier: 'false',
    });
    await waitUntil(() => expect(readApplicationOutput()).toMatch(/successfully started|error/i), 120_000);
    expect(readApplicationOutput()).toContain('successfully started');

    const [, method, url] = /^curl -X (\w+) (\S+)$/.exec(curlCommand!)!;
    await waitUntil(async () =>
      expect(await (await fetch(new URL('/', `http://${url}`))).text()).toBe('Hello World!'),
    );
    expect(await (await fetch(`http://${url}`, { method })).text()).toBe('{"delivered":1}');
    await waitUntil(() => expect(JSON.parse(readReceiverOutput())).toMatchObject({ data: { pages: 12 } }));
  },
  180_000,
);

test("the README's install command names the required peer that nest new lacks", () => {
  expect(namedPackages).toEqual(['@nestjs/schedule']);
});
