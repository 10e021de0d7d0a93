import type { WebhookPrincipal } from 'nestjs-tenant-webhooks';

/** The claims in the application's JWTs. */
export interface Claims {
  sub: string;
  accountId: string;
  isOwner: boolean;
}

export interface AuthenticatedRequest {
  headers: { authorization?: string };
  user?: Claims;
}

/** Maps an account to a tenant. Owners can manage its endpoints; other members have read-only access. */
export function resolvePrincipal({ user }: AuthenticatedRequest): WebhookPrincipal | undefined {
  return user && { tenantId: user.accountId, role: user.isOwner ? 'manager' : 'viewer', actor: user.sub };
}
