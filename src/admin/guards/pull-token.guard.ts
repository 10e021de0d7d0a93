import { createParamDecorator, Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { PullService, type PullAccess } from '../../services/pull.service.js';
import { resolveTenantScope } from '../../tenancy/access-rules.js';
import { getHttpRequest } from '../../tenancy/auth-context.js';
import type { HttpRequest } from '../../tenancy/http-request.js';
import { createBearerError, readBearerToken } from './bearer-token.js';

const accessByRequest = new WeakMap<HttpRequest, PullAccess>();

/** The registration that `PullTokenGuard` has found. */
export const CurrentPullAccess = createParamDecorator((_data: unknown, context: ExecutionContext) =>
  accessByRequest.get(getHttpRequest(context)),
);

/** Authorizes a request to the pull routes by its pull token. It records no `AuthContext`, so the token grants no role. */
@Injectable()
export class PullTokenGuard implements CanActivate {
  constructor(
    private readonly pull: PullService,
    private readonly adapterHost: HttpAdapterHost,
  ) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const token = readBearerToken(context);
    const access = token === undefined ? undefined : await this.pull.findAccessByToken(token);
    if (!access) {
      throw createBearerError(
        this.adapterHost.httpAdapter,
        context,
        token === undefined
          ? 'The request has no pull token. Send the header Authorization: Bearer <pullToken>.'
          : "The pull token is not valid. It may have been replaced with the endpoint's secret, or the endpoint was removed.",
      );
    }
    const request = getHttpRequest(context);
    // Rejects another tenant's id in the request, and a content type other than JSON.
    resolveTenantScope({ tenantId: access.tenantId, role: 'manager' }, request, {
      allowsViewers: false,
      defaultsToAllTenants: false,
    });
    accessByRequest.set(request, access);
    return true;
  }
}
