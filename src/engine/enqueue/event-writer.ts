import { Injectable } from '@nestjs/common';
import { NO_JOB_ID } from '../../model/event/stored-ids.js';
import { DEFAULT_FORMAT } from '../../model/format/default-format.js';
import { isPullEndpoint } from '../../model/registration/pull-mode.js';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { generateUuid } from '../../model/uuid.js';
import { Store, type Operations } from '../../store/store.js';
import type {
  EventBatch,
  InsertResult,
  NewDelivery,
  NewEvent,
  SubscriptionVersion,
} from '../../store/types.js';
import type { Lease } from '../claimed-delivery.js';
import { Dispatcher, type Admission } from '../dispatch/dispatcher.js';
import { WorkNotifier } from '../dispatch/work-notifier.js';
import { BodyBuilder } from './body-builder.js';
import { CommitWatcher } from './commit-watcher.js';
import type { EnqueueRequest, EnqueueResult } from './enqueue-request.js';
import type { RoutedEvent } from './subscription-matcher.js';

/** The workers' regular polls find a `deliverAt` that is further ahead than this before it is due. */
const MIN_POLLED_DELAY_MS = 1000;

/** A routed event with its rows. `admissions[i]` is set if the delivery to `endpoints[i]` is inserted as claimed. */
interface PreparedEvent extends RoutedEvent {
  readonly record: NewEvent;
  readonly bodies: Uint8Array | undefined;
  readonly admissions: readonly (Admission | undefined)[];
}

export interface PreparedBatch {
  readonly batch: EventBatch;
  /** Call it after the insert. It notifies the workers, and returns each event's result. */
  readonly complete: (stored: InsertResult) => EnqueueResult[];
}

/**
 * Inserts events and their deliveries with one write. A delivery for which the dispatcher has capacity is inserted
 * as already claimed and sent right after the commit, which saves a claim query.
 */
