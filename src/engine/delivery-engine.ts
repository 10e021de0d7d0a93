import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import {
  Injectable,
  type BeforeApplicationShutdown,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
} from '@nestjs/common';
import type { TestAttempt } from '../model/delivery/delivery.js';
import type { PulledDelivery } from '../model/delivery/pull.js';
import { Transport } from '../transport/transport.js';
import type { WebhookPayload } from '../model/event/payload.js';
import type { EventFilter } from '../model/filter/event-filter.js';
import { CompiledFilter } from '../model/filter/filter-matcher.js';
import { ResolvedWebhookOptions } from '../model/resolved-options.js';
import { Store } from '../store/store.js';
import type { BackfillBatch, BackfillTarget, StoredEndpoint, StoredEventSummary } from '../store/types.js';
import { AttemptCompleter } from './attempt/attempt-completer.js';
import { AttemptExecutor } from './attempt/attempt-executor.js';
import { EndpointCache } from './attempt/endpoint-cache.js';
import { DeliveryExpirer } from './delivery-expirer.js';
import { Dispatcher } from './dispatch/dispatcher.js';
import { MAX_BUFFER_AGE_MS } from './dispatch/prefetch-buffer.js';
import { RetryExecutor } from './dispatch/retry-executor.js';
import { WorkNotifier } from './dispatch/work-notifier.js';
import type { EnqueueRequest, EnqueueResult } from './enqueue/enqueue-request.js';
import { BackfillMatcher } from './enqueue/backfill-matcher.js';
import { CommitWatcher } from './enqueue/commit-watcher.js';
import { Enqueuer } from './enqueue/enqueuer.js';
import type { FilteredEvent } from './enqueue/event-router.js';
import { SubscriptionMatcher } from './enqueue/subscription-matcher.js';
import { LeaseCompleter } from './pull/lease-completer.js';
import { PullDispatcher, type PullRequest } from './pull/pull-dispatcher.js';
import { RetentionCleaner } from './retention-cleaner.js';
import { AlertPublisher } from './subscribers/alert-publisher.js';
import { DeliveryWatcher, type WaitUntil } from './subscribers/delivery-watcher.js';
import { HealthRecorder } from './subscribers/health-recorder.js';
import { ResponsivenessWriter } from './subscribers/responsiveness-writer.js';
import { StatsAggregator } from './subscribers/stats-aggregator.js';

export type { EnqueueRequest, EnqueueResult, WaitUntil };

