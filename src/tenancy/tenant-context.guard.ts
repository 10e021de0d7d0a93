import { Injectable, Logger, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { ResolvedWebhookOptions } from '../model/resolved-options.js';
import type { AuthContext } from '../services/audit-log.service.js';
import { validatePrincipal, UNAUTHENTICATED_MESSAGE } from './access-rules.js';
import { authorizeRequest, getHttpRequest } from './auth-context.js';
import { createHttpError } from './http-request.js';

/** Authorizes a request for the tenant and role that `resolvePrincipal` returns. Put it after the application's authentication guard. */
@Injectable()
export class TenantContextGuard implements CanActivate {
  constructor(private readonly options: ResolvedWebhookOptions) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    await authorizeByPrincipal(context, this.options);
    return true;
  }
}

export async function authorizeByPrincipal(
  context: ExecutionContext,
  { resolvePrincipal }: ResolvedWebhookOptions,
): Promise<AuthContext> {
  if (!resolvePrincipal) {
    new Logger(TenantContextGuard.name).error(
      'The request was rejected because WebhookModule has no resolvePrincipal option. Set that option.',
    );
    throw createHttpError('unauthorized', UNAUTHENTICATED_MESSAGE);
  }
  return authorizeRequest(context, validatePrincipal(await resolvePrincipal(getHttpRequest(context))), 'api');
}
