import sql, { raw, type Sql } from 'sql-template-tag';
import type { DeliveryState } from '../../model/delivery/delivery.js';
import type { CircuitBreakerOptions } from '../../model/resolved-options.js';
import type { BatchSteps, Database } from '../database.js';
import type { AttemptResult, ClaimReference, CompletionResult } from '../types.js';
import { cancelPendingDeliveries } from './cancel.js';
import { findBreakerChanges, lockBreakers, updateBreakers } from './circuit-breakers.js';
import { promoteHeads } from './ordering.js';
import { READY_PHASE } from './phases.js';
import { readRegistrationStates } from './registrations.js';

/** The states in which a delivery can have a claim. */
type ClaimedState = 'pending' | 'cancelled';

/** Without `mayBeStored`, the caller never repeats a write, so a result that another call has stored is reported as lost. */
export async function completeAttempts(
  db: Database,
  batch: AttemptResult[],
  breaker: CircuitBreakerOptions | undefined,
  mayBeStored = true,
): Promise<CompletionResult> {
  const completion = await recordResults(db, batch, breaker, 'pending');
  if (mayBeStored) await recoverCommittedResults(db, batch, completion);
  await recordResultsOfCancelledDeliveries(db, batch, breaker, completion);
  await cancelStaleRetries(
    db,
    batch.filter((_, index) => completion.states[index] === 'pending'),
  );
  return completion;
}

/**
 * A write can commit and then report an error. Its retry changes no row, so this finds the attempts that the earlier
 * write stored, and reports them as written. The caller then publishes their alerts and counts them.
 */
async function recoverCommittedResults(
  db: Database,
  batch: readonly AttemptResult[],
  completion: CompletionResult,
): Promise<void> {
  const unwritten = batch.filter((_, index) => completion.states[index] === null);
  if (unwritten.length === 0) return;
  const expected = db.dialect.rows(unwritten, {
    delivery_id: ['uuid', ({ id }) => id],
    number: ['integer', ({ number }) => number],
    started_at: ['bigint', ({ startedAt }) => startedAt],
    duration_ms: ['integer', ({ durationMs }) => durationMs],
    expected_status: ['integer', ({ status }) => status],
    claim_token: ['integer', ({ claimToken }) => claimToken],
  });
  const rows = await db.query<{ id: string; claimToken: number; state: DeliveryState }>(sql`
    select d.id, e.claim_token, d.state from ${expected} e
    join ${db.tables.attempts} a using (delivery_id, number, started_at, duration_ms)
    join ${db.tables.deliveries} d on d.id = e.delivery_id
    where a.status is not distinct from e.expected_status`);
  const storedStates = new Map(rows.map(({ id, claimToken, state }) => [`${id} ${claimToken}`, state]));
  const recovered = batch.map((result, index) => {
    const storedState = storedStates.get(`${result.id} ${result.claimToken}`);
    if (!storedState) return undefined;
    completion.states[index] = storedState === 'cancelled' ? storedState : result.state;
    return result;
  });
  if (rows.length > 0) completion.breakerChanges.push(...(await findBreakerChanges(db, recovered)));
}

/** A delivery that was cancelled during its attempt still gets that attempt. It stays cancelled unless the attempt succeeded. */
async function recordResultsOfCancelledDeliveries(
  db: Database,
  batch: readonly AttemptResult[],
  breaker: CircuitBreakerOptions | undefined,
  completion: CompletionResult,
): Promise<void> {
  const indexes = [...batch.keys()].filter((index) => completion.states[index] === null);
  if (indexes.length === 0) return;
  const results = indexes.map((index) => cancelUnlessSucceeded(batch[index]!));
  const { states, breakerChanges } = await recordResults(db, results, breaker, 'cancelled');
  for (const [position, index] of indexes.entries()) completion.states[index] = states[position]!;
  for (const change of breakerChanges)
    completion.breakerChanges.push({ ...change, index: indexes[change.index]! });
}

function cancelUnlessSucceeded(result: AttemptResult): AttemptResult {
  return result.state === 'succeeded' ? result : { ...result, state: 'cancelled' };
}

/**
 * Cancels the retries of registrations that were deactivated while `recordResults` ran. The deactivation skipped
 * those deliveries, because they were still claimed.
 */
async function cancelStaleRetries(db: Database, retries: readonly AttemptResult[]): Promise<void> {
  if (retries.length === 0) return;
  const byKey = Map.groupBy(retries, ({ registrationKey }) => registrationKey);
  for (const { key, generation } of await readRegistrationStates(db, [...byKey.keys()])) {
    if (byKey.get(key)!.some((retry) => retry.generation !== generation))
      await cancelPendingDeliveries(db, key, generation);
  }
}

