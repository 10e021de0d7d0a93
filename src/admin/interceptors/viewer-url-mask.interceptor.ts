import { Injectable, type CallHandler, type ExecutionContext, type NestInterceptor } from '@nestjs/common';
import { concatMap, type Observable } from 'rxjs';
import type { TenantContext } from '../../model/access/tenant.js';
import {
  maskAbsoluteUrls,
  maskEchoedTokens,
  maskReceiverText,
  maskUrl,
} from '../../model/access/url-masking.js';
import { isRecord } from '../../model/validation.js';
import { WebhookManager } from '../../services/webhook-manager.service.js';
import { getAuthContext } from '../../tenancy/auth-context.js';
import { getField } from '../../tenancy/http-request.js';
import { WebhookPortalLinksController } from '../controllers/portal.controller.js';

type Mask = (text: string) => string;

/** The application's own content, which is returned exactly as it was sent or declared. */
const VERBATIM_FIELDS = new Set(['payload', 'data', 'schema']);

/** Masks the tokens of endpoint URLs in each response to a viewer, who could otherwise call the endpoint. */
@Injectable()
export class ViewerUrlMaskInterceptor implements NestInterceptor {
  constructor(private readonly manager: WebhookManager) {}

  intercept(context: ExecutionContext, next: CallHandler<unknown>): Observable<unknown> {
    const principal = getAuthContext(context)?.principal;
    // The `url` of a portal link is the viewer's own credential.
    const isPortalLink = context.getClass().prototype instanceof WebhookPortalLinksController;
    if (principal?.role !== 'viewer' || isPortalLink) return next.handle();
    return next.handle().pipe(concatMap((body) => this.maskResponse(body, { tenantId: principal.tenantId })));
  }

  private async maskResponse(body: unknown, tenant: TenantContext): Promise<unknown> {
    // Only the route for a single delivery returns `responseBody`, whose mask needs the URL, so one lookup is enough.
    const registrationId = getField(body, 'registrationId');
    const registration =
      typeof registrationId === 'string'
        ? await this.manager.registration(tenant, registrationId)
        : undefined;
    const masks = new Map<string, Mask>([
      ['url', maskUrl],
      ['tokenUrl', maskUrl],
      ['description', maskAbsoluteUrls],
      ['metadata', maskAbsoluteUrls],
      ['error', maskReceiverText],
      ['lastError', maskReceiverText],
      ['responseBody', (text) => maskReceiverText(maskEchoedTokens(text, registration?.url ?? ''))],
    ]);
    return maskFields(body, masks);
  }
}

/**
 * Returns a masked copy of `value`, after calling its `toJSON`. A field's mask applies to every string inside that
 * field.
 */
function maskFields(value: unknown, masks: ReadonlyMap<string, Mask>, activeMask?: Mask): unknown {
  const json: unknown = isRecord(value) && typeof value.toJSON === 'function' ? value.toJSON() : value;
  if (typeof json === 'string') return activeMask?.(json) ?? json;
  if (Array.isArray(json)) return json.map((item) => maskFields(item, masks, activeMask));
  if (!isRecord(json)) return json;
  return Object.fromEntries(
    Object.entries(json).map(([field, child]) => [
      field,
      !activeMask && VERBATIM_FIELDS.has(field)
        ? child
        : maskFields(child, masks, activeMask ?? masks.get(field)),
    ]),
  );
}
