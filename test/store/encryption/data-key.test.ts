import { randomBytes } from 'node:crypto';
import * as fc from 'fast-check';
import { DataKey } from '../../../src/store/encryption/data-key.js';
import {
  CIPHERTEXT_OFFSET,
  ENVELOPE_OVERHEAD_BYTES,
  NONCE_OFFSET,
} from '../../../src/store/encryption/envelope.js';
import { decryptEventColumn, encryptEventColumn } from '../../../src/store/encryption/event-encryption.js';
import { Keyring } from '../../../src/store/keyring.js';
import { generateEncryptionKey } from '../../support/app.js';

const dataKey = DataKey.generate('acme');
const getKey = (id: string) => {
  if (id !== dataKey.id) throw new Error('The value cannot be decrypted: unknown key.');
  return dataKey;
};
const encryptData = (bytes: Uint8Array) => encryptEventColumn(dataKey, 'data', 'event-1', bytes);
const decryptData = (envelope: Uint8Array) => decryptEventColumn(envelope, 'data', 'event-1', 'acme', getKey);

test('any bytes are decrypted unchanged, on both sides of each compression threshold', async () => {
  const sizes = fc.constantFrom(0, 1, 1799, 1800, 65_536, 65_537);
  await fc.assert(
    fc.asyncProperty(sizes, fc.uint8Array({ minLength: 1 }), async (size, pattern) => {
      const bytes = Buffer.alloc(size, pattern);
      expect((await decryptData(await encryptData(bytes))).equals(bytes)).toBe(true);
    }),
    { seed: 1 },
  );
});

test('large data is compressed only if that makes it smaller', async () => {
  for (const size of [5000, 500_000]) {
    expect((await encryptData(Buffer.alloc(size, 'text'))).length).toBeLessThan(200);
    expect(await encryptData(randomBytes(size))).toHaveLength(size + ENVELOPE_OVERHEAD_BYTES);
  }
});

test('a change of any byte, and any truncation, is detected', async () => {
  const envelope = await encryptData(Buffer.from('{"total":12}'));
  for (const index of envelope.keys()) {
    await expect(decryptData(envelope.with(index, envelope[index]! ^ 1))).rejects.toThrow(
      'cannot be decrypted',
    );
    await expect(decryptData(envelope.subarray(0, index))).rejects.toThrow('cannot be decrypted');
  }
});

test.each([
  ['column', 'bodies', 'event-1', 'acme'],
  ['row', 'data', 'event-2', 'acme'],
  ['tenant', 'data', 'event-1', 'globex'],
] as const)('a ciphertext cannot be decrypted in another %s', async (_name, column, eventId, tenantId) => {
  const envelope = await encryptData(Buffer.from('{}'));
  await expect(decryptEventColumn(envelope, column, eventId, tenantId, getKey)).rejects.toThrow(
    'belongs to another row',
  );
});

test('no nonce is repeated', () => {
  const nonces = Array.from({ length: 20_000 }, () =>
    dataKey
      .encrypt({ bytes: Buffer.alloc(0), encoding: 0 }, 'subject')
      .toString('hex', NONCE_OFFSET, CIPHERTEXT_OFFSET),
  );
  expect(new Set(nonces).size).toBe(nonces.length);
});

test('a wrapped key is unwrapped only for its own tenant and id, with the key that wrapped it', () => {
  const keyring = new Keyring([generateEncryptionKey()]);
  const row = { id: dataKey.id, tenantId: 'acme', isPrimary: 1, ...dataKey.wrap(keyring) };
  expect(DataKey.unwrap(row, keyring).tenantId).toBe('acme');
  for (const change of [{ tenantId: 'globex' }, { id: 'anotherKeyId' }])
    expect(() => DataKey.unwrap({ ...row, ...change }, keyring)).toThrow(
      /^The data key .* cannot be decrypted/,
    );
  expect(() => DataKey.unwrap(row, new Keyring([generateEncryptionKey()]))).toThrow('not in encryptionKeys');
});
