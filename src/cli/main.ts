#!/usr/bin/env node
import { PACKAGE_NAME, PACKAGE_VERSION } from '../generated/package-info.js';
import { getErrorMessage, WebhookError } from '../model/errors.js';
import { parseArguments } from './arguments.js';
import { UsageError, type Command } from './command.js';
import { copyStoreCommand } from './commands/copy-store.js';
import { generateKeyCommand } from './commands/generate-key.js';
import { listenCommand } from './commands/listen.js';
import { migrateCommand } from './commands/migrate.js';
import { reencryptCommand } from './commands/reencrypt.js';
import { replayCommand } from './commands/replay.js';
import { statusCommand } from './commands/status.js';
import { formatCommandHelp, formatCommandList } from './help.js';
import { ProgressReporter } from './progress-reporter.js';
import { redactPasswords, writeLines } from './terminal.js';

const COMMANDS: readonly Command[] = [
  generateKeyCommand,
  migrateCommand,
  statusCommand,
  replayCommand,
  copyStoreCommand,
  reencryptCommand,
  listenCommand,
];

const EXIT_FAILURE = 1;
const EXIT_USAGE = 2;

/** Resolves with the lines for standard output. */
async function runCommand(args: string[]): Promise<readonly string[]> {
  const { command, ...options } = parseArguments(args, COMMANDS);
  if (options.hasFlag('help')) return command ? formatCommandHelp(command) : formatCommandList(COMMANDS);
  if (options.hasFlag('version')) return [PACKAGE_VERSION];
  if (!command) throw new UsageError('The command is missing.');
  using progress = command.isStreaming ? undefined : new ProgressReporter();
  const { json, lines } = await command.run({
    ...options,
    reportProgress: (message) => progress?.report(message),
  });
  return options.hasFlag('json') && !command.isStreaming
    ? JSON.stringify(json, undefined, 2).split('\n')
    : lines;
}

function reportError(error: unknown, args: string[]): void {
  const isUsageError = error instanceof UsageError;
  const message = redactPasswords(
    isUsageError || error instanceof WebhookError ? error.message : getErrorMessage(error),
  );
  const code = isUsageError ? 'invalid_input' : error instanceof WebhookError ? error.code : 'failed';
  writeLines(
    process.stderr,
    args.includes('--json')
      ? [JSON.stringify({ error: { code, message } })]
      : [`Error: ${message}`, ...(isUsageError ? [`Run ${PACKAGE_NAME} --help for the usage.`] : [])],
  );
  process.exitCode = code === 'invalid_input' ? EXIT_USAGE : EXIT_FAILURE;
}

// A reader such as `head` may close the pipe before the output ends.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

const args = process.argv.slice(2);
try {
  writeLines(process.stdout, await runCommand(args));
} catch (error) {
  reportError(error, args);
}
