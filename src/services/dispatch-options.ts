import type { WaitUntil } from '../engine/delivery-engine.js';
import { createProgrammingError } from '../model/errors.js';
import { assertKnownFields, normalizeKeyword } from '../model/validation.js';

/** How long `dispatch` and `deliver` wait. */
export interface DispatchOptions {
  /** `'settled'` also waits for the retries. Default: `'first-attempt'`. */
  until?: WaitUntil | undefined;
  /** `null` sends the event outside the current transaction, inside which the call is otherwise `invalid_input`. */
  transaction?: null | undefined;
}

export function parseWaitUntil(options: DispatchOptions, subject: string): WaitUntil {
  const until = normalizeKeyword(
    assertKnownFields(options, ['until', 'transaction'], subject).until ?? 'first-attempt',
    subject,
  );
  if (until === 'first-attempt' || until === 'settled') return until;
  throw createProgrammingError(`${subject}: until must be 'first-attempt' or 'settled'.`);
}
