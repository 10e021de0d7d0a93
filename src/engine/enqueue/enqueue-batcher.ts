import { setTimeout as sleep } from 'node:timers/promises';
import { LockedError, OUTAGE_TIMEOUT_MS } from '../../store/store.js';
import { CoalescingTask } from '../../util/coalescing-task.js';
import { FairQueue } from '../../util/fair-queue.js';
import type { ThrottledLogger } from '../../util/throttled-logger.js';
import type { Dispatcher } from '../dispatch/dispatcher.js';
import type { EnqueueRequest, EnqueueResult } from './enqueue-request.js';
import { MAX_INLINE_STEPS } from './event-router.js';
import type { EventWriter } from './event-writer.js';
import type { RoutedEvent, SubscriptionMatcher, TenantSubscriptions } from './subscription-matcher.js';

// A low-volume tenant's event waits for at most one batch, so these limits bound its delay during another tenant's burst.
const MAX_BATCH_TENANTS = 128;
const MAX_BATCH_EVENTS = 500;
const MAX_BATCH_DELIVERIES = 1000;
const MAX_BATCH_BYTES = 4 * 2 ** 20;
/** Matching an event against this many registrations costs about as much as inserting one delivery. */
const MATCHES_PER_DELIVERY = 8;
/** This many steps of filter evaluation also cost about as much as inserting one delivery. */
const FILTER_STEPS_PER_DELIVERY = 500;
/** A tenant's first event joins even a full batch if the tenant has at most this many registrations. */
const SMALL_TENANT_REGISTRATIONS = 8;
const SMALL_EVENT_BYTES = 16_384;
const RETRY_DELAY_MS = 200;

interface PendingCall {
  readonly request: EnqueueRequest;
  readonly sequenceNumber: number;
  readonly queuedAt: number;
  readonly resolve: (result: EnqueueResult) => void;
  readonly reject: (error: unknown) => void;
}

/** Group commit: collects concurrent calls, round-robin by tenant, and writes each batch in one transaction. */
export class EnqueueBatcher {
  private readonly writeTask = new CoalescingTask(() => this.writeBatch());
  private readonly queue = new FairQueue<PendingCall>();
  /** Tenants whose calls wait while their long pattern lists are read or their costly filters are evaluated. */
  private readonly preparations = new Map<string, Promise<void>>();
  private lastSequenceNumber = 0;
  /** The tenant that had at least half of `MAX_BATCH_DELIVERIES` in the previous batch. */
  private dominantTenantId: string | undefined;
  /** Set when a batch that was routed from the cache inserted nothing, so that its retry reads the subscriptions. */
  private mustReadSubscriptions = false;

  /**
   * @param shouldRetry Whether a request stays queued after the store has failed to write it.
   * @param canRouteFromCache Whether the insert may validate cached subscriptions, which saves a round trip.
   */
  constructor(
    private readonly matcher: SubscriptionMatcher,
    private readonly writer: EventWriter,
    private readonly dispatcher: Dispatcher,
    private readonly logger: ThrottledLogger,
    private readonly shouldRetry: (request: EnqueueRequest) => boolean,
    private readonly canRouteFromCache: boolean,
  ) {}

  addRequest(request: EnqueueRequest): Promise<EnqueueResult> {
    const { promise, resolve, reject } = Promise.withResolvers<EnqueueResult>();
    const call = {
      request,
      sequenceNumber: ++this.lastSequenceNumber,
      queuedAt: performance.now(),
      resolve,
      reject,
    };
    this.queue.push(request.event.tenantId, call);
    this.writeTask.schedule();
    return promise;
  }

  async waitUntilIdle(): Promise<void> {
    while (this.writeTask.isBusy || this.preparations.size > 0)
      await Promise.all([this.writeTask.waitUntilIdle(), ...this.preparations.values()]);
  }

  private async writeBatch(): Promise<void> {
    await this.dispatcher.waitForCapacity();
    const tenantIds = this.selectTenants();
    if (tenantIds.length === 0) return;
    // A later call may follow a `register` that this batch's read does not see, so it goes into the next batch.
    const { lastSequenceNumber } = this;
    const isInBatch = (call: PendingCall): boolean => call.sequenceNumber <= lastSequenceNumber;
    let calls: PendingCall[] | undefined;
    try {
      const mayUseCache = this.canRouteFromCache && !this.mustReadSubscriptions;
      const cached = mayUseCache ? this.matcher.getCachedSubscriptions(tenantIds) : undefined;
      const subscriptions = cached ?? (await this.matcher.loadSubscriptions(tenantIds));
      for (const [tenantId, entry] of subscriptions)
        if (!entry.isComplete)
          this.prepareTenant(tenantId, entry, this.matcher.loadPatterns(tenantId, entry));
      const batch: RoutedEvent[] = [];
      calls = this.takeBatch(subscriptions, isInBatch, batch);
      const expectedVersions =
        cached && Array.from(cached, ([tenantId, { version }]) => ({ tenantId, version }));
      const results = batch.length === 0 ? [] : await this.writer.writeEvents(batch, expectedVersions);
      this.mustReadSubscriptions = results === undefined;
      if (results) for (const [index, call] of calls.entries()) call.resolve(results[index]!);
      else this.requeueCalls(calls);
    } catch (error) {
      calls ??= this.queue.takeWhile(tenantIds, isInBatch);
      if (error instanceof LockedError) for (const call of calls) call.reject(error);
      else await this.handleOutage(calls, error);
    }
    if (this.listWritableTenants(1).length > 0) this.writeTask.schedule();
  }

