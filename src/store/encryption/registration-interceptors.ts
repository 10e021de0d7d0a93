import type { StoredEndpoint, StoredSubscription } from '../types.js';
import type { DataKeyLookup } from './data-key.js';
import type { InterceptorContext, Interceptors } from './interceptor.js';
import {
  attachDecryption,
  decryptRegistrationColumn,
  encryptRegistration,
  readRegistrationColumn,
} from './registration-encryption.js';

/** Loads the keys of `rows`, so that `decodeRegistration` can decrypt them. */
export async function prepareRegistrations(
  { connection, keys }: InterceptorContext,
  rows: readonly StoredEndpoint[],
): Promise<DataKeyLookup> {
  const getKey = await keys.loadOwnerKeys(connection, rows);
  for (const row of rows) attachDecryption(row, getKey, keys.keyring);
  return getKey;
}

/** If the filter cannot be decrypted, the caller reads it with `readEventPatterns`, which fails for this tenant alone. */
function decryptInlineFilter(row: StoredSubscription, getKey: DataKeyLookup): void {
  if (row.dataKeyId === null || row.inlineEventFilter === null) return;
  try {
    row.inlineEventFilter = decryptRegistrationColumn(row, 'eventFilter', row.inlineEventFilter, getKey);
  } catch {
    row.inlineEventFilter = row.inlineEventPatterns = null;
  }
}

export const REGISTRATION_INTERCEPTORS: Interceptors = {
  async saveRegistration(context, row, read, ...args) {
    const { connection, keys } = context;
    if (keys.canEncrypt) {
      const dataKey =
        (read && keys.getRegistrationKey(read.key)) ??
        (await keys.loadTenantKeys(connection, [row.tenantId])).get(row.tenantId)!;
      // The store compares the ciphertexts to detect a changed URL.
      const isUrlUnchanged =
        read?.dataKeyId === dataKey.id && readRegistrationColumn(read, 'url') === row.url;
      row = { ...row, ...encryptRegistration(dataKey, row), ...(isUrlUnchanged && { url: read.url }) };
    }
    const saved = await connection.call('saveRegistration', row, read, ...args);
    if (typeof saved !== 'string') await prepareRegistrations(context, [saved]);
    return saved;
  },

  async findRegistration(context, ...args) {
    const row = await context.connection.call('findRegistration', ...args);
    if (row) await prepareRegistrations(context, [row]);
    return row;
  },

  async setPaused(context, ...args) {
    const result = await context.connection.call('setPaused', ...args);
    if (result.row) await prepareRegistrations(context, [result.row]);
    return result;
  },

  async findLeases(context, ...args) {
    const result = await context.connection.call('findLeases', ...args);
    await prepareRegistrations(context, result.endpoints);
    return result;
  },

  async listRegistrations(context, ...args) {
    const rows = await context.connection.call('listRegistrations', ...args);
    await prepareRegistrations(context, rows);
    return rows;
  },

  async listRegistrationsWithoutPublicKey(context, ...args) {
    const rows = await context.connection.call('listRegistrationsWithoutPublicKey', ...args);
    await prepareRegistrations(context, rows);
    return rows;
  },

  async listActiveEndpoints(context, ...args) {
    const rows = await context.connection.call('listActiveEndpoints', ...args);
    const getKey = await prepareRegistrations(context, rows);
    for (const row of rows) decryptInlineFilter(row, getKey);
    return rows;
  },

  async readEventPatterns({ connection, keys }, ...args) {
    const rows = await connection.call('readEventPatterns', ...args);
    const getKey = await keys.loadOwnerKeys(connection, rows);
    for (const row of rows)
      if (row.dataKeyId !== null && row.eventFilter !== null)
        row.eventFilter = decryptRegistrationColumn(row, 'eventFilter', row.eventFilter, getKey);
    return rows;
  },
};
