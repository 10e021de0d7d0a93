import type { VNode } from 'preact';
import { findEvents } from '../../api/search.js';
import { POLL_INTERVAL_MS, useQuery } from '../../api/hooks.js';
import type { StoredEvent } from '../../api/types.js';
import { Button } from '../../components/button.js';
import { Card, PageHeader } from '../../components/layout.js';
import { getPageParams, Pager } from '../../components/pager.js';
import { SearchForm, type Search } from '../../components/search-form.js';
import { EmptyState, QueryResult } from '../../components/states.js';
import { Table } from '../../components/table.js';
import { TimeCell } from '../../components/values.js';
import { hrefs, type Route } from '../../state/route.js';
import { formatBytes, NO_VALUE } from '../../utils/format.js';
import { resolveTimeFilter } from '../../utils/time-filter.js';

export function EventLogView({ params }: Pick<Route, 'params'>): VNode {
  const { anyId, eventType, within, since, until, cursor } = params;
  const search: Search = { anyId, eventType, within, since, until };
  const query = useQuery(
    hrefs.eventLog(params),
    () => findEvents({ ...resolveTimeFilter(search), ...getPageParams(cursor) }),
    () => POLL_INTERVAL_MS,
  );
  return (
    <>
      <PageHeader title="Event log" lead="The events that are still stored, newest first.">
        <Button href={hrefs.eventTypes}>Event types</Button>
      </PageHeader>
      <Card flush>
        <SearchForm
          label="Events"
          idLabel="Event or job ID"
          search={search}
          queryError={query.error}
          getHref={hrefs.eventLog}
        />
        <QueryResult query={query}>
          {(page) => (
            <>
              {page.items.length > 0 ? <EventTable events={page.items} /> : <NoEvents search={search} />}
              <Pager
                cursors={cursor}
                page={page}
                getPageHref={(next) => hrefs.eventLog({ ...search, cursor: next })}
              />
            </>
          )}
        </QueryResult>
      </Card>
    </>
  );
}

function EventTable({ events }: { events: StoredEvent[] }): VNode {
  return (
    <Table
      label="Events"
      rows={events}
      getRowKey={({ eventId, createdAt }) => `${createdAt} ${eventId}`}
      columns={[
        {
          title: 'Event',
          role: 'lead',
          cell: ({ eventId, eventType }) => (
            <a class="row-link" href={hrefs.event(eventId)}>
              <span class="clip">{eventType}</span> <code class="clip muted">{eventId}</code>
            </a>
          ),
        },
        events.some(({ jobId }) => jobId !== null) && {
          title: 'Job',
          cell: ({ jobId }) => <code class="clip">{jobId ?? NO_VALUE}</code>,
        },
        { title: 'Size', role: 'corner', cell: ({ dataBytes }) => formatBytes(dataBytes) },
        { title: 'Created', role: 'time', cell: ({ createdAt }) => <TimeCell at={createdAt} /> },
      ]}
    />
  );
}

function NoEvents({ search }: { search: Search }): VNode {
  return Object.values(search).some(Boolean) ? (
    <EmptyState
      icon="search"
      title="No events match"
      action={<Button href={hrefs.eventLog()}>Clear the search</Button>}
    >
      An ID and an event type must match exactly, letter case included.
    </EmptyState>
  ) : (
    <EmptyState icon="clock" title="No stored events">
      Events are kept for a limited time. The sender may keep only those that an endpoint subscribed to.
    </EmptyState>
  );
}
