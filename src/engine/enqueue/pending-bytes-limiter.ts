import { WebhookError } from '../../model/errors.js';

const MAX_BYTES = 256 * 2 ** 20;
/** Capacity above `MAX_BYTES` for low-volume tenants, so that another tenant's burst does not get them rejected. */
const RESERVED_BYTES = 4 * 2 ** 20;
/** A tenant may use `RESERVED_BYTES` while it has fewer pending bytes than this. */
const RESERVE_ELIGIBILITY_BYTES = 64 * 2 ** 10;
/** A tenant chooses how long its filters take, so the calls that wait for them may use only this part of `MAX_BYTES`. */
const MAX_FILTER_BACKLOG_BYTES = MAX_BYTES / 2;
/** The approximate memory of one pending call without its data. It bounds the number of very small events. */
const OVERHEAD_BYTES_PER_CALL = 1024;
/** A bulk call can have many tenants. No tenant id is empty. */
const BULK_CALLS_KEY = '';

/** Bounds the memory of the calls that wait for the store. */
export class PendingBytesLimiter {
  private totalBytes = 0;
  private readonly bytesByTenant = new Map<string, number>();
  /** Reused until the next `release`, because a burst of separate errors would each retain a stack trace. */
  private lastRejection: { readonly limit: number; readonly error: WebhookError } | undefined;

  get isEmpty(): boolean {
    return this.totalBytes === 0;
  }

  /** Throws if an `acquire` has failed at this tenant's limit or a higher one, and no bytes have been released since. */
  assertCapacity(tenantId: string): void {
    if (this.lastRejection && this.getLimit(tenantId) <= this.lastRejection.limit)
      throw this.lastRejection.error;
  }

  /** For a tenant whose filters are being evaluated. */
  assertFilterCapacity(tenantId: string): void {
    if ((this.bytesByTenant.get(tenantId) ?? 0) < MAX_FILTER_BACKLOG_BYTES) return;
    throw createOverloadedError(
      "Calls waiting for this tenant's filters have reached the limit of 128 MiB. Await earlier calls, or simplify the filters.",
    );
  }

  acquire(tenantId: string, dataBytes: number): void {
    const bytes = dataBytes + OVERHEAD_BYTES_PER_CALL;
    const limit = this.getLimit(tenantId);
    if (this.totalBytes + bytes <= limit) return this.addBytes(tenantId, bytes);
    const error = createOverloadedError();
    this.lastRejection = { limit, error };
    throw error;
  }

  /** A rejection is not reused for other calls, because smaller ones may still fit. */
  acquireForBulkCall(byteCount: number): Disposable {
    if (this.totalBytes + byteCount + OVERHEAD_BYTES_PER_CALL > MAX_BYTES) throw createOverloadedError();
    this.acquire(BULK_CALLS_KEY, byteCount);
    return { [Symbol.dispose]: () => this.release(BULK_CALLS_KEY, byteCount) };
  }

  release(tenantId: string, dataBytes: number): void {
    this.addBytes(tenantId, -(dataBytes + OVERHEAD_BYTES_PER_CALL));
    this.lastRejection = undefined;
  }

  private getLimit(tenantId: string): number {
    const isEligible = (this.bytesByTenant.get(tenantId) ?? 0) < RESERVE_ELIGIBILITY_BYTES;
    return isEligible ? MAX_BYTES + RESERVED_BYTES : MAX_BYTES;
  }

  private addBytes(tenantId: string, bytes: number): void {
    this.totalBytes += bytes;
    const tenantBytes = (this.bytesByTenant.get(tenantId) ?? 0) + bytes;
    if (tenantBytes === 0) this.bytesByTenant.delete(tenantId);
    else this.bytesByTenant.set(tenantId, tenantBytes);
  }
}

function createOverloadedError(
  message = 'Calls waiting for the webhook store have reached the limit of 256 MiB. Await earlier calls, then try again.',
): WebhookError {
  return new WebhookError('overloaded', message, {
    responseMessage: 'The server is overloaded. Try again shortly.',
  });
}
