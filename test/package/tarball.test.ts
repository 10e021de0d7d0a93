import { spawnSync } from 'node:child_process';
import {
  copyFileSync,
  existsSync,
  globSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { jest } from '@jest/globals';
import {
  checkoutDirectory,
  compileProject,
  getExpectedReport,
  createProject,
  packTarball,
  runApplication,
} from './application-project.js';
import { installOffline, readManifest } from './offline-install.js';

jest.setTimeout(180_000);

const manifest = readManifest(checkoutDirectory);
const entryPoints = ['', '/postgres', '/verify', '/testing'].map((path) => manifest.name + path);

let installDirectory: string;
let packed: ReturnType<typeof packTarball>;

beforeAll(() => {
  installDirectory = mkdtempSync(join(tmpdir(), 'webhooks-package-'));
  packed = packTarball(installDirectory);
  installOffline(installDirectory, packed.tarball, ['@nestjs/testing', '@types/node']);
});
afterAll(() => rmSync(installDirectory, { recursive: true, force: true }));

function runNode(args: string[], cwd = installDirectory, env = {}) {
  const { status, stdout, stderr } = spawnSync(process.execPath, args, {
    cwd,
    env,
    encoding: 'utf8',
    timeout: 120_000,
  });
  return { status, output: stdout + stderr };
}

const getBinPath = (name: string) => join(checkoutDirectory, 'node_modules/.bin', name);

describe('the tarball', () => {
  test('contains only the build, the portal and the documentation', () => {
    const expectedPath =
      /^(dist\/.*\.(c?js|d\.c?ts)|docs\/[^/]*\.md|monitoring\/[^/]*\.(yml|json)|package\.json|LICENSE|README\.md|CHANGELOG\.md)$/;
    expect(
      packed.files.filter((path) => !expectedPath.test(path) || path.startsWith('dist/admin/portal/ui/')),
    ).toEqual([]);
    expect(packed.files).toContain('dist/generated/portal-assets.js');
    expect(packed.unpackedSize).toBeLessThan(3_000_000);
  });

  test('imports each package that it depends on, and none that it does not declare', () => {
    const imported = new Set(
      packed.files
        .filter((path) => /^dist\/(?!generated\/)/.test(path))
        .flatMap((path) => [
          ...readFileSync(join(checkoutDirectory, path), 'utf8').matchAll(
            /(?:^(?:import|export|\}).* from |^import |\bimport\()['"]((?:@[\w-]+\/)?\w[\w.-]*)['"/]/gm,
          ),
        ])
        .map(([, name]) => name!),
    );
    const dependencies = new Set(Object.keys(manifest.dependencies));
    const peers = new Set(Object.keys(manifest.peerDependencies));
    expect([...imported.difference(dependencies).difference(peers)]).toEqual([]);
    expect([...dependencies.difference(imported)]).toEqual([]);
  });

  test('has a command that runs without an application, and names the package that PostgreSQL needs', () => {
    const { bin } = readManifest(join(installDirectory, 'node_modules', manifest.name));
    const runCommand = (...args: string[]) =>
      spawnSync(join(installDirectory, 'node_modules', manifest.name, bin[manifest.name]), args, {
        cwd: installDirectory,
        env: { PATH: dirname(process.execPath), WEBHOOK_STORE: 'command.db' },
        encoding: 'utf8',
      });
    expect(runCommand('status')).toMatchObject({ status: 1, stdout: '' });
    expect(runCommand('migrate')).toMatchObject({ status: 0, stderr: '' });
    expect(JSON.parse(runCommand('status', '--json').stdout)).toMatchObject({ backlog: 0, endpoints: [] });
    expect(runCommand('migrate', '--print', '--store', 'postgres://')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('npm install pg'),
    });
  });

  test('passes publint', () => {
    expect(runNode([getBinPath('publint'), 'run', packed.tarball, '--strict'])).toMatchObject({
      status: 0,
      output: expect.stringContaining('All good'),
    });
  });

  test('passes @arethetypeswrong/cli', () => {
    // The esm-only profile skips Node.js versions that cannot require() an ES module. CommonJS is tested below.
    expect(
      runNode([getBinPath('attw'), packed.tarball, '--profile', 'esm-only', '--no-definitely-typed']),
    ).toEqual({
      status: 0,
      output: expect.any(String),
    });
  });

  test('is installed for these tests without any optional package', () => {
    const optionalPackages = [
      'pg',
      '@types/pg',
      '@nestjs/swagger',
      '@opentelemetry/api',
      '@nestjs/terminus',
      '@nestjs/event-emitter',
      'class-transformer',
    ];
    expect(
      optionalPackages.filter((name) => existsSync(join(installDirectory, 'node_modules', name))),
    ).toEqual([]);
  });

  test('names the missing pg package when /postgres is imported', () => {
    expect(runNode(['--eval', `import('${manifest.name}/postgres')`]).output).toContain(
      "Cannot find package 'pg'",
    );
  });
});

describe.each(['module', 'commonjs'] as const)('an application of type %s', (format) => {
  test('delivers a webhook, runs its own cron job once per tick, and exits', () => {
    const project = createProject(join(installDirectory, `application-${format}`), format, 'main.ts');
    expect(compileProject(project)).toEqual([]);
    expect(runApplication(project)).toEqual(getExpectedReport(format));
  });

  test('has no type error in any entry point, with skipLibCheck off', () => {
    const project = createProject(join(installDirectory, `types-${format}`), format);
    writeFileSync(
      join(project, 'all.ts'),
      entryPoints.map((name, index) => `export * as entry${index} from '${name}';`).join('\n'),
    );
    const errors = compileProject(project, { skipLibCheck: false, noEmit: true });
    expect(errors.filter((line) => !/^\.\.\/node_modules\/(?!nestjs-tenant-webhooks\/)/.test(line))).toEqual(
      [],
    );
  });

  test('can use /testing in parallel Jest workers, which creates no files', () => {
    const project = createProject(join(installDirectory, `jest-${format}`), format, 'retry.spec.ts');
    copyFileSync(join(project, 'retry.spec.ts'), join(project, 'again.spec.ts'));
    expect(
      compileProject(project, {
        types: ['node', 'jest'],
        typeRoots: [join(checkoutDirectory, 'node_modules/@types')],
      }),
    ).toEqual([]);
    const TMPDIR = join(project, 'tmp');
    mkdirSync(TMPDIR);
    const initialFiles = readdirSync(project, { recursive: true });

    const config = {
      testRegex: String.raw`\.spec\.js$`,
      transform: {},
      cacheDirectory: join(installDirectory, `cache-${format}`),
      testTimeout: 60_000,
    };
    const args = [
      '--experimental-vm-modules',
      getBinPath('jest'),
      '--maxWorkers=2',
      '--config',
      JSON.stringify(config),
    ];
    const { status, output } = runNode(args, project, { TMPDIR });

    expect(output).toMatch(/Tests: +2 passed, 2 total/);
    expect(output).not.toMatch(/failed to exit|did not exit/);
    expect(status).toBe(0);
    expect(readdirSync(project, { recursive: true })).toEqual(initialFiles);
  });
});

test.each(globSync(['package-lock.json', '*/package-lock.json']))(
  '%s references only the public npm registry',
  (path) => {
    expect(
      readFileSync(path, 'utf8').match(/"resolved": "(?!https:\/\/registry\.npmjs\.org\/).*/g),
    ).toBeNull();
  },
);
