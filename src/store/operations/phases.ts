import { raw } from 'sql-template-tag';

// Pull deliveries have their own phases in place of `new` and `ready`, so that the workers' polls never read them.

export type NewPhase = 'new' | 'pull_new';
export type ReadyPhase = 'ready' | 'pull_ready';

/** The phases of a pending delivery that is neither claimed nor scheduled, as an SQL list. */
export const QUEUED_PHASES = raw(`'new', 'pull_new', 'blocked', 'ready', 'pull_ready', 'held', 'waiting'`);

/** SQL expressions for the `new` and `ready` phases of the delivery row in scope. */
export const NEW_PHASE = raw(`case when is_pull is null then 'new' else 'pull_new' end`);
export const READY_PHASE = raw(`case when is_pull is null then 'ready' else 'pull_ready' end`);

export function toPullPhase<Phase extends string>(phase: Phase): Phase | NewPhase | ReadyPhase {
  return phase === 'new' ? 'pull_new' : phase === 'ready' ? 'pull_ready' : phase;
}