@Injectable()
export class EventWriter {
  /** A write that reported an error may have committed, so its retry uses the same ids. */
  private readonly failedWrites = new WeakMap<EnqueueRequest, NewEvent>();

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly store: Store,
    private readonly dispatcher: Dispatcher,
    private readonly notifier: WorkNotifier,
    private readonly commitWatcher: CommitWatcher,
    private readonly bodyBuilder: BodyBuilder,
  ) {}

  /**
   * With `expectedVersions`, the insert also checks that the subscriptions that routed `batch` are current. If it
   * inserts nothing, they may not be, and this resolves with `undefined`.
   */
  async writeEvents(
    batch: readonly RoutedEvent[],
    expectedVersions?: readonly SubscriptionVersion[],
  ): Promise<EnqueueResult[] | undefined> {
    const lease = this.dispatcher.createLease();
    const events = this.prepareEvents(batch, true);
    let stored: InsertResult;
    try {
      stored = await this.store.operations.insertEvents(
        this.buildBatch(events, { leaseMs: lease.durationMs, mayWaitForLocks: false, expectedVersions }),
      );
    } catch (error) {
      for (const { request, record, admissions } of events) {
        this.failedWrites.set(request, record);
        for (const admission of admissions) admission?.release();
      }
      throw error;
    }
    const results = events.map((event) => {
      this.dispatchInserted(event, stored, lease);
      return toEnqueueResult(event.record, stored);
    });
    return expectedVersions && results.every(({ deliveryIds }) => deliveryIds.length === 0)
      ? undefined
      : results;
  }

  async writeInTransaction(transaction: Operations, event: RoutedEvent): Promise<EnqueueResult> {
    const { batch, complete } = this.prepareBatch([event], true);
    return complete(await transaction.insertEvents(batch))[0]!;
  }

  /** Prepares a batch that the caller inserts. None of its deliveries is claimed, because the commit may be much later. */
  prepareBatch(routedEvents: readonly RoutedEvent[], isInApplicationTransaction: boolean): PreparedBatch {
    const events = this.prepareEvents(routedEvents, false);
    const complete = (stored: InsertResult): EnqueueResult[] => {
      const results = events.map(({ record }) => toEnqueueResult(record, stored));
      const lease = this.dispatcher.createLease();
      if (isInApplicationTransaction) this.watchCommit(events, results);
      else for (const event of events) this.dispatchInserted(event, stored, lease);
      return results;
    };
    return {
      batch: this.buildBatch(events, { leaseMs: 0, mayWaitForLocks: isInApplicationTransaction }),
      complete,
    };
  }

  /** The rows do not exist until the application commits, so the workers are notified then. */
  private watchCommit(events: readonly PreparedEvent[], results: readonly EnqueueResult[]): void {
    const deliveryId = results.find(({ isDuplicate, deliveryIds }) => !isDuplicate && deliveryIds.length > 0)
      ?.deliveryIds[0];
    if (deliveryId)
      this.commitWatcher.watchDelivery(deliveryId, [
        ...new Set(events.flatMap(({ endpoints }) => endpoints)),
      ]);
  }

  /** Returns the bytes that writing `event` stores: its data and the bodies of its formats. */
  countEventBytes({ request: { event }, endpoints }: RoutedEvent): number {
    return event.data.length + this.bodyBuilder.countBodyBytes(event, endpoints);
  }

  private prepareEvents(batch: readonly RoutedEvent[], canClaim: boolean): PreparedEvent[] {
    let offset = 0;
    let bodiesOffset = 0;
    return batch.map(({ request, endpoints: subscribers }) => {
      const { event } = request;
      const { endpoints: recipients, bodies } = this.bodyBuilder.buildForEndpoints(event, subscribers);
      // The caller of `deliver` waits for this delivery, so it is stored, and cancelled if the format skips the event.
      const endpoints = request.target ? subscribers : recipients;
      const bodiesSize = bodies?.length ?? 0;
      const size = event.data.length;
      const isScheduled = event.deliverAt !== undefined && event.deliverAt > Date.now();
      const failedWrite = this.failedWrites.get(request);
      const earlierIds =
        failedWrite && new Map(failedWrite.deliveries.map((row) => [row.registrationKey, row.id]));
      const admissions = endpoints.map((endpoint) =>
        canClaim && !isScheduled ? this.dispatcher.tryAdmit(endpoint, size + bodiesSize) : undefined,
      );
      const deliveries = endpoints.map(({ registration, settings }, index): NewDelivery => ({
        id: request.target?.deliveryId ?? earlierIds?.get(registration.key) ?? generateUuid(),
        registrationKey: registration.key,
        generation: registration.generation,
        isPull: isPullEndpoint(registration),
        format: registration.format === DEFAULT_FORMAT ? undefined : registration.format,
        phase: isScheduled ? 'scheduled' : settings.ordered ? 'new' : admissions[index] ? 'claimed' : 'ready',
      }));
      const record: NewEvent = {
        id: request.recordId,
        customId: event.hasCustomId ? event.id : undefined,
        tenantId: event.tenantId,
        type: event.type,
        jobId: event.jobId ?? NO_JOB_ID,
        orderingKey: event.orderingKey,
        occurredAt: event.occurredAt,
        deliverAt: event.deliverAt,
        isRetained: Boolean(this.options.retention.eventsMs) && !request.target,
        isTargeted: request.target !== undefined,
        trace: event.trace,
        offset,
        size,
        bodiesRange: bodies && { offset: bodiesOffset, size: bodiesSize },
        key: request.idempotencyKey,
        deliveries,
      };
      offset += size;
      bodiesOffset += bodiesSize;
      return { request, endpoints, record, bodies, admissions };
    });
  }

  private buildBatch(
    events: readonly PreparedEvent[],
    settings: Pick<EventBatch, 'leaseMs' | 'mayWaitForLocks' | 'expectedVersions'>,
  ): EventBatch {
    return {
      events: events.map(({ record }) => record),
      data: Buffer.concat(events.map(({ request }) => request.event.data)),
      bodies: events.some(({ bodies }) => bodies)
        ? Buffer.concat(events.flatMap(({ bodies }) => (bodies ? [bodies] : [])))
        : undefined,
      idempotencyTtlMs: this.options.retention.historyMs,
      mayContainExistingIds: events.some(({ request }) => request.target ?? this.failedWrites.has(request)),
      ...settings,
    };
  }

  private dispatchInserted(
    { request: { event }, endpoints, record, bodies, admissions }: PreparedEvent,
    { duplicates, partialInserts }: InsertResult,
    lease: Lease,
  ): void {
    // `undefined` if every delivery of the event was inserted.
    const insertedIds = duplicates.has(record.id) ? [] : partialInserts.get(record.id);
    for (const [index, { id, phase, format, isPull }] of record.deliveries.entries()) {
      const endpoint = endpoints[index]!;
      const admission = admissions[index];
      if (insertedIds?.includes(id) === false) {
        admission?.release();
      } else if (admission) {
        this.dispatcher.dispatch(
          {
            id,
            claimToken: 0,
            lease,
            endpoint,
            event,
            format:
              format === undefined
                ? undefined
                : { name: format, eventRecordId: record.id, eventBodies: bodies },
            attemptCount: 0,
            totalAttemptCount: 0,
            isOrdered: false,
            isProbe: false,
          },
          admission,
        );
      } else if (phase === 'scheduled') {
        if (event.deliverAt! - Date.now() < MIN_POLLED_DELAY_MS) this.notifier.notifyAllWorkers();
      } else if (!isPull) {
        if (this.options.worker) this.dispatcher.markReady(endpoint.registration);
        this.notifier.notifyRemoteWorkers();
      }
    }
  }
}

function toEnqueueResult(
  { id, customId, deliveries }: NewEvent,
  { duplicates, partialInserts }: InsertResult,
): EnqueueResult {
  const original = duplicates.get(id);
  return {
    eventId: original?.eventId ?? customId ?? id,
    deliveryIds: original?.deliveryIds ?? partialInserts.get(id) ?? deliveries.map((delivery) => delivery.id),
    isDuplicate: original !== undefined,
    isDispatched: !original && deliveries.every(({ phase }) => phase === 'claimed'),
  };
}
