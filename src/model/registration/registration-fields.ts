import { toRetryPolicy, type WebhookRetryPolicy } from '../delivery/retry-policy.js';
import { createInvalidInputError, quoteText } from '../errors.js';
import type { EventFilter } from '../filter/event-filter.js';
import { isIdentifier } from '../identifier.js';
import { isRecord, parseDto } from '../validation.js';
import { resolveAuthentication, type Authentication } from './authentication.js';
import { resolveTarget, type Target } from './credentials.js';
import { expandHeaderChanges } from './header-changes.js';
import { assertNoPushFields, assertSameMode } from './mode-validation.js';
import type { RegistrationMode } from './pull-mode.js';
import { RegistrationDto, RegistrationUpdateDto, type RegistrationChangesDto } from './registration.dto.js';

/** A registration's validated, normalized fields. */
export interface RegistrationFields extends Target, Authentication {
  readonly id: string;
  readonly tenantId: string;
  readonly mode: RegistrationMode;
  readonly active: boolean;
  readonly secret: string;
  readonly events: readonly string[];
  readonly filter?: EventFilter | undefined;
  readonly ordered: boolean;
  /** `undefined` until the registration is stored, if it names no format. */
  readonly format?: string | undefined;
  /** Set if the stored registration's format signs with `ed25519`. */
  readonly publicKey?: string | undefined;
  /** The `paused` input of `register`. It is not stored in this form. */
  readonly paused?: boolean | undefined;
  readonly description?: string | undefined;
  readonly metadata?: Readonly<Record<string, unknown>> | undefined;
  readonly retryPolicy?: WebhookRetryPolicy | undefined;
  readonly timeoutMs?: number | undefined;
  readonly rateLimitPerSecond?: number | undefined;
}

/** Returns the subject for an error message about this registration. */
export function describeRegistration(id: unknown): string {
  return isIdentifier(id) ? `Registration ${quoteText(id)}` : 'The registration';
}

export function parseRegistration(
  init: unknown,
  subject = describeRegistration(isRecord(init) && init.id),
): RegistrationFields {
  const dto = parseDto(RegistrationDto, init, subject);
  const { id, tenantId, active, mode = 'push', url = '', secret } = dto;
  if (mode === 'push' && !url) throw createInvalidInputError(`${subject}: url is missing.`);
  if (!secret) throw createInvalidInputError(`${subject}: secret is missing.`);
  const fields = mergeChanges(
    { id, tenantId, mode, active, url, secret, events: [], headers: {}, ordered: false },
    dto,
    subject,
  );
  return { ...fields, paused: dto.paused };
}

export function applyChanges(current: RegistrationFields, changes: unknown): RegistrationFields {
  const subject = describeRegistration(current.id);
  const dto = parseDto(RegistrationUpdateDto, changes, subject);
  return mergeChanges(...expandHeaderChanges(current, dto, subject), subject);
}

function mergeChanges(
  current: RegistrationFields,
  changes: RegistrationChangesDto,
  subject: string,
): RegistrationFields {
  const mergeValue = <Value>(
    newValue: Value | null | undefined,
    oldValue: Value | undefined,
  ): Value | undefined => (newValue === undefined ? oldValue : (newValue ?? undefined));
  const { mode } = current;
  assertSameMode(mode, changes.mode ?? mode, subject);
  if (mode === 'pull') assertNoPushFields(changes, subject);
  const target =
    mode === 'pull'
      ? { url: '', headers: mergeValue(changes.headers, current.headers) ?? {} }
      : resolveTarget(current, changes, subject);
  return {
    id: current.id,
    tenantId: current.tenantId,
    mode,
    active: current.active,
    ...target,
    ...resolveAuthentication(current, target, changes, subject),
    secret: changes.secret ?? current.secret,
    events: mergeValue(changes.events, current.events) ?? [],
    filter: mergeValue(changes.filter, current.filter),
    format: mergeValue(changes.format, current.format),
    ordered: mergeValue(changes.ordered, current.ordered) ?? false,
    description: mergeValue(changes.description, current.description),
    metadata: mergeValue(changes.metadata, current.metadata),
    retryPolicy: mergeValue(changes.retryPolicy && toRetryPolicy(changes.retryPolicy), current.retryPolicy),
    timeoutMs: mergeValue(changes.timeoutMs, current.timeoutMs),
    rateLimitPerSecond: mergeValue(changes.rateLimitPerSecond, current.rateLimitPerSecond),
  };
}
