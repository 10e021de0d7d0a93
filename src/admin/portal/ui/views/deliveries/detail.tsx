import type { VNode } from 'preact';
import { POLL_INTERVAL_MS, useAction, useGet } from '../../api/hooks.js';
import { replayDelivery } from '../../api/replay-delivery.js';
import type { DeliveryDetail } from '../../api/types.js';
import { AttemptResult } from '../../components/attempt.js';
import { Button } from '../../components/button.js';
import { Card, DescriptionList, PageHeader } from '../../components/layout.js';
import { CancelPendingButton, RetryNowButton } from '../../components/pending-controls.js';
import { QueryResult } from '../../components/states.js';
import { EndpointLink, StateBadge, Time } from '../../components/values.js';
import { getListHref, hrefs, route } from '../../state/route.js';
import { useTenant } from '../../state/tenant.js';
import { PayloadCard } from './payload.js';
import { DeliveryStatusBanner } from './status-banner.js';

const PENDING_POLL_MS = 2000;
const REPLAY_LABELS = { dead: 'Replay', succeeded: 'Send again', cancelled: 'Queue again' };

export function DeliveryView({ id }: { id: string }): VNode {
  const query = useGet<DeliveryDetail>(`/views/deliveries/${encodeURIComponent(id)}`, (delivery) =>
    delivery?.state === 'pending' ? PENDING_POLL_MS : POLL_INTERVAL_MS,
  );
  return (
    <QueryResult query={query} resourceName="delivery">
      {(delivery) => <DeliveryPage delivery={delivery} />}
    </QueryResult>
  );
}

function DeliveryPage({ delivery }: { delivery: DeliveryDetail }): VNode {
  const { deliveryId, state, jobId, finishedAt } = delivery;
  const { canManage, endpoints } = useTenant();
  const endpoint = endpoints.get(delivery.registrationId);
  const { run, busy } = useAction();

  return (
    <>
      <PageHeader title={delivery.eventType} badge={<StateBadge delivery={delivery} />} back={getBackLink()}>
        {canManage && endpoint?.active && state !== 'pending' && (
          <Button
            kind={state === 'dead' ? 'primary' : undefined}
            icon="replay"
            busy={busy}
            onClick={() => run(() => replayDelivery(deliveryId, finishedAt!))}
          >
            {REPLAY_LABELS[state]}
          </Button>
        )}
        {canManage && delivery.waitingFor === 'retry' && <RetryNowButton filter={{ deliveryId }} />}
        {canManage && state === 'pending' && <CancelPendingButton filter={{ deliveryId }} />}
      </PageHeader>
      <DeliveryStatusBanner delivery={delivery} />
      <div class="columns even">
        <div class="stack">
          <Card title="Details">
            <DescriptionList
              items={{
                Endpoint: <EndpointLink id={delivery.registrationId} />,
                Job: jobId !== null && (
                  <a href={hrefs.deliveries({ anyId: jobId })}>
                    <code>{jobId}</code>
                  </a>
                ),
                Event: (
                  <a href={hrefs.event(delivery.eventId)}>
                    <code>{delivery.eventId}</code>
                  </a>
                ),
                'Delivery ID': <code>{deliveryId}</code>,
                Created: <Time at={delivery.createdAt} exact />,
                Finished: finishedAt && <Time at={finishedAt} exact />,
              }}
            />
          </Card>
          <Attempts delivery={delivery} />
        </div>
        <PayloadCard deliveryId={deliveryId} />
      </div>
    </>
  );
}

/** Returns a link to the list from which the delivery was opened, with that list's filters and cursor. */
function getBackLink(): { href: string; label: string } {
  const { previousHash = '' } = route.value;
  if (previousHash.startsWith(hrefs.deadLetterGroup({})))
    return { href: previousHash, label: 'Dead letters' };
  return { href: getListHref(hrefs.deliveries()), label: 'Deliveries' };
}

function Attempts({ delivery: { attempts } }: { delivery: DeliveryDetail }): VNode {
  return (
    <Card title="Attempts">
      {attempts.length === 0 ? (
        <p class="muted">None has been made.</p>
      ) : (
        <ol class="timeline" aria-label="Attempts, newest first">
          {attempts.toReversed().map((attempt) => (
            <li key={attempt.number}>
              <span class="step">
                <span class="visually-hidden">Attempt </span>
                {attempt.number}
              </span>
              <AttemptResult attempt={attempt} />
            </li>
          ))}
        </ol>
      )}
    </Card>
  );
}
