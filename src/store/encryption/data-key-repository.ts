import { LRUCache } from 'lru-cache';
import { WebhookError } from '../../model/errors.js';
import type { RegistrationOwner, StoredDataKey } from '../encryption-types.js';
import type { Keyring } from '../keyring.js';
import type { OperationName, Operations } from '../operations.js';
import { DataKey, type DataKeyLookup } from './data-key.js';

const MAX_CACHED_KEYS = 100_000;
const MAX_CACHED_REGISTRATIONS = 500_000;

/** Runs operations on the stored form of the rows, without encrypting or decrypting. */
export interface RawConnection {
  call<Name extends OperationName>(
    name: Name,
    ...args: Parameters<Operations[Name]>
  ): ReturnType<Operations[Name]>;
  readonly isApplicationTransaction: boolean;
}

/**
 * Reads, creates and caches data keys. Keys are cached by their own id and by registration. Neither is ever reused, so
 * an entry cannot become stale when another process erases a tenant. A tenant's id can be reused, so nothing is cached by it.
 */
export class DataKeyRepository {
  // `max` would allocate all entries at once.
  private readonly keysById = new LRUCache<string, DataKey>({
    maxSize: MAX_CACHED_KEYS,
    sizeCalculation: () => 1,
  });
  private readonly keysByRegistration = new LRUCache<number, DataKey>({
    maxSize: MAX_CACHED_REGISTRATIONS,
    sizeCalculation: () => 1,
  });

  constructor(readonly keyring: Keyring) {}

  get canEncrypt(): boolean {
    return this.keyring.currentKeyId !== undefined;
  }

  /** Rejects only if the store fails. For a key that is not available, the lookup throws. */
  async loadKeys(connection: RawConnection, ids: Iterable<string>): Promise<DataKeyLookup> {
    const results = new Map<string, DataKey | WebhookError | undefined>();
    for (const id of ids) if (!results.has(id)) results.set(id, this.keysById.get(id));
    const missingIds = [...results.keys()].filter((id) => !results.get(id));
    if (missingIds.length > 0)
      for (const row of await connection.call('readDataKeys', missingIds))
        results.set(row.id, this.unwrapKey(row));
    return (id) => {
      const result = results.get(id);
      // Callers cache the lookup, and a later call may have loaded a key that was restored.
      const dataKey = result instanceof DataKey ? result : this.keysById.get(id);
      if (dataKey) return dataKey;
      throw result ?? createMissingKeyError(id);
    };
  }

  /** Loads the keys that these registrations are encrypted with, and caches them for `getRegistrationKey`. */
  async loadOwnerKeys(
    connection: RawConnection,
    owners: readonly RegistrationOwner[],
  ): Promise<DataKeyLookup> {
    const getKey = await this.loadKeys(
      connection,
      owners.flatMap(({ dataKeyId }) => dataKeyId ?? []),
    );
    for (const { key, tenantId, dataKeyId } of owners) {
      const dataKey = dataKeyId === null ? undefined : this.keysById.peek(dataKeyId);
      if (dataKey?.tenantId === tenantId) this.keysByRegistration.set(key, dataKey);
      else this.keysByRegistration.delete(key);
    }
    return getKey;
  }

  getRegistrationKey(registrationKey: number): DataKey | undefined {
    return this.keysByRegistration.get(registrationKey);
  }

  /** Resolves with the key that encrypts each registration's rows. An erased registration has no entry. */
  async loadRegistrationKeys(
    connection: RawConnection,
    registrationKeys: Iterable<number>,
  ): Promise<Map<number, DataKey>> {
    const dataKeys = new Map<number, DataKey>();
    const collectCachedKey = (key: number): boolean => {
      const dataKey = this.getRegistrationKey(key);
      if (dataKey) dataKeys.set(key, dataKey);
      return dataKey !== undefined;
    };
    const missingKeys = [...new Set(registrationKeys)].filter((key) => !collectCachedKey(key));
    if (missingKeys.length === 0) return dataKeys;
    const owners = await connection.call('readRegistrationOwners', missingKeys);
    await this.loadOwnerKeys(connection, owners);
    const ownersWithoutKey = owners.filter(({ key }) => !collectCachedKey(key));
    const tenantKeys = await this.loadTenantKeys(
      connection,
      ownersWithoutKey.map(({ tenantId }) => tenantId),
    );
    for (const { key, tenantId } of ownersWithoutKey) dataKeys.set(key, tenantKeys.get(tenantId)!);
    return dataKeys;
  }

  /**
   * Reads each tenant's current key from the store, and creates those that do not exist. A tenant whose key cannot be
   * unwrapped gets a second one, so that its new events are still stored and no shared batch fails.
   */
  async loadTenantKeys(
    connection: RawConnection,
    tenantIds: Iterable<string>,
  ): Promise<Map<string, DataKey>> {
    const dataKeys = new Map<string, DataKey>();
    const remainingIds = new Set(tenantIds);
    const collectKeys = (rows: readonly StoredDataKey[]): void => {
      for (const row of rows) {
        const dataKey = this.keysById.get(row.id) ?? this.unwrapKey(row);
        if (
          dataKey instanceof DataKey &&
          dataKey.tenantId === row.tenantId &&
          remainingIds.delete(row.tenantId)
        )
          dataKeys.set(row.tenantId, dataKey);
      }
    };
    while (remainingIds.size > 0) {
      const rows = await connection.call('listTenantDataKeys', [...remainingIds]);
      collectKeys(rows);
      if (remainingIds.size === 0) break;
      const tenantsWithKeys = new Set(rows.map(({ tenantId }) => tenantId));
      const newRows = Array.from(remainingIds, (tenantId): StoredDataKey => {
        const dataKey = DataKey.generate(tenantId);
        // An uncommitted primary key would block every other write for the tenant until the application commits.
        const isPrimary = !tenantsWithKeys.has(tenantId) && !connection.isApplicationTransaction;
        return { id: dataKey.id, tenantId, isPrimary: Number(isPrimary), ...dataKey.wrap(this.keyring) };
      });
      collectKeys(await connection.call('insertDataKeys', newRows));
    }
    return dataKeys;
  }

  private unwrapKey(row: StoredDataKey): DataKey | WebhookError {
    try {
      const dataKey = DataKey.unwrap(row, this.keyring);
      this.keysById.set(row.id, dataKey);
      return dataKey;
    } catch (error) {
      return error as WebhookError;
    }
  }
}

/** For a row of an erased tenant. Its write stores nothing, and the key is discarded. */
export function generateDiscardedKey(): DataKey {
  return DataKey.generate('');
}

function createMissingKeyError(id: string): WebhookError {
  return new WebhookError(
    'store_unavailable',
    `A value cannot be decrypted, because its data key ${id} is not in webhook_data_keys: its tenant was erased, or the store was modified. Restore the modified rows from a backup.`,
  );
}
