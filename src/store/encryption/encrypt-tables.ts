import { setTimeout as sleep } from 'node:timers/promises';
import type { EncryptedTable } from '../encryption-types.js';
import { LockedError, type Store } from '../store.js';
import { encryptStoredRows } from './row-encryption.js';

/** Lets other processes take SQLite's write lock between two batches. */
const BATCH_DELAY_MS = 2;
const RETRY_DELAY_MS = 20;
const LOCK_TIMEOUT_MS = 30_000;

/**
 * Encrypts the plaintext rows of `tables`, and wraps data keys with the first of `encryptionKeys`. Each batch commits
 * separately, and encrypted rows are skipped, so a later call continues an interrupted one. A row that cannot be
 * decrypted is left unchanged, and its error is returned.
 */
export async function encryptTables(
  store: Store,
  tables: readonly EncryptedTable[],
  onProgress?: (progress: { count: number }) => unknown,
): Promise<{ count: number; errors: unknown[] }> {
  const { rawConnection: connection, dataKeys: keys } = store;
  const allErrors: unknown[] = [];
  let count = 0;
  for (const table of tables) {
    let lastProgressAt = performance.now();
    for (let after: unknown[] | undefined; ;) {
      const { rows, position } = await connection.call(
        'listRowsToEncrypt',
        table,
        after,
        keys.keyring.currentKeyId!,
      );
      if (!position) break;
      const { writtenCount, skippedCount, errors } = await encryptStoredRows(keys, connection, table, rows);
      count += writtenCount;
      if (writtenCount > 0) await onProgress?.({ count });
      if (writtenCount > 0 || skippedCount === 0) lastProgressAt = performance.now();
      else if (performance.now() - lastProgressAt > LOCK_TIMEOUT_MS) throw new LockedError();
      if (skippedCount === 0) {
        after = position;
        allErrors.push(...errors);
      }
      if (skippedCount > 0) await sleep(RETRY_DELAY_MS);
      else if (writtenCount > 0 && store.hasSingleWriter) await sleep(BATCH_DELAY_MS);
    }
  }
  return { count, errors: allErrors };
}

/** Removes the plaintext of rewritten rows from SQLite's file and write-ahead log. */
export async function discardOldPages(store: Store): Promise<void> {
  const deadline = performance.now() + LOCK_TIMEOUT_MS;
  for (let isRetry = false; !(await store.rawConnection.call('discardOldPages', isRetry)); isRetry = true) {
    if (performance.now() > deadline) throw new LockedError();
    await sleep(RETRY_DELAY_MS);
  }
}
