/*
 * Applies the `concurrency` option, and keeps slots free for endpoints that respond.
 *
 * 1. After its first request, a queue or tenant gets another slot only while it uses less than a fraction of the slots
 *    that are still free.
 * 2. Once half of `total` is in use, a queue gets a second slot only while its endpoint is responding. An endpoint
 *    that begins to hang therefore gets no further slots, long before its first timeout.
 * 3. Endpoints that are not known to be fast (slow, timed out or never attempted) share three quarters of `total`.
 *    Those whose last attempt timed out share one quarter.
 * 4. When rule 3 leaves no slot, a never-attempted endpoint whose delivery is new may use a reserve of one eighth of
 *    `total`, one slot for each tenant. Reserve slots are rate-limited, so that hanging requests time out before the
 *    reserve is exhausted.
 */
import type { Concurrency } from '../../model/resolved-options.js';
import type { EndpointMonitor, QueueId } from './endpoint-monitor.js';

const MAX_BYTES_IN_FLIGHT = 128 * 2 ** 20;
/** A tenant may always have this many payload bytes in flight, whatever the other tenants use. */
const GUARANTEED_BYTES = 256 * 2 ** 10;
/** A tenant may use this many slots while any slot is free. */
const GUARANTEED_SLOTS = 4;
/** A timed-out endpoint gets a second slot only while it uses less than this fraction of its pool's free slots. */
const TIMED_OUT_QUEUE_FRACTION = 1 / 64;
/** Rule 4 treats a delivery as new if its queue has been ready for less than this. */
const NEW_DELIVERY_MS = 1000;
/** The number of reserve slots that can be acquired at once. */
const RESERVE_BURST = 8;

/** One concurrency slot: the right to have one request in flight. */
export interface Permit {
  /** False if the request may hang and probably needs a new connection. Other requests then start before it. */
  readonly isPriority: boolean;
  /** Adds the payload size of a delivery whose slot was acquired before its size was known. */
  addBytes(bytes: number): void;
  /** Must be called exactly once. */
  release(): void;
}

type Pool = 'fast' | 'restricted' | 'timedOut' | 'reserve';

class Usage {
  slots = 0;
  bytes = 0;
}

const NO_USAGE: Readonly<Usage> = new Usage();

export class ConcurrencyLimiter {
  private readonly totalUsage = new Usage();
  private readonly usageByTenant = new Map<string, Usage>();
  private readonly usageByQueue = new Map<number, Usage>();
  private readonly slotsByPool: Record<Pool, number> = { fast: 0, restricted: 0, timedOut: 0, reserve: 0 };
  private readonly tenantsInReserve = new Set<string>();
  private readonly guaranteedSlots: number;
  private readonly queueFraction: number;
  private readonly tenantFraction: number;
  private readonly reserveSize: number;
  private readonly reserveIntervalMs: number;
  /** The theoretical arrival time of the generic cell rate algorithm that paces the reserve. */
  private reserveNextAt = 0;

  constructor(
    private readonly limits: Concurrency,
    timeoutMs: number,
    private readonly monitor: EndpointMonitor,
    /** Called after each release, with the queue if it may acquire that slot again immediately. */
    private readonly onRelease: (queue: QueueId | undefined) => void,
  ) {
    const { total, perTenant, perRegistration } = limits;
    // With a very small `total`, one tenant must still leave a slot for the others.
    this.guaranteedSlots = Math.min(GUARANTEED_SLOTS, Math.max(total - 1, 2));
    // The fractions are large enough that a queue or tenant with no competitor gets close to its limit.
    this.queueFraction = Math.min(Math.max((2 * perRegistration) / total, 1 / 16), 1 / 2);
    this.tenantFraction = Math.min(perTenant / Math.max(total - perTenant, 1), 1);
    this.reserveSize = Math.ceil(total / 8);
    this.reserveIntervalMs = timeoutMs / Math.max(this.reserveSize - RESERVE_BURST, 1);
  }

  get freeSlots(): number {
    return this.limits.total - this.totalUsage.slots;
  }

  /** Whether the limits of this tenant and of the process allow another request. */
  hasCapacity(tenantId: string): boolean {
    const tenant = this.usageByTenant.get(tenantId) ?? NO_USAGE;
    return (
      this.freeSlots > 0 &&
      tenant.slots < this.limits.perTenant &&
      tenant.slots < Math.max(this.freeSlots * this.tenantFraction, this.guaranteedSlots) &&
      this.getTenantFreeBytes(tenant) > 0
    );
  }

  /** Returns the payload bytes that this queue may still put in flight. */
  getFreeBytes({ key, tenantId }: QueueId): number {
    const tenant = this.usageByTenant.get(tenantId) ?? NO_USAGE;
    return this.getTenantFreeBytes(tenant) - (this.usageByQueue.get(key)?.bytes ?? 0);
  }

