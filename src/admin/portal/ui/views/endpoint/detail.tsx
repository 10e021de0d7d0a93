import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { mutate, REQUEST_TIMEOUT_MS } from '../../api/client.js';
import { changeEndpoint, getEndpointPath } from '../../api/endpoints.js';
import { POLL_INTERVAL_MS, useAction, useGet } from '../../api/hooks.js';
import type { Delivery, Endpoint, Page, TestAttempt } from '../../api/types.js';
import { Activity } from '../../components/activity.js';
import { Button } from '../../components/button.js';
import { DeliveryTable } from '../../components/delivery-table.js';
import { Card, PageHeader } from '../../components/layout.js';
import { CancelPendingButton, RetryNowButton } from '../../components/pending-controls.js';
import { ReplayProgressList } from '../../components/replay-progress.js';
import { Banner, EmptyState, ErrorAlert, QueryResult } from '../../components/states.js';
import { Badge, Time } from '../../components/values.js';
import { getEndpointAddress, getEndpointName } from '../../utils/endpoint-name.js';
import { formatDeliveryCount } from '../../utils/format.js';
import { getHealthBadge } from '../../utils/health.js';
import { config } from '../../state/config.js';
import { showToast } from '../../state/notifications.js';
import { hrefs, appendQuery } from '../../state/route.js';
import { useTenant } from '../../state/tenant.js';
import { BackfillCard } from './backfill.js';
import { CertificateBanner } from './certificate-banner.js';
import { PullInstructionsCard } from './pull-instructions.js';
import { SecretCard } from './secret.js';
import { SettingsCard } from './settings.js';
import { TestResult } from './test-result.js';
import { VerificationCard } from './verification.js';

const RECENT_DELIVERY_LIMIT = 8;

const PAUSE_BANNERS = {
  manual: {
    tone: 'info',
    title: 'Paused',
    text: 'New events are held, and will be sent once it is resumed.',
  },
  failing: {
    tone: 'bad',
    title: 'Paused after repeated failures',
    text: 'Events are held. One is tried from time to time, and a success resumes the rest.',
  },
  gone: {
    tone: 'bad',
    title: 'Paused because it returned 410 Gone',
    text: 'Events are held until it is resumed. Check its URL first.',
  },
} as const;

export function EndpointView({ id }: { id: string }): VNode {
  return (
    <QueryResult
      query={useGet<Endpoint>(getEndpointPath(id), () => POLL_INTERVAL_MS)}
      resourceName="endpoint"
    >
      {(endpoint) => <EndpointPage endpoint={endpoint} />}
    </QueryResult>
  );
}

function EndpointPage({ endpoint }: { endpoint: Endpoint }): VNode {
  const { id, active, paused, pauseReason } = endpoint;
  const tenant = useTenant();
  const stats = tenant.stats.get(id);
  const health = tenant.health.get(id);
  const editable = tenant.canManage && active;
  const testAction = useAction();
  const pauseAction = useAction();
  const [testAttempt, setTestAttempt] = useState<TestAttempt>();
  const pauseBanner = active && pauseReason && PAUSE_BANNERS[pauseReason];

  async function sendTest(): Promise<void> {
    const timeoutMs = config.maxTimeoutMs + REQUEST_TIMEOUT_MS;
    setTestAttempt(await mutate<TestAttempt>('POST', `${getEndpointPath(id)}/test`, {}, timeoutMs));
  }

  async function togglePause(): Promise<void> {
    await changeEndpoint(id, paused ? 'resume' : 'pause');
    showToast(paused ? 'Endpoint resumed' : 'Endpoint paused');
  }

  return (
    <>
      <PageHeader
        title={getEndpointName(endpoint)}
        badge={<Badge {...getHealthBadge(endpoint, health)} />}
        lead={<code>{getEndpointAddress(endpoint)}</code>}
        back={{ href: hrefs.overview, label: 'Overview' }}
      >
        {editable && (
          <>
            <Button icon="edit" href={hrefs.editEndpoint(id)}>
              Edit
            </Button>
            <Button
              icon={paused ? 'play' : 'pause'}
              busy={pauseAction.busy}
              onClick={() => pauseAction.run(togglePause)}
            >
              {paused ? 'Resume' : 'Pause'}
            </Button>
            {endpoint.mode === 'push' && (
              <Button
                kind="primary"
                icon="send"
                busy={testAction.busy}
                onClick={() => testAction.run(sendTest)}
              >
                Send test
              </Button>
            )}
          </>
        )}
      </PageHeader>
      <ErrorAlert error={testAction.error ?? pauseAction.error} />
      {!active && (
        <Banner tone="neutral" title="Removed">
          Nothing more is sent to it. Its history is kept for a while.
        </Banner>
      )}
      {pauseBanner && (
        <Banner tone={pauseBanner.tone} title={pauseBanner.title}>
          {pauseBanner.text}
        </Banner>
      )}
      {active && endpoint.tls && <CertificateBanner expiresAt={endpoint.tls.expiresAt} />}
      {health?.failingSince && (
        <Banner tone="bad" title="Its latest attempts failed">
          Every attempt since <Time at={health.failingSince} exact /> has failed. {health.lastError}
        </Banner>
      )}
      <ReplayProgressList registrationId={id} />
      <Activity stats={stats ? [stats] : []} registrationId={id} />
      <div class="columns">
        <div class="stack">
          {editable && stats && stats.backlog > 0 && (
            <PendingCard endpoint={endpoint} backlog={stats.backlog} />
          )}
          <RecentDeliveries registrationId={id} />
          {active && endpoint.mode === 'pull' && <PullInstructionsCard />}
          {active && <VerificationCard endpoint={endpoint} />}
        </div>
        <div class="stack">
          <SettingsCard endpoint={endpoint} editable={editable} />
          {active && <SecretCard endpoint={endpoint} editable={editable} />}
          {editable && <BackfillCard registrationId={id} />}
        </div>
      </div>
      {testAttempt && <TestResult attempt={testAttempt} onClose={() => setTestAttempt(undefined)} />}
    </>
  );
}

function PendingCard({ endpoint, backlog }: { endpoint: Endpoint; backlog: number }): VNode {
  const filter = { registrationId: endpoint.id };
  return (
    <Card
      title="Pending"
      aside={
        <a href={hrefs.deliveries({ ...filter, state: 'pending' })}>See {formatDeliveryCount(backlog)}</a>
      }
    >
      <div class="row">
        {!endpoint.paused && <RetryNowButton filter={filter} />}
        <CancelPendingButton filter={filter} />
      </div>
    </Card>
  );
}

function RecentDeliveries({ registrationId }: { registrationId: string }): VNode {
  const query = useGet<Page<Delivery>>(
    appendQuery('/deliveries', { registrationId, limit: RECENT_DELIVERY_LIMIT }),
    () => POLL_INTERVAL_MS,
  );
  return (
    <Card title="Recent deliveries" aside={<a href={hrefs.deliveries({ registrationId })}>See all</a>} flush>
      <QueryResult query={query}>
        {({ items }) =>
          items.length > 0 ? (
            <DeliveryTable deliveries={items} hideEndpointColumn />
          ) : (
            <EmptyState icon="send" title="No recent deliveries">
              Deliveries are listed here for a limited time. Tests are not listed.
            </EmptyState>
          )
        }
      </QueryResult>
    </Card>
  );
}
