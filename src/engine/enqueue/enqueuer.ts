import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import pLimit from 'p-limit';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { createStoreClosedError, LockedError, Store } from '../../store/store.js';
import { runInRootContext } from '../../util/async-context.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import { Dispatcher } from '../dispatch/dispatcher.js';
import { BulkEnqueuer } from './bulk-enqueuer.js';
import { EnqueueBatcher } from './enqueue-batcher.js';
import { KEY_LOCK_TIMEOUT_MS, type EnqueueRequest, type EnqueueResult } from './enqueue-request.js';
import { EventWriter } from './event-writer.js';
import { PendingBytesLimiter } from './pending-bytes-limiter.js';
import { SubscriptionMatcher } from './subscription-matcher.js';

/** How long a shutdown waits for an unavailable store while `retryUntilStored` events are in memory. */
const SHUTDOWN_FLUSH_TIMEOUT_MS = 10_000;

/** The approximate memory of one event of a bulk call without its data. */
const BYTES_PER_BULK_EVENT = 512;

/** Receives every event, bounds the memory of pending calls, and chooses how each event is written. */
@Injectable()
export class Enqueuer {
  private readonly batcher: EnqueueBatcher;
  /** Events with an idempotency key have their own batches, because one locked key fails its whole batch. */
  private readonly keyedBatcher: EnqueueBatcher;
  private readonly limitUnbatchedWrites = pLimit(2);
  private readonly pendingBytes = new PendingBytesLimiter();
  private readonly bulkCalls = new Set<Promise<unknown>>();
  /** A `performance.now()` value, or `Infinity` until `stop` is called. */
  private stoppedAt = Infinity;

  constructor(
    private readonly store: Store,
    private readonly matcher: SubscriptionMatcher,
    private readonly writer: EventWriter,
    private readonly bulkEnqueuer: BulkEnqueuer,
    dispatcher: Dispatcher,
    logger: ThrottledLogger,
    options: ResolvedWebhookOptions,
  ) {
    const createBatcher = (canRouteFromCache: boolean): EnqueueBatcher =>
      new EnqueueBatcher(
        matcher,
        writer,
        dispatcher,
        logger,
        (request) => this.shouldRetry(request),
        canRouteFromCache,
      );
    // The insert reports stale subscriptions by storing nothing, and a retained event is stored without a delivery.
    this.batcher = createBatcher(!options.retention.eventsMs);
    this.keyedBatcher = createBatcher(false);
  }

  get isBusy(): boolean {
    return !this.pendingBytes.isEmpty;
  }

  assertCanEnqueue(tenantId: string): void {
    if (this.stoppedAt !== Infinity) throw createStoreClosedError();
    this.pendingBytes.assertCapacity(tenantId);
    if (this.matcher.router.isEvaluating(tenantId)) this.pendingBytes.assertFilterCapacity(tenantId);
  }

  async enqueue(request: EnqueueRequest, transaction?: unknown): Promise<EnqueueResult> {
    const { tenantId, data } = request.event;
    this.assertCanEnqueue(tenantId);
    this.pendingBytes.acquire(tenantId, data.length);
    try {
      if (transaction !== undefined) return await this.enqueueInTransaction(request, transaction);
      return await (request.idempotencyKey ? this.enqueueKeyed(request) : this.batcher.addRequest(request));
    } finally {
      this.pendingBytes.release(tenantId, data.length);
    }
  }

  enqueueMany(requests: readonly EnqueueRequest[], transaction: unknown): Promise<EnqueueResult[]> {
    const byteCount = requests.reduce((sum, { event }) => sum + event.data.length + BYTES_PER_BULK_EVENT, 0);
    return this.runBulkCall(byteCount, () => this.bulkEnqueuer.enqueueAtomically(requests, transaction));
  }

  /** The `requests` share one buffer of data. */
  enqueueSubscribed(requests: readonly EnqueueRequest[]): Promise<number> {
    const byteCount = (requests[0]?.event.data.length ?? 0) + requests.length * BYTES_PER_BULK_EVENT;
    return this.runBulkCall(byteCount, () => this.bulkEnqueuer.enqueueSubscribed(requests));
  }

  /** Stores the accepted events and rejects new ones, so that a caller that keeps enqueuing cannot block the shutdown. */
  async stop(): Promise<void> {
    this.stoppedAt = performance.now();
    // Costly filters on large events could otherwise delay the shutdown without limit.
    using _timeout = setTimeout(
      () => this.matcher.router.abortEvaluations(createStoreClosedError()),
      SHUTDOWN_FLUSH_TIMEOUT_MS,
    );
    await this.batcher.waitUntilIdle();
    await this.keyedBatcher.waitUntilIdle();
    await Promise.allSettled(this.bulkCalls);
  }

  private async runBulkCall<Result>(byteCount: number, write: () => Promise<Result>): Promise<Result> {
    if (this.stoppedAt !== Infinity) throw createStoreClosedError();
    using _reservation = this.pendingBytes.acquireForBulkCall(byteCount);
    const call = write();
    this.bulkCalls.add(call);
    return await call.finally(() => this.bulkCalls.delete(call));
  }

  private shouldRetry({ retryUntilStored = false }: EnqueueRequest): boolean {
    return retryUntilStored && performance.now() < this.stoppedAt + SHUTDOWN_FLUSH_TIMEOUT_MS;
  }

  private async enqueueInTransaction(request: EnqueueRequest, transaction: unknown): Promise<EnqueueResult> {
    const operations = this.store.getTransactionOperations(transaction);
    return this.writer.writeInTransaction(operations, await this.matcher.routeEvent(request, operations));
  }

  /** If a locked key fails the batch, each of its events is retried alone, so that only the locked one waits. */
  private async enqueueKeyed(request: EnqueueRequest): Promise<EnqueueResult> {
    const deadline = performance.now() + KEY_LOCK_TIMEOUT_MS;
    for (let retryCount = 0; ; retryCount++) {
      try {
        if (retryCount === 0) return await this.keyedBatcher.addRequest(request);
        return await this.limitUnbatchedWrites(() => runInRootContext(() => this.writeUnbatched(request)));
      } catch (error) {
        const canWaitForLock = error instanceof LockedError && performance.now() < deadline;
        if (!canWaitForLock && !this.shouldRetry(request)) throw error;
        await sleep(Math.min(retryCount * 50, 500));
      }
    }
  }

  private async writeUnbatched(request: EnqueueRequest): Promise<EnqueueResult> {
    const results = await this.writer.writeEvents([await this.matcher.routeEvent(request)]);
    return results![0]!;
  }
}
