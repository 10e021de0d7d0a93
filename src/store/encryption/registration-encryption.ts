import type { RegistrationOwner } from '../encryption-types.js';
import type { Keyring } from '../keyring.js';
import type { StoredEndpoint, StoredRegistration } from '../types.js';
import { DataKey, type DataKeyLookup } from './data-key.js';
import { parseTextEnvelope } from './envelope.js';

/** A filter repeats values of event data. `details` has the description and the metadata. */
export type RegistrationColumn = 'url' | 'secrets' | 'details' | 'eventFilter';
type RegistrationColumns = Pick<StoredRegistration, RegistrationColumn | 'encryptionKeyId' | 'dataKeyId'>;
type RegistrationIdentity = Pick<StoredEndpoint, 'tenantId' | 'id'>;

/** A symbol, because `postMessage` skips such a property, and cannot copy a function. */
const DECRYPT_COLUMN = Symbol('decryptColumn');

interface DecryptableRow {
  [DECRYPT_COLUMN]?: (column: RegistrationColumn, text: string) => string;
}

function getSubject(column: RegistrationColumn, registrationId: string): string {
  return `${column} column of registration ${JSON.stringify(registrationId)}`;
}

export function encryptRegistration(
  dataKey: DataKey,
  row: RegistrationIdentity & Pick<StoredRegistration, RegistrationColumn>,
): RegistrationColumns {
  const encryptColumn = (column: RegistrationColumn, text: string): string =>
    dataKey.encryptText(text, getSubject(column, row.id));
  return {
    url: row.url && encryptColumn('url', row.url),
    secrets: encryptColumn('secrets', row.secrets),
    details: encryptColumn('details', row.details),
    eventFilter: row.eventFilter && encryptColumn('eventFilter', row.eventFilter),
    encryptionKeyId: null,
    dataKeyId: dataKey.id,
  };
}

export function decryptRegistrationColumn(
  { tenantId, id }: RegistrationIdentity,
  column: RegistrationColumn,
  text: string,
  getKey: DataKeyLookup,
): string {
  return DataKey.decrypt(parseTextEnvelope(text), getSubject(column, id), tenantId, getKey).bytes.toString();
}

/** Makes `readRegistrationColumn` work on `row`. Decryption is lazy, because most rows that are read are already cached. */
export function attachDecryption(
  row: StoredEndpoint & RegistrationOwner,
  getKey: DataKeyLookup,
  keyring: Keyring,
): void {
  if (row.dataKeyId === null && row.encryptionKeyId === null) return;
  (row as DecryptableRow)[DECRYPT_COLUMN] = (column, text) => {
    if (row.dataKeyId !== null) return decryptRegistrationColumn(row, column, text, getKey);
    // Format 1 encrypted only the secrets, directly with `encryptionKeys`.
    return column === 'secrets' ? keyring.decrypt(row) : text;
  };
}

/** Returns the plaintext of a column, or `undefined` if it is empty or was not selected. Throws if it cannot be decrypted. */
export function readRegistrationColumn(
  row: Partial<StoredRegistration>,
  column: RegistrationColumn,
): string | undefined {
  const text = row[column];
  return text ? ((row as DecryptableRow)[DECRYPT_COLUMN]?.(column, text) ?? text) : undefined;
}
