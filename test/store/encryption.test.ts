import { execSync } from 'node:child_process';
import { readRegistrationColumn } from '../../src/store/encryption/registration-encryption.js';
import { Keyring } from '../../src/store/keyring.js';
import { openStore, reencrypt } from '../../src/store/open-store.js';
import { generateEncryptionKey, describeEachStore, type TestStore } from '../support/app.js';
import { StoreDriver } from '../support/store-driver.js';

const [OLD_KEY, NEW_KEY] = [generateEncryptionKey(), generateEncryptionKey()];
const OWNER = { tenantId: 'acme', id: 'billing' };

describe('the keyring', () => {
  const keyring = new Keyring([OLD_KEY]);
  const encrypted = keyring.encrypt('whsec_ü', OWNER);

  test('produces a different ciphertext each time, and decrypts with any of its keys', () => {
    expect(keyring.encrypt('whsec_ü', OWNER).secrets).not.toBe(encrypted.secrets);
    expect(new Keyring([NEW_KEY, ` ${OLD_KEY}\n`]).decrypt({ ...encrypted, ...OWNER })).toBe('whsec_ü');
  });

  test.each([
    ['moved to another tenant', { tenantId: 'other' }],
    ['moved to another registration', { id: 'other' }],
    [
      'moved to a row whose tenant id and id concatenate to the same text',
      { tenantId: 'acmeb', id: 'illing' },
    ],
    ['truncated', { secrets: encrypted.secrets.slice(0, 12) }],
    ['altered', { secrets: `${encrypted.secrets[0] === 'A' ? 'B' : 'A'}${encrypted.secrets.slice(1)}` }],
  ])('does not decrypt a secret that was %s', (_name, change) => {
    expect(() => keyring.decrypt({ ...encrypted, ...OWNER, ...change })).toThrow('belong to another row');
  });

  test.each([
    [[]],
    [OLD_KEY],
    [[undefined]],
    [['']],
    [['hunter2']],
    [[OLD_KEY.slice(4)]],
    [['ab'.repeat(32)]],
  ])('rejects the keys %j with the command that generates one', (keys) => {
    expect(() => new Keyring(keys)).toThrow(/^encryptionKeys(?!.*hunter2).*openssl rand -base64 32/);
  });

  (process.platform === 'linux' ? test : test.skip)(
    'reports the id of a missing key, which the command in the message reproduces',
    () => {
      let message = '';
      try {
        new Keyring([NEW_KEY]).decrypt({ ...encrypted, ...OWNER });
      } catch (error) {
        ({ message } = error as Error);
      }
      const command = message.slice(message.indexOf('echo'));
      const id = execSync(command, { env: { ...process.env, KEY: OLD_KEY }, encoding: 'utf8' }).trim();
      expect(message).toContain(`the key ${id},`);
    },
  );
});

describeEachStore('encrypted secrets', (newStore, kind) => {
  async function createStoreWithSecrets(count: number, keys: string[] | undefined): Promise<TestStore> {
    const testStore = newStore();
    const store = await testStore.options.store.open();
    for (let index = 0; index < count; index++) {
      const owner = { tenantId: `t${index % 7}`, id: `r${index}` };
      await new StoreDriver(store.forTenant(null)).register({
        ...owner,
        ...new Keyring(keys).encrypt(`secret of r${index}`, owner),
      });
    }
    await store.close();
    return testStore;
  }

  async function expectEncryptedWith(testStore: TestStore, key: string): Promise<void> {
    expect(JSON.stringify(await testStore.query('select * from webhook_registrations'))).not.toContain(
      'secret of',
    );
    const store = await testStore.options.store.open({}, new Keyring([key]));
    const rows = await store.forTenant(null).listRegistrations(null, { afterKey: 0, limit: 1000 });
    await store.close();
    expect(rows.map((row) => readRegistrationColumn(row, 'secrets'))).toEqual(
      rows.map(({ id }) => `secret of ${id}`),
    );
  }

  test('openStore and reencrypt reject a wrong or missing key, and change nothing', async () => {
    const testStore = await createStoreWithSecrets(1, [OLD_KEY]);
    await expect(openStore(testStore.options.store, new Keyring([NEW_KEY]))).rejects.toThrow(
      /not in encryptionKeys\. Add the key/,
    );
    await expect(openStore(testStore.options.store, new Keyring(undefined))).rejects.toThrow(
      kind === 'postgres' ? 'required with PostgreSQL' : 'not in encryptionKeys',
    );
    await expect(reencrypt(testStore.options.store, { encryptionKeys: [NEW_KEY] })).rejects.toThrow(
      'not in encryptionKeys',
    );
    await expectEncryptedWith(testStore, OLD_KEY);
  });

  test('after reencrypt the old key can be removed', async () => {
    const testStore = await createStoreWithSecrets(520, [OLD_KEY]);
    expect(await reencrypt(testStore.options.store, { encryptionKeys: [NEW_KEY, OLD_KEY] })).toBe(520);
    expect(await reencrypt(testStore.options.store, { encryptionKeys: [NEW_KEY] })).toBe(0);
    await expectEncryptedWith(testStore, NEW_KEY);
  });

  test('openStore encrypts plaintext secrets once a key is configured', async () => {
    const testStore = await createStoreWithSecrets(3, undefined);
    await (await openStore(testStore.options.store, new Keyring([NEW_KEY]))).close();
    await expectEncryptedWith(testStore, NEW_KEY);
  });

  test('reencrypt rejects a store that does not exist', async () => {
    await expect(reencrypt(newStore().options.store, { encryptionKeys: [NEW_KEY] })).rejects.toThrow(
      /Check its (path|name)/,
    );
  });

  test('reencrypt counts plaintext secrets', async () => {
    const testStore = await createStoreWithSecrets(3, undefined);
    expect(await reencrypt(testStore.options.store, { encryptionKeys: [NEW_KEY] })).toBe(3);
  });
});
