import { Get, Post } from '@nestjs/common';
import type { WebhookPrincipal } from '../../model/access/principal.js';
import { ALL_TENANTS } from '../../model/access/tenant.js';
import { createInvalidInputError } from '../../model/errors.js';
import { parseDto } from '../../model/validation.js';
import { AuditLogService, type AuthContext } from '../../services/audit-log.service.js';
import { WebhookPortal, type PortalLink, type PortalSession } from '../../services/webhook-portal.service.js';
import { AllowViewers, DefaultToAllTenants } from '../../tenancy/auth-context.js';
import { createHttpError } from '../../tenancy/http-request.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { CurrentAuth, JsonBody } from '../decorators/parameter.decorators.js';
import type { Fields } from '../decorators/request-fields.js';
import { CreatePortalLinkDto } from '../dto/request-bodies.dto.js';

/** Mounted only for the application's own users, so that a link's holder cannot extend access by creating another link. */
@ApiController('portal-links')
export class WebhookPortalLinksController {
  constructor(
    private readonly portal: WebhookPortal,
    private readonly auditLog: AuditLogService,
  ) {}

  @Post()
  @AllowViewers()
  @ApiOperation({
    summary: "Create a link to a tenant's portal, or with allTenants to the operator console",
    allTenants: true,
    response: 'WebhookPortalLink',
  })
  create(@CurrentAuth() auth: AuthContext, @JsonBody(CreatePortalLinkDto) body: Fields): Promise<PortalLink> {
    const { role, ...options } = parseDto(CreatePortalLinkDto, body, 'The portal link');
    const principal = getLinkPrincipal(auth, role);
    return this.auditLog.runAudited(auth, 'portal-link.created', { fields: Object.keys(body) }, () =>
      this.portal.createLink(principal, options),
    );
  }
}

function getLinkPrincipal(
  { principal, scope }: AuthContext,
  requestedRole: CreatePortalLinkDto['role'],
): WebhookPrincipal {
  const { actor } = principal;
  if (scope === ALL_TENANTS) {
    if (requestedRole === undefined) return { role: 'operator', actor };
    throw createInvalidInputError(
      'A link for all tenants is an operator link. Remove role, or use ?tenantId=.',
    );
  }
  const highestRole = principal.role === 'viewer' ? 'viewer' : 'manager';
  if (requestedRole === 'manager' && highestRole === 'viewer')
    throw createHttpError('forbidden', 'A viewer can create only a viewer link.');
  return { tenantId: scope.tenantId, role: requestedRole ?? highestRole, actor };
}

/** Mounted only for the holders of portal links. */
@ApiController('session')
export class WebhookPortalSessionController {
  @Get()
  @DefaultToAllTenants()
  @ApiOperation({ summary: "Read the link's tenant, role and expiry" })
  get(@CurrentAuth() { principal }: AuthContext): PortalSession {
    const session = principal as PortalSession;
    // A tenant's `actor` is the application's internal user id. The console shows whose name its changes are audited under.
    return session.role === 'operator' ? session : { ...session, actor: undefined };
  }
}
