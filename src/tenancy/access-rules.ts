import { Logger } from '@nestjs/common';
import { parsePrincipal } from '../model/access/principal-parser.js';
import type { WebhookPrincipal } from '../model/access/principal.js';
import { ALL_TENANTS, type TenantContext, type TenantScope } from '../model/access/tenant.js';
import { createInvalidInputError, getErrorMessage, quoteText, WebhookError } from '../model/errors.js';
import { validateIdentifier } from '../model/identifier.js';
import { coerceBoolean } from '../model/validation.js';
import { getField, hasBody, isJson, createHttpError, type HttpRequest } from './http-request.js';

const logger = new Logger('TenantContextGuard');

const READ_METHODS = new Set(['GET', 'HEAD', 'OPTIONS']);

export const UNAUTHENTICATED_MESSAGE = 'The request is not authenticated. Sign in and try again.';

/** Validates the result of `resolvePrincipal`. Anything other than a valid principal rejects the request. */
export function validatePrincipal(resolved: unknown): WebhookPrincipal {
  if (!resolved) throw createHttpError('unauthorized', UNAUTHENTICATED_MESSAGE);
  try {
    return parsePrincipal(resolved);
  } catch (error) {
    logger.error(`resolvePrincipal returned an invalid principal. ${getErrorMessage(error)}`);
    throw createHttpError('forbidden', 'This account does not have access to webhooks.');
  }
}

/** Returns the tenant scope that the request may access, or throws if the request is not allowed. */
export function resolveTenantScope(
  principal: WebhookPrincipal,
  request: HttpRequest,
  { allowsViewers, defaultsToAllTenants }: { allowsViewers: boolean; defaultsToAllTenants: boolean },
): TenantScope {
  const { method, params, query, body } = request;
  const isRead = READ_METHODS.has(method);
  if (principal.role === 'viewer' && !isRead && !allowsViewers)
    throw createHttpError(
      'forbidden',
      'A viewer has read-only access. This route requires the manager role.',
    );
  const scope = getRequestedScope(principal, query, defaultsToAllTenants);
  for (const part of [params, query, body].flat()) assertTenantMatches(scope, getField(part, 'tenantId'));
  // CSRF protection: an HTML form cannot send this content type, and a cross-origin script needs a CORS preflight.
  if ((method === 'POST' || method === 'PATCH' || (!isRead && hasBody(request))) && !isJson(request))
    throw createHttpError('unsupported_media_type', JSON_REQUIRED_MESSAGE);
  return scope;
}

export const JSON_REQUIRED_MESSAGE =
  'The request must have Content-Type: application/json. Send {} if it has no fields.';

/** Throws if the request contains a `tenantId` that differs from the scope's tenant. */
export function assertTenantMatches(scope: TenantScope, requestedTenantId: unknown): void {
  if (requestedTenantId === undefined) return;
  if (scope === ALL_TENANTS)
    throw createInvalidInputError('The request has both a tenantId and allTenants=true. Keep one.');
  if (requestedTenantId === scope.tenantId) return;
  throw new WebhookError(
    'tenant_mismatch',
    `The request is for tenant ${quoteText(scope.tenantId)}, but contains a different tenantId.`,
  );
}

export function requireSingleTenant(scope: TenantScope): TenantContext {
  if (scope !== ALL_TENANTS) return scope;
  throw createInvalidInputError('This route acts for one tenant. Use ?tenantId= instead of allTenants.');
}

function getRequestedScope(
  principal: WebhookPrincipal,
  query: unknown,
  defaultsToAllTenants: boolean,
): TenantScope {
  const allTenants = coerceBoolean(getField(query, 'allTenants') ?? false, 'allTenants');
  if (typeof allTenants !== 'boolean') throw createInvalidInputError('allTenants must be true or false.');
  if (principal.role !== 'operator') {
    if (allTenants) throw createHttpError('forbidden', 'Only an operator may use allTenants.');
    return { tenantId: principal.tenantId };
  }
  if (allTenants) return ALL_TENANTS;
  const tenantId = getField(query, 'tenantId');
  if (tenantId !== undefined) return { tenantId: validateIdentifier(tenantId, 'The tenantId in the query') };
  if (defaultsToAllTenants) return ALL_TENANTS;
  throw createInvalidInputError(
    'An operator must specify one tenant with ?tenantId=, or all tenants with ?allTenants=true.',
  );
}
