import type { PauseReason } from '../registration/registration.js';
import type { ResponseClass } from './outcome.js';

export interface BreakerState {
  /** The number of consecutive retryable failures. */
  readonly failures: number;
  readonly pauseReason: PauseReason | null;
}

/** Returns the circuit breaker's state after one more attempt. It opens at `threshold` consecutive failures. */
export function getNextBreakerState(
  state: BreakerState,
  responseClass: ResponseClass,
  httpStatus: number | null,
  threshold: number,
): BreakerState {
  if (responseClass === 'format_error') return state;
  const { pauseReason } = state;
  if (responseClass === 'succeeded')
    return { failures: 0, pauseReason: pauseReason === 'failing' ? null : pauseReason };
  if (httpStatus === 410) return { failures: 0, pauseReason: pauseReason === 'manual' ? 'manual' : 'gone' };
  if (responseClass !== 'retryable') return { failures: 0, pauseReason };
  const failures = Math.min(state.failures + 1, threshold);
  return { failures, pauseReason: pauseReason ?? (failures === threshold ? 'failing' : null) };
}
