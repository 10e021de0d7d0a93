/*
 * No stored row outlives its data key, because of two rules:
 * - A tenant's keys are deleted only while it has no registration and no retained event.
 * - The insert of either takes a share lock on its key, and stores nothing if the key no longer exists.
 * Every other encrypted row belongs to a registration, so its write needs no check.
 */
import sql, { type Sql } from 'sql-template-tag';
import type { Database } from '../database.js';
import type { RegistrationOwner, StoredDataKey } from '../encryption-types.js';

export function readDataKeys(db: Database, ids: readonly string[]): Promise<StoredDataKey[]> {
  return db.query(sql`select * from ${db.tables.data_keys} where id ${db.dialect.oneOf(ids, 'text')}`);
}

/** Each tenant's primary key comes before its others. */
export function listTenantDataKeys(db: Database, tenantIds: readonly string[]): Promise<StoredDataKey[]> {
  return db.query(sql`
    select * from ${db.tables.data_keys} where tenant_id ${db.dialect.oneOf(tenantIds, 'text')} order by is_primary desc, id`);
}

/** Skips a primary key if its tenant has one. Resolves with the inserted rows. */
export function insertDataKeys(db: Database, keys: readonly StoredDataKey[]): Promise<StoredDataKey[]> {
  const rows = db.dialect.rows(keys, {
    id: ['text', ({ id }) => id],
    tenant_id: ['text', ({ tenantId }) => tenantId],
    is_primary: ['integer', ({ isPrimary }) => isPrimary],
    wrapped_key: ['text', ({ wrappedKey }) => wrappedKey],
    encryption_key_id: ['text', ({ encryptionKeyId }) => encryptionKeyId],
  });
  // The order prevents a deadlock between two calls for the same tenants.
  return db.query(sql`
    insert into ${db.tables.data_keys} (id, tenant_id, is_primary, wrapped_key, encryption_key_id)
    select * from ${rows} k where true order by tenant_id on conflict do nothing returning *`);
}

export function readRegistrationOwners(db: Database, keys: readonly number[]): Promise<RegistrationOwner[]> {
  return db.query(
    sql`select key, tenant_id, data_key_id from ${db.tables.registrations} where key ${db.dialect.oneOf(keys, 'integer')}`,
  );
}

/** Selects those of `ids` that exist, and prevents their deletion until the end of the transaction. */
export function buildDataKeyLock({ tables, dialect }: Database, ids: readonly string[]): Sql {
  return sql`select id from ${tables.data_keys} where id ${dialect.oneOf(ids, 'text')} ${dialect.lock('key share')}`;
}

/** Deletes the tenant's keys unless a row needs them or a write has locked them. */
export function deleteDataKeys(db: Database, tenantId: string): Promise<void> {
  const { tables, dialect } = db;
  return db.transaction(async (tx) => {
    const rows = await tx.query<{ id: string }>(
      sql`select id from ${tables.data_keys} where tenant_id = ${tenantId} ${dialect.lock('update', 'skip locked')}`,
    );
    if (rows.length === 0) return;
    const ids = rows.map(({ id }) => id);
    // A separate statement, so that it sees each write that committed before the lock was granted.
    await tx.query(sql`
      delete from ${tables.data_keys} where id ${dialect.oneOf(ids, 'text')}
        and (select key from ${tables.registrations} where tenant_id = ${tenantId} order by tenant_id, id limit 1) is null
        and (select id from ${tables.events} where tenant_id = ${tenantId} and retained is not null order by tenant_id, id limit 1) is null`);
  });
}

/** Lists the ids of the `encryptionKeys` that the store needs. `null` means that a registration has plaintext secrets. */
export async function listEncryptionKeyIds(db: Database): Promise<(string | null)[]> {
  const rows = await db.query<{ encryptionKeyId: string | null }>(sql`
    select encryption_key_id from ${db.tables.registrations} where data_key_id is null
    union select encryption_key_id from ${db.tables.data_keys}`);
  return rows.map((row) => row.encryptionKeyId);
}
