// A claim may be this late and still use the tokens that it missed. The interval between tokens is longer by the
// same proportion, so that no one-second window contains more requests than the limit.
const BURST_TOLERANCE_MS = 50;
// The receiver counts arrivals, and a request that must connect first takes longer to arrive than later requests.
const NETWORK_JITTER_MS = 50;
// After a second without requests, the interval that follows the first request is longer by at most this, because
// that request may need a DNS lookup and a handshake.
const MAX_WARM_UP_MS = 200;

/**
 * The generic cell rate algorithm. Its only state is `theoreticalArrivalTime`, which is stored with the
 * registration, so that all processes share one limit.
 */
export class RateLimit {
  private readonly intervalMs: number;
  private readonly warmUpMs: number;
  private readonly isIdle: boolean;
  private arrivalTime: number;

  constructor(
    perSecond: number,
    theoreticalArrivalTime: number,
    private readonly now: number,
  ) {
    this.intervalMs = (1000 + BURST_TOLERANCE_MS + NETWORK_JITTER_MS) / perSecond;
    this.warmUpMs = Math.min(this.intervalMs, MAX_WARM_UP_MS);
    this.isIdle = now - theoreticalArrivalTime > 1000;
    // The upper bound discards a delay that was computed under a lower limit, so a raised limit applies immediately.
    const maxArrivalTime = now + BURST_TOLERANCE_MS + this.intervalMs + this.warmUpMs;
    this.arrivalTime = this.isIdle
      ? theoreticalArrivalTime
      : Math.min(Math.max(theoreticalArrivalTime, now), maxArrivalTime);
  }

  get available(): number {
    // An idle queue has no missed tokens to use.
    if (this.isIdle) return 1;
    return Math.max(Math.floor((this.now - this.arrivalTime + BURST_TOLERANCE_MS) / this.intervalMs) + 1, 0);
  }

  get theoreticalArrivalTime(): number {
    return this.arrivalTime;
  }

  /** The milliseconds until the next request may start. */
  get waitMs(): number {
    return Math.max(Math.ceil(this.arrivalTime - this.now - BURST_TOLERANCE_MS), 0);
  }

  consume(requests: number): void {
    if (this.isIdle && requests > 0) this.arrivalTime = this.now + BURST_TOLERANCE_MS + this.warmUpMs;
    this.arrivalTime += requests * this.intervalMs;
  }
}
