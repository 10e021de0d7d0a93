import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { createInvalidInputError, WebhookError } from '../../model/errors.js';
import { generateUuid } from '../../model/uuid.js';
import { LockedError, OUTAGE_TIMEOUT_MS, Store, type Operations } from '../../store/store.js';
import type { EventBatch, InsertResult } from '../../store/types.js';
import { runInRootContext } from '../../util/async-context.js';
import { KeyedSemaphore } from '../../util/keyed-semaphore.js';
import { LoopYielder } from '../../util/loop-yielder.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import { Dispatcher } from '../dispatch/dispatcher.js';
import { KEY_LOCK_TIMEOUT_MS, type EnqueueRequest, type EnqueueResult } from './enqueue-request.js';
import { EventWriter, type PreparedBatch } from './event-writer.js';
import { SubscriptionMatcher, type RoutedEvent } from './subscription-matcher.js';

// One batch is one statement. These limits bound how long it occupies the event loop and SQLite's write lock.
const MAX_BATCH_EVENTS = 1000;
const MAX_BATCH_DELIVERIES = 1000;
const MAX_BATCH_BYTES = 4 * 2 ** 20;
/** Bounds the memory of one call, whose rows are all prepared before the first is written. */
const MAX_CALL_DELIVERIES = 1_000_000;
/** The total size of one call's built bodies: four formats for the largest `data` that a call accepts. */
const MAX_CALL_BODY_BYTES = 512 * 2 ** 20;
/** Lets other processes take SQLite's write lock between two batches. */
const BATCH_DELAY_MS = 2;
const INSERT_RETRY_DELAY_MS = 250;

/** Writes the many events of one call, in batches. */
@Injectable()
export class BulkEnqueuer {
  // Each write holds a connection. Calls with one batch have their own queue, so that they never wait for a long call.
  private readonly shortWrites = new KeyedSemaphore(3);
  private readonly longWrites = new KeyedSemaphore(2);

  constructor(
    private readonly store: Store,
    private readonly matcher: SubscriptionMatcher,
    private readonly writer: EventWriter,
    private readonly dispatcher: Dispatcher,
    private readonly logger: ThrottledLogger,
  ) {}

  /** Stores all of the events or none, in order. */
  async enqueueAtomically(
    requests: readonly EnqueueRequest[],
    transaction: unknown,
  ): Promise<EnqueueResult[]> {
    const operations =
      transaction === undefined ? undefined : this.store.getTransactionOperations(transaction);
    const routedEvents: RoutedEvent[] = [];
    let deliveryCount = 0;
    for await (const group of this.matcher.routeEventsOfTenants(requests, operations)) {
      for (const { endpoints } of group) deliveryCount += endpoints.length;
      if (deliveryCount > MAX_CALL_DELIVERIES)
        throw createInvalidInputError(
          'enqueueMany: the events have more than 1,000,000 deliveries. Divide them between several calls.',
        );
      routedEvents.push(...group);
    }
    return this.writeAtomically(
      await Array.fromAsync(this.splitIntoBatches(routedEvents, MAX_CALL_BODY_BYTES)),
      operations,
    );
  }

  /** Stores each event that has a subscriber, in one transaction for each batch. Resolves with their number. */
  async enqueueSubscribed(requests: readonly EnqueueRequest[]): Promise<number> {
    let eventCount = 0;
    for await (const group of this.matcher.routeEventsOfTenants(requests)) {
      for await (const batch of this.splitIntoBatches(
        group.filter(({ endpoints }) => endpoints.length > 0),
      )) {
        const results = await this.writeAtomically([batch]);
        eventCount += results.filter(({ deliveryIds }) => deliveryIds.length > 0).length;
        if (this.store.hasSingleWriter) await sleep(BATCH_DELAY_MS);
      }
    }
    return eventCount;
  }

  /** Builds each event's bodies, in time slices, because they count towards the size of its batch. */
  private async *splitIntoBatches(
    events: readonly RoutedEvent[],
    maxBodyBytes = Infinity,
  ): AsyncGenerator<RoutedEvent[]> {
    const yielder = new LoopYielder();
    let batch: RoutedEvent[] = [];
    let deliveryCount = 0;
    let byteCount = 0;
    let totalBodyBytes = 0;
    for (const [index, event] of events.entries()) {
      const eventBytes = this.writer.countEventBytes(event);
      totalBodyBytes += eventBytes - event.request.event.data.length;
      if (totalBodyBytes > maxBodyBytes)
        throw new WebhookError(
          'payload_too_large',
          `enqueueMany: the built bodies of the events exceed ${maxBodyBytes / 2 ** 20} MiB at index ${index}. Divide them between several calls.`,
        );
      batch.push(event);
      deliveryCount += event.endpoints.length;
      byteCount += eventBytes;
      if (
        batch.length >= MAX_BATCH_EVENTS ||
        deliveryCount >= MAX_BATCH_DELIVERIES ||
        byteCount >= MAX_BATCH_BYTES
      ) {
        yield batch;
        [batch, deliveryCount, byteCount] = [[], 0, 0];
      }
      await yielder.yieldIfDue();
    }
    if (batch.length > 0) yield batch;
  }

