import { hash, randomBytes } from 'node:crypto';
import {
  PortalLinkOptionsDto,
  type PortalLinkOptions,
  type RevokeLinksOptions,
} from '../model/access/portal-link-options.js';
import { parsePrincipal, sanitizeActor } from '../model/access/principal-parser.js';
import type { WebhookPrincipal } from '../model/access/principal.js';
import { getScopeTenantId, type TenantScope } from '../model/access/tenant.js';
import { createInvalidInputError } from '../model/errors.js';
import { assertKnownFields, parseDto } from '../model/validation.js';
import type { Store } from '../store/store.js';
import { BatchLoader } from '../util/batch-loader.js';
import { delayBetweenBatches } from './batch-delay.js';

/** A link that opens one tenant's portal, or the operator console. Anyone who has it gets its role until it expires. */
export interface PortalLink {
  /** An absolute path, or an absolute URL if `portal.baseUrl` is set. */
  url: string;
  expiresAt: Date;
}

/** The principal and expiry of a link's token. */
export type PortalSession = WebhookPrincipal & { tenantName: string | undefined; expiresAt: Date };

/** Creates and revokes portal links. It can be injected anywhere if the `portal` option of `WebhookAdminModule` is enabled. */
export class WebhookPortal {
  /** All pending tokens share one query, so requests with invalid tokens cannot queue ahead of valid ones. */
  private readonly linkLoader = new BatchLoader(async (digests: string[]) => {
    const links = await this.store.operations.findPortalLinks(digests);
    return new Map(links.map((link) => [link.tokenDigest, link]));
  });

  /** @internal */
  constructor(
    private readonly store: Store,
    private readonly buildPageUrl: (tenantId: string | undefined) => string,
  ) {}

  /** Creates a link with the principal's tenant and role. An operator's link opens the operator console. */
  async createLink(principal: WebhookPrincipal, options: PortalLinkOptions = {}): Promise<PortalLink> {
    const { tenantId, role, actor = null } = parsePrincipal(principal);
    const { ttlMs, tenantName } = parseDto(PortalLinkOptionsDto, options, 'The portal link');
    if (role === 'operator' && tenantName !== undefined)
      throw createInvalidInputError("An operator's link covers all tenants. Remove tenantName.");
    const pageUrl = this.buildPageUrl(tenantId);
    const token = randomBytes(32).toString('base64url');
    const expiresAt = Date.now() + ttlMs!;
    await this.store.forTenant(tenantId ?? null).addPortalLink({
      tokenDigest: computeTokenDigest(token),
      tenantId: tenantId ?? '',
      tenantName,
      role,
      actor,
      expiresAt,
    });
    // Browsers do not send the URL fragment, so the token does not appear in access logs or Referer headers.
    return { url: `${pageUrl}/#token=${token}`, expiresAt: new Date(expiresAt) };
  }

  /** Ends unexpired links in every process, and resolves with their number. Only `ALL_TENANTS` includes operators' links. */
  async revokeLinks(scope: TenantScope, options: RevokeLinksOptions = {}): Promise<number> {
    const tenantId = getScopeTenantId(scope);
    const { actor } = assertKnownFields(options, ['actor'], 'The options of revokeLinks');
    if (actor === null)
      throw createInvalidInputError('revokeLinks: actor is null. Omit it to revoke every link in the scope.');
    const operations = this.store.forTenant(tenantId);
    for (let totalCount = 0; ; await delayBetweenBatches()) {
      const count = await operations.deletePortalLinks(tenantId, sanitizeActor(actor), Date.now());
      if (count === 0) return totalCount;
      totalCount += count;
    }
  }

  /** @internal */
  async findSession(token: string): Promise<PortalSession | undefined> {
    const link = await this.linkLoader.load(computeTokenDigest(token));
    if (!link || link.expiresAt <= Date.now()) return undefined;
    const { role, tenantId } = link;
    return {
      ...(role === 'operator' ? { role } : { role, tenantId }),
      actor: link.actor ?? undefined,
      tenantName: link.tenantName ?? undefined,
      expiresAt: new Date(link.expiresAt),
    };
  }
}

function computeTokenDigest(token: string): string {
  return hash('sha256', token, 'base64url');
}
