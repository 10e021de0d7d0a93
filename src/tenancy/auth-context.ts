import type { ArgumentsHost, ExecutionContext } from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import type { WebhookPrincipal } from '../model/access/principal.js';
import type { AuthContext } from '../services/audit-log.service.js';
import { resolveTenantScope } from './access-rules.js';
import type { HttpRequest } from './http-request.js';

/** Lets a viewer call a route that is not a GET. */
export const AllowViewers = Reflector.createDecorator<void, true>({ transform: () => true });

/** Lets an operator call a read-only route without `?allTenants=true`. */
export const DefaultToAllTenants = Reflector.createDecorator<void, true>({ transform: () => true });

const reflector = new Reflector();
// Not stored on the request object, where a middleware that copies client input onto it could forge the value.
const authContexts = new WeakMap<HttpRequest, AuthContext>();

export function getHttpRequest(context: ArgumentsHost): HttpRequest {
  if (context.getType() === 'http') return context.switchToHttp().getRequest<HttpRequest>();
  throw new Error('TenantContextGuard and @CurrentTenant() work on HTTP controllers only.');
}

/** Applies the access rules to the request, and records its `AuthContext`. */
export function authorizeRequest(
  context: ExecutionContext,
  principal: WebhookPrincipal,
  via: AuthContext['via'],
): AuthContext {
  const request = getHttpRequest(context);
  const allowsViewers = reflector.get(AllowViewers, context.getHandler()) === true;
  const defaultsToAllTenants = reflector.get(DefaultToAllTenants, context.getHandler()) === true;
  const authContext: AuthContext = {
    principal,
    scope: resolveTenantScope(principal, request, { allowsViewers, defaultsToAllTenants }),
    via,
  };
  authContexts.set(request, authContext);
  return authContext;
}

/** Returns the request's `AuthContext`, if a guard has authorized the request. */
export function getAuthContext(context: ArgumentsHost): AuthContext | undefined {
  return authContexts.get(getHttpRequest(context));
}
