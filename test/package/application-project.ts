// install-check.ts runs this file under plain Node.js, so it must not import other project files.
import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

export const checkoutDirectory: string = resolve(import.meta.dirname, '../..');

export type Format = 'module' | 'commonjs';

/** Packs the current dist/ into a tarball in `directory`, and returns the tarball's path and contents. */
export function packTarball(directory: string): { tarball: string; files: string[]; unpackedSize: number } {
  // --ignore-scripts: `prepare` would delete dist/ while other tests use it.
  const args = ['pack', '--json', '--ignore-scripts', '--offline', '--pack-destination', directory];
  const report = JSON.parse(execFileSync('npm', args, { cwd: checkoutDirectory, encoding: 'utf8' }));
  // npm 11 prints an array, and npm 12 an object keyed by package name.
  const { filename, files, unpackedSize } = Object.values<any>(report)[0];
  return {
    tarball: join(directory, filename),
    files: files.map(({ path }: { path: string }) => path),
    unpackedSize,
  };
}

/** Creates an application project in `directory`, with copies of the `sources` files from application/. */
export function createProject(directory: string, type: Format, ...sources: string[]): string {
  mkdirSync(directory);
  writeFileSync(join(directory, 'package.json'), JSON.stringify({ private: true, type }));
  for (const name of sources)
    copyFileSync(join(import.meta.dirname, 'application', name), join(directory, name));
  return directory;
}

/** Compiles `project` with the compiler options of `nest new` plus `options`, and returns the error lines. */
export function compileProject(project: string, options: object = {}): string[] {
  const compilerOptions = {
    module: 'nodenext',
    target: 'es2023',
    types: ['node'],
    strict: true,
    skipLibCheck: true,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
    ...options,
  };
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  const tsc = join(checkoutDirectory, 'node_modules/@typescript/native/bin/tsc');
  const { stdout, stderr } = spawnSync(process.execPath, [tsc], { cwd: project, encoding: 'utf8' });
  return (stdout + stderr).split('\n').filter((line) => /^\S/.test(line));
}

/** Runs the compiled application/main.ts and returns its report. Throws unless the process exits within 60 s. */
export function runApplication(project: string): unknown {
  const options = { cwd: project, env: {}, encoding: 'utf8', timeout: 60_000 } as const;
  return JSON.parse(execFileSync(process.execPath, ['main.js'], options));
}

/** Returns the report that `runApplication` is expected to return. */
export function getExpectedReport(format: Format): object {
  return { format, delivered: 1, received: [{ pages: 12 }], secondsForThreeTicks: 3 };
}
