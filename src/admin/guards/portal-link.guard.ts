import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { WebhookPortal } from '../../services/webhook-portal.service.js';
import { authorizeRequest } from '../../tenancy/auth-context.js';
import { createBearerError, readBearerToken } from './bearer-token.js';

/** Authorizes a request to the portal's API by its link token. The access rules are the same as for the admin API. */
@Injectable()
export class PortalLinkGuard implements CanActivate {
  constructor(
    private readonly portal: WebhookPortal,
    private readonly adapterHost: HttpAdapterHost,
  ) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const token = readBearerToken(context);
    const session = token === undefined ? undefined : await this.portal.findSession(token);
    if (!session) {
      throw createBearerError(
        this.adapterHost.httpAdapter,
        context,
        'This portal link has expired or is not valid. Ask for a new one.',
      );
    }
    authorizeRequest(context, session, 'portal');
    return true;
  }
}
