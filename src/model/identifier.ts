import { createInvalidInputError } from './errors.js';

const MAX_IDENTIFIER_LENGTH = 255;
// A lone surrogate is stored as U+FFFD, which would make two different ids one.
const IDENTIFIER = new RegExp(String.raw`^[^\p{Cc}\p{Cs}]{1,${MAX_IDENTIFIER_LENGTH}}$`, 'u');

export const IDENTIFIER_RULE = `must be a string of 1 to ${MAX_IDENTIFIER_LENGTH} characters, with no control characters`;

/** Whether `value` is valid as an id, event type or idempotency key. */
export function isIdentifier(value: unknown): value is string {
  return typeof value === 'string' && IDENTIFIER.test(value);
}

export function validateIdentifier(value: unknown, subject: string): string {
  if (!isIdentifier(value)) throw createInvalidInputError(`${subject} ${IDENTIFIER_RULE}.`);
  return value;
}

/** Converts a numeric job id, as many job queues use, to a string. */
export function normalizeJobId(value: unknown): unknown {
  return Number.isSafeInteger(value) || typeof value === 'bigint' ? String(value) : value;
}

/** Trims spaces. A value with a line break is returned unchanged, so that validation rejects it. */
export function trimSpaces(value: unknown): unknown {
  return isIdentifier(value) ? value.trim() : value;
}
