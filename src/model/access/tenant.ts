import { quoteText, WebhookError } from '../errors.js';
import { validateIdentifier } from '../identifier.js';

/** Identifies the tenant whose data a call accesses. */
export interface TenantContext {
  readonly tenantId: string;
}

/** Selects every tenant in a method that takes a scope. It is a symbol, so request data cannot contain it. */
export const ALL_TENANTS: unique symbol = Symbol('ALL_TENANTS');

/** One tenant, or `ALL_TENANTS`. */
export type TenantScope = TenantContext | typeof ALL_TENANTS;

export function requireTenantId(tenant: TenantContext): string {
  return validateIdentifier(
    (tenant as TenantContext | undefined)?.tenantId,
    'The tenantId of the tenant context { tenantId }',
  );
}

/** The scope's tenant id, or `null` for all tenants. */
export function getScopeTenantId(scope: TenantScope): string | null {
  return scope === ALL_TENANTS ? null : requireTenantId(scope);
}

export function assertSameTenant(tenantId: string, actualTenantId: unknown, subject: string): void {
  if (actualTenantId === undefined || actualTenantId === tenantId) return;
  const quotedTenantId = quoteText(validateIdentifier(actualTenantId, `${subject}'s tenantId`));
  // The tenant ids are only in `cause`, because many exception filters copy `message` into the response.
  throw new WebhookError('tenant_mismatch', `${subject} belongs to a different tenant than the call.`, {
    responseMessage: 'The request refers to data of another tenant.',
    cause: new Error(`Expected tenantId ${quoteText(tenantId)}, received ${quotedTenantId}.`),
  });
}
