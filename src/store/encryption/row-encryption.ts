// Encrypts rows that are already stored, for `reencrypt`, `copyStore` and the first boot with keys.
import { deserialize, serialize } from 'node:v8';
import { LoopYielder } from '../../util/loop-yielder.js';
import type { AnyRow, EncryptedTable, RowReplacement, StoredDataKey } from '../encryption-types.js';
import { PRIMARY_KEYS } from '../operations/purge.js';
import { toFieldName } from '../record-mapping.js';
import type { EventBatch, StoredAttempt, StoredDelivery, StoredRegistration } from '../types.js';
import {
  getErrorSubject,
  getHealthSubject,
  getResponseSubject,
  isSensitiveText,
} from './attempt-encryption.js';
import { generateDiscardedKey, type DataKeyRepository, type RawConnection } from './data-key-repository.js';
import { DataKey } from './data-key.js';
import { isEncryptedText } from './envelope.js';
import { encryptBatch, encryptEventColumn, isEncryptedEvent, type EventContent } from './event-encryption.js';
import { encryptRegistration } from './registration-encryption.js';

type TenantKeyLookup = (tenantId: string | undefined) => DataKey;

interface RowContext {
  readonly keys: DataKeyRepository;
  /** The store that has the rows. */
  readonly source: RawConnection;
  /** Reads or creates the tenants' keys in the store that gets the encrypted rows. */
  loadTenantKeys(this: void, tenantIds: Iterable<string>): Promise<TenantKeyLookup>;
}

/** Returns the new values of a row's columns. */
type RowEncryptor<Row> = (row: Row) => object | Promise<object>;

interface TableRule<Row> {
  needsEncryption(row: Row, keys: DataKeyRepository): boolean;
  createEncryptor(rows: Row[], context: RowContext): Promise<RowEncryptor<Row>>;
}

function isPlaintext(text: string | null): text is string {
  return isSensitiveText(text) && !isEncryptedText(text);
}

function encryptIfPlaintext(dataKey: DataKey, text: string | null, subject: string): string | null {
  return isPlaintext(text) ? dataKey.encryptText(text, subject) : text;
}

/** Applies `replace` to each error in the JSON of a health log or of an alert's sample. */
function replaceJsonErrors(json: string, replace: (error: string) => string | null): string {
  return JSON.stringify(JSON.parse(json), (field, value: unknown) =>
    (field === 'error' || field === 'lastError') && typeof value === 'string' ? replace(value) : value,
  );
}

function hasPlaintextError(json: string): boolean {
  let hasPlaintext = false;
  replaceJsonErrors(json, (error) => ((hasPlaintext ||= isPlaintext(error)), error));
  return hasPlaintext;
}

/** Resolves with a function that encrypts a health error of one of the rows. */
async function createHealthEncryptor(
  rows: readonly { registrationKey: number }[],
  { source, loadTenantKeys }: RowContext,
): Promise<(registrationKey: number, error: string | null) => string | null> {
  const owners = await source.call(
    'readRegistrationOwners',
    rows.map(({ registrationKey }) => registrationKey),
  );
  const tenantIds = new Map(owners.map(({ key, tenantId }) => [key, tenantId]));
  const getKey = await loadTenantKeys(tenantIds.values());
  return (key, error) => encryptIfPlaintext(getKey(tenantIds.get(key)), error, getHealthSubject(key));
}

const DATA_KEY_RULE: TableRule<StoredDataKey> = {
  needsEncryption: ({ encryptionKeyId }, { keyring }) => encryptionKeyId !== keyring.currentKeyId,
  createEncryptor:
    async (_rows, { keys: { keyring } }) =>
    (row) =>
      DataKey.unwrap(row, keyring).wrap(keyring),
};

const REGISTRATION_RULE: TableRule<StoredRegistration> = {
  needsEncryption: ({ dataKeyId }) => dataKeyId === null,
  async createEncryptor(rows, { keys, loadTenantKeys }) {
    const getKey = await loadTenantKeys(rows.map(({ tenantId }) => tenantId));
    return (row) => encryptRegistration(getKey(row.tenantId), { ...row, secrets: keys.keyring.decrypt(row) });
  },
};

const STAGED_BATCH_RULE: TableRule<{ data: Uint8Array }> = {
  needsEncryption: ({ data }) => !(deserialize(data) as EventBatch).events[0]?.ciphertext,
  createEncryptor:
    async (_rows, { loadTenantKeys }) =>
    async (row) => {
      const batch = deserialize(row.data) as EventBatch;
      const tenantIds = batch.events.map(({ tenantId }) => tenantId);
      return { data: serialize(await encryptBatch(batch, tenantIds.map(await loadTenantKeys(tenantIds)))) };
    },
};

const EVENT_RULE: TableRule<EventContent & { tenantId: string | null }> = {
  needsEncryption: (row) => !isEncryptedEvent(row, true),
  async createEncryptor(rows, { source, loadTenantKeys }) {
    const format1Ids = rows.filter(({ tenantId }) => tenantId === null).map(({ id }) => id);
    const owners = format1Ids.length === 0 ? [] : await source.call('readEventTenants', format1Ids.sort());
    const tenantIds = new Map(
      [...rows, ...owners].flatMap(({ id, tenantId }) =>
        tenantId === null ? [] : [[id, tenantId] as const],
      ),
    );
    const getKey = await loadTenantKeys(tenantIds.values());
    return async ({ id, data, bodies }) => {
      const dataKey = getKey(tenantIds.get(id));
      return {
        data: await encryptEventColumn(dataKey, 'data', id, data),
        bodies: bodies && (await encryptEventColumn(dataKey, 'bodies', id, bodies)),
        dataSize: data.length,
      };
    };
  },
};

