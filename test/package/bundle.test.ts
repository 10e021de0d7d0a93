import { mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { createReceiver, describeEachStore, createTempDirectory } from '../support/app.js';
import { bundleWithEsbuild, bundleWithNestCli, bundleWithRspack, execFileAsync } from './bundlers.js';
import { checkoutDirectory, compileProject, createProject, packTarball } from './application-project.js';
import { installOffline, readManifest } from './offline-install.js';

jest.setTimeout(180_000);

const { name: packageName, version } = readManifest(checkoutDirectory);

describeEachStore('a single-file bundle', (createStore, storeKind) => {
  let installDirectory: string;

  // The only optional peer that is installed is pg, for the PostgreSQL store. npm installs pg-cloudflare with it.
  beforeAll(() => {
    installDirectory = mkdtempSync(join(tmpdir(), 'webhooks-bundle-'));
    const packages = [
      '@nestjs/platform-express',
      '@types/node',
      ...(storeKind === 'postgres' ? ['pg', 'pg-cloudflare'] : []),
    ];
    installOffline(installDirectory, packTarball(installDirectory).tarball, packages);
  });
  afterAll(() => rmSync(installDirectory, { recursive: true, force: true }));

  function createStoreModuleSource() {
    const { location, options } = createStore();
    const entryPoint = storeKind === 'postgres' ? `${packageName}/postgres` : packageName;
    return `
      import { ${storeKind}Store } from '${entryPoint}';
      export const storeOptions = {
        store: ${storeKind}Store(${JSON.stringify(location)}),
        encryptionKeys: ${JSON.stringify(options.encryptionKeys)},
      };`;
  }

  test.each([
    ['esbuild', 'module', bundleWithEsbuild],
    ['esbuild', 'commonjs', bundleWithEsbuild],
    ['rspack', 'module', bundleWithRspack],
    ['rspack', 'commonjs', bundleWithRspack],
    ['nest-cli', 'module', bundleWithNestCli],
  ] as const)(
    'from %s, of type %s, delivers and serves the portal with no node_modules',
    async (bundlerName, format, bundleProject) => {
      const project = createProject(
        join(installDirectory, `${bundlerName}-${format}`),
        format,
        'bundled-main.ts',
      );
      renameSync(join(project, 'bundled-main.ts'), join(project, 'main.ts'));
      writeFileSync(join(project, 'store-options.ts'), createStoreModuleSource());
      expect(compileProject(project)).toEqual([]);
      const outputDirectory = createTempDirectory();
      await bundleProject(project, outputDirectory, format);
      expect(readdirSync(outputDirectory).filter((name) => !name.endsWith('.txt'))).toEqual(['main.js']);
      const bundleName = format === 'module' ? 'main.mjs' : 'main.cjs';
      renameSync(join(outputDirectory, 'main.js'), join(outputDirectory, bundleName));

      // The install directory is moved, so that an absolute path in the bundle cannot resolve either.
      const receiver = await createReceiver({ tls: false });
      renameSync(installDirectory, `${installDirectory}-moved`);
      const { stdout, stderr } = await execFileAsync(process.execPath, [bundleName, receiver.url], {
        cwd: outputDirectory,
        env: {},
        timeout: 60_000,
      })
        .catch((error) => ({ stdout: '', stderr: `${error.stdout}${error.message}`.slice(-2000) }))
        .finally(() => renameSync(`${installDirectory}-moved`, installDirectory));

      expect(stderr).toBe('');
      expect(JSON.parse(stdout)).toMatchObject({
        deliveredCount: 1,
        deliveries: { items: [{ jobId: 'job-1', state: 'succeeded' }] },
        assets: {
          'portal.js': expect.stringContaining('Dead letters'),
          'portal.css': expect.stringContaining(':root{'),
          'icon.svg': readFileSync(join(checkoutDirectory, 'src/admin/portal/ui/icon.svg'), 'utf8'),
        },
      });
      expect(receiver.requests).toMatchObject([
        { headers: { 'user-agent': `${packageName}/${version}` }, json: { data: { pages: 12 } } },
      ]);
    },
  );
});