  /** A tenant that filled the previous batch skips one if others wait, so that they do not wait for two large writes. */
  private selectTenants(): string[] {
    const tenantIds = this.listWritableTenants(MAX_BATCH_TENANTS);
    const otherTenantIds = tenantIds.filter((tenantId) => tenantId !== this.dominantTenantId);
    this.dominantTenantId = undefined;
    return otherTenantIds.length > 0 ? otherTenantIds : tenantIds;
  }

  /** Returns the tenants that have queued calls and are not waiting for `prepareTenant`. */
  private listWritableTenants(limit: number): string[] {
    return this.queue
      .listTenants(limit + this.preparations.size)
      .filter((tenantId) => !this.preparations.has(tenantId));
  }

  /** Dequeues calls round-robin up to the batch limits, and appends their routed events to `batch`. */
  private takeBatch(
    subscriptionsByTenant: Map<string, TenantSubscriptions>,
    isInBatch: (call: PendingCall) => boolean,
    batch: RoutedEvent[],
  ): PendingCall[] {
    const costByTenant = new Map<string, number>();
    let deliveryCost = 0;
    let byteCount = 0;
    const tenantIds = this.listWritableTenants(MAX_BATCH_TENANTS).filter((tenantId) =>
      subscriptionsByTenant.has(tenantId),
    );
    return this.queue.takeWhile(tenantIds, (call) => {
      const { tenantId, data } = call.request.event;
      const entry = subscriptionsByTenant.get(tenantId)!;
      const registrationCount = entry.subscriptions.length;
      const isFull =
        batch.length >= MAX_BATCH_EVENTS ||
        deliveryCost >= MAX_BATCH_DELIVERIES ||
        byteCount >= MAX_BATCH_BYTES;
      const isSmall = registrationCount <= SMALL_TENANT_REGISTRATIONS && data.length <= SMALL_EVENT_BYTES;
      if (!isInBatch(call) || (isFull && (!isSmall || costByTenant.has(tenantId)))) return false;
      const routed = this.matcher.router.tryRouteEvent(entry.subscriptions, call.request);
      if (!routed) {
        const requests = this.queue.peekItems(tenantId, MAX_BATCH_EVENTS).map(({ request }) => request);
        this.prepareTenant(
          tenantId,
          entry,
          this.matcher.router.evaluateAhead(tenantId, entry.subscriptions, requests),
        );
        deliveryCost += MAX_INLINE_STEPS / FILTER_STEPS_PER_DELIVERY;
        return false;
      }
      batch.push(routed);
      const cost = Math.max(
        routed.endpoints.length,
        registrationCount / MATCHES_PER_DELIVERY,
        routed.filterStepCount / FILTER_STEPS_PER_DELIVERY,
      );
      const tenantCost = (costByTenant.get(tenantId) ?? 0) + cost;
      costByTenant.set(tenantId, tenantCost);
      if (tenantCost >= MAX_BATCH_DELIVERIES / 2) this.dominantTenantId = tenantId;
      deliveryCost += cost;
      byteCount += this.writer.countEventBytes(routed);
      return true;
    });
  }

  /** Leaves the tenant out of the batches until `work` has ended. Its calls keep their order, and other tenants' do not wait. */
  private prepareTenant(tenantId: string, entry: TenantSubscriptions, work: Promise<void>): void {
    const preparation = work
      .then(
        () => this.matcher.pinEntry(tenantId, entry),
        (error: unknown) =>
          this.handleOutage(
            this.queue.takeWhile([tenantId], () => true),
            error,
          ),
      )
      .finally(() => {
        this.preparations.delete(tenantId);
        this.writeTask.schedule();
      });
    this.preparations.set(tenantId, preparation);
  }

  /** Puts each call ahead of its tenant's later calls. */
  private requeueCalls(calls: readonly PendingCall[]): void {
    for (const [tenantId, tenantCalls] of Map.groupBy(calls, ({ request }) => request.event.tenantId))
      this.queue.prepend(tenantId, tenantCalls);
  }

  /** Requeues the calls that must be retried, and rejects the others. */
  private async handleOutage(failedCalls: PendingCall[], error: unknown): Promise<void> {
    const { retried = [], rejected = [] } = Object.groupBy(failedCalls, ({ request }) =>
      this.shouldRetry(request) ? 'retried' : 'rejected',
    );
    const cutoff = performance.now() - OUTAGE_TIMEOUT_MS;
    const timedOut = this.queue.removeWhere(
      (call) => call.queuedAt < cutoff && !this.shouldRetry(call.request),
    );
    for (const call of [...rejected, ...timedOut]) call.reject(error);
    if (retried.length === 0) return;
    this.requeueCalls(retried);
    this.logger.logError('Could not store events, which stay in memory and are retried', error);
    await sleep(RETRY_DELAY_MS);
  }
}
