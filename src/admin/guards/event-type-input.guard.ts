import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { validateField } from '../../model/errors.js';
import { MAX_PATTERNS } from '../../model/event/event-patterns.js';
import { isIdentifier } from '../../model/identifier.js';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { getHttpRequest } from '../../tenancy/auth-context.js';
import { getField } from '../../tenancy/http-request.js';

/** Rejects a mistyped event type in a subscription or filter, which would otherwise be accepted and match nothing. */
@Injectable()
export class EventTypeInputGuard implements CanActivate {
  constructor(private readonly options: ResolvedWebhookOptions) {}

  canActivate(context: ExecutionContext): boolean {
    const { query, body } = getHttpRequest(context);
    const events = getField(body, 'events');
    // The services report values of the wrong type or size.
    if (Array.isArray(events) && events.length <= MAX_PATTERNS)
      for (const pattern of events) this.checkPattern(pattern, 'events');
    for (const filter of [query, body, getField(body, 'filter')])
      this.checkPattern(getField(filter, 'eventType'), 'eventType');
    return true;
  }

  private checkPattern(value: unknown, field: 'events' | 'eventType'): void {
    const pattern = typeof value === 'string' ? value.trim() : value;
    if (isIdentifier(pattern))
      validateField(field, field, () => this.options.eventTypes.assertNotMistyped(pattern, field));
  }
}
