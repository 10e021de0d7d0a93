import sql from 'sql-template-tag';
import type { Database } from '../database.js';
import type { AuditDetails, PendingAuditEntry, StoredAuditEntry } from '../types.js';
import { andAll, buildTenantCondition, HIGHEST_ID } from './clauses.js';

/** Inserts the entry, or replaces its content. With `unlessErased`, it skips a tenant that has no registration. */
export async function addAuditEntry(
  db: Database,
  row: StoredAuditEntry,
  unlessErased = false,
): Promise<void> {
  const { tables, dialect } = db;
  // The lock makes a concurrent erasure wait, so that it then finds and deletes this row.
  const hasRegistration = sql`exists (
    select 1 from ${tables.registrations} where tenant_id = ${row.tenantId} limit 1 ${dialect.lock('key share')})`;
  await db.query(sql`
    insert into ${tables.audit_log} (id, tenant_id, entry)
    select ${row.id}, ${row.tenantId}, ${row.entry} where ${andAll(unlessErased && hasRegistration)}
    on conflict (id) do update set entry = excluded.entry`);
}

/** Stores `entry` with the details of one more operation, and resolves with the merged entry. Counts add up. */
export async function saveAuditEntry(
  db: Database,
  entry: PendingAuditEntry,
  details: AuditDetails,
): Promise<PendingAuditEntry> {
  const count =
    details.count === undefined ? entry.content.count : (entry.content.count ?? 0) + details.count;
  const content = { ...entry.content, ...details, count };
  await addAuditEntry(
    db,
    { id: entry.id, tenantId: entry.tenantId, entry: JSON.stringify(content) },
    entry.unlessErased,
  );
  return { ...entry, content };
}

/** Newest first. */
export function listAuditEntries(
  db: Database,
  tenantId: string | null,
  beforeId: string | null | undefined,
  limit: number,
): Promise<StoredAuditEntry[]> {
  return db.query(sql`
    select * from ${db.tables.audit_log} where ${andAll(buildTenantCondition('tenant_id', tenantId))} and id < ${beforeId ?? HIGHEST_ID}
    order by id desc limit ${limit}`);
}
