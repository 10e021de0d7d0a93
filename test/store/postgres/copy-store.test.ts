import { existsSync } from 'node:fs';
import { generateUuid } from '../../../src/model/uuid.js';
import { copyStore, type CopyProgress } from '../../../src/postgres.js';
import { Keyring } from '../../../src/store/keyring.js';
import { openStore } from '../../../src/store/open-store.js';
import { PRIMARY_KEYS } from '../../../src/store/operations/purge.js';
import {
  generateEncryptionKey,
  createPostgresStore,
  createSqliteStore,
  describePostgres,
  type TestStore,
} from '../../support/app.js';
import { createHealthSamples } from '../../support/health-samples.js';
import { createEventBatch, DEAD_RESULT, StoreDriver, listIds } from '../../support/store-driver.js';

const encryptionKeys = [generateEncryptionKey()];
const keyring = new Keyring(encryptionKeys);
/** test/store/encryption compares the decrypted values. */
const ENCRYPTED_COLUMNS = /^(?:url|secrets|details|data|data_size|data_key_id|response|log|sample|\w*error)$/;
/** A plaintext source has no data keys. */
const SOURCE_TABLES = Object.entries(PRIMARY_KEYS).filter(([table]) => table !== 'data_keys');

describePostgres('copyStore', (url) => {
  async function createPopulatedSource() {
    const from = createSqliteStore();
    const store = await from.options.store.open();
    const driver = new StoreDriver(store.forTenant(null));
    const plain = await driver.register({ id: 'plain', secrets: 'plaintext', rateLimit: 1e6 + 0.5 });
    const ordered = await driver.register({ id: 'ordered', settings: '{"ordered":true}' });
    await driver.enqueueAndComplete(plain, 600, DEAD_RESULT, { data: '"注文"' });
    await driver.replayDeadLetters('acme');
    await driver.enqueue(plain, 1, { key: 'k', jobId: '注文' });
    const orderedIds = [
      ...(await driver.enqueue(ordered, 1, { phase: 'new' })),
      ...(await driver.enqueue(ordered, 2, { phase: 'new' })),
    ];
    await store.operations.upsertHourlyStats([
      { registrationKey: plain.key, hour: 1, bucket: 1, succeeded: 1, failed: 0 },
    ]);
    await store.operations.recordHealthSamples(
      { id: 'batch', endpoints: [{ key: plain.key, samples: createHealthSamples('FFFFF') }] },
      Date.now(),
    );
    await store.forTenant(null).addAuditEntry({ id: generateUuid(), tenantId: null, entry: '{}' });
    await store.forTenant(null).addPortalLink({
      tokenDigest: 'd',
      tenantId: 'acme',
      role: 'viewer',
      actor: null,
      expiresAt: 1,
    });
    await store.operations.stageEventBatch(generateUuid(), 0, 2, createEventBatch([{ to: [plain] }]));
    await store.close();
    return { from, to: createPostgresStore(url()), ordered, orderedIds };
  }

  async function dumpTables(testStore: TestStore) {
    const tables = SOURCE_TABLES.map(async ([table, key]) =>
      (await testStore.query(`select * from webhook_${table} order by ${key}`)).map((row) => {
        return Object.keys(row)
          .filter((column) => !ENCRYPTED_COLUMNS.test(column))
          .map((column) => row[column])
          .map((value) =>
            ArrayBuffer.isView(value) ? Buffer.from(value as Uint8Array).toString('hex') : String(value),
          )
          .join('|');
      }),
    );
    return Promise.all(tables);
  }

  test('copies every row, encrypts the secrets and reports its progress', async () => {
    const { from, to } = await createPopulatedSource();
    const progress: CopyProgress[] = [];
    const total = await copyStore(from.options.store, to.options.store, {
      encryptionKeys,
      onProgress: (update) => progress.push(update),
    });
    const source = await dumpTables(from);
    expect(await dumpTables(to)).toEqual(source);
    expect(total).toBe(source.flat().length);
    expect(new Set(progress.map(({ table }) => table))).toEqual(
      new Set(SOURCE_TABLES.map(([table]) => table)),
    );
    expect(progress.at(-1)).toMatchObject({ copied: total, total });
    expect(await to.query('select id from webhook_registrations where data_key_id is null')).toEqual([]);
  });

  test('registration keys and sequence numbers continue from those of the source', async () => {
    const { from, to, ordered, orderedIds } = await createPopulatedSource();
    await copyStore(from.options.store, to.options.store, { encryptionKeys });
    const store = await openStore(to.options.store, keyring);
    const driver = new StoreDriver(store.forTenant(null));
    expect((await driver.register()).key).toBe(3);
    orderedIds.push(...(await driver.enqueue(ordered, 1, { phase: 'new' })));
    for (const id of orderedIds) {
      const rows = await driver.claim(ordered);
      expect(listIds(rows)).toEqual([id]);
      await driver.completeAttempts(rows);
    }
    await store.close();
  });

  test('an interrupted copy cannot be opened, and a second call completes it', async () => {
    const { from, to } = await createPopulatedSource();
    const onProgress = ({ table }: CopyProgress) =>
      table === 'deliveries' ? Promise.reject(new Error('Interrupted.')) : undefined;
    await expect(
      copyStore(from.options.store, to.options.store, { encryptionKeys, onProgress }),
    ).rejects.toThrow('Interrupted.');
    await expect(openStore(to.options.store, keyring)).rejects.toThrow('Run copyStore again');
    await copyStore(from.options.store, to.options.store, { encryptionKeys });
    expect(await dumpTables(to)).toEqual(await dumpTables(from));
  });

  test('repeating a completed copy keeps later changes to the target', async () => {
    const { from, to } = await createPopulatedSource();
    const total = await copyStore(from.options.store, to.options.store, { encryptionKeys });
    await to.query(`update webhook_registrations set url = 'moved'`);
    expect(await copyStore(from.options.store, to.options.store, { encryptionKeys })).toBe(total);
    expect(await to.query('select distinct url from webhook_registrations')).toEqual([{ url: 'moved' }]);
  });

  test('a source that changes during the copy fails it', async () => {
    const { from, to } = await createPopulatedSource();
    const onProgress = () => from.query('update webhook_registrations set revision = revision + 1');
    await expect(
      copyStore(from.options.store, to.options.store, { encryptionKeys, onProgress }),
    ).rejects.toThrow('Stop every process');
    await expect(openStore(to.options.store, keyring)).rejects.toThrow('did not finish');
  });

  test('a target that contains other data is rejected and not modified', async () => {
    const { from, to } = await createPopulatedSource();
    const store = await to.options.store.open();
    await new StoreDriver(store.forTenant(null)).register({ id: 'existing' });
    await store.close();
    const before = await dumpTables(to);
    await expect(copyStore(from.options.store, to.options.store, { encryptionKeys })).rejects.toMatchObject({
      code: 'conflict',
    });
    expect(await dumpTables(to)).toEqual(before);
  });

  test('a source path that does not exist is rejected, and no file is created', async () => {
    const from = createSqliteStore();
    await expect(copyStore(from.options.store, createPostgresStore(url()).options.store)).rejects.toThrow(
      /does not exist/,
    );
    expect(existsSync(from.location.path)).toBe(false);
  });

  test('missing encryptionKeys and swapped arguments are rejected with the corrective action', async () => {
    const { from, to } = await createPopulatedSource();
    await expect(copyStore(from.options.store, to.options.store)).rejects.toThrow('needs { encryptionKeys }');
    await expect(copyStore(to.options.store, from.options.store)).rejects.toThrow(
      'must be what postgresStore() returns',
    );
  });
});
