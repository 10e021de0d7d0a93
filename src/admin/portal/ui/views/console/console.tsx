import type { VNode } from 'preact';
import type { OperatorSession } from '../../api/types.js';
import { Shell } from '../../components/shell.js';
import { NotFound } from '../../components/states.js';
import { hrefs, route, type Route } from '../../state/route.js';
import { AuditLogView } from './audit-log.js';
import { ConsoleEndpointsView } from './endpoints.js';
import { ConsoleSearchView } from './search.js';

const TABS = [
  { name: 'Endpoints', href: hrefs.overview },
  { name: 'Search', href: hrefs.consoleSearch() },
  { name: 'Audit log', href: hrefs.auditLog() },
];

/** The operator's views, which cover all tenants. */
export function Console({ session }: { session: OperatorSession }): VNode {
  const { tab, view } = resolveConsoleView(route.value);
  return (
    <Shell session={session} subject="All tenants" tabs={TABS} tab={tab}>
      {view}
    </Shell>
  );
}

function resolveConsoleView({ section, params }: Route): { tab?: string; view: VNode } {
  if (section === '') return { tab: 'Endpoints', view: <ConsoleEndpointsView params={params} /> };
  if (section === 'search') return { tab: 'Search', view: <ConsoleSearchView query={params.query} /> };
  if (section === 'audit-log') return { tab: 'Audit log', view: <AuditLogView params={params} /> };
  return { view: <NotFound resourceName="page" /> };
}