  private async writeAtomically(
    eventBatches: readonly RoutedEvent[][],
    transaction?: Operations,
  ): Promise<EnqueueResult[]> {
    const [firstBatch] = eventBatches;
    if (
      eventBatches.length === 1 &&
      !transaction &&
      !firstBatch!.some(({ request }) => request.idempotencyKey)
    )
      return this.writeAndDispatch(firstBatch!);
    const yielder = new LoopYielder();
    const prepared: PreparedBatch[] = [];
    for (const events of eventBatches) {
      prepared.push(this.writer.prepareBatch(events, transaction !== undefined));
      await yielder.yieldIfDue();
    }
    if (prepared.length === 0) return [];
    const batches = prepared.map(({ batch }) => batch);
    const stored = await (transaction
      ? transaction.insertEventBatches(batches)
      : this.insertBatches(batches));
    const results: EnqueueResult[] = [];
    for (const [index, { complete }] of prepared.entries()) {
      results.push(...complete(stored[index]!));
      await yielder.yieldIfDue();
    }
    return results;
  }

  /** One statement that waits for no lock commits quickly, so its deliveries can be inserted as claimed. */
  private writeAndDispatch(events: readonly RoutedEvent[]): Promise<EnqueueResult[]> {
    return this.shortWrites.run(events[0]!.request.event.tenantId, async () => {
      await this.dispatcher.waitForCapacity();
      return (await runInRootContext(() => this.writer.writeEvents(events)))!;
    });
  }

  /** Retries while another transaction has locked one of the idempotency keys. */
  private async insertBatches(batches: EventBatch[]): Promise<InsertResult[]> {
    if (batches.length > 1 && this.store.hasSingleWriter) return this.insertStagedBatches(batches);
    const queue = batches.length > 1 ? this.longWrites : this.shortWrites;
    const insert = (): Promise<InsertResult[]> =>
      runInRootContext(() => this.store.operations.insertEventBatches(batches));
    const deadline = performance.now() + KEY_LOCK_TIMEOUT_MS;
    for (let retryCount = 1; ; retryCount++) {
      try {
        return await queue.run(batches[0]!.events[0]!.tenantId, insert);
      } catch (error) {
        if (!(error instanceof LockedError) || performance.now() > deadline) throw error;
        // The jitter separates two calls that lock each other's keys.
        await sleep(Math.random() * Math.min(retryCount * 100, 1000));
      }
    }
  }

  private async insertStagedBatches(batches: EventBatch[]): Promise<InsertResult[]> {
    const { operations } = this.store;
    const callId = generateUuid();
    for (const [index, batch] of batches.entries()) {
      await operations.stageEventBatch(callId, index, batches.length, batch);
      await sleep(BATCH_DELAY_MS);
    }
    // The call is committed, and a worker sends its events whatever happens here, so it must not reject.
    const results: InsertResult[] = [];
    try {
      for (const [index, batch] of batches.entries()) {
        results.push(await this.insertStagedBatch(callId, index, batch));
        await sleep(BATCH_DELAY_MS);
      }
    } catch (error) {
      this.logger.logWarning(
        'enqueueMany has committed its events, and a worker will insert their deliveries',
        error,
      );
    }
    return batches.map((_, index) => results[index] ?? { duplicates: new Map(), partialInserts: new Map() });
  }

  /** Retries for `OUTAGE_TIMEOUT_MS`, because only the insert finds the original ids of duplicate events. */
  private async insertStagedBatch(callId: string, index: number, batch: EventBatch): Promise<InsertResult> {
    const { operations } = this.store;
    for (const deadline = performance.now() + OUTAGE_TIMEOUT_MS; ; await sleep(INSERT_RETRY_DELAY_MS)) {
      try {
        return (
          (await operations.insertStagedBatch(callId, index)) ?? (await operations.readInsertResult(batch))
        );
      } catch (error) {
        if (performance.now() > deadline) throw error;
      }
    }
  }
}
