// Compiles src/ to dist/ and generates the modules that src/generated declares. They embed everything that the
// package would otherwise read from its own directory at run time, so an application can bundle it into one file.
import { execFileSync } from 'node:child_process';
import { chmodSync, globSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { buildSync } from 'esbuild';

const rootDirectory = join(import.meta.dirname, '..');
const outputDirectory = join(rootDirectory, 'dist');

/** Jest's global setup calls this too. It overwrites dist/ in place, so a concurrent test run is not disturbed. */
export default function buildPackage() {
  compileTypeScript();
  chmodSync(join(outputDirectory, 'cli/main.js'), 0o755);
  const { name, version } = JSON.parse(readFileSync(join(rootDirectory, 'package.json'), 'utf8'));
  writeGeneratedModule('package-info', { PACKAGE_NAME: name, PACKAGE_VERSION: version });
  writeGeneratedModule('portal-assets', { PORTAL_ASSETS: bundlePortal() });
  writeGeneratedModule('sqlite-worker', { SQLITE_WORKER_SOURCE: bundleSqliteWorker() });
}

function compileTypeScript() {
  execFileSync(process.execPath, ['node_modules/@typescript/native/bin/tsc', '-p', 'tsconfig.build.json'], {
    cwd: rootDirectory,
    stdio: 'inherit',
  });
}

function bundlePortal() {
  return bundleEntryPoints({
    entryPoints: ['portal.tsx', 'portal.css', 'icon.svg'].map((name) => `src/admin/portal/ui/${name}`),
    loader: { '.svg': 'copy' },
    target: ['chrome123', 'firefox128', 'safari18'],
    format: 'esm',
    minify: true,
  });
}

function bundleSqliteWorker() {
  return bundleEntryPoints({
    entryPoints: ['dist/store/sqlite/worker.js'],
    platform: 'node',
    target: 'node26',
    format: 'cjs',
  })['worker.js'];
}

/** Returns the contents of each output file by file name. Scripts end with the licences of the packages in them. */
function bundleEntryPoints(options) {
  const { outputFiles, metafile } = buildSync({
    ...options,
    absWorkingDir: rootDirectory,
    outdir: outputDirectory,
    preserveSymlinks: true,
    bundle: true,
    metafile: true,
    write: false,
  });
  const licenceComment = `/*\n${readLicences(Object.keys(metafile.inputs)).join('\n')}*/\n`;
  return Object.fromEntries(
    outputFiles.map(({ path, text }) => [
      basename(path),
      path.endsWith('.js') ? text + licenceComment : text,
    ]),
  );
}

function readLicences(inputPaths) {
  const packageDirectories = new Set(
    inputPaths.flatMap((path) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []),
  );
  return globSync(
    Array.from(packageDirectories, (directory) => `${directory}/LICENSE*`),
    { cwd: rootDirectory },
  )
    .sort()
    .map((path) => `${path}\n\n${readFileSync(join(rootDirectory, path), 'utf8')}`);
}

function writeGeneratedModule(moduleName, constants) {
  const statements = Object.entries(constants).map(
    ([name, value]) => `export const ${name} = ${JSON.stringify(value)};\n`,
  );
  mkdirSync(join(outputDirectory, 'generated'), { recursive: true });
  writeFileSync(join(outputDirectory, 'generated', `${moduleName}.js`), statements.join(''));
}

if (import.meta.main) {
  rmSync(outputDirectory, { recursive: true, force: true });
  buildPackage();
}
