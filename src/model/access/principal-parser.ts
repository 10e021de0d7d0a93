import { createInvalidInputError } from '../errors.js';
import { validateIdentifier } from '../identifier.js';
import type { WebhookPrincipal } from './principal.js';

const MAX_ACTOR_LENGTH = 255;

/** Reads only `role`, `tenantId` and `actor`, because an application may pass its whole user object. */
export function parsePrincipal(value: unknown): WebhookPrincipal {
  const { role, tenantId, actor } = (value ?? {}) as Record<string, unknown>;
  if (role === 'viewer' || role === 'manager')
    return {
      role,
      tenantId: validateIdentifier(tenantId, `The tenantId of a ${role}`),
      actor: sanitizeActor(actor),
    };
  // Roles are case-sensitive, so that a tenant's own role named "Operator" does not grant operator access.
  if (role !== 'operator')
    throw createInvalidInputError("A principal's role must be viewer, manager or operator.");
  if (tenantId === undefined || tenantId === null) return { role, actor: sanitizeActor(actor) };
  throw createInvalidInputError(
    "An operator must not have a tenantId, because that role can access every tenant. Map a tenant's users to viewer or manager.",
  );
}

/** An unusual user name is sanitized instead of rejected, because it is only a label in the audit log. */
export function sanitizeActor(actor: unknown): string | undefined {
  if (actor === undefined || actor === null) return undefined;
  if (typeof actor !== 'string' && typeof actor !== 'number' && typeof actor !== 'bigint')
    throw createInvalidInputError(
      "A principal's actor must be a string, such as a user's id or email address.",
    );
  return String(actor)
    .slice(0, MAX_ACTOR_LENGTH)
    .replaceAll(/[\p{Cc}\p{Cs}]/gu, '\uFFFD');
}
