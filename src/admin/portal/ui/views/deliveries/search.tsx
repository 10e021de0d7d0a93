import type { VNode } from 'preact';
import { findDeliveries } from '../../api/search.js';
import { POLL_INTERVAL_MS, useQuery } from '../../api/hooks.js';
import { Button } from '../../components/button.js';
import { DeliveryTable } from '../../components/delivery-table.js';
import type { SelectOption } from '../../components/fields.js';
import { Card, PageHeader } from '../../components/layout.js';
import { SearchForm, type Search } from '../../components/search-form.js';
import { EmptyState, QueryResult } from '../../components/states.js';
import { getPageParams, Pager } from '../../components/pager.js';
import { STATES } from '../../components/values.js';
import { hrefs, type Route } from '../../state/route.js';
import { useTenant } from '../../state/tenant.js';
import { getEndpointName } from '../../utils/endpoint-name.js';
import { resolveTimeFilter } from '../../utils/time-filter.js';

const STATE_OPTIONS = Object.entries(STATES).map(([state, { label }]): SelectOption => [state, label]);

export function DeliveriesView({ params }: Pick<Route, 'params'>): VNode {
  const { anyId, state, eventType, registrationId, within, since, until, cursor } = params;
  const search: Search = { anyId, state, eventType, registrationId, within, since, until };
  const query = useQuery(
    hrefs.deliveries(params),
    () => findDeliveries({ ...resolveTimeFilter(search), ...getPageParams(cursor) }),
    () => POLL_INTERVAL_MS,
  );
  const endpointOptions = Array.from(useTenant().endpoints.values(), (endpoint): SelectOption => [
    endpoint.id,
    getEndpointName(endpoint) + (endpoint.active ? '' : ' (removed)'),
  ]);
  return (
    <>
      <PageHeader title="Deliveries" lead="Each event’s delivery to each of your endpoints, newest first." />
      <Card flush>
        <SearchForm
          label="Deliveries"
          idLabel="Delivery, event or job ID"
          getHref={hrefs.deliveries}
          selects={[
            { label: 'State', name: 'state', options: [['', 'Any state'], ...STATE_OPTIONS] },
            {
              label: 'Endpoint',
              name: 'registrationId',
              options: [['', 'Any endpoint'], ...endpointOptions],
            },
          ]}
          search={search}
          queryError={query.error}
        />
        <QueryResult query={query}>
          {(page) => (
            <>
              {page.items.length > 0 ? (
                <DeliveryTable deliveries={page.items} />
              ) : (
                <NoDeliveries search={search} />
              )}
              <Pager
                cursors={cursor}
                page={page}
                getPageHref={(next) => hrefs.deliveries({ ...search, cursor: next })}
              />
            </>
          )}
        </QueryResult>
      </Card>
    </>
  );
}

function NoDeliveries({ search }: { search: Search }): VNode {
  if (!Object.values(search).some(Boolean)) {
    return (
      <EmptyState icon="send" title="No deliveries yet">
        They appear here as soon as an event is sent to one of your endpoints.
      </EmptyState>
    );
  }
  return (
    <EmptyState
      icon="search"
      title="No deliveries match"
      action={<Button href={hrefs.deliveries()}>Clear the search</Button>}
    >
      An ID and an event type must match exactly, letter case included. Old deliveries are deleted after a
      while.
    </EmptyState>
  );
}
