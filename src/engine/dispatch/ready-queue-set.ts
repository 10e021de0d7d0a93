import type { QueueId } from './endpoint-monitor.js';

/** A longer delay would hide a change that another process makes, such as a raised rate limit. */
const MAX_DELAY_MS = 1000;
const MIN_BLOCKED_CHECK_INTERVAL_MS = 50;
/** With many blocked queues the interval grows, so that checking them uses little CPU time. */
const BLOCKED_CHECK_INTERVAL_MS_PER_QUEUE = 1 / 50;

export interface ReadyQueue extends QueueId {
  /** When it entered the set, as a `performance.now()` value. */
  readonly readySince: number;
  /** Whether `markReady` was called since its current claim began. That claim may have missed the new delivery. */
  isMarkedAgain: boolean;
  /** Whether its last claim left deliveries in the store. */
  hasMore: boolean;
  delayTimer?: NodeJS.Timeout | undefined;
}

/**
 * The queues that may have deliveries to claim, round-robin by tenant. It is only a hint: polling rebuilds it.
 * A queue is claimable, being claimed, delayed (by a rate limit or a lock), or blocked (it was denied a slot).
 */
export class ReadyQueueSet {
  private readonly queuesByKey = new Map<number, ReadyQueue>();
  private readonly claimableByTenant = new Map<string, Set<ReadyQueue>>();
  /** Separate from `claimableByTenant`, so that a claim does not iterate over queues that were denied a slot. */
  private readonly blockedQueues = new Set<ReadyQueue>();
  private blockedCheckTimer: NodeJS.Timeout | undefined;
  private isBlockedCheckDue = false;

  constructor(private readonly onClaimable: () => void) {}

  get hasClaimableQueues(): boolean {
    return this.claimableByTenant.size > 0 || this.isBlockedCheckDue;
  }

  has(key: number): boolean {
    return this.queuesByKey.has(key);
  }

  markReady({ key, tenantId, responsiveness }: QueueId): void {
    const existing = this.queuesByKey.get(key);
    if (existing) {
      existing.isMarkedAgain = true;
      return;
    }
    const queue = {
      key,
      tenantId,
      responsiveness,
      readySince: performance.now(),
      isMarkedAgain: true,
      hasMore: false,
    };
    this.queuesByKey.set(key, queue);
    this.addClaimable(queue);
  }

  /**
   * Takes up to `limit` claimable queues, round-robin by tenant. Each must later be passed to `completeClaim`. A queue
   * that `acceptQueue` rejects is blocked. Blocked queues are offered again at short intervals, before all others and in
   * the order in which they were blocked, so that none starves.
   */
  takeForClaim(
    limit: number,
    acceptTenant: (tenantId: string) => boolean,
    acceptQueue: (queue: ReadyQueue) => boolean,
  ): ReadyQueue[] {
    const taken: ReadyQueue[] = [];
    if (this.isBlockedCheckDue) {
      for (const queue of this.blockedQueues) {
        if (taken.length >= limit) break;
        if (!acceptTenant(queue.tenantId) || !acceptQueue(queue)) continue;
        this.blockedQueues.delete(queue);
        taken.push(queue);
      }
      this.isBlockedCheckDue = taken.length >= limit;
    }
    // Map iteration visits entries that are added during it, so a reinserted tenant is visited again after the others.
    for (const [tenantId, queues] of this.claimableByTenant) {
      if (taken.length >= limit) break;
      if (!acceptTenant(tenantId)) continue;
      for (const queue of queues) {
        queues.delete(queue);
        if (!acceptQueue(queue)) {
          this.blockedQueues.add(queue);
          continue;
        }
        taken.push(queue);
        break;
      }
      this.claimableByTenant.delete(tenantId);
      if (queues.size > 0) this.claimableByTenant.set(tenantId, queues);
    }
    if (this.blockedQueues.size > 0) {
      const intervalMs = Math.max(
        this.blockedQueues.size * BLOCKED_CHECK_INTERVAL_MS_PER_QUEUE,
        MIN_BLOCKED_CHECK_INTERVAL_MS,
      );
      this.blockedCheckTimer ??= setTimeout(() => this.scheduleBlockedCheck(), intervalMs).unref();
    }
    for (const queue of taken) queue.isMarkedAgain = false;
    return taken;
  }

  /** `nextClaimInMs` is `null` if the claim emptied the queue. */
  completeClaim(queue: ReadyQueue, nextClaimInMs: number | null): void {
    queue.hasMore = nextClaimInMs !== null;
    if (nextClaimInMs)
      queue.delayTimer = setTimeout(() => this.addClaimable(queue), Math.min(nextClaimInMs, MAX_DELAY_MS));
    else if (queue.hasMore || queue.isMarkedAgain) this.addClaimable(queue);
    else this.queuesByKey.delete(queue.key);
  }

  /** Makes this queue claimable if it is blocked. */
  unblock(key: number): void {
    const queue = this.queuesByKey.get(key);
    if (queue && this.blockedQueues.delete(queue)) this.addClaimable(queue);
  }

  /** Offers every delayed or blocked queue to the next claim, and clears the timers. */
  skipDelays(): void {
    for (const queue of this.queuesByKey.values()) if (queue.delayTimer) this.addClaimable(queue);
    this.scheduleBlockedCheck();
  }

  private scheduleBlockedCheck(): void {
    clearTimeout(this.blockedCheckTimer);
    this.blockedCheckTimer = undefined;
    this.isBlockedCheckDue = this.blockedQueues.size > 0;
    this.onClaimable();
  }

  private addClaimable(queue: ReadyQueue): void {
    clearTimeout(queue.delayTimer);
    queue.delayTimer = undefined;
    this.claimableByTenant.getOrInsertComputed(queue.tenantId, () => new Set()).add(queue);
    this.onClaimable();
  }
}
