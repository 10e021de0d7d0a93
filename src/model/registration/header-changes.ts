import { createInvalidInputError } from '../errors.js';
import { resolveTarget, type Target } from './credentials.js';
import { omitHeaders, parseHeaders } from './custom-headers.js';
import type { RegistrationChanges } from './registration.dto.js';

/**
 * Rewrites `changes.headerChanges` as a change of `headers`. Returns `current` without the named headers, and the
 * changes to apply to it. It throws if a header that is not named would move to another origin.
 */
export function expandHeaderChanges<Current extends Target, Changes extends RegistrationChanges>(
  current: Current,
  changes: Changes,
  subject: string,
): [Current, Changes] {
  const { headerChanges } = changes;
  if (!headerChanges) return [current, changes];
  if (changes.headers !== undefined)
    throw createInvalidInputError(`${subject} has both headers and headerChanges. Keep one.`);
  const names = Object.keys(headerChanges);
  const remaining = { ...current, headers: omitHeaders(current.headers, names) };
  const keptHeaders = omitHeaders(resolveTarget(remaining, changes, subject).headers, names);
  const newHeaders = Object.fromEntries(Object.entries(headerChanges).filter(([, text]) => text !== null));
  const headers = parseHeaders({ ...keptHeaders, ...newHeaders }, `${subject}: headers`);
  return [remaining, { ...changes, headers }];
}
