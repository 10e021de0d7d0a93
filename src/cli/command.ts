export interface OptionDefinition {
  readonly description: string;
  /** The placeholder of its value in the help text, such as `ID`. An option without one is a flag. */
  readonly valueName?: string;
  /** The environment variable that supplies the value if the option is absent. */
  readonly variable?: string;
}

export interface CommandContext {
  /** Returns the option's trimmed value, or that of its environment variable. */
  getOption(name: string): string | undefined;
  /** Like `getOption`, but throws a `UsageError` if the value is missing or empty. */
  requireOption(name: string): string;
  /** Returns the trimmed value of an environment variable. */
  getVariable(name: string): string | undefined;
  hasFlag(name: string): boolean;
  /** Writes `message` to standard error, at most once a second. */
  reportProgress(message: string): void;
}

/** A command's result in both output formats. Control characters are escaped when it is printed. */
export interface CommandOutput {
  readonly json: object;
  readonly lines: readonly string[];
}

export interface Command {
  readonly name: string;
  readonly summary: string;
  readonly options: Readonly<Record<string, OptionDefinition>>;
  /** Whether it prints its own lines until it is interrupted. It then has no progress messages and no result. */
  readonly isStreaming?: true;
  run(context: CommandContext): Promise<CommandOutput>;
}

/** The arguments are invalid, and nothing has been changed. */
export class UsageError extends Error {}
