import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { removeEndpoint } from '../../api/endpoints.js';
import type { Endpoint } from '../../api/types.js';
import { Button } from '../../components/button.js';
import { ConfirmDialog } from '../../components/dialog.js';
import { Card, DescriptionList } from '../../components/layout.js';
import { Time } from '../../components/values.js';
import { getEndpointAddress, getEndpointName } from '../../utils/endpoint-name.js';
import { formatCount, formatDuration } from '../../utils/format.js';
import { showToast } from '../../state/notifications.js';
import { hrefs, navigate } from '../../state/route.js';
import { useTenant } from '../../state/tenant.js';

function Chips({ names }: { names: readonly string[] }): VNode {
  return (
    <ul class="chips">
      {names.map((name) => (
        <li key={name}>
          <code>{name}</code>
        </li>
      ))}
    </ul>
  );
}

export function SettingsCard({ endpoint, editable }: { endpoint: Endpoint; editable: boolean }): VNode {
  const {
    events,
    filter,
    format,
    auth,
    tls,
    headerNames,
    rateLimitPerSecond,
    timeoutMs,
    retryPolicy,
    createdAt,
  } = endpoint;
  const [isConfirmingRemoval, setIsConfirmingRemoval] = useState(false);
  return (
    <Card title="Settings">
      <DescriptionList
        items={{
          // Omitted if the page title already shows the whole description.
          Description: endpoint.description?.trim() !== getEndpointName(endpoint) && endpoint.description,
          Events: events.length > 0 ? <Chips names={events} /> : 'All events',
          Filter: filter && <code>{JSON.stringify(filter)}</code>,
          Format: format && <code>{format}</code>,
          OAuth2: auth && (
            <>
              <code>{auth.clientId}</code> at <code>{auth.tokenUrl}</code>
            </>
          ),
          Certificate: tls && (
            <>
              <code>{tls.subject}</code>, valid until <Time at={tls.expiresAt} exact />
            </>
          ),
          Headers: headerNames.length > 0 && <Chips names={headerNames} />,
          Order: endpoint.ordered && 'Related events in order',
          'Rate limit': rateLimitPerSecond && `${rateLimitPerSecond} per second`,
          Timeout: timeoutMs && formatDuration(timeoutMs),
          Retries: retryPolicy && `Up to ${formatCount(retryPolicy.maxAttempts, 'attempt')}`,
          Added: createdAt && <Time at={createdAt} exact />,
          ID: <code>{endpoint.id}</code>,
        }}
      />
      {editable && (
        <Button kind="caution" onClick={() => setIsConfirmingRemoval(true)}>
          Remove endpoint
        </Button>
      )}
      {isConfirmingRemoval && (
        <ConfirmRemoval endpoint={endpoint} onClose={() => setIsConfirmingRemoval(false)} />
      )}
    </Card>
  );
}

function ConfirmRemoval({ endpoint, onClose }: { endpoint: Endpoint; onClose: () => void }): VNode {
  const backlog = useTenant().stats.get(endpoint.id)?.backlog ?? 0;

  async function handleConfirm(): Promise<void> {
    await removeEndpoint(endpoint.id);
    showToast('Endpoint removed');
    navigate(hrefs.overview);
  }

  return (
    <ConfirmDialog
      title="Remove this endpoint?"
      confirmLabel="Remove"
      danger
      onConfirm={handleConfirm}
      onClose={onClose}
    >
      <p>
        <code>{getEndpointAddress(endpoint)}</code>
      </p>
      <p class="muted">
        It will get no more events, and its dead letters can no longer be replayed.
        {backlog > 0 &&
          ` ${formatCount(backlog, 'waiting delivery', 'waiting deliveries')} will be cancelled.`}{' '}
        To stop for a while and lose nothing, pause it instead.
      </p>
    </ConfirmDialog>
  );
}
