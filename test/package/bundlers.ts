import { execFile } from 'node:child_process';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { checkoutDirectory, type Format } from './application-project.js';

export const execFileAsync = promisify(execFile);

/** Nest's own optional imports, which a bundled application must exclude unless it installs them. */
const NEST_OPTIONAL_PACKAGES = [
  '@nestjs/microservices',
  '@nestjs/websockets',
  '@nestjs/platform-socket.io',
  'class-transformer',
];

/** Each function bundles the project's main.ts, or the main.js compiled from it, into `outputDirectory`. */
export async function bundleWithEsbuild(project: string, outputDirectory: string, format: Format) {
  // esbuild's ESM output has no `require`, which CommonJS dependencies such as Express call.
  const requireBanner = `import { createRequire as createBundleRequire } from 'node:module'; const require = createBundleRequire(import.meta.url);`;
  const args = [
    'main.js',
    '--bundle',
    '--minify',
    '--platform=node',
    `--outdir=${outputDirectory}`,
    ...NEST_OPTIONAL_PACKAGES.map((name) => `--external:${name}`),
    ...(format === 'module' ? ['--format=esm', `--banner:js=${requireBanner}`] : ['--format=cjs']),
  ];
  await execFileAsync(join(checkoutDirectory, 'node_modules/.bin/esbuild'), args, { cwd: project });
}

export async function bundleWithRspack(project: string, outputDirectory: string, format: Format) {
  const configuration = {
    context: project,
    entry: './main.js',
    mode: 'production',
    target: 'node',
    output: { path: outputDirectory, filename: 'main.js', module: format === 'module', asyncChunks: false },
  };
  // A child process, because Rspack's native binding does not support Jest's module sandbox.
  const script = `
    import { rspack } from '@rspack/core';
    const checkResource = (request, importerDirectory) =>
      importerDirectory.includes('@nestjs') && ${JSON.stringify(NEST_OPTIONAL_PACKAGES)}.some((name) => request.startsWith(name));
    const plugins = [new rspack.IgnorePlugin({ checkResource })];
    rspack({ ...${JSON.stringify(configuration)}, plugins }, (error, stats) => {
      if (error || stats.hasErrors()) throw error ?? new Error(stats.toString('errors-only'));
    });`;
  await execFileAsync(process.execPath, ['--input-type=module', '--eval', script], {
    cwd: checkoutDirectory,
  });
}

/** The Nest CLI takes the output format from the project's package.json. */
export async function bundleWithNestCli(project: string, outputDirectory: string) {
  writeFileSync(join(project, 'nest-cli.json'), JSON.stringify({ sourceRoot: '.' }));
  const args = ['build', '--builder', 'rspack', '--bundle-dependencies'];
  await execFileAsync(join(checkoutDirectory, 'node_modules/.bin/nest'), args, { cwd: project });
  renameSync(join(project, 'dist/main.js'), join(outputDirectory, 'main.js'));
}
