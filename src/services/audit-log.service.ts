import { Injectable } from '@nestjs/common';
import type { WebhookPrincipal } from '../model/access/principal.js';
import { getScopeTenantId, type TenantScope } from '../model/access/tenant.js';
import type { Page } from '../model/delivery/delivery.js';
import { buildPage, parsePage, type PageOptions } from '../model/query/paging.js';
import { isUuid, generateUuid, getUuidTime } from '../model/uuid.js';
import { auditContext, type AuditScope } from '../store/audit-context.js';
import { Store } from '../store/store.js';
import type { AuditDetails } from '../store/types.js';

export const AUDIT_ACTIONS = [
  'registration.created',
  'registration.updated',
  'registration.removed',
  'registration.paused',
  'registration.resumed',
  'registration.secret-rotated',
  'registration.rotation-finished',
  'registration.tested',
  'registration.backfilled',
  'deliveries.retried',
  'deliveries.cancelled',
  'dead-letter.replayed',
  'dead-letter.marked-replayed',
  'dead-letters.replayed',
  'dead-letters.cleared',
  'portal-link.created',
] as const;

/** One change made over HTTP. It lists field names but never their values, which may be secret. */
export interface AuditEntry {
  id: string;
  at: Date;
  /** `null` for an operator's change across all tenants. */
  tenantId: string | null;
  actor: string | null;
  role: WebhookPrincipal['role'];
  via: 'api' | 'portal';
  action: (typeof AUDIT_ACTIONS)[number];
  registrationId: string | null;
  deliveryId: string | null;
  /** The names of the fields that were set, or that the filter had. */
  fields: string[];
  /** The number of deliveries or dead letters that a bulk change affected. */
  count: number | null;
}

/** The principal of a request, and the tenants that the request accesses. */
export interface AuthContext {
  readonly principal: WebhookPrincipal;
  readonly scope: TenantScope;
  readonly via: AuditEntry['via'];
}

type Details = Partial<Pick<AuditEntry, 'registrationId' | 'deliveryId' | 'fields' | 'count'>>;
type StoredEntry = Omit<AuditEntry, 'id' | 'at' | 'tenantId'>;

/** Records who changed what over HTTP, and when. */
@Injectable()
export class AuditLogService {
  constructor(private readonly store: Store) {}

  /**
   * Runs `change`, whose store writes each commit together with the audit entry. A change that is rejected leaves no
   * entry. A bulk change commits its entry with the first batch, and updates the count with each further batch.
   */
  async runAudited<Result>(
    { principal, scope, via }: AuthContext,
    action: AuditEntry['action'],
    details: Details,
    change: () => Promise<Result>,
  ): Promise<Result> {
    const tenantId = getScopeTenantId(scope);
    const content: StoredEntry = {
      actor: principal.actor ?? null,
      role: principal.role,
      via,
      action,
      registrationId: details.registrationId ?? null,
      deliveryId: details.deliveryId ?? null,
      fields: details.fields ?? [],
      count: details.count ?? null,
    };
    // A tenant without registrations is treated as erased, unless it is creating a portal link, which needs none.
    const unlessErased = tenantId !== null && action !== 'portal-link.created';
    const audit: AuditScope = {
      entry: { id: generateUuid(), tenantId, content, unlessErased },
      isStored: false,
    };
    return auditContext.run(audit, async () => {
      const result = await change();
      // A bulk change that matched nothing has written nothing.
      if (!audit.isStored) await this.savePendingEntry({});
      return result;
    });
  }

  /** Like `runAudited`, for a change to everything that matches `filter`. The change validates the filter. */
  runBulkChange<Result>(
    auth: AuthContext,
    action: AuditEntry['action'],
    filter: { registrationId?: string | undefined; deliveryId?: string | undefined },
    change: () => Promise<Result>,
  ): Promise<Result> {
    const { registrationId, deliveryId } = filter;
    const details = {
      registrationId,
      deliveryId: isUuid(deliveryId) ? deliveryId : null,
      fields: Object.keys(filter),
      count: 0,
    };
    return this.runAudited(auth, action, details, change);
  }

  /** Stores the entry of the enclosing `runAudited` call, if any, now. It is for a change that is not a store write. */
  async savePendingEntry(details: AuditDetails): Promise<void> {
    const audit = auditContext.getStore();
    if (!audit) return;
    audit.entry = await this.store.forTenant(audit.entry.tenantId).saveAuditEntry(audit.entry, details);
    audit.isStored = true;
  }

  /** Newest first. */
  async list(scope: TenantScope, page: PageOptions = {}): Promise<Page<AuditEntry>> {
    const { cursor, limit } = parsePage<string>(page, isUuid);
    const tenantId = getScopeTenantId(scope);
    const rows = await this.store.forTenant(tenantId).listAuditEntries(tenantId, cursor, limit + 1);
    const entries = rows.map(({ id, tenantId: entryTenantId, entry }) => ({
      id,
      at: getUuidTime(id),
      tenantId: entryTenantId,
      ...(JSON.parse(entry) as StoredEntry),
    }));
    return buildPage(entries, limit, ({ id }) => id);
  }
}
