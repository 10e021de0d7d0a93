export const WAIT_REASONS = ['deliver_at', 'pause', 'earlier_delivery', 'retry', 'rate_limit'] as const;
/** What a pending delivery waits for. If several apply, it is the first of `WAIT_REASONS`. */
export type WaitReason = (typeof WAIT_REASONS)[number];

export interface WaitState {
  readonly state: string;
  readonly phase: string | null;
  /** Attempts since the delivery was last queued. */
  readonly attempts: number;
  /** What limits the delivery's registration, if anything does. */
  readonly queueLimit: 'pause' | 'rate_limit' | null;
}

/** Returns `null` for a delivery that is finished, is being sent, or waits only for a free worker. */
export function getWaitReason({ state, phase, attempts, queueLimit }: WaitState): WaitReason | null {
  if (state !== 'pending' || phase === 'claimed') return null;
  if (phase === 'scheduled') return 'deliver_at';
  if (queueLimit === 'pause') return 'pause';
  if (phase === 'blocked') return 'earlier_delivery';
  return phase === 'waiting' && attempts > 0 ? 'retry' : queueLimit;
}
