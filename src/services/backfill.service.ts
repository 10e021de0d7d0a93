import { Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import type { ReplayResult } from '../model/delivery/replay.js';
import type { BackfillOptionsDto } from '../model/query/backfill-options.js';
import { describeRegistration } from '../model/registration/registration-fields.js';
import { BULK_BATCH_SIZE } from '../store/database.js';
import { Store } from '../store/store.js';
import type { BackfillBatch, BackfillTarget, EventCriteria } from '../store/types.js';
import { takeWithinBytes } from '../util/take-within-bytes.js';
import { createInactiveRegistrationError, createRegistrationNotFoundError } from './lookups.js';
import { ReplayService } from './replay.service.js';

/** The event data that one batch reads, which a filter or a format may need. */
const MAX_BATCH_BYTES = 4 * 2 ** 20;

/** Queues a tenant's stored events for one of its registrations. */
@Injectable()
export class BackfillService {
  constructor(
    private readonly store: Store,
    private readonly engine: DeliveryEngine,
    private readonly replays: ReplayService,
  ) {}

  async backfillEvents(
    tenantId: string,
    registrationId: string,
    { since, until, dryRun, idempotencyKey }: BackfillOptionsDto,
  ): Promise<ReplayResult> {
    const operations = this.store.forTenant(tenantId);
    const registration = await operations.findRegistration(tenantId, registrationId);
    if (!registration) throw createRegistrationNotFoundError(registrationId);
    if (!registration.active) throw createInactiveRegistrationError(describeRegistration(registrationId));
    const target = { tenantId, id: registrationId, key: registration.key };
    const upperBound = Math.min(until ?? Infinity, Date.now());
    if (dryRun) {
      let count = 0;
      for await (const { events } of this.readBatches(target, { since, until: upperBound }))
        count += events.filter(({ isSkipped }) => !isSkipped).length;
      return { replayId: null, count };
    }
    const criteria = { registrationId, since, until };
    let batches: AsyncGenerator<BackfillBatch, void> | undefined;
    return this.replays.queueReplay(
      { tenantId, kind: 'backfill', criteria, idempotencyKey, upperBound },
      async (replay) => {
        const cursor = JSON.parse(replay.nextPosition ?? 'null') as string | null;
        batches ??= this.readBatches(target, { since, until: replay.upperBound, cursor });
        return operations.backfillEvents(target, replay.id, (await batches.next()).value!);
      },
    );
  }

  /** Yields the events to queue, oldest first. The last batch is empty and has no position. */
  private async *readBatches(
    target: BackfillTarget,
    criteria: Omit<EventCriteria, 'limit'>,
  ): AsyncGenerator<BackfillBatch, void> {
    const operations = this.store.forTenant(target.tenantId);
    let { cursor } = criteria;
    for (let hasMore = true; hasMore;) {
      const page = await operations.listStoredEvents(
        target.tenantId,
        { ...criteria, cursor, limit: BULK_BATCH_SIZE - 1 },
        'asc',
      );
      hasMore = page.length === BULK_BATCH_SIZE;
      cursor = page.at(-1)?.position;
      const undelivered = await operations.listUndeliveredEvents(target, page);
      while (undelivered.length > 0) {
        const summaries = undelivered.splice(0, takeWithinBytes(undelivered, MAX_BATCH_BYTES).length);
        yield* this.engine.matchStoredEvents(target, summaries);
      }
    }
    yield { events: [], bodyChanges: [], position: undefined };
  }
}
