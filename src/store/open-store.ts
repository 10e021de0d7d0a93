import { createInvalidInputError, getErrorMessage, WebhookError } from '../model/errors.js';
import type { FormatRegistry } from '../model/format/format-registry.js';
import { assertKnownFields } from '../model/validation.js';
import { ENCRYPTED_TABLES } from './encryption-types.js';
import { discardOldPages, encryptTables } from './encryption/encrypt-tables.js';
import { Keyring, KEY_GENERATION_HINT } from './keyring.js';
import { UNFINISHED_COPY } from './operations/copy.js';
import { prepareFormats } from './prepare-formats.js';
import { WebhookStore, type Store } from './store.js';

export function validateStore(store: unknown, subject: string): WebhookStore {
  if (store instanceof WebhookStore) return store;
  throw createInvalidInputError(
    `${subject} must be what sqliteStore({ path }) or postgresStore({ connectionString }) returns.`,
  );
}

/** Opens a store and encrypts its registrations with data keys. Rejects if `keyring` lacks a key that the store uses, or `formats` a format. */
export async function openStore(
  webhookStore: WebhookStore,
  keyring: Keyring,
  formats?: FormatRegistry,
): Promise<Store> {
  if (webhookStore.kind === 'postgres' && keyring.currentKeyId === undefined) {
    throw createInvalidInputError(
      `encryptionKeys is required with PostgreSQL, so that its backups contain no plaintext signing secrets. ${KEY_GENERATION_HINT}`,
    );
  }
  const store = await webhookStore.open({}, keyring);
  try {
    await validateKeyIds(store, keyring);
    // A registration that cannot be decrypted must not stop the boot. Each use of it reports the error.
    if (store.dataKeys.canEncrypt) await encryptTables(store, ['registrations']);
    if (formats) await prepareFormats(store, formats);
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}

/** Rejects on an incomplete copy or a key that `keyring` lacks. */
async function validateKeyIds(store: Store, keyring: Keyring): Promise<void> {
  if ((await store.operations.readCopySource()) === UNFINISHED_COPY) {
    throw new WebhookError(
      'store_unavailable',
      'The store contains a partial copy, because copyStore did not finish. Run copyStore again.',
    );
  }
  const keyIds = await store.operations.listEncryptionKeyIds();
  for (const keyId of keyIds) if (keyId !== null) keyring.getKeyOrThrow(keyId);
}

/** The options of `reencrypt`. */
export interface ReencryptOptions {
  encryptionKeys: readonly string[];
  /** Called after each batch, with the number of rows rewritten so far. */
  onProgress?: ((progress: { count: number }) => unknown) | undefined;
}

/**
 * Wraps every data key with the first of `encryptionKeys`, so that the other keys can be removed, and encrypts the rows
 * that were stored as plaintext. It is safe to call while the application runs, and again after an interruption.
 * Resolves with the number of rows rewritten.
 */
export async function reencrypt(store: WebhookStore, options: ReencryptOptions): Promise<number> {
  const keyring = new Keyring(
    assertKnownFields(options, ['encryptionKeys', 'onProgress'], 'The options of reencrypt').encryptionKeys ??
      [],
  );
  const openedStore = await validateStore(store, 'The store to re-encrypt').open(
    { mustExist: true },
    keyring,
  );
  try {
    await validateKeyIds(openedStore, keyring);
    const { count, errors } = await encryptTables(openedStore, ENCRYPTED_TABLES, options.onProgress);
    await discardOldPages(openedStore);
    if (errors.length === 0) return count;
    throw new WebhookError(
      'store_unavailable',
      `reencrypt rewrote ${count} rows and skipped ${errors.length}. Keep the old keys until it succeeds. The first error: ${getErrorMessage(errors[0])}`,
    );
  } finally {
    await openedStore.close();
  }
}
