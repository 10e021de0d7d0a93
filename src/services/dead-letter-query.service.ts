import { Injectable } from '@nestjs/common';
import { DeadLetterEntry, type DeadLetterSummary } from '../model/delivery/dead-letter-entry.js';
import type { Page } from '../model/delivery/delivery.js';
import { getEventId, toJobId } from '../model/event/stored-ids.js';
import type { DeadLetterFilterDto, DeadLetterPosition } from '../model/query/filters.js';
import { buildPage, type PageDto } from '../model/query/paging.js';
import { Store } from '../store/store.js';
import type { StoredDelivery } from '../store/types.js';
import { takeWithinBytes } from '../util/take-within-bytes.js';
import { validateDeliveryId, createDeliveryNotFoundError, loadPayloads } from './lookups.js';

/** Entries include their payloads, so a page ends early when they reach this size. */
const MAX_PAGE_BYTES = 8 * 2 ** 20;
const RESOURCE_NAME = 'Dead letter';

/** Reads dead letters from the store as `DeadLetterEntry` values. */
@Injectable()
export class DeadLetterQueryService {
  constructor(private readonly store: Store) {}

  async readPage(
    tenantId: string | null,
    criteria: DeadLetterFilterDto,
    { cursor, limit }: PageDto<DeadLetterPosition>,
  ): Promise<Page<DeadLetterEntry>> {
    const rows = await this.store.forTenant(tenantId).listDeadLetters(tenantId, criteria, cursor, limit + 1);
    const itemCount = Math.min(takeWithinBytes(rows, MAX_PAGE_BYTES).length, limit);
    const { items, nextCursor } = buildPage(rows, itemCount, (row) => [row.failedAt, row.id]);
    return { items: await this.toEntries(tenantId, items), nextCursor };
  }

  async readSummaryPage(
    tenantId: string | null,
    criteria: DeadLetterFilterDto,
    { cursor, limit }: PageDto<DeadLetterPosition>,
  ): Promise<Page<DeadLetterSummary>> {
    const rows = await this.store.forTenant(tenantId).listDeadLetters(tenantId, criteria, cursor, limit + 1);
    return buildPage(rows.map(toDeadLetterSummary), limit, (entry) => [
      entry.failedAt.getTime(),
      entry.deliveryId,
    ]);
  }

  async findEntry(tenantId: string, id: string): Promise<DeadLetterEntry> {
    return this.requireEntry(
      id,
      await this.store.forTenant(tenantId).findDelivery(tenantId, validateDeliveryId(id, RESOURCE_NAME)),
    );
  }

  async markReplayed(tenantId: string, id: string): Promise<DeadLetterEntry> {
    return this.requireEntry(
      id,
      await this.store.forTenant(tenantId).markReplayed(tenantId, validateDeliveryId(id, RESOURCE_NAME)),
    );
  }

  private async requireEntry(id: string, row: StoredDelivery | undefined): Promise<DeadLetterEntry> {
    const [entry] = await this.toEntries(row?.tenantId ?? null, row && row.failedAt !== null ? [row] : []);
    if (!entry) throw createDeliveryNotFoundError(id, RESOURCE_NAME);
    return entry;
  }

  private async toEntries(
    tenantId: string | null,
    rows: readonly StoredDelivery[],
  ): Promise<DeadLetterEntry[]> {
    return (await loadPayloads(this.store, tenantId, rows)).map(
      ([row, payload]) =>
        new DeadLetterEntry({ ...toDeadLetterSummary(row), payload }, () =>
          this.markReplayed(row.tenantId, row.id),
        ),
    );
  }
}

function toDeadLetterSummary(row: StoredDelivery): DeadLetterSummary {
  return {
    deliveryId: row.id,
    tenantId: row.tenantId,
    registrationId: row.registrationId,
    eventType: row.eventType,
    eventId: getEventId(row),
    jobId: toJobId(row.jobId),
    attempts: row.deadAttempts!,
    lastError: row.deadError!,
    lastHttpStatus: row.deadStatus,
    reason: row.reason!,
    failedAt: new Date(row.failedAt!),
    replayed: row.replayed === 1,
  };
}
