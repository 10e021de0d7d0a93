import { createInvalidInputError, setFieldProblem } from '../errors.js';
import type { RegistrationMode } from './pull-mode.js';

const PUSH_ONLY_FIELDS = ['url', 'auth', 'tls'] as const;

export function assertNoPushFields(
  changes: Partial<Record<(typeof PUSH_ONLY_FIELDS)[number], unknown>>,
  subject: string,
): void {
  const field = PUSH_ONLY_FIELDS.find((name) => changes[name]);
  if (field)
    throwFieldError(subject, field, " does not apply to mode 'pull', which sends no request. Remove it.");
}

/** Pending deliveries are queued for one mode, and stored header values must not become readable by a consumer. */
export function assertSameMode(stored: RegistrationMode, requested: RegistrationMode, subject: string): void {
  if (requested === stored) return;
  throwFieldError(
    subject,
    'mode',
    ` cannot change from '${stored}' to '${requested}'. Create a registration with another id.`,
  );
}

function throwFieldError(subject: string, field: string, predicate: string): never {
  throw setFieldProblem(createInvalidInputError(`${subject}: ${field}${predicate}`), field, predicate);
}
