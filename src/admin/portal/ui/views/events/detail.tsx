import type { VNode } from 'preact';
import { POLL_INTERVAL_MS, useGet } from '../../api/hooks.js';
import type { Delivery, Page, StoredEvent } from '../../api/types.js';
import { JsonCode } from '../../components/code.js';
import { DeliveryTable } from '../../components/delivery-table.js';
import { Card, DescriptionList, PageHeader } from '../../components/layout.js';
import { EmptyState, QueryResult } from '../../components/states.js';
import { Time } from '../../components/values.js';
import { appendQuery, getListHref, hrefs } from '../../state/route.js';

export function EventView({ id }: { id: string }): VNode {
  const query = useGet<StoredEvent & { data: unknown }>(`/events/${encodeURIComponent(id)}`);
  return (
    <QueryResult query={query} resourceName="event">
      {({ eventId, eventType, jobId, orderingKey, occurredAt, deliverAt, data }) => (
        <>
          <PageHeader title={eventType} back={{ href: getListHref(hrefs.eventLog()), label: 'Event log' }} />
          <div class="columns even">
            <Card title="Details">
              <DescriptionList
                items={{
                  'Event ID': <code>{eventId}</code>,
                  Job: jobId && (
                    <a href={hrefs.eventLog({ anyId: jobId })}>
                      <code>{jobId}</code>
                    </a>
                  ),
                  'Ordered by': orderingKey !== jobId && orderingKey && <code>{orderingKey}</code>,
                  Occurred: <Time at={occurredAt} exact />,
                  Scheduled: deliverAt && <Time at={deliverAt} exact />,
                }}
              />
            </Card>
            <Card title="Data">
              <JsonCode label="Data" value={data} />
            </Card>
          </div>
          <EventDeliveries eventId={eventId} />
        </>
      )}
    </QueryResult>
  );
}

function EventDeliveries({ eventId }: { eventId: string }): VNode {
  const query = useGet<Page<Delivery>>(appendQuery('/deliveries', { eventId }), () => POLL_INTERVAL_MS);
  const allLink = query.data?.nextCursor && <a href={hrefs.deliveries({ anyId: eventId })}>See all</a>;
  return (
    <Card title="Deliveries" aside={allLink} flush>
      <QueryResult query={query}>
        {({ items }) =>
          items.length > 0 ? (
            <DeliveryTable deliveries={items} />
          ) : (
            <EmptyState icon="send" title="No deliveries of this event">
              No endpoint subscribed to it at the time, or its deliveries are no longer kept. To send it,
              backfill an endpoint.
            </EmptyState>
          )
        }
      </QueryResult>
    </Card>
  );
}
