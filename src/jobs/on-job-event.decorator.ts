import { parsePatterns } from '../model/event/event-patterns.js';
import { createHandlerDecorator } from './handler.explorer.js';

/**
 * Decorates a provider's method, which is called with `(event, tenant)` for each matching job event that this process
 * emits, after the event is stored. `types` accepts patterns such as `job.*`. Default: all types.
 */
export function OnJobEvent(...types: string[]): MethodDecorator {
  return createHandlerDecorator('OnJobEvent', parsePatterns(types.flat(), '@OnJobEvent'));
}
