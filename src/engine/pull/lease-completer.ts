import { Injectable } from '@nestjs/common';
import type { TransportError } from '../../model/delivery/transport-result.js';
import { toJobId } from '../../model/event/stored-ids.js';
import type { LeaseRecord } from '../../store/pull-types.js';
import { decodeSettings } from '../../store/registration-codec.js';
import { Store } from '../../store/store.js';
import { KeyedSemaphore } from '../../util/keyed-semaphore.js';
import { AttemptCompleter } from '../attempt/attempt-completer.js';
import { AttemptExecutor } from '../attempt/attempt-executor.js';
import type { AttemptedDelivery } from '../claimed-delivery.js';

/** Leaves store connections free for other deliveries, however many consumers acknowledge. */
const MAX_CONCURRENT_ACKNOWLEDGEMENTS = 3;

/** Stores the result of each lease as an attempt. All state of a lease is in the store, so this works in any process. */
@Injectable()
export class LeaseCompleter {
  private readonly acknowledgementSemaphore = new KeyedSemaphore(MAX_CONCURRENT_ACKNOWLEDGEMENTS);

  constructor(
    private readonly store: Store,
    private readonly executor: AttemptExecutor,
    private readonly completer: AttemptCompleter,
  ) {}

  /** Resolves with the number of deliveries that this call marked as succeeded. */
  acknowledgeLeases(queue: { key: number; tenantId: string }, ids: readonly string[]): Promise<number> {
    return this.acknowledgementSemaphore.run(queue.tenantId, () =>
      this.completeLeases(ids, (lease) => lease.registrationKey === queue.key && !isExpired(lease)),
    );
  }

  /** Records a failed attempt for each of the `expiredLeaseIds` of a poll. */
  async expireLeases(ids: readonly string[]): Promise<void> {
    await this.completeLeases(ids, isExpired);
  }

  private async completeLeases(
    ids: readonly string[],
    isSelected: (lease: LeaseRecord) => boolean,
  ): Promise<number> {
    if (ids.length === 0) return 0;
    const { leases, endpoints } = await this.store.operations.findLeases(ids);
    // The secrets of these rows are not decrypted, so the rows must stay out of `EndpointCache`.
    const endpointsByKey = new Map(
      endpoints.map((row) => [row.key, { registration: row, settings: decodeSettings(row) }]),
    );
    const attempts = leases.filter(isSelected).flatMap((lease) => {
      const endpoint = endpointsByKey.get(lease.registrationKey);
      if (!endpoint) return [];
      const delivery: AttemptedDelivery = {
        id: lease.id,
        claimToken: lease.claimToken,
        // With the lease's own generation, an expiry cancels a delivery whose registration was unregistered since.
        endpoint: { ...endpoint, registration: { ...endpoint.registration, generation: lease.generation } },
        event: {
          tenantId: endpoint.registration.tenantId,
          type: lease.eventType,
          jobId: toJobId(lease.jobId),
          orderingKey: lease.orderingKey,
          trace: lease.trace,
        },
        attemptCount: lease.attempts,
        totalAttemptCount: lease.totalAttemptCount,
        isOrdered: lease.sequenceNumber !== null,
        isProbe: endpoint.registration.pauseReason === 'failing',
      };
      const durationMs = Math.max(Math.min(lease.now, lease.leaseExpiresAt) - lease.leasedAt, 0);
      const error: TransportError | undefined = isExpired(lease)
        ? {
            failure: 'timeout',
            message: `The lease expired after ${durationMs} ms without an acknowledgement.`,
          }
        : undefined;
      return {
        delivery,
        execution: this.executor.evaluatePullAttempt(delivery, lease.leasedAt, durationMs, error),
      };
    });
    const completed = await this.completer.storeAttemptsNow(attempts);
    const completedIds = new Set(completed.map(({ result }) => result.id));
    // Concurrent calls can select the same lease. Only the one that stored the attempt reports it.
    for (const { delivery, execution } of attempts)
      if (completedIds.has(delivery.id)) this.executor.reportPullAttempt(delivery, execution);
    return completed.length;
  }
}

function isExpired({ leaseExpiresAt, now }: LeaseRecord): boolean {
  return leaseExpiresAt <= now;
}
