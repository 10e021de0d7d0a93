import { LRUCache } from 'lru-cache';
import type { Responsiveness } from '../../model/delivery/responsiveness.js';
import type { TransportError } from '../../model/delivery/transport-result.js';

const MAX_MONITORED_ENDPOINTS = 50_000;
/** An attempt that takes longer than this makes its endpoint `slow`. */
const SLOW_THRESHOLD_MS = 1000;
const MIN_RESPONSE_WINDOW_MS = 50;
/** After this many consecutive connection, DNS or TLS failures, an endpoint's attempts are rate-limited. */
const UNREACHABLE_FAILURE_COUNT = 100;
const UNREACHABLE_INTERVAL_MS = 250;
const UNREACHABLE_ATTEMPTS_PER_INTERVAL = 8;
/** The time constant with which `recentSuccessCount` decays. A queue prefetches about this much work. */
const SUCCESS_WINDOW_MS = 200;
const MAX_PREFETCH_COUNT = 512;

/** Identifies the delivery queue of one registration. */
export interface QueueId {
  readonly key: number;
  readonly tenantId: string;
  /** As last stored by any process, or `null` before the first attempt. */
  readonly responsiveness: Responsiveness | null;
}

/** How one request ended. `failure` is `undefined` if a response arrived. */
export interface AttemptObservation {
  readonly durationMs: number;
  readonly failure: TransportError['failure'] | undefined;
}

interface EndpointState {
  responsiveness: Responsiveness;
  /** A `performance.now()` value. Without another response by then, the endpoint may have begun to hang. */
  nextResponseExpectedBy: number;
  consecutiveFailureCount: number;
  intervalEndsAt: number;
  attemptsInInterval: number;
  recentSuccessCount: number;
  lastSuccessAt: number;
}

/** Remembers how each endpoint's latest attempts in this process ended. */
export class EndpointMonitor {
  private readonly states = new LRUCache<number, EndpointState>({
    maxSize: MAX_MONITORED_ENDPOINTS,
    sizeCalculation: () => 1,
  });

  getResponsiveness(queue: QueueId): Responsiveness | null {
    return this.states.peek(queue.key)?.responsiveness ?? queue.responsiveness;
  }

  /** Whether the endpoint's latest response is recent, relative to how long that response took. */
  isResponding({ key }: QueueId): boolean {
    return performance.now() < (this.states.peek(key)?.nextResponseExpectedBy ?? 0);
  }

  /**
   * Counts one attempt against the rate limit of an unreachable endpoint, and returns false if that limit is reached.
   * Its attempts fail within microseconds, so without the limit a backlog would use a whole core.
   */
  tryStartAttempt({ key }: QueueId): boolean {
    const state = this.states.peek(key);
    if (!state || state.consecutiveFailureCount < UNREACHABLE_FAILURE_COUNT) return true;
    const now = performance.now();
    if (now >= state.intervalEndsAt) {
      state.intervalEndsAt = now + UNREACHABLE_INTERVAL_MS;
      state.attemptsInInterval = 0;
    }
    return ++state.attemptsInInterval <= UNREACHABLE_ATTEMPTS_PER_INTERVAL;
  }

  /** Returns how many deliveries may be claimed ahead of a slot: about as many as succeeded in the last window. */
  getPrefetchLimit({ key }: QueueId): number {
    const state = this.states.peek(key);
    return state ? Math.min(Math.floor(getRecentSuccessCount(state)), MAX_PREFETCH_COUNT) : 0;
  }

  /** Call it after `recordAttempt`. A slow response is ignored, because a delivery prefetched behind it would expire. */
  recordSuccess({ key }: QueueId, durationMs: number): void {
    const state = this.states.peek(key);
    if (!state || durationMs > 1.5 * SUCCESS_WINDOW_MS) return;
    state.recentSuccessCount = getRecentSuccessCount(state) + 1;
    state.lastSuccessAt = performance.now();
  }

  resetRateLimits(): void {
    for (const state of this.states.values()) state.intervalEndsAt = 0;
  }

  /** Returns the endpoint's new responsiveness. */
  recordAttempt({ key }: QueueId, { durationMs, failure }: AttemptObservation): Responsiveness {
    const responsiveness =
      failure === 'timeout' ? 'timed_out' : durationMs > SLOW_THRESHOLD_MS ? 'slow' : 'fast';
    let state = this.states.get(key);
    if (!state) {
      state = {
        responsiveness,
        nextResponseExpectedBy: 0,
        consecutiveFailureCount: 0,
        intervalEndsAt: 0,
        attemptsInInterval: 0,
        recentSuccessCount: 0,
        lastSuccessAt: 0,
      };
      this.states.set(key, state);
    }
    state.responsiveness = responsiveness;
    if (failure === undefined) {
      state.nextResponseExpectedBy = performance.now() + Math.max(2 * durationMs, MIN_RESPONSE_WINDOW_MS);
      state.consecutiveFailureCount = 0;
    } else if (failure !== 'egress_refused') {
      state.consecutiveFailureCount += 1;
    }
    return responsiveness;
  }
}

function getRecentSuccessCount({ recentSuccessCount, lastSuccessAt }: EndpointState): number {
  return recentSuccessCount * Math.exp((lastSuccessAt - performance.now()) / SUCCESS_WINDOW_MS);
}
