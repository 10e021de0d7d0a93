// Imported from Node's modules, because an application's fake timers replace the globals.
import { clearInterval, setInterval } from 'node:timers';
import { getDeliveryBytes, type ClaimedDelivery } from '../claimed-delivery.js';
import type { QueueId } from './endpoint-monitor.js';

/** Bounds how long a change that another process makes to a registration can be unknown to a buffered delivery. */
export const MAX_BUFFER_AGE_MS = 500;
const EXPIRY_INTERVAL_MS = 50;
const MAX_BUFFERED_BYTES = 16 * 2 ** 20;

interface BufferedDelivery {
  readonly delivery: ClaimedDelivery;
  readonly expiresAt: number;
}

interface QueueBuffer {
  readonly queue: QueueId;
  readonly entries: BufferedDelivery[];
  /** Entries, plus reservations that are not yet filled or released. */
  size: number;
  isDiscarded: boolean;
}

/** The right to add one claimed delivery to the buffer. Exactly one of its methods must be called, once. */
export interface Reservation {
  fill(delivery: ClaimedDelivery): void;
  release(): void;
}

/**
 * Claimed deliveries of busy endpoints that wait for a concurrency slot, so that no slot is idle during a claim query.
 * A delivery leaves the buffer once: through `takeNext`, or through `onDiscard` if it must not be sent.
 */
export class PrefetchBuffer {
  private readonly buffersByKey = new Map<number, QueueBuffer>();
  private byteCount = 0;
  private expiryTimer: NodeJS.Timeout | undefined;

  constructor(private readonly onDiscard: (delivery: ClaimedDelivery) => void) {}

  get isEmpty(): boolean {
    return this.buffersByKey.size === 0;
  }

  listKeys(): Iterable<number> {
    return this.buffersByKey.keys();
  }

  /** Returns a reservation if the queue's buffer has fewer than `limit` entries and reservations. */
  tryReserve(queue: QueueId, limit: number, bytes: number): Reservation | undefined {
    if ((this.buffersByKey.get(queue.key)?.size ?? 0) >= limit || this.byteCount >= MAX_BUFFERED_BYTES)
      return undefined;
    const buffer = this.buffersByKey.getOrInsertComputed(queue.key, () => ({
      queue,
      entries: [],
      size: 0,
      isDiscarded: false,
    }));
    // The registration is read no earlier than this, so the age of a delivery includes its claim query.
    const expiresAt = performance.now() + MAX_BUFFER_AGE_MS;
    buffer.size += 1;
    this.byteCount += bytes;
    this.expiryTimer ??= setInterval(() => this.discardAllExpired(), EXPIRY_INTERVAL_MS).unref();
    return {
      release: () => this.shrinkBuffer(buffer, bytes),
      fill: (delivery) => {
        this.byteCount += getDeliveryBytes(delivery) - bytes;
        buffer.entries.push({ delivery, expiresAt });
        if (buffer.isDiscarded) this.onDiscard(this.removeFirst(buffer));
      },
    };
  }

  /** Returns the queue's oldest delivery without removing it, after discarding those that have expired. */
  peekNext(key: number): ClaimedDelivery | undefined {
    const buffer = this.buffersByKey.get(key);
    if (!buffer) return undefined;
    const now = performance.now();
    while (buffer.entries[0] && buffer.entries[0].expiresAt < now) this.onDiscard(this.removeFirst(buffer));
    return buffer.entries[0]?.delivery;
  }

  /** Removes the delivery that `peekNext` has just returned. */
  takeNext(key: number): void {
    this.removeFirst(this.buffersByKey.get(key)!);
  }

  /** Discards the deliveries of the matching queues, including those that fill an existing reservation later. */
  discardWhere(predicate: (queue: QueueId) => boolean): void {
    for (const [key, buffer] of this.buffersByKey) {
      if (!predicate(buffer.queue)) continue;
      this.buffersByKey.delete(key);
      buffer.isDiscarded = true;
      while (buffer.entries.length > 0) this.onDiscard(this.removeFirst(buffer));
    }
  }

  private discardAllExpired(): void {
    for (const key of this.buffersByKey.keys()) this.peekNext(key);
    if (!this.isEmpty) return;
    clearInterval(this.expiryTimer);
    this.expiryTimer = undefined;
  }

  private removeFirst(buffer: QueueBuffer): ClaimedDelivery {
    const { delivery } = buffer.entries.shift()!;
    this.shrinkBuffer(buffer, getDeliveryBytes(delivery));
    return delivery;
  }

  private shrinkBuffer(buffer: QueueBuffer, bytes: number): void {
    this.byteCount -= bytes;
    if (--buffer.size === 0 && !buffer.isDiscarded) this.buffersByKey.delete(buffer.queue.key);
  }
}
