import type { Page } from '../model/delivery/delivery.js';
import type { EndpointHealth } from '../model/delivery/endpoint-health.js';
import type { EndpointHealthQueryDto, HealthPosition } from '../model/query/health-query.js';
import { buildPage } from '../model/query/paging.js';
import type { StoredEndpointHealth } from '../store/health-types.js';
import type { Store } from '../store/store.js';

export async function readEndpointHealthPage(
  store: Store,
  tenantId: string | null,
  criteria: EndpointHealthQueryDto,
): Promise<Page<StoredEndpointHealth>> {
  const rows = await store.forTenant(tenantId).listEndpointHealth(tenantId, criteria, Date.now());
  return buildPage(rows, criteria.limit, ({ health, failingSince, key }): HealthPosition => [
    health,
    health === 'failing' ? failingSince : 0,
    key,
  ]);
}

export function toEndpointHealth(row: StoredEndpointHealth): EndpointHealth {
  return {
    tenantId: row.tenantId,
    registrationId: row.id,
    health: row.health,
    failingSince: row.failingSince === 0 ? null : new Date(row.failingSince),
    lastError: row.lastError,
    backlog: row.backlog,
    deadLetters: row.deadLetters,
  };
}