  /** `waitedMs` is how long the queue has had a delivery ready. */
  tryAcquire(queue: QueueId, initialBytes = 0, waitedMs = 0): Permit | undefined {
    if (!this.hasCapacity(queue.tenantId)) return undefined;
    const queueSlots = this.usageByQueue.get(queue.key)?.slots ?? 0;
    const isExtraSlotWithoutResponse = queueSlots > 0 && !this.monitor.isResponding(queue);
    if (queueSlots > 0 && !this.canAcquireMore(queue, queueSlots)) return undefined;
    if (isExtraSlotWithoutResponse && this.totalUsage.slots >= this.limits.total / 2) return undefined;
    const pool = this.selectPool(queue, queueSlots, waitedMs);
    if (!pool || !this.monitor.tryStartAttempt(queue)) return undefined;
    return this.createPermit(queue, pool, initialBytes, pool === 'fast' && !isExtraSlotWithoutResponse);
  }

  private createPermit(queue: QueueId, pool: Pool, initialBytes: number, isPriority: boolean): Permit {
    let bytes = initialBytes;
    this.addUsage(queue, pool, 1, bytes);
    if (pool === 'reserve') {
      this.tenantsInReserve.add(queue.tenantId);
      this.reserveNextAt = Math.max(this.reserveNextAt, performance.now()) + this.reserveIntervalMs;
    }
    return {
      isPriority,
      addBytes: (addedBytes) => {
        bytes += addedBytes;
        this.addUsage(queue, pool, 0, addedBytes);
      },
      release: () => {
        this.addUsage(queue, pool, -1, -bytes);
        const responsiveness = this.monitor.getResponsiveness(queue);
        if (pool === 'reserve') {
          this.tenantsInReserve.delete(queue.tenantId);
          // Only the requests that time out count against the reserve's rate.
          if (responsiveness !== 'timed_out') this.reserveNextAt -= this.reserveIntervalMs;
        }
        // A queue that shares a pool must not take its slot again before the pool's other queues.
        this.onRelease(responsiveness === 'fast' ? queue : undefined);
      },
    };
  }

  /** Whether a queue that already holds a slot may acquire another (rule 1). */
  private canAcquireMore(queue: QueueId, queueSlots: number): boolean {
    const tenantSlots = this.usageByTenant.get(queue.tenantId)!.slots;
    return (
      queueSlots < this.limits.perRegistration &&
      queueSlots < this.freeSlots * this.queueFraction &&
      queueSlots < (this.limits.perTenant - tenantSlots) / 2 &&
      tenantSlots < this.freeSlots * this.tenantFraction &&
      this.getFreeBytes(queue) > 0
    );
  }

  /** Returns the pool that the slot is counted in, or `undefined` if that pool is full (rules 3 and 4). */
  private selectPool(queue: QueueId, queueSlots: number, waitedMs: number): Pool | undefined {
    const responsiveness = this.monitor.getResponsiveness(queue);
    if (responsiveness === 'fast') return 'fast';
    const { restricted, timedOut, reserve } = this.slotsByPool;
    const { total } = this.limits;
    if (restricted + timedOut < (3 * total) / 4) {
      if (responsiveness !== 'timed_out') return 'restricted';
      return queueSlots < (total / 4 - timedOut) * TIMED_OUT_QUEUE_FRACTION ? 'timedOut' : undefined;
    }
    const canUseReserve =
      responsiveness === null &&
      queueSlots === 0 &&
      waitedMs < NEW_DELIVERY_MS &&
      !this.tenantsInReserve.has(queue.tenantId) &&
      reserve < this.reserveSize &&
      this.reserveNextAt - performance.now() <= (RESERVE_BURST - 1) * this.reserveIntervalMs;
    return canUseReserve ? 'reserve' : undefined;
  }

  private getTenantFreeBytes(tenant: Readonly<Usage>): number {
    return Math.max((MAX_BYTES_IN_FLIGHT - this.totalUsage.bytes) / 2, GUARANTEED_BYTES) - tenant.bytes;
  }

  private addUsage({ key, tenantId }: QueueId, pool: Pool, slots: number, bytes: number): void {
    this.slotsByPool[pool] += slots;
    this.totalUsage.slots += slots;
    this.totalUsage.bytes += bytes;
    addKeyedUsage(this.usageByTenant, tenantId, slots, bytes);
    addKeyedUsage(this.usageByQueue, key, slots, bytes);
  }
}

function addKeyedUsage<Key>(usageByKey: Map<Key, Usage>, key: Key, slots: number, bytes: number): void {
  const usage = usageByKey.getOrInsertComputed(key, () => new Usage());
  usage.slots += slots;
  usage.bytes += bytes;
  if (usage.slots === 0) usageByKey.delete(key);
}