/** The only entry point of the engine. It also starts and stops the engine with the Nest application. */
@Injectable()
export class DeliveryEngine
  implements OnApplicationBootstrap, OnModuleDestroy, BeforeApplicationShutdown, OnApplicationShutdown
{
  private sendingStopped: Promise<void> | undefined;

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly store: Store,
    private readonly transport: Transport,
    private readonly enqueuer: Enqueuer,
    private readonly matcher: SubscriptionMatcher,
    private readonly backfillMatcher: BackfillMatcher,
    private readonly commitWatcher: CommitWatcher,
    private readonly dispatcher: Dispatcher,
    private readonly retryExecutor: RetryExecutor,
    private readonly notifier: WorkNotifier,
    private readonly endpoints: EndpointCache,
    private readonly executor: AttemptExecutor,
    private readonly completer: AttemptCompleter,
    private readonly pullDispatcher: PullDispatcher,
    private readonly leaseCompleter: LeaseCompleter,
    private readonly watcher: DeliveryWatcher,
    private readonly stats: StatsAggregator,
    private readonly healthRecorder: HealthRecorder,
    private readonly responsivenessWriter: ResponsivenessWriter,
    private readonly alerts: AlertPublisher,
    private readonly expirer: DeliveryExpirer,
    private readonly retentionCleaner: RetentionCleaner,
  ) {}

  /** Throws what `enqueue` would throw for any event of this tenant, so that a caller can skip serializing one. */
  assertCanEnqueue(tenantId: string): void {
    this.enqueuer.assertCanEnqueue(tenantId);
  }

  /** Resolves once the event's deliveries are committed, or written in the application's `transaction`. */
  enqueue(request: EnqueueRequest, transaction?: unknown): Promise<EnqueueResult> {
    return this.enqueuer.enqueue(request, transaction);
  }

  /** Like `enqueue`, for events of any tenants. It stores all of them or none, in order. */
  enqueueMany(requests: readonly EnqueueRequest[], transaction: unknown): Promise<EnqueueResult[]> {
    return this.enqueuer.enqueueMany(requests, transaction);
  }

  /** Stores those of a broadcast's events that have a subscriber, in batches, and resolves with their number. */
  enqueueSubscribed(requests: readonly EnqueueRequest[]): Promise<number> {
    return this.enqueuer.enqueueSubscribed(requests);
  }

  /** Yields those of these stored events that the registration now matches, with their new bodies, in batches. */
  matchStoredEvents(
    target: BackfillTarget,
    events: readonly StoredEventSummary[],
  ): AsyncGenerator<BackfillBatch, void> {
    return this.backfillMatcher.matchEvents(target, events);
  }

  /** Resolves with the number of these deliveries that succeeded. */
  waitForDeliveries(tenantId: string, enqueued: EnqueueResult, until: WaitUntil): Promise<number> {
    return this.watcher.waitForDeliveries(tenantId, enqueued, until);
  }

  /** Evaluates a validated filter on an event that is not stored. */
  matchFilter(tenantId: string, filter: EventFilter, event: FilteredEvent): Promise<boolean> {
    return this.matcher.router.matchFilter(tenantId, new CompiledFilter(JSON.stringify(filter)), event);
  }

  /** Sends one request that is not stored and takes no concurrency slot. */
  async sendTest(registration: StoredEndpoint, payload: WebhookPayload): Promise<TestAttempt> {
    const { deliveryId, event } = payload;
    const endpoint = this.endpoints.getOrDecode(registration);
    const { attempt, responseClass } = await this.executor.sendTest(endpoint, deliveryId, event);
    return { ...attempt, deliveryId, succeeded: responseClass === 'succeeded' };
  }

  /** Leases deliveries of a pull registration, waiting up to `request.waitMs` for the first. */
  receiveDeliveries(request: PullRequest): Promise<PulledDelivery[]> {
    return this.pullDispatcher.receiveDeliveries(request);
  }

  /** Marks those of `ids` as succeeded that have an unexpired lease in this queue, and resolves with their number. */
  acknowledgeLeases(
    queue: Pick<StoredEndpoint, 'key' | 'tenantId'>,
    ids: readonly string[],
  ): Promise<number> {
    return this.leaseCompleter.acknowledgeLeases(queue, ids);
  }

  /** Call it after queuing deliveries directly in the store, as a replay does. */
  notifyDeliveriesQueued(): void {
    this.notifier.notifyAllWorkers();
  }

  /** Call it after cancelling or erasing a tenant's deliveries, so that callers who wait for them return. */
  notifyDeliveriesRemoved(tenantId: string): void {
    this.dispatcher.discardBufferedDeliveries(tenantId);
    this.watcher.refreshTenant(tenantId);
  }

  /** Resolves when no process can still start a delivery that it buffered before this call. */
  waitForRemoteBuffers(): Promise<void> {
    return sleep(MAX_BUFFER_AGE_MS);
  }

  /** Call it after storing a change to a registration, so that no later request uses the previous values. */
  notifyRegistrationChanged(tenantId: string): void {
    this.dispatcher.discardBufferedDeliveries(tenantId);
  }

  /** Call it after a manual pause or resume has changed the registration. */
  notifyPauseChanged(registration: StoredEndpoint): void {
    const isPaused = registration.pauseReason !== null;
    this.notifyRegistrationChanged(registration.tenantId);
    this.alerts.publishManualChange(isPaused ? 'paused' : 'resumed', registration);
    if (isPaused) this.watcher.refreshTenant(registration.tenantId);
    else this.notifier.notifyAllWorkers();
  }

  /** Writes the attempt counts that are still in memory. */
  flushStats(): Promise<void> {
    return this.stats.flush();
  }

  /** Writes the outcomes that are still in memory to the health of their endpoints. */
  flushHealth(): Promise<void> {
    return this.healthRecorder.flush();
  }

  /** For tests: runs all pending work to completion, skipping the delays of retries, probes and rate limits. */
  async runUntilIdle(): Promise<void> {
    await this.waitUntilIdle();
    let dispatchedCount: number;
    do {
      dispatchedCount = this.dispatcher.dispatchedCount;
      await this.store.operations.skipDelays();
      while ((await this.retryExecutor.pollStore()) <= 0);
      this.dispatcher.skipQueueDelays();
      await this.waitUntilIdle();
    } while (this.dispatcher.dispatchedCount > dispatchedCount);
  }

  onApplicationBootstrap(): void {
    if (!this.options.worker) return;
    this.notifier.start();
    this.retryExecutor.start();
    this.expirer.start();
    this.retentionCleaner.start();
  }

  /** Starts the first stage of shutdown without delaying the application's own `onModuleDestroy` hooks. */
  onModuleDestroy(): void {
    this.sendingStopped ??= this.stopSending();
  }

  async beforeApplicationShutdown(): Promise<void> {
    await this.sendingStopped;
  }

  /** The last stage of shutdown. Before it, the application's remaining requests can still store events. */
  async onApplicationShutdown(): Promise<void> {
    await this.enqueuer.stop();
    await this.commitWatcher.stop();
    await this.dispatcher.stop();
    await this.completer.drain();
    await Promise.all([
      this.notifier.stop(),
      this.stats.stop(),
      this.healthRecorder.stop(),
      this.responsivenessWriter.stop(),
      this.transport.close(),
    ]);
    await this.store.close();
  }

  private async stopSending(): Promise<void> {
    await Promise.all([
      this.dispatcher.stop(),
      this.pullDispatcher.stop(),
      this.retryExecutor.stop(),
      this.expirer.stop(),
      this.retentionCleaner.stop(),
    ]);
    await this.completer.drain();
    await this.watcher.stop();
  }

  private async waitUntilIdle(): Promise<void> {
    do await setImmediate();
    while (this.enqueuer.isBusy || this.dispatcher.isBusy || this.completer.isBusy);
  }
}
