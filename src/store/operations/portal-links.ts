import sql from 'sql-template-tag';
import type { Database } from '../database.js';
import type { StoredPortalLink } from '../types.js';
import { andAll, buildTenantCondition } from './clauses.js';
import { deleteWhere } from './purge.js';

export async function addPortalLink(db: Database, link: StoredPortalLink): Promise<void> {
  await db.query(sql`
    insert into ${db.tables.portal_links} (token_digest, tenant_id, role, actor, expires_at, tenant_name)
    values (${link.tokenDigest}, ${link.tenantId}, ${link.role}, ${link.actor}, ${link.expiresAt}, ${link.tenantName ?? null})`);
}

/** The caller checks the expiry. */
export function findPortalLinks(db: Database, tokenDigests: string[]): Promise<StoredPortalLink[]> {
  return db.query(
    sql`select * from ${db.tables.portal_links} where token_digest ${db.dialect.oneOf(tokenDigests, 'text')}`,
  );
}

/** Deletes one batch of the links that are valid at `now`. Resolves with their number, which is 0 when none are left. */
export function deletePortalLinks(
  db: Database,
  tenantId: string | null,
  actor: string | undefined,
  now: number,
): Promise<number> {
  const condition = andAll(
    buildTenantCondition('tenant_id', tenantId),
    actor !== undefined && sql`actor = ${actor}`,
    sql`expires_at > ${now}`,
  );
  return deleteWhere(db, 'portal_links', condition);
}
