import { Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import {
  getScopeTenantId,
  requireTenantId,
  type TenantContext,
  type TenantScope,
} from '../model/access/tenant.js';
import type {
  DeliveryAttempt,
  DeliveryDetail,
  DeliveryRecord,
  Page,
  RegistrationStats,
} from '../model/delivery/delivery.js';
import { getWaitReason } from '../model/delivery/wait-reason.js';
import type { EndpointHealth } from '../model/delivery/endpoint-health.js';
import type { EventDetail, EventRecord } from '../model/event/event-record.js';
import { decodeEventBodies } from '../model/format/event-bodies.js';
import { DEFAULT_FORMAT } from '../model/format/default-format.js';
import { normalizeJobId, validateIdentifier } from '../model/identifier.js';
import type { WithCheckedEventType } from '../model/event/catalogue-types.js';
import type { EventCatalogue } from '../model/event/event-catalogue.js';
import { parseEventQuery, type EventQuery } from '../model/query/event-query.js';
import { getEventId, toJobId } from '../model/event/stored-ids.js';
import { isRegistrationKey, parseHistoryQuery, type HistoryQuery } from '../model/query/filters.js';
import { parseEndpointHealthQuery, type EndpointHealthQuery } from '../model/query/health-query.js';
import { buildPage, parsePage, type PageOptions } from '../model/query/paging.js';
import { getUuidTime } from '../model/uuid.js';
import { Store } from '../store/store.js';
import type { StoredAttempt, StoredDelivery } from '../store/types.js';
import { readEndpointHealthPage, toEndpointHealth } from './endpoint-health-page.js';
import { EventQueryService } from './event-query.service.js';
import { validateDeliveryId, createDeliveryNotFoundError, loadPayloads } from './lookups.js';
import { buildRegistrationStats } from './registration-stats.js';

const STATS_BATCH_SIZE = 250;

/** Reads deliveries, their attempts and each registration's statistics. */
@Injectable()
export class WebhookHistory<Catalogue extends EventCatalogue = EventCatalogue> {
  /** @internal */
  constructor(
    private readonly store: Store,
    private readonly engine: DeliveryEngine,
    private readonly eventQueries: EventQueryService,
  ) {}

  /** One page of deliveries, newest first. */
  async list<Pattern extends string>(
    scope: TenantScope,
    query: WithCheckedEventType<HistoryQuery, Catalogue, Pattern> = {},
  ): Promise<Page<DeliveryRecord>> {
    const tenantId = getScopeTenantId(scope);
    const criteria = parseHistoryQuery(query);
    const rows = await this.store.forTenant(tenantId).listDeliveries(tenantId, criteria);
    return buildPage(rows.map(toDeliveryRecord), criteria.limit, ({ deliveryId }) => deliveryId);
  }

  /** One delivery with its payload and attempts. */
  async get(tenant: TenantContext, deliveryId: string): Promise<DeliveryDetail> {
    const tenantId = requireTenantId(tenant);
    const found = await this.store.forTenant(tenantId).findDelivery(tenantId, validateDeliveryId(deliveryId));
    const [[row, payload, bodies] = []] = await loadPayloads(this.store, tenantId, found ? [found] : []);
    if (!row || !payload) throw createDeliveryNotFoundError(deliveryId);
    const attempts = await this.store.forTenant(tenantId).listAttempts(row.id, row.totalAttemptCount);
    const format = row.format ?? DEFAULT_FORMAT;
    const body = decodeEventBodies(bodies).get(format);
    const formattedBody = body?.kind === 'body' ? Buffer.from(body.bytes).toString() : null;
    return {
      ...toDeliveryRecord(row),
      payload,
      format,
      formattedBody,
      attempts: attempts.map(toDeliveryAttempt),
    };
  }

  /** One page of the active registrations with their health, worst first. */
  async listEndpointHealth(
    scope: TenantScope,
    query: EndpointHealthQuery = {},
  ): Promise<Page<EndpointHealth>> {
    const tenantId = getScopeTenantId(scope);
    const criteria = parseEndpointHealthQuery(query);
    await this.engine.flushHealth();
    const { items, nextCursor } = await readEndpointHealthPage(this.store, tenantId, criteria);
    return { items: items.map(toEndpointHealth), nextCursor };
  }

  /** One page of the tenant's stored events, newest first, without their data. */
  async listEvents<Pattern extends string>(
    tenant: TenantContext,
    query: WithCheckedEventType<EventQuery, Catalogue, Pattern> = {},
  ): Promise<Page<EventRecord>> {
    return this.eventQueries.readPage(requireTenantId(tenant), parseEventQuery(query));
  }

  /** One stored event with its data. */
  async getEvent(tenant: TenantContext, eventId: string | number | bigint): Promise<EventDetail> {
    return this.eventQueries.readEvent(
      requireTenantId(tenant),
      validateIdentifier(normalizeJobId(eventId), 'The event id'),
    );
  }

  /** Backlog, success rate and latency, for each registration. */
  async stats(scope: TenantScope): Promise<RegistrationStats[]> {
    const tenantId = getScopeTenantId(scope);
    await this.engine.flushStats();
    const stats: RegistrationStats[] = [];
    for (let afterKey: number | undefined = 0; afterKey !== undefined;) {
      const rows = await this.store.forTenant(tenantId).readStats(tenantId, afterKey, STATS_BATCH_SIZE);
      stats.push(...buildRegistrationStats(rows));
      afterKey = rows.registrations[STATS_BATCH_SIZE - 1]?.key;
    }
    return stats;
  }

  /** One page of `stats`. It can have fewer items than `limit`, because removed registrations without data are omitted. */
  async statsPage(scope: TenantScope, page: PageOptions = {}): Promise<Page<RegistrationStats>> {
    const tenantId = getScopeTenantId(scope);
    const { cursor, limit } = parsePage<number>(page, isRegistrationKey);
    await this.engine.flushStats();
    const rows = await this.store.forTenant(tenantId).readStats(tenantId, cursor ?? 0, limit + 1);
    const { items: registrations, nextCursor } = buildPage(rows.registrations, limit, ({ key }) => key);
    return { items: buildRegistrationStats({ ...rows, registrations }), nextCursor };
  }
}

function toDeliveryRecord(row: StoredDelivery): DeliveryRecord {
  const finishedAt = row.state === 'dead' ? row.failedAt : row.closedAt;
  return {
    deliveryId: row.id,
    tenantId: row.tenantId,
    registrationId: row.registrationId,
    eventId: getEventId(row),
    jobId: toJobId(row.jobId),
    eventType: row.eventType,
    state: row.state,
    reason: row.state === 'dead' ? row.reason : null,
    attemptCount: row.totalAttemptCount,
    lastHttpStatus: row.lastStatus,
    lastError: row.lastError,
    createdAt: getUuidTime(row.id),
    waitingFor: getWaitReason(row),
    nextAttemptAt:
      row.state === 'pending' && (row.phase === 'waiting' || row.phase === 'scheduled')
        ? new Date(row.dueAt!)
        : null,
    finishedAt: finishedAt === null ? null : new Date(finishedAt),
  };
}

function toDeliveryAttempt(row: StoredAttempt): DeliveryAttempt {
  return {
    number: row.number,
    startedAt: new Date(row.startedAt),
    durationMs: row.durationMs,
    httpStatus: row.status,
    error: row.error,
    responseBody: row.response,
  };
}
