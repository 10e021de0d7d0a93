import { setImmediate } from 'node:timers/promises';
import { FairQueue } from '../../util/fair-queue.js';

const REQUESTS_PER_TICK = 32;
/** Signing and writing this many payload bytes costs about as much CPU time as one more request. */
const BYTES_PER_REQUEST = 32_768;
const HIGH_WATER_MARK = 64;
/** With fewer tenants, their own concurrency limits bound the queue, and waiting would only delay other tenants. */
const MIN_BACKPRESSURE_TENANTS = 3;
/** A low-priority request usually needs a TLS handshake, which costs as much CPU time as many ordinary requests. */
const LOW_PRIORITY_REQUESTS_PER_TICK = 2;

interface QueuedRequest {
  readonly cost: number;
  readonly start: () => void;
}

/**
 * Starts a limited number of requests in each event-loop tick, round-robin by tenant. The application stays
 * responsive, and because responses are read between ticks, a burst reuses a few connections instead of opening hundreds.
 */
export class SendThrottle {
  private readonly queue = new FairQueue<QueuedRequest>();
  private readonly lowPriorityQueue = new FairQueue<QueuedRequest>();
  private queuedCount = 0;
  private lowPriorityCountInTick = 0;
  private costInTick = 0;
  private nextTick: Promise<void> | undefined;

  /** Low-priority requests have their own small budget, so that they cannot consume the budget of priority requests. */
  scheduleRequest(tenantId: string, bytes: number, start: () => void, isPriority = true): void {
    const request = { cost: 1 + bytes / BYTES_PER_REQUEST, start };
    if (!isPriority) {
      if (this.lowPriorityQueue.isEmpty && this.tryConsumeLowPriorityBudget()) return start();
      return this.lowPriorityQueue.push(tenantId, request);
    }
    if (this.queuedCount === 0 && this.tryConsumeBudget(request)) return start();
    this.queuedCount += 1;
    this.queue.push(tenantId, request);
  }

  /**
   * Resolves when at most `HIGH_WATER_MARK` requests are queued. Producers await it so that queued requests do not
   * hold concurrency slots.
   */
  async waitForCapacity(): Promise<void> {
    while (this.queuedCount > HIGH_WATER_MARK && this.queue.tenantCount >= MIN_BACKPRESSURE_TENANTS)
      await this.nextTick;
  }

  private tryConsumeBudget({ cost }: QueuedRequest): boolean {
    if (this.costInTick >= REQUESTS_PER_TICK) return false;
    this.costInTick += cost;
    this.scheduleTick();
    return true;
  }

  private tryConsumeLowPriorityBudget(): boolean {
    this.scheduleTick();
    return this.lowPriorityCountInTick++ < LOW_PRIORITY_REQUESTS_PER_TICK;
  }

  private scheduleTick(): void {
    this.nextTick ??= setImmediate().then(() => this.processTick());
  }

  private processTick(): void {
    this.costInTick = 0;
    this.lowPriorityCountInTick = 0;
    this.nextTick = undefined;
    const tenantIds = this.queue.listTenants(REQUESTS_PER_TICK);
    const requests = this.queue.takeWhile(tenantIds, (request) => this.tryConsumeBudget(request));
    this.queuedCount -= requests.length;
    for (const { start } of requests) start();
    const lowPriorityTenantIds = this.lowPriorityQueue.listTenants(LOW_PRIORITY_REQUESTS_PER_TICK);
    for (const { start } of this.lowPriorityQueue.takeWhile(lowPriorityTenantIds, () =>
      this.tryConsumeLowPriorityBudget(),
    ))
      start();
  }
}
