import { ALERT_KINDS, type WebhookAlertKind } from '../model/delivery/alert.js';
import { createInvalidInputError, quoteText } from '../model/errors.js';
import { createHandlerDecorator } from './handler.explorer.js';

/** Decorates a provider's method, which is called with each matching `WebhookAlert`. Default: all kinds. */
export function OnWebhookAlert(...kinds: WebhookAlertKind[]): MethodDecorator {
  for (const kind of kinds) {
    if (ALERT_KINDS.includes(kind)) continue;
    throw createInvalidInputError(
      `@OnWebhookAlert: ${quoteText(String(kind))} is not known. Use one of ${ALERT_KINDS.join(', ')}.`,
    );
  }
  return createHandlerDecorator('OnWebhookAlert', kinds);
}
