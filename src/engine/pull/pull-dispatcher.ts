/*
 * The pull dispatcher leases deliveries to the consumers that wait in this process.
 *
 * A waiting consumer is only an entry in memory. One loop serves all of them with one store connection at a time. Each
 * round finds the queues that have deliveries, then claims for the first consumer of each of those queues. A new
 * consumer starts a round for its own queue, and a timer starts a round for all queues. Polling finds the work of every
 * process on both stores, and also behind a pooler that forwards no notifications.
 *
 * Invariants
 *   1. A consumer gets an empty response only after its queue was read, unless it aborts or the process stops.
 *   2. A delivery that was claimed for a consumer is returned to it, completed or released.
 */
import { addAbortListener } from 'node:events';
import { Injectable } from '@nestjs/common';
import {
  MAX_RESPONSE_BYTES,
  type PulledDelivery,
  type ReceiveOptionsDto,
} from '../../model/delivery/pull.js';
import { WebhookError } from '../../model/errors.js';
import { Store } from '../../store/store.js';
import { CoalescingTask } from '../../util/coalescing-task.js';
import type { DeadlineTimer } from '../../util/deadline-timer.js';
import { FairQueue } from '../../util/fair-queue.js';
import { LoopYielder } from '../../util/loop-yielder.js';
import { TimerFactory } from '../../util/timer-factory.js';
import { DeliveryClaimer, type QueueClaim } from '../dispatch/delivery-claimer.js';
import { RetryExecutor } from '../dispatch/retry-executor.js';
import { PullResponseBuilder } from './pull-response-builder.js';

const POLL_INTERVAL_MS = 65;
const MAX_QUEUES_PER_CLAIM = 100;
const MAX_DELIVERIES_PER_CLAIM = 5000;
/** A claim that asks to be repeated within this delay, as for a locked queue, may extend a consumer's wait. */
const SHORT_DELAY_MS = 10;
const MAX_WAIT_EXTENSION_MS = 1000;

export interface PullRequest extends ReceiveOptionsDto {
  readonly key: number;
  readonly tenantId: string;
  /** If it is set, the consumer gets no delivery after this token has been replaced. */
  readonly pullTokenDigest?: string | undefined;
}

interface Consumer extends PromiseWithResolvers<PulledDelivery[]> {
  readonly request: PullRequest;
  readonly deadline: number;
}

interface ConsumerQueue {
  readonly key: number;
  readonly tenantId: string;
  /** In order of arrival. */
  readonly consumers: Set<Consumer>;
  /** The earliest time of the next claim, as a `performance.now()` value. */
  nextClaimAt: number;
}

@Injectable()
export class PullDispatcher {
  private readonly queuesByKey = new Map<number, ConsumerQueue>();
  private readonly queuesToCheck = new Set<ConsumerQueue>();
  /** The queues on which a wait has expired since the timer last ran. They were empty then. */
  private readonly recentlyEmptyKeys = new Set<number>();
  private readonly roundTask = new CoalescingTask(() => this.runRound());
  private readonly timer: DeadlineTimer;
  private isStopped = false;

  constructor(
    private readonly store: Store,
    private readonly claimer: DeliveryClaimer,
    private readonly retryExecutor: RetryExecutor,
    private readonly responseBuilder: PullResponseBuilder,
    timers: TimerFactory,
  ) {
    this.timer = timers.createTimer('pull', async () => this.checkAllQueues(), true);
  }

  async receiveDeliveries(request: PullRequest): Promise<PulledDelivery[]> {
    const { key, tenantId, waitMs, signal } = request;
    if (this.isStopped)
      throw new WebhookError(
        'store_unavailable',
        'No delivery can be leased, because the application is shutting down.',
      );
    if (signal?.aborted) return [];
    const consumer: Consumer = { ...Promise.withResolvers(), request, deadline: performance.now() + waitMs };
    const queue = this.queuesByKey.getOrInsertComputed(key, () => ({
      key,
      tenantId,
      consumers: new Set(),
      nextClaimAt: 0,
    }));
    queue.consumers.add(consumer);
    // A consumer that renews its wait needs no query of its own, because the timer's next round reads its queue.
    if (waitMs < POLL_INTERVAL_MS || !this.recentlyEmptyKeys.has(key)) this.scheduleCheck(queue);
    this.timer.scheduleIn(POLL_INTERVAL_MS);
    using _abortListener = signal && addAbortListener(signal, () => this.endWait(consumer, []));
    return await consumer.promise;
  }

  /** Ends every wait with an empty response. */
  async stop(): Promise<void> {
    this.isStopped = true;
    for (const { consumers } of this.queuesByKey.values())
      for (const consumer of consumers) this.endWait(consumer, []);
    await this.timer.stop();
    await this.roundTask.waitUntilIdle();
  }

  private scheduleCheck(queue: ConsumerQueue): void {
    this.queuesToCheck.add(queue);
    this.roundTask.schedule();
  }

  /** Returns the milliseconds until the next call. */
  private checkAllQueues(): number {
    this.recentlyEmptyKeys.clear();
    for (const queue of this.queuesByKey.values()) this.queuesToCheck.add(queue);
    this.roundTask.schedule();
    return this.queuesByKey.size > 0 ? POLL_INTERVAL_MS : Infinity;
  }

