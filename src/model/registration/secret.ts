import { randomBytes } from 'node:crypto';
import { decodeStandardKey, MIN_KEY_BYTES, STANDARD_SECRET_PREFIX } from '../../signing/schemes/standard.js';
import { createInvalidInputError } from '../errors.js';
import { Field } from '../field.decorator.js';
import { combineDecorators, IsOptionalNonNull, ValidateWith } from '../validation.js';

const MAX_SECRET_LENGTH = 4096;
const BASE64 = /^(?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{2}(?:==)?|[A-Za-z\d+/]{3}=?)?$/;
const INVISIBLE_CHARACTER = /^\s|\s$|[\p{Cc}\p{Cf}]/u;

export function generateSecret(): string {
  return STANDARD_SECRET_PREFIX + randomBytes(32).toString('base64');
}

/** An optional secret that `parseSecret` accepts. */
export function IsSecret(): PropertyDecorator {
  return combineDecorators(
    IsOptionalNonNull(),
    ValidateWith(Boolean, 'cannot be null', { type: 'string', format: 'password' }),
    Field({ transform: parseSecret }),
  );
}

/**
 * Validates a new or already stored secret; `validateNewSecret` adds the rules for new ones. It never trims a secret,
 * because receivers use it exactly as it was typed.
 */
export function parseSecret(value: unknown, subject: string): string {
  if (
    typeof value !== 'string' ||
    value.length > MAX_SECRET_LENGTH ||
    value.trim() === '' ||
    !value.isWellFormed()
  )
    throw createInvalidInputError(
      `${subject} must be a string of 1 to ${MAX_SECRET_LENGTH} characters that is not blank.`,
    );
  if (value.trimStart().startsWith(STANDARD_SECRET_PREFIX)) assertNoInvisibleCharacters(value, subject);
  return value;
}

/** The stricter rule for a secret that is not stored yet. It rejects forms that make a receiver's verification fail. */
export function validateNewSecret(secret: string, subject: string): void {
  assertNoInvisibleCharacters(secret, subject);
}

/** The rule of the `standard` scheme, which decodes a `whsec_` secret. */
export function validateStandardSecret(secret: string, subject: string): void {
  if (!secret.startsWith(STANDARD_SECRET_PREFIX)) return;
  if (
    BASE64.test(secret.slice(STANDARD_SECRET_PREFIX.length)) &&
    decodeStandardKey(secret).length >= MIN_KEY_BYTES
  )
    return;
  throw createInvalidInputError(
    `${subject} starts with whsec_, so the rest must be base64 of ${MIN_KEY_BYTES} bytes or more. Generate it with: openssl rand -base64 32`,
  );
}

/** Like `validateStandardSecret`, for a secret that the `standard` scheme has not used yet. It also requires padding. */
export function validateNewStandardSecret(secret: string, subject: string): void {
  validateStandardSecret(secret, subject);
  if (!secret.startsWith(STANDARD_SECRET_PREFIX) || (secret.length - STANDARD_SECRET_PREFIX.length) % 4 === 0)
    return;
  throw createInvalidInputError(
    `${subject} starts with whsec_, but its base64 lacks the "=" padding that Standard Webhooks libraries require. Add the padding.`,
  );
}

function assertNoInvisibleCharacters(secret: string, subject: string): void {
  if (!INVISIBLE_CHARACTER.test(secret)) return;
  throw createInvalidInputError(
    `${subject} has a space or line break around it, or contains an invisible character. Remove it.`,
  );
}
