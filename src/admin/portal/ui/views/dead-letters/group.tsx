import type { VNode } from 'preact';
import { get } from '../../api/client.js';
import { POLL_INTERVAL_MS, useAction, useQuery } from '../../api/hooks.js';
import { replayDelivery } from '../../api/replay-delivery.js';
import type { DeadLetter, DeadLetterGroup, Page } from '../../api/types.js';
import { Button } from '../../components/button.js';
import { DeliveryLink } from '../../components/delivery-table.js';
import { Card, PageHeader } from '../../components/layout.js';
import { getPageParams, Pager } from '../../components/pager.js';
import { ReplayProgressList } from '../../components/replay-progress.js';
import { QueryResult } from '../../components/states.js';
import { Table } from '../../components/table.js';
import { Badge, EndpointLink, TimeCell } from '../../components/values.js';
import { useTenant } from '../../state/tenant.js';
import { describeCause } from '../../utils/causes.js';
import { formatCount, formatNumber } from '../../utils/format.js';
import { hrefs, appendQuery, type Route } from '../../state/route.js';
import { DismissGroupButton } from './dismiss-button.js';
import { NoDeadLetters } from './groups.js';
import { ReplayGroupButton, useCanReplay } from './replay-button.js';

export function DeadLetterGroupView({ params }: Pick<Route, 'params'>): VNode {
  const { registrationId, reason, httpStatus, cursor } = params;
  const filter = { registrationId, reason, httpStatus };
  const query = useQuery(
    hrefs.deadLetterGroup(params),
    () =>
      Promise.all([
        get<Page<DeadLetterGroup>>(appendQuery('/dead-letters/summary', filter)),
        get<Page<DeadLetter>>(appendQuery('/views/dead-letters', { ...filter, ...getPageParams(cursor) })),
      ]),
    () => POLL_INTERVAL_MS,
  );
  return (
    <QueryResult query={query}>
      {([summary, page]) => (
        <>
          <GroupHeader group={summary.items[0]} />
          <ReplayProgressList registrationId={registrationId} />
          <Card flush>
            {page.items[0] ? (
              <DeadLetterTable entries={page.items} registrationId={page.items[0].registrationId} />
            ) : (
              !summary.items[0] && <NoDeadLetters isFiltered />
            )}
            <Pager
              cursors={cursor}
              page={page}
              getPageHref={(next) => hrefs.deadLetterGroup({ ...filter, cursor: next })}
            />
          </Card>
        </>
      )}
    </QueryResult>
  );
}

function GroupHeader({ group }: { group: DeadLetterGroup | undefined }): VNode {
  const back = { href: hrefs.deadLetters(), label: 'Dead letters' };
  const { endpoints } = useTenant();
  if (!group) return <PageHeader title="None is left with this cause" back={back} />;
  const { title, advice } = describeCause(
    group.reason,
    group.httpStatus,
    null,
    endpoints.get(group.registrationId)?.mode,
  );
  const lead = (
    <>
      <EndpointLink id={group.registrationId} /> · {advice}
    </>
  );
  return (
    <PageHeader
      title={title}
      badge={<Badge tone="bad" label={formatCount(group.count, 'dead letter')} />}
      lead={lead}
      back={back}
    >
      <ReplayGroupButton group={group} />
      <DismissGroupButton group={group} />
    </PageHeader>
  );
}

function DeadLetterTable({
  entries,
  registrationId,
}: {
  entries: DeadLetter[];
  registrationId: string;
}): VNode {
  const canReplay = useCanReplay(registrationId);
  return (
    <Table
      label="Dead letters"
      rows={entries}
      getRowKey={(entry) => entry.deliveryId}
      columns={[
        { title: 'Event and job', role: 'lead', cell: (entry) => <DeliveryLink delivery={entry} /> },
        { title: 'Last error', role: 'text', cell: (entry) => entry.lastError },
        { title: 'Attempts', role: 'number', cell: (entry) => formatNumber(entry.attempts) },
        { title: 'Failed', role: 'time', cell: (entry) => <TimeCell at={entry.failedAt} /> },
        canReplay && {
          title: 'Action',
          role: 'corner',
          cell: (entry) => <ReplayEntryButton entry={entry} />,
        },
      ]}
    />
  );
}

function ReplayEntryButton({ entry }: { entry: DeadLetter }): VNode {
  const { run, busy } = useAction();
  return (
    <Button
      label={`Replay ${entry.eventType} of ${entry.jobId ?? entry.deliveryId}`}
      busy={busy}
      onClick={() => run(() => replayDelivery(entry.deliveryId, entry.failedAt))}
    >
      Replay
    </Button>
  );
}