  private async runRound(): Promise<void> {
    const startedAt = performance.now();
    const queues = [...this.queuesToCheck].filter(({ consumers }) => consumers.size > 0);
    this.queuesToCheck.clear();
    if (queues.length === 0) return;
    try {
      await this.retryExecutor.pollWithoutWorker();
      const keys = queues.filter(({ nextClaimAt }) => nextClaimAt <= startedAt).map(({ key }) => key);
      const leasableKeys = new Set(await this.store.operations.listLeasableQueueKeys(keys));
      const leasableQueues = new FairQueue<ConsumerQueue>();
      for (const queue of queues) {
        if (leasableKeys.has(queue.key)) leasableQueues.push(queue.tenantId, queue);
        else this.endExpiredWaits(queue, startedAt);
      }
      await this.serveQueues(leasableQueues);
    } catch (error) {
      for (const { consumers } of queues)
        for (const consumer of consumers) if (this.removeConsumer(consumer)) consumer.reject(error);
    }
  }

  /** Runs one claim, round-robin by tenant. The queues that do not fit into it are checked again in the next round. */
  private async serveQueues(queues: FairQueue<ConsumerQueue>): Promise<void> {
    const consumersByQueue = new Map<ConsumerQueue, Consumer>();
    let deliveryCount = 0;
    queues.takeWhile(queues.listTenants(), (queue) => {
      const [consumer] = queue.consumers;
      const isFull =
        consumersByQueue.size === MAX_QUEUES_PER_CLAIM || deliveryCount >= MAX_DELIVERIES_PER_CLAIM;
      if (isFull) {
        this.scheduleCheck(queue);
      } else if (consumer) {
        consumersByQueue.set(queue, consumer);
        deliveryCount += consumer.request.limit;
        // The timer checks the queues in this order, so a queue that has just been served is the last.
        this.queuesByKey.delete(queue.key);
        this.queuesByKey.set(queue.key, queue);
      }
      return true;
    });
    if (consumersByQueue.size === 0) return;
    const startedAt = performance.now();
    const claims = await this.claimer.claimDeliveries(
      Array.from(consumersByQueue.values(), ({ request: { key, limit, leaseMs } }) => ({
        key,
        count: limit,
        bytes: MAX_RESPONSE_BYTES,
        consumerLeaseMs: leaseMs,
      })),
      // Each queue has its own lease, and no request has to start before a deadline.
      { durationMs: 0, startDeadline: Infinity, expiresAt: Infinity },
    );
    const yielder = new LoopYielder();
    for (const [queue, consumer] of consumersByQueue) {
      const { deliveries = [], nextClaimInMs = null } = claims.get(queue.key) ?? {};
      await this.serveConsumer(consumer, deliveries, yielder);
      queue.nextClaimAt = nextClaimInMs ? performance.now() + nextClaimInMs : 0;
      // An ordered or failed delivery can make another one ready, so only a claim that was empty ends waits.
      if (deliveries.length > 0 || nextClaimInMs === 0) this.scheduleCheck(queue);
      if (deliveries.length === 0)
        this.endExpiredWaits(queue, startedAt - (nextClaimInMs === 0 ? MAX_WAIT_EXTENSION_MS : 0));
    }
  }

  private async serveConsumer(
    consumer: Consumer,
    claimed: QueueClaim['deliveries'],
    yielder: LoopYielder,
  ): Promise<void> {
    const registration = claimed[0]?.endpoint.registration;
    if (!registration) return;
    const { pullTokenDigest = registration.pullTokenDigest, leaseMs } = consumer.request;
    if (pullTokenDigest !== registration.pullTokenDigest) {
      this.endWait(consumer, []);
      return this.responseBuilder.releaseLeases(claimed);
    }
    const { items, deliveries } = await this.responseBuilder.buildResponse(claimed, yielder);
    if (items.length === 0) return;
    if (this.endWait(consumer, items)) this.retryExecutor.schedulePoll(leaseMs);
    else await this.responseBuilder.releaseLeases(deliveries);
  }

  /** `checkedAt` is a time at which the queue had nothing to lease. */
  private endExpiredWaits(queue: ConsumerQueue, checkedAt: number): void {
    const isClaimImminent =
      queue.nextClaimAt > checkedAt && queue.nextClaimAt <= performance.now() + SHORT_DELAY_MS;
    const expiredAt = isClaimImminent ? checkedAt - MAX_WAIT_EXTENSION_MS : checkedAt;
    for (const consumer of queue.consumers)
      if (consumer.deadline <= expiredAt && this.endWait(consumer, [])) this.recentlyEmptyKeys.add(queue.key);
  }

  /** Returns false if the wait had already ended. */
  private endWait(consumer: Consumer, items: PulledDelivery[]): boolean {
    const wasWaiting = this.removeConsumer(consumer);
    if (wasWaiting) consumer.resolve(items);
    return wasWaiting;
  }

  private removeConsumer(consumer: Consumer): boolean {
    const queue = this.queuesByKey.get(consumer.request.key);
    if (!queue?.consumers.delete(consumer)) return false;
    if (queue.consumers.size === 0) this.queuesByKey.delete(queue.key);
    return true;
  }
}
