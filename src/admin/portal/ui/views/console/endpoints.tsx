import type { VNode } from 'preact';
import { POLL_INTERVAL_MS, useGet } from '../../api/hooks.js';
import type { EndpointTrend, Page, StoreSummary } from '../../api/types.js';
import { MetricTile } from '../../components/activity.js';
import { Sparkline } from '../../components/chart.js';
import { Card, PageHeader } from '../../components/layout.js';
import { getPageParams, Pager } from '../../components/pager.js';
import { EmptyState, QueryResult } from '../../components/states.js';
import { Table } from '../../components/table.js';
import { Badge, Time } from '../../components/values.js';
import { getTenantHref } from '../../state/operator.js';
import { appendQuery, hrefs, navigate, type Route } from '../../state/route.js';
import { formatDuration, formatNumber, NO_VALUE } from '../../utils/format.js';
import { HEALTH_BADGES } from '../../utils/health.js';
import { aggregateHourlyCounts } from '../../utils/hourly-counts.js';
import { ConsoleSearchForm } from './search.js';

const PAGER_LABELS = { first: 'First', previous: 'Previous', next: 'Next' };

export function ConsoleEndpointsView({ params: { health, cursor } }: { params: Route['params'] }): VNode {
  const summaryQuery = useGet<StoreSummary>('/operator/summary', () => POLL_INTERVAL_MS);
  const pageQuery = useGet<Page<EndpointTrend>>(
    appendQuery('/operator/endpoints', { health, ...getPageParams(cursor) }),
    () => POLL_INTERVAL_MS,
  );
  const healthFilter = (
    <select
      aria-label="Health"
      value={health ?? ''}
      onInput={(event) => navigate(hrefs.consoleEndpoints({ health: event.currentTarget.value }))}
    >
      <option value="">Any health</option>
      {Object.entries(HEALTH_BADGES).map(([value, { label }]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </select>
  );
  return (
    <>
      <PageHeader title="Endpoints of all tenants" />
      <ConsoleSearchForm />
      <QueryResult query={summaryQuery}>{(summary) => <SummaryTiles summary={summary} />}</QueryResult>
      <Card title="Worst first" aside={healthFilter} flush>
        <QueryResult query={pageQuery}>
          {(page) => (
            <>
              {page.items.length > 0 ? (
                <TrendTable endpoints={page.items} />
              ) : (
                <EmptyState
                  icon="endpoint"
                  title={health ? 'No endpoint has this health' : 'No endpoints yet'}
                >
                  Only active endpoints are listed.
                </EmptyState>
              )}
              <Pager
                cursors={cursor}
                page={page}
                labels={PAGER_LABELS}
                getPageHref={(cursors) => hrefs.consoleEndpoints({ health, cursor: cursors })}
              />
            </>
          )}
        </QueryResult>
      </Card>
    </>
  );
}

function SummaryTiles({ summary }: { summary: StoreSummary }): VNode {
  const { endpoints, backlog, oldestWaitingMs, deadLetters } = summary;
  return (
    <dl class="tiles">
      <MetricTile name="Failing endpoints" value={formatNumber(endpoints.failing)}>
        {formatNumber(endpoints.degraded)} more degraded
      </MetricTile>
      <MetricTile name="Paused endpoints" value={formatNumber(endpoints.paused)}>
        Their events are held
      </MetricTile>
      <MetricTile name="Backlog" value={formatNumber(backlog)}>
        {backlog > 0 ? `Oldest waiting ${formatDuration(oldestWaitingMs)}` : 'Nothing is waiting'}
      </MetricTile>
      <MetricTile name="Dead letters" value={formatNumber(deadLetters)}>
        Not yet replayed
      </MetricTile>
    </dl>
  );
}

function TrendTable({ endpoints }: { endpoints: EndpointTrend[] }): VNode {
  return (
    <Table
      label="Endpoints"
      rows={endpoints}
      getRowKey={({ tenantId, registrationId }) => `${tenantId}\n${registrationId}`}
      columns={[
        {
          title: 'Tenant and endpoint',
          role: 'lead',
          cell: ({ tenantId, registrationId }) => (
            <a class="row-link" href={getTenantHref(tenantId, hrefs.endpoint(registrationId))}>
              <span class="clip">{tenantId}</span> <code class="clip muted">{registrationId}</code>
            </a>
          ),
        },
        { title: 'Health', role: 'corner', cell: ({ health }) => <Badge {...HEALTH_BADGES[health]} /> },
        {
          title: 'Last error',
          role: 'text',
          cell: ({ lastError, failingSince }) => (
            <>
              {lastError ?? NO_VALUE}
              {failingSince && (
                <span class="hint subline">
                  Began failing <Time at={failingSince} />
                </span>
              )}
            </>
          ),
        },
        {
          title: 'Last 24 hours',
          role: 'extra',
          cell: (endpoint) => <Sparkline hours={aggregateHourlyCounts([endpoint])} />,
        },
        { title: 'Backlog', role: 'number', cell: ({ backlog }) => formatNumber(backlog) },
        { title: 'Dead letters', role: 'number', cell: ({ deadLetters }) => formatNumber(deadLetters) },
      ]}
    />
  );
}
