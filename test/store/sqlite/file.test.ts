import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, globSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { sqliteStore } from '../../../src/store/sqlite/sqlite-store.js';
import { createSqliteStore, createTempDirectory } from '../../support/app.js';
import { StoreDriver } from '../../support/store-driver.js';

function createFileStore() {
  const { options, location } = createSqliteStore();
  return { store: options.store, path: location.path };
}
/** Returns the permission bits of the database file and of its -wal and -shm files. */
const listFileModes = (path: string) => globSync(`${path}*`).map((file) => statSync(file).mode & 0o777);
const buildUnavailableMatcher = (reason: RegExp) => ({
  code: 'store_unavailable',
  message: expect.stringMatching(reason),
});

test('only the owner can access the files, and only the database file remains after close', async () => {
  const { store, path } = createFileStore();
  const openedStore = await store.open();
  await new StoreDriver(openedStore.forTenant(null)).register();
  await openedStore.operations.readTotals();
  expect(listFileModes(path)).toEqual([0o600, 0o600, 0o600]);
  await openedStore.close();
  expect(listFileModes(path)).toEqual([0o600]);
});

test('opening restricts the permissions of a world-readable store, also through a symlink', async () => {
  const { store, path } = createFileStore();
  await (await store.open()).close();
  chmodSync(path, 0o644);
  const link = join(createTempDirectory(), 'link.db');
  symlinkSync(path, link);
  const openedStore = await sqliteStore({ path: link }).open();
  expect(listFileModes(path)).toEqual([0o600, 0o600, 0o600]);
  await openedStore.close();
});

test.each([
  [
    'another program’s database',
    /another program's tables/,
    (path: string) => new DatabaseSync(path).exec('create table users (id)'),
  ],
  [
    'a file that is not a database',
    /not a database/,
    (path: string) => writeFileSync(path, 'SECRET=1\n'.repeat(99)),
  ],
  ['a file of one byte', /not a database/, (path: string) => writeFileSync(path, 'x')],
])('%s is rejected and not modified', async (_name, reason, createFile) => {
  const { store, path } = createFileStore();
  createFile(path);
  const readFileState = () => [readFileSync(path), listFileModes(path)];
  const before = readFileState();
  await expect(store.open()).rejects.toMatchObject(buildUnavailableMatcher(reason));
  expect(readFileState()).toEqual(before);
});

test('an unusable path is rejected with an error that names it', async () => {
  const directory = createTempDirectory();
  const missing = join(directory, 'missing', 'webhooks.db');
  await expect(sqliteStore({ path: missing }).open()).rejects.toMatchObject(
    buildUnavailableMatcher(/missing\/webhooks\.db.*existing, writable directory/),
  );
  expect(existsSync(join(directory, 'missing'))).toBe(false);
  await expect(sqliteStore({ path: directory }).open()).rejects.toMatchObject(
    buildUnavailableMatcher(/cannot use/),
  );
});

test.each([{}, { path: '' }, { path: ' ' }, { path: 7 }, { file: 'a.db' }, 'a.db', undefined])(
  'sqliteStore(%j) throws instead of using a default path',
  (options) => {
    expect(() => sqliteStore(options as never)).toThrow(/path/);
  },
);

test('a read-only file is rejected and not modified', async () => {
  const { store, path } = createFileStore();
  await (await store.open()).close();
  chmodSync(dirname(path), 0o755);
  chmodSync(path, 0o444);
  const before = readFileSync(path);
  // Root ignores file permissions, so a child process drops its privileges first.
  const script = `
    const { openFile } = await import('${new URL('../../../dist/store/sqlite/open-file.js', import.meta.url).href}');
    if (process.getuid() === 0) process.setuid(65534);
    await openFile(process.argv[1]).catch((error) => console.log(error.message));`;
  expect(execFileSync(process.execPath, ['-e', script, path], { encoding: 'utf8' })).toMatch(
    'permission denied',
  );
  expect(readFileSync(path)).toEqual(before);
});

test('a write waits for another connection’s lock, while reads and opens proceed', async () => {
  const { store, path } = createFileStore();
  const openedStore = await store.open();
  using other = new DatabaseSync(path);
  other.exec('begin immediate');
  const saved = new StoreDriver(openedStore.forTenant(null)).register({ id: 'blocked' });
  expect(await openedStore.forTenant(null).countRows('registrations')).toBe(0);
  await (await store.open()).close();
  other.exec('commit');
  expect(await saved).toMatchObject({ id: 'blocked' });
  await openedStore.close();
});

test('erased data does not remain in the file’s bytes', async () => {
  const { store, path } = createFileStore();
  const openedStore = await store.open();
  const driver = new StoreDriver(openedStore.forTenant(null));
  await driver.enqueueAndComplete(
    await driver.register({ tenantId: 'MARKER', secrets: 'MARKER' }),
    50,
    {},
    { data: 'MARKER'.repeat(999) },
  );
  while ((await openedStore.forTenant('MARKER').eraseTenant('MARKER')) !== 'done');
  await openedStore.close();
  expect(readFileSync(path).includes('MARKER')).toBe(false);
});
