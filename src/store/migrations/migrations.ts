import type { Database } from '../database.js';
import { createFormat1 } from './format-1.js';
import { upgradeToFormat2 } from './format-2.js';

export interface Migration {
  /** The oldest format whose code can still use a store after this migration. */
  readonly usableFrom: number;
  statements(db: Pick<Database, 'tables' | 'dialect'>): string[];
}

/** Format version `n` is the result of the first `n` migrations. Times are Unix milliseconds and flags are 0 or 1. */
export const MIGRATIONS: readonly Migration[] = [
  { usableFrom: 1, statements: createFormat1 },
  { usableFrom: 2, statements: upgradeToFormat2 },
];
