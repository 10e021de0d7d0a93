import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import type { TestStore } from '../support/app.js';

export interface CliResult {
  status: number;
  stdout: string;
  stderr: string;
}

/** Runs the built command with only the variables in `env`. */
export function runCli(args: string[], env: Record<string, string> = {}, cwd?: string): Promise<CliResult> {
  return new Promise((resolveResult) => {
    const child = execFile(
      process.execPath,
      [resolve('dist/cli/main.js'), ...args],
      { env, cwd, timeout: 60_000 },
      (_error, stdout, stderr) => resolveResult({ status: child.exitCode!, stdout, stderr }),
    );
  });
}

export async function runCliForJson(args: string[], env: Record<string, string> = {}) {
  const result = await runCli([...args, '--json'], env);
  expect(result).toMatchObject({ status: 0 });
  return JSON.parse(result.stdout);
}

export function getStoreVariables({ location }: TestStore): Record<string, string> {
  return 'path' in location
    ? { WEBHOOK_STORE: location.path }
    : { WEBHOOK_STORE: location.connectionString, WEBHOOK_SCHEMA: location.schema };
}
