import type { VNode } from 'preact';
import { NotFound } from '../components/states.js';
import type { Route } from '../state/route.js';
import { DeadLetterGroupView } from './dead-letters/group.js';
import { DeadLettersView } from './dead-letters/groups.js';
import { DeliveryView } from './deliveries/detail.js';
import { DeliveriesView } from './deliveries/search.js';
import { EditEndpointView, NewEndpointView } from './endpoint-form/form.js';
import { EndpointView } from './endpoint/detail.js';
import { EventView } from './events/detail.js';
import { EventLogView } from './events/log.js';
import { EventTypesView } from './events/types.js';
import { OverviewView } from './overview.js';

export function resolveView({ section, params }: Route): { tab?: string; view: VNode } {
  const { id } = params;
  if (section === '') return { tab: 'Overview', view: <OverviewView /> };
  if (section === 'new-endpoint') return { tab: 'Overview', view: <NewEndpointView /> };
  if (section === 'endpoint' && id) return { tab: 'Overview', view: <EndpointView id={id} /> };
  if (section === 'edit-endpoint' && id) return { tab: 'Overview', view: <EditEndpointView id={id} /> };
  if (section === 'deliveries') return { tab: 'Deliveries', view: <DeliveriesView params={params} /> };
  if (section === 'delivery' && id) return { tab: 'Deliveries', view: <DeliveryView id={id} /> };
  if (section === 'dead-letters')
    return { tab: 'Dead letters', view: <DeadLettersView registrationId={params.registrationId} /> };
  if (section === 'dead-letter-group')
    return { tab: 'Dead letters', view: <DeadLetterGroupView params={params} /> };
  if (section === 'event-types') return { tab: 'Events', view: <EventTypesView /> };
  if (section === 'event-log') return { tab: 'Events', view: <EventLogView params={params} /> };
  if (section === 'event' && id) return { tab: 'Events', view: <EventView id={id} /> };
  return { view: <NotFound resourceName="page" /> };
}
