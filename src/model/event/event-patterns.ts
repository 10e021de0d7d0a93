import { createInvalidInputError, quoteText } from '../errors.js';
import { validateIdentifier } from '../identifier.js';

export const MAX_PATTERNS = 1000;

/** Validates a list of exact types and prefixes that end in `*`. */
export function parsePatterns(value: unknown, subject: string): readonly string[] {
  if (!Array.isArray(value) || value.length > MAX_PATTERNS) {
    throw createInvalidInputError(
      `${subject} must be an array of at most ${MAX_PATTERNS} event types, like ["job.*"].`,
    );
  }
  const patterns = Array.from(value, (entry: unknown) =>
    validatePattern(
      validateIdentifier(typeof entry === 'string' ? entry.trim() : entry, `${subject}: each entry`),
      subject,
    ),
  );
  return Object.freeze([...new Set(patterns)]);
}

/** Returns `pattern` if it is an exact type or a prefix that ends in `*`. */
export function validatePattern(pattern: string, subject: string): string {
  if (!pattern.slice(0, -1).includes('*')) return pattern;
  throw createInvalidInputError(
    `${subject}: ${quoteText(pattern)} has a * before its end. Use an exact type or a prefix, like job.*.`,
  );
}

export function matchesPattern(pattern: string, type: string): boolean {
  return pattern.endsWith('*') ? type.startsWith(pattern.slice(0, -1)) : pattern === type;
}

/** An empty list matches every type. */
export function matchesAnyPattern(patterns: readonly string[], type: string): boolean {
  return patterns.length === 0 || patterns.some((pattern) => matchesPattern(pattern, type));
}
