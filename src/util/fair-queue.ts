/** The items from `headIndex` onwards are queued. */
interface TenantQueue<Item> {
  items: (Item | undefined)[];
  headIndex: number;
}

const COMPACTION_THRESHOLD = 1024;

/**
 * One FIFO queue for each tenant, read round-robin, so that no tenant's item waits behind another tenant's whole
 * burst.
 */
export class FairQueue<Item> {
  private readonly queues = new Map<string, TenantQueue<Item>>();

  get isEmpty(): boolean {
    return this.queues.size === 0;
  }

  get tenantCount(): number {
    return this.queues.size;
  }

  push(tenantId: string, item: Item): void {
    this.queues.getOrInsertComputed(tenantId, () => ({ items: [], headIndex: 0 })).items.push(item);
  }

  /** Puts items back at the front of their tenant's queue. */
  prepend(tenantId: string, items: readonly Item[]): void {
    const queue = this.queues.get(tenantId);
    this.queues.set(tenantId, {
      items: [...items, ...(queue?.items.slice(queue.headIndex) ?? [])],
      headIndex: 0,
    });
  }

  /** Removes and returns the items that match, at any position in their queue. */
  removeWhere(matches: (item: Item) => boolean): Item[] {
    const removed: Item[] = [];
    for (const [tenantId, { items, headIndex }] of this.queues) {
      const kept: Item[] = [];
      for (const item of items.slice(headIndex)) (matches(item!) ? removed : kept).push(item!);
      if (kept.length === 0) this.queues.delete(tenantId);
      else this.queues.set(tenantId, { items: kept, headIndex: 0 });
    }
    return removed;
  }

  /** Returns the tenant's first `limit` items without removing them. */
  peekItems(tenantId: string, limit: number): Item[] {
    const queue = this.queues.get(tenantId);
    return (queue?.items.slice(queue.headIndex, queue.headIndex + limit) ?? []) as Item[];
  }

  /** Returns the tenants that have items, least recently served first. */
  listTenants(limit = Infinity): string[] {
    return this.queues.keys().take(limit).toArray();
  }

  /** Dequeues from these tenants round-robin. A tenant is skipped once `accept` has returned false for its first item. */
  takeWhile(tenantIds: readonly string[], accept: (item: Item) => boolean): Item[] {
    const taken: Item[] = [];
    for (let remainingIds = tenantIds; remainingIds.length > 0;) {
      remainingIds = remainingIds.filter((tenantId) => {
        const queue = this.queues.get(tenantId);
        if (!queue || !accept(queue.items[queue.headIndex]!)) return false;
        taken.push(dequeueItem(queue));
        this.queues.delete(tenantId);
        if (queue.headIndex === queue.items.length) return false;
        this.queues.set(tenantId, queue);
        return true;
      });
    }
    return taken;
  }
}

// Array.shift() takes linear time on a long array.
function dequeueItem<Item>(queue: TenantQueue<Item>): Item {
  const item = queue.items[queue.headIndex]!;
  queue.items[queue.headIndex++] = undefined;
  if (queue.headIndex > COMPACTION_THRESHOLD && queue.headIndex > queue.items.length / 2) {
    queue.items = queue.items.slice(queue.headIndex);
    queue.headIndex = 0;
  }
  return item;
}
