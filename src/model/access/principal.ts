/** A user who acts for one tenant. A viewer has read-only access. */
export interface TenantPrincipal {
  tenantId: string;
  role: 'viewer' | 'manager';
  /** Identifies the user in the audit log. */
  actor?: string | undefined;
}

/** A member of the application's own staff, who may act for any tenant. */
export interface OperatorPrincipal {
  role: 'operator';
  tenantId?: undefined;
  /** Identifies the user in the audit log. */
  actor?: string | undefined;
}

/** The authenticated user of an HTTP request. */
export type WebhookPrincipal = TenantPrincipal | OperatorPrincipal;

type OptionalPrincipal = WebhookPrincipal | null | undefined;

/** Reads the principal from the request that the application has authenticated. The request's type depends on the application. */
export type PrincipalResolver = (request: any) => OptionalPrincipal | Promise<OptionalPrincipal>;
