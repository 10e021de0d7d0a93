import type { DeadReason } from './delivery.js';
import { parseRetryAfterMs } from './retry-after.js';
import type { WebhookRetryPolicy } from './retry-policy.js';
import type { TransportResult } from './transport-result.js';

/** The meaning of a transport result, regardless of how many attempts remain. */
export type ResponseClass = 'succeeded' | 'retryable' | 'rejected' | 'egress_refused' | 'format_error';

export type Outcome =
  | { readonly state: 'succeeded' | 'cancelled' }
  | { readonly state: 'pending'; readonly delayMs: number }
  | { readonly state: 'dead'; readonly reason: DeadReason };

export function classifyResponse(
  result: TransportResult,
  retryStatuses: readonly number[] = [],
): ResponseClass {
  if ('failure' in result)
    return result.failure === 'egress_refused' || result.failure === 'format_error'
      ? result.failure
      : 'retryable';
  if (result.status >= 200 && result.status < 300) return 'succeeded';
  const isClientError = result.status >= 400 && result.status < 500;
  return isClientError && result.status !== 429 && !retryStatuses.includes(result.status)
    ? 'rejected'
    : 'retryable';
}

/** Decides the delivery's state after attempt number `attempt`. `random` is from 0 to 1. */
export function decideOutcome(
  result: TransportResult,
  attempt: number,
  policy: WebhookRetryPolicy,
  now: number,
  random: number,
): Outcome {
  const responseClass = classifyResponse(result, policy.retryStatuses);
  if (responseClass === 'succeeded') return { state: 'succeeded' };
  if (responseClass !== 'retryable') return { state: 'dead', reason: responseClass };
  if (!policy.shouldRetry(attempt)) return { state: 'dead', reason: 'exhausted' };
  const backoffMs = policy.delayForAttempt(attempt) * (1 - policy.jitter * random);
  const retryAfterMs = 'failure' in result ? 0 : parseRetryAfterMs(result.retryAfter, now);
  return {
    state: 'pending',
    delayMs: Math.ceil(Math.min(Math.max(backoffMs, retryAfterMs), policy.maxDelayMs)),
  };
}