const DELIVERY_RULE: TableRule<StoredDelivery> = {
  needsEncryption: ({ lastError, deadError }) => isPlaintext(lastError) || isPlaintext(deadError),
  async createEncryptor(rows, { loadTenantKeys }) {
    const getKey = await loadTenantKeys(rows.map(({ tenantId }) => tenantId));
    return ({ id, tenantId, lastError, deadError }) => ({
      lastError: encryptIfPlaintext(getKey(tenantId), lastError, getErrorSubject(id)),
      deadError: encryptIfPlaintext(getKey(tenantId), deadError, getErrorSubject(id)),
    });
  },
};

const ATTEMPT_RULE: TableRule<StoredAttempt & { deliveryId: string }> = {
  needsEncryption: ({ error, response }) => isPlaintext(error) || isPlaintext(response),
  async createEncryptor(rows, { source, loadTenantKeys }) {
    const deliveries = await source.call(
      'readDeliveryTenants',
      rows.map(({ deliveryId }) => deliveryId),
    );
    const tenantIds = new Map(deliveries.map(({ id, tenantId }) => [id, tenantId]));
    const getKey = await loadTenantKeys(tenantIds.values());
    return ({ deliveryId, number, error, response }) => {
      const dataKey = getKey(tenantIds.get(deliveryId));
      return {
        error: encryptIfPlaintext(dataKey, error, getErrorSubject(deliveryId)),
        response: encryptIfPlaintext(dataKey, response, getResponseSubject(deliveryId, number)),
      };
    };
  },
};

const HEALTH_RULE: TableRule<{ registrationKey: number; log: string; lastError: string | null }> = {
  needsEncryption: ({ log, lastError }) => isPlaintext(lastError) || hasPlaintextError(log),
  async createEncryptor(rows, context) {
    const encryptError = await createHealthEncryptor(rows, context);
    return ({ registrationKey, log, lastError }) => ({
      log: replaceJsonErrors(log, (error) => encryptError(registrationKey, error)),
      lastError: encryptError(registrationKey, lastError),
    });
  },
};

const ALERT_RULE: TableRule<{ registrationKey: number; sample: string }> = {
  needsEncryption: ({ sample }) => hasPlaintextError(sample),
  async createEncryptor(rows, context) {
    const encryptError = await createHealthEncryptor(rows, context);
    return ({ registrationKey, sample }) => ({
      sample: replaceJsonErrors(sample, (error) => encryptError(registrationKey, error)),
    });
  },
};

const RULES: Readonly<Record<EncryptedTable, unknown>> = {
  data_keys: DATA_KEY_RULE,
  registrations: REGISTRATION_RULE,
  staged_batches: STAGED_BATCH_RULE,
  events: EVENT_RULE,
  deliveries: DELIVERY_RULE,
  attempts: ATTEMPT_RULE,
  endpoint_health: HEALTH_RULE,
  alerts: ALERT_RULE,
};

/** Resolves with the new values of each row that needs encryption, and the errors of rows that cannot be decrypted. */
export async function computeRowChanges(
  keys: DataKeyRepository,
  { source, target }: { source: RawConnection; target: RawConnection },
  table: EncryptedTable,
  rows: readonly AnyRow[],
): Promise<{ changesByRow: Map<AnyRow, AnyRow>; errors: unknown[] }> {
  const rule = RULES[table] as TableRule<AnyRow>;
  const changesByRow = new Map<AnyRow, AnyRow>();
  const errors: unknown[] = [];
  const plaintextRows = rows.filter((row) => rule.needsEncryption(row, keys));
  if (plaintextRows.length === 0) return { changesByRow, errors };
  const encryptRow = await rule.createEncryptor(plaintextRows, {
    keys,
    source,
    async loadTenantKeys(tenantIds) {
      const dataKeys = await keys.loadTenantKeys(target, tenantIds);
      // A row without a tenant has been deleted since it was read.
      return (tenantId) => (tenantId === undefined ? generateDiscardedKey() : dataKeys.get(tenantId)!);
    },
  });
  const yielder = new LoopYielder();
  for (const row of plaintextRows) {
    try {
      changesByRow.set(row, (await encryptRow(row)) as AnyRow);
    } catch (error) {
      errors.push(error);
    }
    await yielder.yieldIfDue();
  }
  return { changesByRow, errors };
}

/** Encrypts `rows` in the store. `skippedCount` is the number of rows that were locked, changed or deleted meanwhile. */
export async function encryptStoredRows(
  keys: DataKeyRepository,
  connection: RawConnection,
  table: EncryptedTable,
  rows: readonly AnyRow[],
): Promise<{ writtenCount: number; skippedCount: number; errors: unknown[] }> {
  const stores = { source: connection, target: connection };
  const { changesByRow, errors } = await computeRowChanges(keys, stores, table, rows);
  const keyFields = PRIMARY_KEYS[table].split(', ').map(toFieldName);
  const replacements = Array.from(changesByRow, ([row, changes]): RowReplacement => {
    // The plaintext of `data` never changes, so it is not sent back for a comparison.
    const comparedFields = Object.keys(changes).filter((field) => field !== 'data' && field !== 'dataSize');
    return {
      previous: Object.fromEntries([...keyFields, ...comparedFields].map((field) => [field, row[field]!])),
      changes,
    };
  });
  const writtenCount =
    replacements.length === 0 ? 0 : await connection.call('replaceRows', table, replacements);
  return { writtenCount, skippedCount: replacements.length - writtenCount, errors };
}
