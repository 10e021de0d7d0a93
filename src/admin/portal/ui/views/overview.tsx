import type { VNode } from 'preact';
import type { Endpoint, Stats } from '../api/types.js';
import { Activity } from '../components/activity.js';
import { Button } from '../components/button.js';
import { Sparkline } from '../components/chart.js';
import { FilterInput } from '../components/fields.js';
import { Card, PageHeader } from '../components/layout.js';
import { EmptyState } from '../components/states.js';
import { Table } from '../components/table.js';
import { Badge } from '../components/values.js';
import { getEndpointAddress, getEndpointName } from '../utils/endpoint-name.js';
import { formatCount, formatDuration, formatNumber, formatPercent } from '../utils/format.js';
import { getHealthBadge, type HealthBadge } from '../utils/health.js';
import { aggregateHourlyCounts } from '../utils/hourly-counts.js';
import { hrefs } from '../state/route.js';
import { useTenant } from '../state/tenant.js';
import { useRetainedState } from '../state/view-state.js';
import { trimPasted } from '../utils/input.js';

const INITIAL_ROW_LIMIT = 20;

interface Row {
  endpoint: Endpoint;
  stats: Stats | undefined;
  health: HealthBadge;
}

export function OverviewView(): VNode {
  const { canManage, endpoints, stats, health } = useTenant();
  // `health` is ordered worst first.
  const rows = [...new Set([...health.keys(), ...endpoints.keys()])].flatMap((id) => {
    const endpoint = endpoints.get(id);
    return endpoint?.active
      ? { endpoint, stats: stats.get(id), health: getHealthBadge(endpoint, health.get(id)) }
      : [];
  });
  const addButton = canManage && (
    <Button kind="primary" icon="plus" href={hrefs.newEndpoint}>
      Add endpoint
    </Button>
  );
  if (rows.length === 0) {
    return (
      <>
        <PageHeader title="Overview" />
        <Card>
          <EmptyState
            icon="endpoint"
            tone="info"
            title={endpoints.size > 0 ? 'No active endpoints' : 'No endpoints yet'}
            action={addButton}
          >
            An endpoint is a URL on your server that gets a signed request whenever an event happens.{' '}
            {canManage
              ? 'Add one to start receiving them.'
              : 'Someone who manages your webhooks can add one.'}
          </EmptyState>
        </Card>
      </>
    );
  }
  return (
    <>
      <PageHeader title="Overview" lead={formatSummary(rows)}>
        {addButton}
      </PageHeader>
      <Activity stats={[...stats.values()]} />
      <EndpointTable rows={rows} />
    </>
  );
}

function formatSummary(rows: Row[]): string {
  const unhealthyCount = rows.filter(({ health }) => health.tone === 'bad' || health.tone === 'warn').length;
  const totalText = formatCount(rows.length, 'endpoint');
  if (unhealthyCount === 0) return `${totalText}, and none is failing.`;
  return `${formatNumber(unhealthyCount)} of ${totalText} ${unhealthyCount === 1 ? 'needs' : 'need'} attention.`;
}

function EndpointTable({ rows }: { rows: Row[] }): VNode {
  const [search, setSearch] = useRetainedState<string>('endpoint-filter', '');
  const [limit, setLimit] = useRetainedState<number>('endpoint-limit', INITIAL_ROW_LIMIT);
  const matchingRows = rows.filter(({ endpoint }) =>
    `${endpoint.id} ${endpoint.url} ${endpoint.description ?? ''}`
      .toLowerCase()
      .includes(trimPasted(search).toLowerCase()),
  );
  const filter = rows.length > INITIAL_ROW_LIMIT && (
    <FilterInput label="Filter endpoints" value={search} onInput={setSearch} />
  );
  return (
    <Card title="Endpoints" aside={filter} flush>
      <Table
        label="Endpoints"
        rows={matchingRows.slice(0, limit)}
        getRowKey={({ endpoint }) => endpoint.id}
        columns={[
          {
            title: 'Endpoint',
            role: 'lead',
            cell: ({ endpoint }) => (
              <a class="row-link" href={hrefs.endpoint(endpoint.id)}>
                <span class="clip">{getEndpointName(endpoint)}</span>{' '}
                <code class="clip muted">{getEndpointAddress(endpoint)}</code>
              </a>
            ),
          },
          { title: 'Health', role: 'corner', cell: ({ health }) => <Badge {...health} /> },
          {
            title: 'Last 24 hours',
            role: 'extra',
            cell: ({ stats }) => <Sparkline hours={aggregateHourlyCounts(stats ? [stats] : [])} />,
          },
          { title: 'Success', role: 'number', cell: ({ stats }) => formatPercent(stats?.successRate) },
          { title: 'p95', role: 'number', cell: ({ stats }) => formatDuration(stats?.latencyMs?.p95) },
          { title: 'Backlog', role: 'number', cell: ({ stats }) => formatNumber(stats?.backlog ?? 0) },
          {
            title: 'Dead letters',
            role: 'number',
            cell: ({ stats }) => formatNumber(stats?.deadLetters ?? 0),
          },
        ]}
      />
      {matchingRows.length === 0 && <p class="card-body muted">No endpoint matches.</p>}
      {matchingRows.length > limit && (
        <div class="card-footer">
          <Button onClick={() => setLimit(Infinity)}>Show all {formatNumber(matchingRows.length)}</Button>
        </div>
      )}
    </Card>
  );
}
