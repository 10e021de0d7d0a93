import { Injectable } from '@nestjs/common';
import type { StoredEvent } from '../../model/event/payload.js';
import { toJobId } from '../../model/event/stored-ids.js';
import { decodeEventBodies, encodeEventBodies } from '../../model/format/event-bodies.js';
import { Store } from '../../store/store.js';
import type {
  BackfillBatch,
  BackfillTarget,
  StoredEventData,
  StoredEventSummary,
} from '../../store/types.js';
import { LoopYielder } from '../../util/loop-yielder.js';
import { BodyBuilder } from './body-builder.js';
import { SubscriptionMatcher } from './subscription-matcher.js';

/** The built bodies that one batch writes. They can be much larger than the data that it reads. */
const MAX_BATCH_BODY_BYTES = 4 * 2 ** 20;

/** Applies a registration's current event patterns, filter and format to stored events. It writes nothing. */
@Injectable()
export class BackfillMatcher {
  constructor(
    private readonly store: Store,
    private readonly matcher: SubscriptionMatcher,
    private readonly bodyBuilder: BodyBuilder,
  ) {}

  /** Yields the matching events in batches that are not empty. */
  async *matchEvents(
    { tenantId, id }: BackfillTarget,
    summaries: readonly StoredEventSummary[],
  ): AsyncGenerator<BackfillBatch, void> {
    const rows = await this.store.forTenant(tenantId).readEvents(summaries.map((summary) => summary.id));
    const rowsById = new Map(rows.map((row) => [row.id, row]));
    // An event that was deleted after it was listed has no row.
    const existing = summaries.filter((summary) => rowsById.has(summary.id));
    const routedEvents = await this.matcher.routeEvents(
      tenantId,
      existing.map((summary) => ({
        event: toStoredEvent(tenantId, summary, rowsById.get(summary.id)!),
        recordId: summary.id,
        candidateId: id,
      })),
    );
    let matches: Omit<BackfillBatch, 'position'> = { events: [], bodyChanges: [] };
    let bodyBytes = 0;
    const yielder = new LoopYielder();
    for (const [index, { request, endpoints }] of routedEvents.entries()) {
      if (!endpoints[0]) continue;
      const { format } = endpoints[0].registration;
      const expectedBodies = rowsById.get(request.recordId)!.bodies;
      const bodies = decodeEventBodies(expectedBodies);
      const stored = bodies.get(format);
      const built =
        stored && stored.kind !== 'error' ? undefined : this.bodyBuilder.buildBody(request.event, format);
      if (built) {
        const encoded = encodeEventBodies(bodies.set(format, built));
        matches.bodyChanges.push({ id: request.recordId, expectedBodies, bodies: encoded });
        bodyBytes += encoded.length;
      }
      matches.events.push({ ...existing[index]!, isSkipped: (built ?? stored)?.kind === 'skipped' });
      if (bodyBytes >= MAX_BATCH_BODY_BYTES) {
        yield { ...matches, position: existing[index]!.position };
        [matches, bodyBytes] = [{ events: [], bodyChanges: [] }, 0];
      }
      await yielder.yieldIfDue();
    }
    if (matches.events.length > 0) yield { ...matches, position: summaries.at(-1)!.position };
  }
}

function toStoredEvent(
  tenantId: string,
  summary: StoredEventSummary,
  { trace, data }: StoredEventData,
): StoredEvent {
  const { id, customId, type, jobId, orderingKey, occurredAt } = summary;
  return {
    id: customId ?? id,
    hasCustomId: customId !== null,
    tenantId,
    type,
    jobId: toJobId(jobId),
    orderingKey,
    occurredAt,
    data,
    trace,
  };
}