async function recordResults(
  db: Database,
  batch: AttemptResult[],
  breaker: CircuitBreakerOptions | undefined,
  currentState: ClaimedState,
): Promise<CompletionResult> {
  const resultsToCheck = batch.filter(
    ({ responseClass, probe }) => breaker !== undefined || responseClass !== 'succeeded' || probe,
  );
  const rows =
    resultsToCheck.length === 0
      ? []
      : await readRegistrationStates(
          db,
          resultsToCheck.map(({ registrationKey }) => registrationKey),
        );
  const registrations = new Map(rows.map((row) => [row.key, row]));
  const results = batch.map((result): AttemptResult => {
    const isStaleGeneration = result.generation !== registrations.get(result.registrationKey)?.generation;
    return isStaleGeneration ? cancelUnlessSucceeded(result) : result;
  });
  const affectsBreaker = (result: AttemptResult): boolean => {
    const row = registrations.get(result.registrationKey);
    if (result.generation !== row?.generation) return false;
    if (breaker) return true;
    return result.responseClass === 'succeeded' && (row.failures > 0 || row.pauseReason === 'failing');
  };
  const resultsNeedingLock = results.filter(
    (result) => isFinalOrderedResult(result) || affectsBreaker(result),
  );
  if (resultsNeedingLock.length === 0)
    return { states: await updateDeliveries(db, results, currentState), breakerChanges: [] };

  const steps: BatchSteps<[Awaited<ReturnType<typeof lockBreakers>>, (DeliveryState | null)[], void]> = [
    (tx) =>
      lockBreakers(
        tx,
        resultsNeedingLock.map(({ registrationKey }) => registrationKey),
      ),
    (tx) => updateDeliveries(tx, results, currentState),
    (tx) =>
      promoteHeads(
        tx,
        results
          .filter(isFinalOrderedResult)
          .map(({ registrationKey, orderingKey }) => ({ registrationKey, orderingKey, jobId: null })),
      ),
  ];
  if (!results.some(affectsBreaker)) return { states: (await db.runBatch(steps))[1], breakerChanges: [] };

  return db.transaction(async (tx) => {
    const [locked, states] = await tx.runBatch(steps);
    const breakerAttempts = results.map((result, index) =>
      states[index] && states[index] !== 'cancelled' && (breaker || result.responseClass === 'succeeded')
        ? result
        : undefined,
    );
    return { states, breakerChanges: await updateBreakers(tx, locked, breakerAttempts, breaker) };
  });
}

function isFinalOrderedResult(result: AttemptResult): boolean {
  return result.orderingKey !== null && result.state !== 'pending';
}

/** A process that lost a claim and then claimed the delivery again may have both results in one batch. Only the later one is valid. */
function selectLatestResults(batch: readonly AttemptResult[]): Map<string, AttemptResult> {
  const latest = new Map<string, AttemptResult>();
  for (const result of batch) {
    if (result.claimToken > (latest.get(result.id)?.claimToken ?? -1)) latest.set(result.id, result);
  }
  return latest;
}

async function updateDeliveries(
  db: Database,
  batch: readonly AttemptResult[],
  currentState: ClaimedState,
): Promise<(DeliveryState | null)[]> {
  const { tables, dialect } = db;
  const latest = selectLatestResults(batch);
  const results = [...latest.values()];
  const outcomes = dialect.rows(results, {
    delivery_id: ['uuid', ({ id }) => id],
    held_claim_token: ['integer', ({ claimToken }) => claimToken],
    new_state: ['text', ({ state }) => state],
    new_reason: ['text', ({ reason }) => reason],
    retry_in_ms: ['bigint', ({ state, retryInMs }) => (state === 'pending' ? retryInMs : null)],
    probe: ['integer', ({ probe }) => Number(probe)],
    attempt_count: ['integer', ({ attempts }) => attempts],
    number: ['integer', ({ number }) => number],
    status: ['integer', ({ status }) => status],
    error: ['text', ({ error }) => error],
  });
  const attempts = dialect.rows(results, {
    delivery_id: ['uuid', ({ id }) => id],
    number: ['integer', ({ number }) => number],
    started_at: ['bigint', ({ startedAt }) => startedAt],
    duration_ms: ['integer', ({ durationMs }) => durationMs],
    status: ['integer', ({ status }) => status],
    error: ['text', ({ error }) => error],
    response: ['text', ({ response }) => response],
  });
  const setIfDead = (column: string, value: Sql): Sql =>
    sql`${raw(column)} = case new_state when 'dead' then ${value} else ${raw(column)} end`;
  // A failed probe moves to the end of its queue, so that one failing payload cannot keep an endpoint paused.
  const written = await dialect.chainStatements<{ id: string }>(
    db,
    sql`
      update ${tables.deliveries} set claim_token = claim_token + 1, state = new_state,
        phase = case when new_state <> 'pending' then null when probe = 1 then ${READY_PHASE} else 'waiting' end,
        due_at = ${dialect.now} + retry_in_ms,
        sequence_number = case new_state when 'pending' then sequence_number end,
        head = case new_state when 'pending' then head else 0 end,
        attempts = attempt_count, total_attempt_count = number, last_status = status, last_error = error,
        closed_at = case when new_state in ('succeeded', 'cancelled') then ${dialect.now} end,
        ${setIfDead('failed_at', dialect.now)}, ${setIfDead('reason', sql`new_reason`)}, ${setIfDead('dead_attempts', sql`attempt_count`)},
        ${setIfDead('dead_status', sql`status`)}, ${setIfDead('dead_error', sql`error`)}, ${setIfDead('replayed', sql`0`)}
      from ${outcomes} o where id = delivery_id and claim_token = held_claim_token and state = '${raw(currentState)}' returning id`,
    'id',
    (ids) => sql`
      insert into ${tables.attempts} (delivery_id, number, started_at, duration_ms, status, error, response)
      select * from ${attempts} a where delivery_id ${ids}`,
  );
  const storedResults = new Set(written.map(({ id }) => latest.get(id)));
  return batch.map((result) => (storedResults.has(result) ? result.state : null));
}

/** Returns claims without using an attempt. */
export async function releaseClaims(
  db: Database,
  claims: (ClaimReference & { retryInMs: number })[],
): Promise<void> {
  const rows = db.dialect.rows(claims, {
    delivery_id: ['uuid', ({ id }) => id],
    held_claim_token: ['integer', ({ claimToken }) => claimToken],
    retry_in_ms: ['bigint', ({ retryInMs }) => retryInMs],
  });
  await db.query(sql`
    update ${db.tables.deliveries} set claim_token = claim_token + 1, phase = 'waiting', due_at = ${db.dialect.now} + retry_in_ms
    from ${rows} r where id = delivery_id and claim_token = held_claim_token`);
}
