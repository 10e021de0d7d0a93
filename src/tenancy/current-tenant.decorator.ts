import { createParamDecorator, Injectable, type ExecutionContext, type PipeTransform } from '@nestjs/common';
import type { TenantContext } from '../model/access/tenant.js';
import { ResolvedWebhookOptions } from '../model/resolved-options.js';
import { requireSingleTenant } from './access-rules.js';
import { getAuthContext } from './auth-context.js';
import { authorizeByPrincipal } from './tenant-context.guard.js';

// The application's global pipes receive this value first. They ignore a function, but might transform an object.
const LazyContext = createParamDecorator((_data: unknown, context: ExecutionContext) => () => context);

/** A pipe is needed because a parameter decorator cannot inject providers. */
@Injectable()
class TenantPipe implements PipeTransform<() => ExecutionContext, Promise<TenantContext>> {
  constructor(private readonly options: ResolvedWebhookOptions) {}

  async transform(getContext: () => ExecutionContext): Promise<TenantContext> {
    const context = getContext();
    const { scope } = getAuthContext(context) ?? (await authorizeByPrincipal(context, this.options));
    return requireSingleTenant(scope);
  }
}

/** The request's `TenantContext`. On a route without `TenantContextGuard` it applies the same rules itself. */
export function CurrentTenant(): ParameterDecorator {
  return LazyContext(TenantPipe);
}
