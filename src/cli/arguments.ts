import { parseArgs, type ParseArgsOptionsConfig } from 'node:util';
import { UsageError, type Command, type CommandContext, type OptionDefinition } from './command.js';

export const COMMON_OPTIONS: Readonly<Record<string, OptionDefinition>> = {
  json: { description: 'Print the result as JSON.' },
  help: { description: 'Print this text.' },
};

export interface ParsedArguments extends Omit<CommandContext, 'reportProgress'> {
  /** `undefined` if the arguments name no command. */
  readonly command: Command | undefined;
}

/** Options may come before or after the command. No error message contains a value, which could be a secret. */
export function parseArguments(args: string[], commands: readonly Command[]): ParsedArguments {
  const allOptions: ParseArgsOptionsConfig = { help: { type: 'boolean', short: 'h' } };
  for (const [name, { valueName }] of commands.flatMap(({ options }) => Object.entries(options)))
    allOptions[name] = { type: valueName ? 'string' : 'boolean' };
  const { tokens, positionals } = parseArgs({ args, options: allOptions, strict: false, tokens: true });
  const words = positionals.map((word) => word.trim().toLowerCase());
  const values = new Map<string, string>();
  if (words[0] === 'help') values.set(words.shift()!, '');
  const command = commands.find(({ name }) => name === words[0]);
  if (!command && words.length > 0)
    throw new UsageError(
      `The command is not known. Use one of ${commands.map(({ name }) => name).join(', ')}.`,
    );

  const definitions: Command['options'] = command
    ? { ...command.options, ...COMMON_OPTIONS }
    : { ...COMMON_OPTIONS, version: { description: 'Print the version.' } };
  for (const token of tokens) {
    if (token.kind !== 'option') continue;
    const { name, value, inlineValue } = token;
    if (!Object.hasOwn(definitions, name)) {
      const subject = /^[\w-]+$/.test(token.rawName) ? `The option ${token.rawName}` : 'An option';
      const names = Object.keys(definitions).map((known) => `--${known}`);
      throw new UsageError(
        command ? `${subject} is not known. Use ${names.join(', ')}.` : 'The command is missing.',
      );
    }
    const { valueName } = definitions[name]!;
    if (values.has(name) && valueName) throw new UsageError(`--${name} is given twice. Keep one.`);
    if (!valueName && value !== undefined) throw new UsageError(`--${name} takes no value.`);
    // Otherwise `--job-id --dry-run` would read the flag as the job id.
    if (valueName && (value === undefined || (!inlineValue && value.startsWith('--'))))
      throw new UsageError(`--${name} needs a value: --${name} ${valueName}.`);
    values.set(name, value?.trim() ?? '');
  }
  if (words.length > 1)
    throw new UsageError('A value has no option before it. Put quotes around a value that contains spaces.');

  const getOption = (name: string): string | undefined => {
    const variable = definitions[name]?.variable;
    return values.get(name) ?? ((variable && readVariable(variable)) || undefined);
  };
  return {
    command,
    getOption,
    getVariable: readVariable,
    hasFlag: (name) => values.has(name),
    requireOption(name) {
      const value = getOption(name);
      if (value) return value;
      const { valueName, variable } = definitions[name]!;
      throw new UsageError(
        `--${name} ${valueName} is required${variable ? `, or the variable ${variable}` : ''}.`,
      );
    },
  };
}

/** Removes surrounding quotes, which `docker run --env-file` and Windows `set` leave in the value. */
function readVariable(name: string): string | undefined {
  return process.env[name]?.trim().replace(/^(["'])(.*)\1$/s, '$2');
}
