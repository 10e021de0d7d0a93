import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArguments } from '../../src/cli/arguments.js';
import { replayCommand } from '../../src/cli/commands/replay.js';
import { escapeControlCharacters, redactPasswords } from '../../src/cli/terminal.js';
import { createReceiver, createTempDirectory } from '../support/app.js';
import { runCli, runCliForJson } from './run-cli.js';

test('prints help, and documents each command and option that the help lists', async () => {
  const manual = readFileSync('docs/command-line.md', 'utf8');
  const commandNames = (await runCli(['--help'])).stdout.match(/(?<=^ {2})[\w-]+/gm)!;
  expect(commandNames).toEqual(expect.arrayContaining(['generate-key', 'migrate', 'status', 'replay']));
  for (const name of commandNames) {
    const { status, stdout } = await runCli([name, '-h']);
    expect(status).toBe(0);
    expect([name, ...stdout.match(/(?<=^ {2})--[\w-]+/gm)!].filter((word) => !manual.includes(word))).toEqual(
      [],
    );
  }
}, 60_000);

test('generate-key prints a different 32-byte key each time', async () => {
  const [{ stdout }, { key }] = await Promise.all([
    runCli(['generate-key']),
    runCliForJson(['generate-key']),
  ]);
  expect(stdout).toMatch(/^[\w+/]{43}=\n$/);
  expect(Buffer.from(key, 'base64')).toHaveLength(32);
  expect(key).not.toBe(stdout.trim());
});

test('accepts options before the command, stray spaces and any letter case of the command', () => {
  const parsed = parseArguments(
    ['--tenant', ' acme ', ' Replay', '--job-id=--7', '--dry-run'],
    [replayCommand],
  );
  expect([
    parsed.command,
    parsed.getOption('tenant'),
    parsed.getOption('job-id'),
    parsed.hasFlag('dry-run'),
  ]).toEqual([replayCommand, 'acme', '--7', true]);
});

test.each([
  ['replya', /not known. Use one of replay/],
  ['replay --dryrun', /--dryrun is not known.*--dry-run/],
  ['replay --dry-run=false', /takes no value/],
  ['replay --job-id --dry-run', /--job-id needs a value/],
  ['replay --tenant', /--tenant needs a value/],
  ['replay --tenant a --tenant b', /given twice/],
  ['replay --since 2027-01-05 10:00', /quotes/],
])('rejects %s', (commandLine, message) => {
  expect(() => parseArguments(commandLine.split(' '), [replayCommand])).toThrow(message);
});

test('escapes what a terminal would interpret, and keeps other text', () => {
  expect(escapeControlCharacters('é 😀\u001b[2J\u009b\r\u202e')).toBe(
    String.raw`é 😀\u001b[2J\u009b\u000d\u202e`,
  );
});

test('redacts passwords, including one with a reserved character', () => {
  expect(redactPasswords('postgres://app:a@b/c@db/x failed')).toBe('postgres://app:[hidden]@db/x failed');
  expect(redactPasswords('host=db password=abc port=1')).toBe('host=db password=[hidden] port=1');
});

test('no error contains the password of a connection string, and none creates a file', async () => {
  const directory = createTempDirectory();
  const receiver = await createReceiver({ tls: false });
  const address = `app:pw-4711@127.0.0.1:${receiver.port}/db`;
  for (const args of [
    ['status', '--store', `postgres://${address}`],
    ['status', `postgres://${address}`],
    [`postgres://${address}`],
    ['migrate', '--store', `postgress://${address}`],
    ['migrate', '--store', address, '--json'],
    ['migrate', '--store', 'host=127.0.0.1 password=pw-4711'],
    ['replay', '--tenant', 'acme', '--since', `postgres://${address}`],
  ]) {
    const { status, stdout, stderr } = await runCli(args, {}, directory);
    expect({ args, hasFailed: status > 0, stdout }).toEqual({ args, hasFailed: true, stdout: '' });
    expect(stderr).toMatch(/error/i);
    expect(stderr).not.toContain('pw-4711');
  }
  expect(readdirSync(directory)).toEqual([]);
}, 60_000);

test.each([
  ['an empty file', '', /does not exist/],
  ['a text file', 'These bytes are not a SQLite database.', /not a database/],
])('status leaves %s unchanged', async (_name, content, message) => {
  const path = join(createTempDirectory(), 'webhooks.db');
  writeFileSync(path, content);
  expect(await runCli(['status', '--store', path])).toEqual({
    status: 1,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
  expect(readFileSync(path, 'utf8')).toBe(content);
});
