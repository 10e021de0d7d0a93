import type { VNode } from 'preact';
import type { Delivery } from '../api/types.js';
import { formatNumber, NO_VALUE } from '../utils/format.js';
import { hrefs } from '../state/route.js';
import { Table } from './table.js';
import { EndpointName, StateBadge, TimeCell } from './values.js';

/** A link to a delivery. In a table, its click target covers the whole row. */
export function DeliveryLink({
  delivery,
}: {
  delivery: Pick<Delivery, 'deliveryId' | 'eventType' | 'jobId'>;
}): VNode {
  return (
    <a class="row-link" href={hrefs.delivery(delivery.deliveryId)}>
      <span class="clip">{delivery.eventType}</span>{' '}
      {delivery.jobId !== null && <code class="clip muted">{delivery.jobId}</code>}
    </a>
  );
}

export function DeliveryTable({
  deliveries,
  hideEndpointColumn,
}: {
  deliveries: Delivery[];
  hideEndpointColumn?: boolean;
}): VNode {
  return (
    <Table
      label="Deliveries"
      rows={deliveries}
      getRowKey={(delivery) => delivery.deliveryId}
      columns={[
        { title: 'Event and job', role: 'lead', cell: (delivery) => <DeliveryLink delivery={delivery} /> },
        { title: 'State', role: 'corner', cell: (delivery) => <StateBadge delivery={delivery} /> },
        !hideEndpointColumn && {
          title: 'Endpoint',
          cell: (delivery) => <EndpointName id={delivery.registrationId} />,
        },
        {
          title: 'Response',
          role: 'number',
          cell: (delivery) => delivery.lastHttpStatus ?? (delivery.attemptCount > 0 ? 'None' : NO_VALUE),
        },
        { title: 'Attempts', role: 'extra-number', cell: (delivery) => formatNumber(delivery.attemptCount) },
        { title: 'Created', role: 'time', cell: (delivery) => <TimeCell at={delivery.createdAt} /> },
      ]}
    />
  );
}
