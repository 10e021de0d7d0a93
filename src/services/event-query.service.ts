import { Injectable } from '@nestjs/common';
import type { Page } from '../model/delivery/delivery.js';
import { quoteText, WebhookError } from '../model/errors.js';
import type { EventDetail, EventRecord } from '../model/event/event-record.js';
import { parseJsonExactly } from '../model/event/payload.js';
import { toJobId } from '../model/event/stored-ids.js';
import type { EventQueryDto } from '../model/query/event-query.js';
import { buildPage } from '../model/query/paging.js';
import { getUuidTime } from '../model/uuid.js';
import { Store } from '../store/store.js';
import type { StoredEventSummary } from '../store/types.js';

/** Reads a tenant's stored events. */
@Injectable()
export class EventQueryService {
  constructor(private readonly store: Store) {}

  async readPage(tenantId: string, criteria: EventQueryDto): Promise<Page<EventRecord>> {
    const rows = await this.store.forTenant(tenantId).listStoredEvents(tenantId, criteria, 'desc');
    const { items, nextCursor } = buildPage(rows, criteria.limit, ({ position }) => position);
    return { items: items.map((row) => toEventRecord(tenantId, row)), nextCursor };
  }

  /** Reads the newest event with this id. Events of different types can share an id that the caller chose. */
  async readEvent(tenantId: string, eventId: string): Promise<EventDetail> {
    const operations = this.store.forTenant(tenantId);
    const [row] = await operations.listStoredEvents(tenantId, { eventId, limit: 1 }, 'desc');
    const [stored] = await operations.readEvents(row ? [row.id] : []);
    if (!row || !stored) throw new WebhookError('not_found', `Event ${quoteText(eventId)} does not exist.`);
    const record = toEventRecord(tenantId, row);
    const json = new TextDecoder().decode(stored.data);
    // `toJSON` keeps the digits of numbers that a double cannot hold, as for a payload.
    return Object.defineProperty({ ...record, data: JSON.parse(json) as unknown }, 'toJSON', {
      value: (): EventDetail => ({ ...record, data: parseJsonExactly(json) }),
    });
  }
}

function toEventRecord(tenantId: string, row: StoredEventSummary): EventRecord {
  return {
    eventId: row.customId ?? row.id,
    tenantId,
    eventType: row.type,
    jobId: toJobId(row.jobId),
    orderingKey: row.orderingKey,
    occurredAt: new Date(row.occurredAt),
    deliverAt: row.deliverAt === null ? null : new Date(row.deliverAt),
    createdAt: getUuidTime(row.position),
    dataBytes: row.size,
  };
}
