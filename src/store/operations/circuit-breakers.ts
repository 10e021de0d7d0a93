import sql, { empty } from 'sql-template-tag';
import { getNextBreakerState, type BreakerState } from '../../model/delivery/circuit-breaker.js';
import type { ResponseClass } from '../../model/delivery/outcome.js';
import type { PauseReason } from '../../model/registration/registration.js';
import type { CircuitBreakerOptions } from '../../model/resolved-options.js';
import type { Database } from '../database.js';
import type { BreakerChange } from '../types.js';

/** What the circuit breaker needs to know about one attempt. */
interface CountedAttempt {
  /** The delivery's id. */
  readonly id: string;
  readonly number: number;
  /** Attempts since the delivery was last queued, this one included. */
  readonly attempts: number;
  readonly registrationKey: number;
  readonly responseClass: ResponseClass;
  readonly status: number | null;
}

interface BreakerRow {
  key: number;
  failures: number;
  pauseReason: PauseReason | null;
  newestSucceededId: string | null;
  /** The attempt that last changed `pause_reason`, as `formatAttemptKey` writes it. */
  breakerChangedBy: string | null;
}

function formatAttemptKey({ id, number }: CountedAttempt): string {
  return `${id} ${number}`;
}

function readBreakers(db: Database, keys: readonly number[], lock = empty): Promise<BreakerRow[]> {
  return db.query(sql`
    select key, failures, pause_reason, newest_succeeded_id, breaker_changed_by from ${db.tables.registrations}
    where key ${db.dialect.oneOf(keys, 'integer')} order by key ${lock}`);
}

/** Takes the same lock, in the same order, as `lockRegistrations`. */
export function lockBreakers(tx: Database, keys: readonly number[]): Promise<BreakerRow[]> {
  return readBreakers(tx, keys, tx.dialect.lock('no key update'));
}

/** Applies the attempts, in order, to the locked rows. An `undefined` entry only keeps the indexes aligned. */
export async function updateBreakers(
  tx: Database,
  lockedRows: readonly BreakerRow[],
  attempts: readonly (CountedAttempt | undefined)[],
  options: CircuitBreakerOptions | undefined,
): Promise<BreakerChange[]> {
  const rows = new Map(lockedRows.map((row) => [row.key, row]));
  const changedRows = new Set<BreakerRow>();
  const changes: BreakerChange[] = [];
  for (const [index, attempt] of attempts.entries()) {
    const row = attempt && rows.get(attempt.registrationKey);
    if (!row) continue;
    // Delivery ids sort by creation time.
    const hasNewerSuccess = attempt.id < (row.newestSucceededId ?? '');
    // The endpoint accepts newer deliveries, so this retry probably fails because of its payload.
    if (hasNewerSuccess && attempt.responseClass === 'retryable' && attempt.attempts > 1) continue;
    if (!hasNewerSuccess && attempt.responseClass === 'succeeded') row.newestSucceededId = attempt.id;
    const before: BreakerState = { failures: row.failures, pauseReason: row.pauseReason };
    const after = getNextBreakerState(
      before,
      attempt.responseClass,
      attempt.status,
      options?.failures ?? Infinity,
    );
    if (after.pauseReason !== before.pauseReason) {
      changes.push({ index, pauseReason: after.pauseReason });
      row.breakerChangedBy = formatAttemptKey(attempt);
    }
    row.failures = after.failures;
    row.pauseReason = after.pauseReason;
    if (options || after.failures !== before.failures || after.pauseReason !== before.pauseReason)
      changedRows.add(row);
  }
  if (changedRows.size > 0) await saveBreakers(tx, [...changedRows], options?.probeMs);
  return changes;
}

async function saveBreakers(
  tx: Database,
  rows: readonly BreakerRow[],
  probeMs: number | undefined,
): Promise<void> {
  const values = tx.dialect.rows(rows, {
    row_key: ['integer', (row) => row.key],
    new_failures: ['integer', (row) => row.failures],
    new_reason: ['text', (row) => row.pauseReason],
    succeeded_id: ['text', (row) => row.newestSucceededId],
    changed_by: ['text', (row) => row.breakerChangedBy],
    check_in_ms: [
      'bigint',
      (row) => (row.pauseReason === null ? 0 : row.pauseReason === 'failing' ? probeMs : null),
    ],
  });
  await tx.query(sql`
    update ${tx.tables.registrations} set failures = new_failures, pause_reason = new_reason,
      newest_succeeded_id = succeeded_id, breaker_changed_by = changed_by,
      next_check_at = case when pause_reason is distinct from new_reason then ${tx.dialect.now} + check_in_ms else next_check_at end
    from ${values} b where key = row_key`);
}

/** Returns the changes that an earlier write of these attempts made. */
export async function findBreakerChanges(
  db: Database,
  attempts: readonly (CountedAttempt | undefined)[],
): Promise<BreakerChange[]> {
  const rows = await readBreakers(
    db,
    attempts.flatMap((attempt) => attempt?.registrationKey ?? []),
  );
  const rowsByAttempt = new Map(rows.map((row) => [row.breakerChangedBy, row]));
  return attempts.flatMap((attempt, index) => {
    const row = attempt && rowsByAttempt.get(formatAttemptKey(attempt));
    return row ? { index, pauseReason: row.pauseReason } : [];
  });
}
