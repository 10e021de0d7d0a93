import type { VNode } from 'preact';
import { POLL_INTERVAL_MS, useGet } from '../../api/hooks.js';
import type { AuditEntry, Page } from '../../api/types.js';
import { Card, PageHeader } from '../../components/layout.js';
import { getPageParams, Pager } from '../../components/pager.js';
import { EmptyState, QueryResult } from '../../components/states.js';
import { Table } from '../../components/table.js';
import { TimeCell } from '../../components/values.js';
import { getTenantHref } from '../../state/operator.js';
import { appendQuery, hrefs, type Route } from '../../state/route.js';
import { formatNumber } from '../../utils/format.js';
import { IdForm } from './id-form.js';

export function AuditLogView({ params: { tenantId, cursor } }: { params: Route['params'] }): VNode {
  const query = useGet<Page<AuditEntry>>(
    appendQuery('/audit', { ...(tenantId ? { tenantId } : { allTenants: true }), ...getPageParams(cursor) }),
    () => POLL_INTERVAL_MS,
  );
  return (
    <>
      <PageHeader title="Audit log" lead="Changes made through the portal and the admin API, newest first." />
      <IdForm label="Tenant ID" id={tenantId} getHref={(id) => hrefs.auditLog({ tenantId: id })} />
      <Card flush>
        <QueryResult query={query}>
          {(page) => (
            <>
              {page.items.length > 0 ? (
                <AuditTable entries={page.items} />
              ) : (
                <EmptyState icon="clock" title="No recorded changes">
                  Changes that the application makes in its own code are not recorded.
                </EmptyState>
              )}
              <Pager
                cursors={cursor}
                page={page}
                getPageHref={(cursors) => hrefs.auditLog({ tenantId, cursor: cursors })}
              />
            </>
          )}
        </QueryResult>
      </Card>
    </>
  );
}

function AuditTable({ entries }: { entries: AuditEntry[] }): VNode {
  return (
    <Table
      label="Audit log"
      rows={entries}
      getRowKey={({ id }) => id}
      columns={[
        {
          title: 'Change',
          role: 'text',
          cell: (entry) => (
            <>
              <code>{entry.action}</code>
              <span class="hint subline">{formatDetails(entry)}</span>
            </>
          ),
        },
        {
          title: 'Tenant',
          cell: (entry) =>
            entry.tenantId === null ? (
              'All tenants'
            ) : (
              <a class="clip" href={getTenantHref(entry.tenantId, getSubjectHash(entry))}>
                {entry.tenantId}
              </a>
            ),
        },
        {
          title: 'By',
          cell: ({ actor, role, via }) => (
            <>
              <span class="clip">{actor ?? 'Not named'}</span>
              <span class="hint subline">
                {role} · {via === 'api' ? 'API' : 'portal'}
              </span>
            </>
          ),
        },
        { title: 'Time', role: 'time', cell: ({ at }) => <TimeCell at={at} /> },
      ]}
    />
  );
}

function getSubjectHash({ deliveryId, registrationId }: AuditEntry): string {
  if (deliveryId) return hrefs.delivery(deliveryId);
  return registrationId ? hrefs.endpoint(registrationId) : hrefs.overview;
}

function formatDetails({ registrationId, deliveryId, fields, count }: AuditEntry): string {
  return [
    registrationId && `Endpoint ${registrationId}`,
    deliveryId && `Delivery ${deliveryId}`,
    fields.length > 0 && `Fields: ${fields.join(', ')}`,
    count !== null && `${formatNumber(count)} affected`,
  ]
    .filter(Boolean)
    .join(' · ');
}
