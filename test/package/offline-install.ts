import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync } from 'node:fs';
import { findPackageJSON } from 'node:module';
import { dirname, join, relative } from 'node:path';
import { checkoutDirectory } from './application-project.js';

export const readManifest = (directory: string) =>
  JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));

/**
 * Reproduces `npm install` from the checkout's node_modules: the tarball, its dependencies and required peers, and
 * `extraPackages`. Packages are copied, because a symlink would let them resolve the checkout's other packages.
 */
export function installOffline(directory: string, tarball: string, extraPackages: string[]): void {
  const packageDirectory = join(directory, 'node_modules/nestjs-tenant-webhooks');
  mkdirSync(packageDirectory, { recursive: true });
  execFileSync('tar', ['-xzf', tarball, '--strip-components=1', '-C', packageDirectory]);

  const resolvePackageDirectories = (names: string[], importerDirectory: string) =>
    names.map((name) => dirname(findPackageJSON(name, join(importerDirectory, 'package.json'))!));
  const packages = new Set(
    resolvePackageDirectories(
      [...listRequiredPackages(packageDirectory), ...extraPackages],
      checkoutDirectory,
    ),
  );
  for (const sourceDirectory of packages) {
    cpSync(sourceDirectory, join(directory, relative(checkoutDirectory, sourceDirectory)), {
      recursive: true,
    });
    for (const dependencyDirectory of resolvePackageDirectories(
      listRequiredPackages(sourceDirectory),
      sourceDirectory,
    ))
      packages.add(dependencyDirectory);
  }
}

function listRequiredPackages(directory: string): string[] {
  const { dependencies = {}, peerDependencies = {}, peerDependenciesMeta = {} } = readManifest(directory);
  const peers = Object.keys(peerDependencies).filter((name) => !peerDependenciesMeta[name]?.optional);
  return [...Object.keys(dependencies), ...peers];
}
