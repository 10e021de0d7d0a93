import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { createInvalidInputError, getErrorMessage, WebhookError } from '../../model/errors.js';
import { assertKnownFields } from '../../model/validation.js';
import { bindOperations, getOperationKind } from '../operations.js';
import { WebhookStore, type Backend } from '../store.js';
import { IN_MEMORY, openFile } from './open-file.js';
import { SqliteThread } from './thread.js';

/** The options of `sqliteStore`. */
export interface SqliteStoreOptions {
  /** A file in an existing directory on a local disk. With `':memory:'`, the data is lost when the process exits. */
  path: string;
}

/** Creates a store in one SQLite file. Processes on the same machine can share it. */
export function sqliteStore(options: SqliteStoreOptions): WebhookStore {
  const rawPath = assertKnownFields(options, ['path'], 'The options of sqliteStore').path;
  const path = typeof rawPath === 'string' ? rawPath.trim() : '';
  if (path === '')
    throw createInvalidInputError(
      "sqliteStore: path is missing. Pass a file path, such as { path: 'webhooks.db' }.",
    );
  return new WebhookStore('sqlite', async ({ mustExist }) => ({
    ...(await (path === IN_MEMORY ? openInMemory() : openOnWorkerThreads(resolve(path), mustExist))),
    hasSingleWriter: true,
    listen: () => undefined,
    bindTransaction: () => {
      throw createInvalidInputError(
        "The transaction option needs postgresStore, because the SQLite store cannot join the application's transaction. Call enqueue after the commit.",
      );
    },
  }));
}

async function openInMemory(): Promise<Pick<Backend, 'call' | 'close'>> {
  const connection = await openFile(IN_MEMORY);
  return { call: bindOperations(connection), close: () => connection.close() };
}

async function openOnWorkerThreads(
  path: string,
  mustExist = false,
): Promise<Pick<Backend, 'call' | 'close'>> {
  if (mustExist && !existsSync(path))
    throw createInvalidInputError(`The store ${JSON.stringify(path)} does not exist. Check its path.`);
  const writer = new SqliteThread({ path, readOnly: false });
  const reader = new SqliteThread({ path, readOnly: true });
  await writer.open().catch((error: unknown) => {
    throw new WebhookError(
      'store_unavailable',
      `The webhook store cannot use ${JSON.stringify(path)}: ${getErrorMessage(error)}. The path in sqliteStore({ path }) must be a file in an existing, writable directory.`,
    );
  });
  return {
    call: (name, args) => (getOperationKind(name) === 'read' ? reader : writer).call(name, args),
    // The writer closes last, because only it can checkpoint the WAL into the database file.
    close: () => reader.close().finally(() => writer.close()),
  };
}
