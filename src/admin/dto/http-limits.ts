import { createInvalidInputError } from '../../model/errors.js';
import { coerceNumber } from '../../model/validation.js';
import { getField } from '../../tenancy/http-request.js';

export const MIN_HTTP_SECRET_LENGTH = 16;
export const MAX_HTTP_ATTEMPTS = 100;
export const MIN_HTTP_RETRY_DELAY_MS = 1000;
export const RETRY_DELAY_FIELDS = ['baseDelayMs', 'maxDelayMs'];

/** Limits that apply to tenants' HTTP requests but not to the application's own code. The services validate everything else. */
export function assertHttpLimits({ secret, retryPolicy }: { secret?: unknown; retryPolicy?: unknown }): void {
  if (typeof secret === 'string' && Array.from(secret.trim()).length < MIN_HTTP_SECRET_LENGTH) {
    throw createInvalidInputError(
      `secret must have ${MIN_HTTP_SECRET_LENGTH} characters or more. Omit it to have one generated.`,
    );
  }
  const maxAttempts = coerceNumber(getField(retryPolicy, 'maxAttempts'));
  if (typeof maxAttempts === 'number' && maxAttempts > MAX_HTTP_ATTEMPTS)
    throw createInvalidInputError(
      `retryPolicy: maxAttempts must be an integer from 1 to ${MAX_HTTP_ATTEMPTS}.`,
    );
  for (const name of RETRY_DELAY_FIELDS) {
    const delayMs = coerceNumber(getField(retryPolicy, name));
    if (typeof delayMs === 'number' && delayMs < MIN_HTTP_RETRY_DELAY_MS)
      throw createInvalidInputError(
        `retryPolicy: ${name} must be at least ${MIN_HTTP_RETRY_DELAY_MS}; received ${delayMs}.`,
      );
  }
}
