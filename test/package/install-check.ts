// Installs the package as users do, from its tarball and from a git URL, and delivers a webhook with each.
// It needs the npm registry, so Jest does not run it. Run it after a build: node test/package/install-check.ts
import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { existsSync, mkdtempDisposableSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import {
  checkoutDirectory,
  compileProject,
  getExpectedReport,
  createProject,
  packTarball,
  runApplication,
  type Format,
} from './application-project.ts';

using tempDirectory = mkdtempDisposableSync(join(tmpdir(), 'webhooks-install-'));

/** Commits the working tree, including uncommitted changes, to a temporary repository and returns its URL. */
function createGitRepository(): string {
  const repository = join(tempDirectory.path, 'repository.git');
  const settings = ['user.name=check', 'user.email=check@example.com', 'commit.gpgSign=false'].flatMap(
    (setting) => ['-c', setting],
  );
  const runGit = (...args: string[]) =>
    execFileSync('git', [...settings, '--git-dir', repository, '--work-tree', checkoutDirectory, ...args], {
      cwd: checkoutDirectory,
    });
  execFileSync('git', ['init', '--quiet', '--bare', repository]);
  runGit('add', '--all');
  runGit('commit', '--quiet', '--no-verify', '--message', 'The working tree');
  return `git+${pathToFileURL(repository).href}`;
}

async function checkInstall(source: string, spec: string, format: Format): Promise<void> {
  const startedAt = performance.now();
  const project = createProject(join(tempDirectory.path, format), format, 'main.ts');
  const args = [
    'install',
    '--allow-git=root',
    '--prefer-offline',
    '--no-audit',
    '--no-fund',
    spec,
    '@types/node@26',
  ];
  await promisify(execFile)('npm', args, { cwd: project });

  assert.ok(existsSync(join(project, 'node_modules/nestjs-tenant-webhooks/dist/generated/portal-assets.js')));
  assert.deepEqual(compileProject(project), []);
  assert.deepEqual(runApplication(project), getExpectedReport(format));
  console.log(
    `Installed from ${source}, and delivered a webhook (${Math.round((performance.now() - startedAt) / 1000)} s).`,
  );
}

await checkInstall('the tarball', packTarball(tempDirectory.path).tarball, 'commonjs');
await checkInstall('a git URL', createGitRepository(), 'module');
