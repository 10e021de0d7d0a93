import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { PatternSet } from '../../model/event/pattern-set.js';
import { CompiledFilter } from '../../model/filter/filter-matcher.js';
import { Store, type Operations } from '../../store/store.js';
import type { StoredSubscription } from '../../store/types.js';
import { LoopYielder } from '../../util/loop-yielder.js';
import { EndpointCache } from '../attempt/endpoint-cache.js';
import type { EnqueueRequest } from './enqueue-request.js';
import { EventRouter, type Criteria, type RoutedEvent, type Subscription } from './event-router.js';

const MAX_CACHE_BYTES = 128 * 2 ** 20;
const BYTES_PER_SUBSCRIPTION = 4096;
/** Long pattern lists and filters are read for this many registrations at a time, so that parsing them never blocks for long. */
const PATTERN_PAGE_SIZE = 8;
const TENANT_PAGE_SIZE = 128;
const ROUTING_GROUP_SIZE = 1000;

type SubscriptionOperations = Pick<
  Operations,
  'listActiveEndpoints' | 'readSubscriptionVersions' | 'readEventPatterns'
>;

export type { RoutedEvent };

/** One tenant's active registrations at one point in time. */
export class TenantSubscriptions {
  /** Equal to what `readSubscriptionVersions` returns for as long as these registrations are unchanged. */
  readonly version: string;
  /** Whether the criteria of every subscription have been loaded. */
  isComplete: boolean;

  constructor(readonly subscriptions: readonly Subscription[]) {
    this.version = subscriptions
      .map(
        ({ endpoint: { registration }, revision }) =>
          `${registration.key}:${revision}:${registration.pauseReason ?? ''}`,
      )
      .join();
    this.isComplete = subscriptions.every(({ criteria }) => criteria);
  }
}

/** Finds the registrations that subscribe to an event. Every use of its cache is validated against the store. */
@Injectable()
export class SubscriptionMatcher {
  readonly router = new EventRouter();
  private readonly cache = new LRUCache<string, TenantSubscriptions>({
    maxSize: MAX_CACHE_BYTES,
    sizeCalculation: ({ subscriptions }) => {
      const bytes = subscriptions.reduce(
        (sum, { criteria }) =>
          sum +
          BYTES_PER_SUBSCRIPTION +
          (criteria?.patterns.byteSize ?? 0) +
          (criteria?.filter?.byteSize ?? 0),
        256,
      );
      // The cache would not accept a larger entry.
      return Math.min(bytes, MAX_CACHE_BYTES / 2);
    },
  });
  private readonly pinnedEntries = new Map<string, TenantSubscriptions>();

  constructor(
    private readonly store: Store,
    private readonly endpointCache: EndpointCache,
  ) {}

  /**
   * Returns each tenant's cached subscriptions, or `undefined` unless all are cached and complete. They may be stale,
   * so the caller must pass their versions to the insert.
   */
  getCachedSubscriptions(tenantIds: readonly string[]): Map<string, TenantSubscriptions> | undefined {
    const entries = new Map<string, TenantSubscriptions>();
    for (const tenantId of tenantIds) {
      const entry = this.cache.get(tenantId);
      if (!entry?.isComplete || this.pinnedEntries.has(tenantId)) return undefined;
      entries.set(tenantId, entry);
    }
    return entries;
  }

  /** Resolves with each tenant's current subscriptions. One that is not complete must first be passed to `loadPatterns`. */
  async loadSubscriptions(
    tenantIds: readonly string[],
    operations: SubscriptionOperations = this.store.operations,
  ): Promise<Map<string, TenantSubscriptions>> {
    const entries = new Map<string, TenantSubscriptions>();
    const uncachedIds: string[] = [];
    for (const tenantId of tenantIds) {
      const cached = this.pinnedEntries.get(tenantId) ?? this.cache.get(tenantId);
      this.pinnedEntries.delete(tenantId);
      if (cached) entries.set(tenantId, cached);
      else uncachedIds.push(tenantId);
    }
    await Promise.all([
      this.refreshStaleEntries([...entries.keys()], entries, operations),
      this.readEntries(uncachedIds, entries, operations),
    ]);
    return entries;
  }

  /** Reads the long pattern lists and filters of `entry`. */
  async loadPatterns(
    tenantId: string,
    entry: TenantSubscriptions,
    operations: SubscriptionOperations = this.store.operations,
  ): Promise<void> {
    const missing = entry.subscriptions.filter(({ criteria }) => !criteria);
    for (let start = 0; start < missing.length; start += PATTERN_PAGE_SIZE) {
      const page = missing.slice(start, start + PATTERN_PAGE_SIZE);
      const rows = await operations.readEventPatterns(page.map(({ endpoint }) => endpoint.registration.key));
      const rowsByKey = new Map(rows.map((row) => [row.key, row]));
      for (const subscription of page) {
        // An erased registration has no row. The insert skips its deliveries, whatever its criteria match.
        const row = rowsByKey.get(subscription.endpoint.registration.key);
        subscription.criteria = parseCriteria(row?.eventPatterns ?? '[]', row?.eventFilter ?? null);
      }
    }
    entry.isComplete = true;
    // The cache computes an entry's size only when it is inserted.
    this.cache.delete(tenantId);
    this.cache.set(tenantId, entry);
  }

