import { spawnSync } from 'node:child_process';
import { existsSync, globSync, mkdtempDisposableSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const pages = globSync(['*.md', 'docs/*.md', 'bench/*.md', 'example/*/*.md']).map((path) => ({
  path,
  text: readFileSync(path, 'utf8'),
}));

test('every TypeScript sample compiles against the built package', () => {
  // The directory is inside the package, so that the samples can import the package by its name.
  using tempDirectory = mkdtempDisposableSync('.samples-');
  const samples = pages.flatMap(({ path, text }) =>
    Array.from(text.matchAll(/^```ts\n(.*?)^```/gms), ([, code], index) => ({
      name: `${path.replaceAll('/', '-')}-${index + 1}.ts`,
      code,
    })),
  );
  for (const { name, code } of samples)
    writeFileSync(join(tempDirectory.path, name), `${code}\nexport {};\n`);
  writeFileSync(
    join(tempDirectory.path, 'tsconfig.json'),
    JSON.stringify({ extends: '../tsconfig.json', include: ['*.ts'] }),
  );

  const { stdout, status } = spawnSync('npx', ['tsc', '-p', tempDirectory.path], { encoding: 'utf8' });
  expect(samples.length).toBeGreaterThan(10);
  expect({ stdout, status }).toEqual({ stdout: '', status: 0 });
}, 180_000);

test('every link between pages resolves to an existing file and heading', () => {
  const listAnchors = (file: string) =>
    Array.from(readFileSync(file, 'utf8').matchAll(/^#+ (.*)/gm), ([, title]) =>
      title!
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const brokenLinks = pages.flatMap(({ path, text }) =>
    Array.from(text.matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)/g))
      .filter(([, target, anchor]) => {
        const file = target ? join(dirname(path), target) : path;
        return !existsSync(file) || (anchor !== undefined && !listAnchors(file).includes(anchor));
      })
      .map(([link]) => `${path}: ${link}`),
  );
  expect(brokenLinks).toEqual([]);
});

test('the README lists every page of the manual', () => {
  const readme = readFileSync('README.md', 'utf8');
  expect(globSync('docs/*.md').filter((path) => !readme.includes(`(${path})`))).toEqual([]);
});
