import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { getEventId, toJobId } from '../../model/event/stored-ids.js';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { Store } from '../../store/store.js';
import type { ClaimedQueue, QueueCapacity, StoredEventData } from '../../store/types.js';
import { EndpointCache } from '../attempt/endpoint-cache.js';
import type { ClaimedDelivery, Lease } from '../claimed-delivery.js';
import { DeliveryExpirer } from '../delivery-expirer.js';

const MIN_CACHED_EVENT_BYTES = 32_768;
/** Applies to a registration that another process's circuit breaker paused, if this process has no `circuitBreaker`. */
const DEFAULT_PROBE_MS = 60_000;

export interface QueueClaim {
  readonly deliveries: ClaimedDelivery[];
  /** When the queue may have more deliveries to claim, or `null` if it is empty. */
  readonly nextClaimInMs: number | null;
}

/** Runs the claim query for the dispatcher, and joins the claimed records with their events and endpoints. */
@Injectable()
export class DeliveryClaimer {
  /** A large event is read once, however many claims its deliveries need. */
  private readonly largeEvents = new LRUCache<string, StoredEventData>({
    max: 64,
    maxSize: 32 * 2 ** 20,
    sizeCalculation: getEventBytes,
    ttl: 5000,
    ttlAutopurge: true,
  });

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly store: Store,
    private readonly endpointCache: EndpointCache,
    private readonly expirer: DeliveryExpirer,
  ) {}

  /** Resolves with the claims by registration key. A registration that no longer exists has no entry. */
  async claimDeliveries(queues: readonly QueueCapacity[], lease: Lease): Promise<Map<number, QueueClaim>> {
    const eventsById = new Map(this.largeEvents.entries());
    const result = await this.store.operations.claimDeliveries({
      queues,
      leaseMs: lease.durationMs,
      probeMs: this.options.circuitBreaker?.probeMs ?? DEFAULT_PROBE_MS,
      knownEventIds: [...eventsById.keys()],
    });
    for (const event of result.events) {
      eventsById.set(event.id, event);
      if (getEventBytes(event) >= MIN_CACHED_EVENT_BYTES) this.largeEvents.set(event.id, event);
    }
    const { pendingMs } = this.options.retention;
    const claimedQueues =
      pendingMs === undefined
        ? result.queues
        : await this.expirer.removeExpiredClaims(result.queues, pendingMs);
    return new Map(
      claimedQueues.map((queue) => [queue.endpoint.key, this.toQueueClaim(queue, eventsById, lease)]),
    );
  }

  private toQueueClaim(
    queue: ClaimedQueue,
    eventsById: Map<string, StoredEventData>,
    lease: Lease,
  ): QueueClaim {
    const endpoint = this.endpointCache.getOrDecode(queue.endpoint);
    const deliveries = queue.deliveries.map((record): ClaimedDelivery => {
      const { occurredAt, trace, data, bodies } = eventsById.get(record.eventId)!;
      return {
        id: record.id,
        claimToken: record.claimToken,
        lease,
        endpoint,
        event: {
          id: getEventId(record),
          hasCustomId: record.customEventId !== null,
          tenantId: queue.endpoint.tenantId,
          type: record.eventType,
          jobId: toJobId(record.jobId),
          orderingKey: record.orderingKey,
          occurredAt,
          data,
          trace,
        },
        format:
          record.format === null
            ? undefined
            : { name: record.format, eventRecordId: record.eventId, eventBodies: bodies },
        attemptCount: record.attempts,
        totalAttemptCount: record.totalAttemptCount,
        isOrdered: record.sequenceNumber !== null,
        isProbe: queue.isProbe,
      };
    });
    return { deliveries, nextClaimInMs: queue.nextClaimInMs };
  }
}

function getEventBytes({ data, bodies }: StoredEventData): number {
  return data.length + (bodies?.length ?? 0);
}
