import type { VNode } from 'preact';
import { useGet } from '../../api/hooks.js';
import type { SearchMatch, SearchResult } from '../../api/types.js';
import { Card, PageHeader } from '../../components/layout.js';
import { EmptyState, QueryResult } from '../../components/states.js';
import { Table } from '../../components/table.js';
import { Badge } from '../../components/values.js';
import { getTenantHref } from '../../state/operator.js';
import { appendQuery, hrefs } from '../../state/route.js';
import { IdForm } from './id-form.js';

const KINDS: Record<SearchMatch['kind'], { label: string; getHash: (id: string) => string }> = {
  tenant: { label: 'Tenant', getHash: () => hrefs.overview },
  delivery: { label: 'Delivery', getHash: hrefs.delivery },
  event: { label: 'Event', getHash: hrefs.event },
  job: { label: 'Job', getHash: (anyId) => hrefs.deliveries({ anyId }) },
};

export function ConsoleSearchForm({ query }: { query?: string | undefined }): VNode {
  return <IdForm label="Tenant, delivery, event or job ID" id={query} getHref={hrefs.consoleSearch} />;
}

export function ConsoleSearchView({ query }: { query: string | undefined }): VNode {
  return (
    <>
      <PageHeader title="Search" lead="The start of a tenant ID is enough. Other IDs must be complete." />
      <ConsoleSearchForm query={query} />
      {query && <Matches query={query} />}
    </>
  );
}

function Matches({ query }: { query: string }): VNode {
  return (
    <Card flush>
      <QueryResult query={useGet<SearchResult>(appendQuery('/operator/search', { query }))}>
        {({ items, isTruncated }) =>
          items.length === 0 ? (
            <EmptyState icon="search" title="Nothing has this ID">
              IDs are case-sensitive. Deliveries and events are kept for a limited time.
            </EmptyState>
          ) : (
            <>
              <Table
                label="Matches"
                rows={items}
                getRowKey={({ kind, tenantId }) => `${kind} ${tenantId}`}
                columns={[
                  {
                    title: 'ID',
                    role: 'lead',
                    cell: ({ kind, tenantId, id }) => (
                      <a class="row-link" href={getTenantHref(tenantId, KINDS[kind].getHash(id))}>
                        <span class="clip">{id}</span>
                      </a>
                    ),
                  },
                  {
                    title: 'Kind',
                    role: 'corner',
                    cell: ({ kind }) => <Badge label={KINDS[kind].label} tone="neutral" />,
                  },
                  {
                    title: 'Tenant',
                    role: 'text',
                    cell: ({ tenantId }) => <span class="clip">{tenantId}</span>,
                  },
                ]}
              />
              {isTruncated && (
                <p class="card-body muted">There are more matches. Only the first of each kind are listed.</p>
              )}
            </>
          )
        }
      </QueryResult>
    </Card>
  );
}
