import { createHash } from 'node:crypto';
import sql, { bulk, join, raw } from 'sql-template-tag';
import { createInvalidInputError, WebhookError } from '../../model/errors.js';
import { assertKnownFields } from '../../model/validation.js';
import { ENCRYPTED_TABLES, type AnyRow } from '../encryption-types.js';
import { DataKeyRepository, type RawConnection } from '../encryption/data-key-repository.js';
import { computeRowChanges } from '../encryption/row-encryption.js';
import { createRawConnection } from '../encryption/store-encryption.js';
import { Keyring, KEY_GENERATION_HINT } from '../keyring.js';
import { validateStore } from '../open-store.js';
import {
  readCopySource,
  countRows,
  UNFINISHED_COPY,
  getPrimaryKey,
  type CopiedTable,
} from '../operations/copy.js';
import { PRIMARY_KEYS } from '../operations/purge.js';
import { toColumnName } from '../record-mapping.js';
import type { Store, WebhookStore } from '../store.js';
import { getConnector, type PostgresBackend } from './postgres-store.js';

/** The progress of `copyStore`. `copied` and `total` count the rows of all tables. */
export interface CopyProgress {
  table: string;
  copied: number;
  total: number;
}

/** The options of `copyStore`. */
export interface CopyOptions {
  /** The keys that the application will use on PostgreSQL. They encrypt the source's plaintext, and are required if that includes secrets. */
  encryptionKeys?: readonly string[] | undefined;
  onProgress?: ((progress: CopyProgress) => unknown) | undefined;
}

const COPIED_TABLES = Object.keys(PRIMARY_KEYS) as CopiedTable[];

/**
 * Copies everything from a store that no process is using into an empty PostgreSQL store, and resolves with the
 * number of rows. The target cannot be opened until the copy is complete. After an interruption, call it again.
 */
export async function copyStore(
  from: WebhookStore,
  to: WebhookStore,
  options: CopyOptions = {},
): Promise<number> {
  assertKnownFields(options, ['encryptionKeys', 'onProgress'], 'The options of copyStore');
  const keyring = new Keyring(options.encryptionKeys);
  const connect = getConnector(to, 'The store to copy to');
  await using cleanup = new AsyncDisposableStack();
  const source = cleanup.adopt(
    await validateStore(from, 'The store to copy from').open({ mustExist: true }),
    (store) => store.close(),
  );
  if (keyring.currentKeyId === undefined && (await source.operations.listEncryptionKeyIds()).includes(null)) {
    throw createInvalidInputError(
      `The source contains plaintext secrets, so copyStore needs { encryptionKeys } as its third argument. ${KEY_GENERATION_HINT}`,
    );
  }
  const snapshot = await computeFingerprint(source);
  if (snapshot.rowCount === 0)
    throw createInvalidInputError('The store to copy from is empty. Check its path.');
  const target = cleanup.adopt(await connect(), (backend) => backend.close());
  if ((await readCopySource(target.db)) === snapshot.fingerprint) return snapshot.rowCount;

  await beginCopy(target);
  const keys = new DataKeyRepository(keyring);
  const connections = { source: source.rawConnection, target: createRawConnection(target.call) };
  let copiedCount = 0;
  for await (const { table, rows } of readPages(source)) {
    const values = (await encryptRows(keys, connections, table, rows)).map((row) => Object.values(row));
    await target.db.query(
      sql`insert into ${target.db.tables[table]} (${raw(Object.keys(rows[0]!).map(toColumnName).join(', '))}) values ${bulk(values)}`,
    );
    copiedCount += rows.length;
    await options.onProgress?.({ table, copied: copiedCount, total: snapshot.rowCount });
  }
  if ((await computeFingerprint(source)).fingerprint !== snapshot.fingerprint) {
    throw new WebhookError(
      'conflict',
      'The source changed during the copy. Stop every process that uses it, then run copyStore again.',
    );
  }
  await finishCopy(target, snapshot.fingerprint);
  return copiedCount;
}

async function* readPages(store: Store): AsyncGenerator<{ table: CopiedTable; rows: AnyRow[] }> {
  for (const table of COPIED_TABLES) {
    for (let after: unknown[] | undefined; ;) {
      const rows = await store.operations.exportRows(table, after);
      if (rows.length === 0) break;
      yield { table, rows };
      after = getPrimaryKey(table, rows.at(-1)!);
    }
  }
}

async function computeFingerprint(store: Store): Promise<{ rowCount: number; fingerprint: string }> {
  const digest = createHash('sha256');
  let rowCount = 0;
  for await (const { rows } of readPages(store)) {
    rowCount += rows.length;
    // An event's `data` is immutable, so hashing its id is sufficient. Its `bodies` change only with a delivery's row.
    digest.update(JSON.stringify(rows.map((row) => ({ ...row, data: null, bodies: null }))));
  }
  return { rowCount, fingerprint: digest.digest('hex') };
}

/** Rows are encrypted before they are inserted, so that neither the target's tables nor its log get their plaintext. */
async function encryptRows(
  keys: DataKeyRepository,
  connections: { source: RawConnection; target: RawConnection },
  table: CopiedTable,
  rows: AnyRow[],
): Promise<AnyRow[]> {
  const encryptedTable = ENCRYPTED_TABLES.find((name) => name === table);
  if (!keys.canEncrypt || !encryptedTable) return rows;
  const { changesByRow, errors } = await computeRowChanges(keys, connections, encryptedTable, rows);
  if (errors.length > 0) throw errors[0];
  return rows.map((row) => ({ ...row, ...changesByRow.get(row) }));
}

/** Deletes the rows of an unfinished copy and marks the target as incomplete. Rejects if it contains other data. */
function beginCopy({ db }: PostgresBackend): Promise<void> {
  return db.transaction(async (tx) => {
    if ((await readCopySource(tx)) === UNFINISHED_COPY)
      await tx.query(sql`truncate ${join(COPIED_TABLES.map((table) => tx.tables[table]))}`);
    for (const table of COPIED_TABLES) {
      if ((await countRows(tx, table)) === 0) continue;
      throw new WebhookError(
        'conflict',
        'The store to copy to already contains other data. Copy into a new schema.',
      );
    }
    await tx.query(sql`update ${tx.tables.meta} set copied_from = ${UNFINISHED_COPY}`);
  });
}

async function finishCopy({ db, schema }: PostgresBackend, fingerprint: string): Promise<void> {
  const { registrations, deliveries, meta } = db.tables;
  await db.query(sql`
    select setval(pg_get_serial_sequence(${registrations.sql}, 'key'), (select max(key) from ${registrations})),
      setval(${schema.sequenceName}, (select max(sequence_number) from ${deliveries} where sequence_number is not null))`);
  await db.query(sql`update ${meta} set copied_from = ${fingerprint}`);
}
