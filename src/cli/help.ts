import { PACKAGE_NAME } from '../generated/package-info.js';
import { COMMON_OPTIONS } from './arguments.js';
import type { Command } from './command.js';
import { formatTable } from './terminal.js';

export function formatCommandList(commands: readonly Command[]): string[] {
  return [
    `Usage: ${PACKAGE_NAME} <command> [options]`,
    '',
    ...formatTable(commands.map(({ name, summary }) => ['', name, summary])),
    '',
    'Each command takes --help, which lists its options, and --json.',
  ];
}

export function formatCommandHelp({ name, summary, options }: Command): string[] {
  const rows = Object.entries({ ...options, ...COMMON_OPTIONS }).map(
    ([option, { valueName, description, variable }]) => [
      '',
      `--${option} ${valueName ?? ''}`,
      variable ? `${description} Also read from ${variable}.` : description,
    ],
  );
  return [`Usage: ${PACKAGE_NAME} ${name} [options]`, '', summary, '', ...formatTable(rows)];
}
