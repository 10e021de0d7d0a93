import type { Page, RegistrationStats } from '../model/delivery/delivery.js';
import type { EndpointHealth } from '../model/delivery/endpoint-health.js';
import { parseEndpointHealthQuery, type EndpointHealthQuery } from '../model/query/health-query.js';
import {
  MAX_MATCHES_PER_KIND,
  SEARCH_KINDS,
  SearchQueryDto,
  type SearchResult,
} from '../model/query/search.js';
import { parseDto } from '../model/validation.js';
import type { UnhealthyEndpointCounts } from '../store/health-types.js';
import type { Store } from '../store/store.js';
import { readEndpointHealthPage, toEndpointHealth } from './endpoint-health-page.js';

/** The totals of all tenants. */
export interface StoreSummary {
  backlog: number;
  oldestWaitingMs: number | null;
  deadLetters: number;
  /** The number of active endpoints with each health that needs attention. */
  endpoints: UnhealthyEndpointCounts;
}

/** An endpoint's health, and its attempts in each of the last 24 hours that had any. */
export interface EndpointTrend extends EndpointHealth, Pick<RegistrationStats, 'hours'> {}

/** The reports across all tenants. It needs only a store, because the command line uses it too. */
export class OperatorReports {
  constructor(private readonly store: Store) {}

  async getSummary(): Promise<StoreSummary> {
    const [{ backlog, oldestMs, deadLetters }, endpoints] = await Promise.all([
      this.store.operations.readTotals(),
      this.store.forTenant(null).countUnhealthyEndpoints(Date.now()),
    ]);
    return {
      backlog,
      oldestWaitingMs: oldestMs === null ? null : Math.max(oldestMs, 0),
      deadLetters,
      endpoints,
    };
  }

  async listEndpoints(query: EndpointHealthQuery): Promise<Page<EndpointTrend>> {
    const { items, nextCursor } = await readEndpointHealthPage(
      this.store,
      null,
      parseEndpointHealthQuery(query),
    );
    const hourlyCounts = await this.store.forTenant(null).readHourlyCounts(items);
    const hoursByKey = Map.groupBy(hourlyCounts, (row) => row.registrationKey);
    const toTrend = (row: (typeof items)[number]): EndpointTrend => ({
      ...toEndpointHealth(row),
      hours: (hoursByKey.get(row.key) ?? []).map(({ hour, succeeded, failed }) => ({
        start: new Date(hour),
        succeeded,
        failed,
      })),
    });
    return { items: items.map(toTrend), nextCursor };
  }

  async searchIds(input: unknown): Promise<SearchResult> {
    const { query } = parseDto(SearchQueryDto, input, 'The search');
    const matches = await this.store.forTenant(null).searchIds(query, MAX_MATCHES_PER_KIND + 1);
    const groups = SEARCH_KINDS.map((kind) => [
      ...new Map(
        matches.filter((match) => match.kind === kind).map((match) => [match.tenantId, match]),
      ).values(),
    ]);
    return {
      items: groups.flatMap((group) => group.slice(0, MAX_MATCHES_PER_KIND)),
      isTruncated: groups.some((group) => group.length > MAX_MATCHES_PER_KIND),
    };
  }
}
