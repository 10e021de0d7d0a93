import { existsSync } from 'node:fs';
import { resolve } from 'node:path';

export function exitWithUsageError(message: string): never {
  console.error(message);
  process.exit(2);
}

export function parsePositiveNumber(flag: string, text: string): number {
  const value = Number(text);
  return value > 0 && Number.isFinite(value)
    ? value
    : exitWithUsageError(`--${flag} must be a positive number; received "${text}".`);
}

/** Returns the absolute path of a checkout. Exits with a usage error if the checkout has not been built. */
export function parseBuildDirectory(flag: string, path: string): string {
  const entryPoint = resolve(path, 'dist/index.js');
  return existsSync(entryPoint)
    ? resolve(path)
    : exitWithUsageError(
        `--${flag} must be a built checkout of this project, but ${entryPoint} does not exist.`,
      );
}

/** Parses a comma-separated list. Exits with a usage error if a name is not in `knownNames`. */
export function parseNameList<Name extends string>(
  kind: string,
  list: string,
  knownNames: readonly Name[],
): Name[] {
  return list.split(',').map((input) => {
    const name = knownNames.find((candidate) => candidate === input.trim().toLowerCase());
    return (
      name ?? exitWithUsageError(`Unknown ${kind} "${input}". Expected one of: ${knownNames.join(', ')}.`)
    );
  });
}
