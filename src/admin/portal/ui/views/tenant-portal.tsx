import type { VNode } from 'preact';
import { getAll } from '../api/client.js';
import { POLL_INTERVAL_MS, useQuery } from '../api/hooks.js';
import type { Endpoint, EndpointHealth, Session, Stats } from '../api/types.js';
import { Shell } from '../components/shell.js';
import { QueryResult } from '../components/states.js';
import { loadDrafts } from '../state/drafts.js';
import { hrefs, route } from '../state/route.js';
import { listActiveStats, TenantContext, type Tenant } from '../state/tenant.js';
import { sumBy } from '../utils/hourly-counts.js';
import { OperatorBanner } from './console/operator-banner.js';
import { resolveView } from './routes.js';

/** One tenant's views, for its own link or for an operator's. */
export function TenantPortal({ session, tenantId }: { session: Session; tenantId: string }): VNode {
  loadDrafts(tenantId);
  // Refetches with each new view, so that the shared counts and health are as recent as the view's own lists.
  const query = useQuery(
    'tenant',
    () => fetchTenant(session),
    () => POLL_INTERVAL_MS,
    route.value.section,
  );
  const { tab, view } = resolveView(route.value);
  const deadLetterCount = sumBy(query.data ? listActiveStats(query.data) : [], (stats) => stats.deadLetters);
  const tabs = [
    { name: 'Overview', href: hrefs.overview },
    { name: 'Deliveries', href: hrefs.deliveries() },
    { name: 'Dead letters', href: hrefs.deadLetters(), count: deadLetterCount },
    { name: 'Events', href: hrefs.eventTypes },
  ];
  const isOperator = session.role === 'operator';
  return (
    <Shell session={session} subject={(!isOperator && session.tenantName) || tenantId} tabs={tabs} tab={tab}>
      {isOperator && <OperatorBanner tenantId={tenantId} actor={session.actor} />}
      <QueryResult query={query}>
        {(tenant) => <TenantContext value={tenant}>{view}</TenantContext>}
      </QueryResult>
    </Shell>
  );
}

async function fetchTenant({ role }: Session): Promise<Tenant> {
  const [endpoints, stats, health] = await Promise.all([
    getAll<Endpoint>('/registrations'),
    getAll<Stats>('/stats'),
    getAll<EndpointHealth>('/endpoint-health'),
  ]);
  return {
    canManage: role !== 'viewer',
    endpoints: new Map(endpoints.map((endpoint) => [endpoint.id, endpoint])),
    stats: new Map(stats.map((item) => [item.registrationId, item])),
    health: new Map(health.map((item) => [item.registrationId, item])),
  };
}