  /** Keeps `entry` until the next `loadSubscriptions` for its tenant, even if the cache evicts it. */
  pinEntry(tenantId: string, entry: TenantSubscriptions): void {
    this.pinnedEntries.set(tenantId, entry);
  }

  async routeEvent(request: EnqueueRequest, operations?: SubscriptionOperations): Promise<RoutedEvent> {
    return (await this.routeEvents(request.event.tenantId, [request], operations))[0]!;
  }

  /** Routes any number of one tenant's events with its current subscriptions, without blocking the event loop. */
  async routeEvents(
    tenantId: string,
    requests: readonly EnqueueRequest[],
    operations?: SubscriptionOperations,
  ): Promise<RoutedEvent[]> {
    const entry = (await this.loadSubscriptions([tenantId], operations)).get(tenantId)!;
    if (!entry.isComplete) await this.loadPatterns(tenantId, entry, operations);
    return this.router.routeEvents(tenantId, entry.subscriptions, requests);
  }

  /** Routes the events of any tenants, and yields them in order, in groups. It reads each tenant's subscriptions once. */
  async *routeEventsOfTenants(
    requests: readonly EnqueueRequest[],
    operations?: SubscriptionOperations,
  ): AsyncGenerator<RoutedEvent[]> {
    const entries = new Map<string, TenantSubscriptions>();
    const yielder = new LoopYielder();
    for (let start = 0; start < requests.length; start += ROUTING_GROUP_SIZE) {
      const group = requests.slice(start, start + ROUTING_GROUP_SIZE);
      const requestsByTenant = Map.groupBy(group, ({ event }) => event.tenantId);
      const newTenantIds = [...requestsByTenant.keys()].filter((tenantId) => !entries.has(tenantId));
      for (let offset = 0; offset < newTenantIds.length; offset += TENANT_PAGE_SIZE) {
        const page = await this.loadSubscriptions(
          newTenantIds.slice(offset, offset + TENANT_PAGE_SIZE),
          operations,
        );
        for (const [tenantId, entry] of page) entries.set(tenantId, entry);
      }
      const routedByRequest = new Map<EnqueueRequest, RoutedEvent>();
      for (const [tenantId, tenantRequests] of requestsByTenant) {
        const entry = entries.get(tenantId)!;
        if (!entry.isComplete) await this.loadPatterns(tenantId, entry, operations);
        for (const routed of await this.router.routeEvents(tenantId, entry.subscriptions, tenantRequests))
          routedByRequest.set(routed.request, routed);
        await yielder.yieldIfDue();
      }
      yield group.map((request) => routedByRequest.get(request)!);
    }
  }

  private async refreshStaleEntries(
    tenantIds: string[],
    entries: Map<string, TenantSubscriptions>,
    operations: SubscriptionOperations,
  ): Promise<void> {
    if (tenantIds.length === 0) return;
    const rows = await operations.readSubscriptionVersions(tenantIds);
    const versions = new Map(rows.map(({ tenantId, version }) => [tenantId, version]));
    const staleIds = tenantIds.filter(
      (tenantId) => entries.get(tenantId)!.version !== (versions.get(tenantId) ?? ''),
    );
    await this.readEntries(staleIds, entries, operations);
  }

  private async readEntries(
    tenantIds: string[],
    entries: Map<string, TenantSubscriptions>,
    operations: SubscriptionOperations,
  ): Promise<void> {
    if (tenantIds.length === 0) return;
    const rowsByTenant = Map.groupBy(
      await operations.listActiveEndpoints(tenantIds),
      ({ tenantId }) => tenantId,
    );
    for (const tenantId of tenantIds) {
      const previousByKey = new Map(
        entries
          .get(tenantId)
          ?.subscriptions.map((previous) => [previous.endpoint.registration.key, previous]),
      );
      const rows = rowsByTenant.get(tenantId) ?? [];
      const entry = new TenantSubscriptions(
        rows.map((row) => this.toSubscription(row, previousByKey.get(row.key))),
      );
      entries.set(tenantId, entry);
      this.cache.set(tenantId, entry);
    }
  }

  private toSubscription(row: StoredSubscription, previous: Subscription | undefined): Subscription {
    const { revision, inlineEventPatterns, inlineEventFilter } = row;
    const unchangedCriteria = previous?.revision === revision ? previous.criteria : undefined;
    const criteria =
      unchangedCriteria ??
      (inlineEventPatterns === null ? undefined : parseCriteria(inlineEventPatterns, inlineEventFilter));
    return { endpoint: this.endpointCache.getOrDecode(row), revision, criteria };
  }
}

function parseCriteria(patternsJson: string, filterJson: string | null): Criteria {
  return {
    patterns: new PatternSet(JSON.parse(patternsJson) as string[]),
    filter: filterJson === null ? undefined : new CompiledFilter(filterJson),
  };
}
