import type { VNode } from 'preact';
import { POLL_INTERVAL_MS, useGet } from '../../api/hooks.js';
import type { DeadLetterGroup, Page } from '../../api/types.js';
import { Button } from '../../components/button.js';
import { Card, PageHeader } from '../../components/layout.js';
import { ReplayProgressList } from '../../components/replay-progress.js';
import { EmptyState, QueryResult } from '../../components/states.js';
import { EndpointLink, Time } from '../../components/values.js';
import { describeCause } from '../../utils/causes.js';
import { formatNumber } from '../../utils/format.js';
import { buildCauseFilter } from '../../api/replays.js';
import { hrefs, appendQuery } from '../../state/route.js';
import { useTenant } from '../../state/tenant.js';
import { DismissGroupButton } from './dismiss-button.js';
import { ReplayGroupButton } from './replay-button.js';

export function DeadLettersView({ registrationId }: { registrationId: string | undefined }): VNode {
  const query = useGet<Page<DeadLetterGroup>>(
    appendQuery('/dead-letters/summary', { registrationId }),
    () => POLL_INTERVAL_MS,
  );
  return (
    <>
      <PageHeader
        title="Dead letters"
        lead="Deliveries that failed permanently, grouped by cause. Once a cause is fixed, they can be replayed."
      >
        {registrationId && <Button href={hrefs.deadLetters()}>Show all endpoints</Button>}
      </PageHeader>
      <ReplayProgressList registrationId={registrationId} />
      <QueryResult query={query}>
        {({ items }) => <GroupLists groups={items} isFiltered={Boolean(registrationId)} />}
      </QueryResult>
    </>
  );
}

function GroupLists({ groups, isFiltered }: { groups: DeadLetterGroup[]; isFiltered: boolean }): VNode {
  const { endpoints } = useTenant();
  const { active, removed } = Object.groupBy(groups, ({ registrationId }) =>
    endpoints.get(registrationId)?.active === false ? 'removed' : 'active',
  );
  const renderList = (label: string, items: DeadLetterGroup[]): VNode => (
    <ul class="list" aria-label={label}>
      {items.map((group) => (
        <GroupListItem key={hrefs.deadLetterGroup(buildCauseFilter(group))} group={group} />
      ))}
    </ul>
  );
  return (
    <>
      {(active ?? !removed) && (
        <Card flush>{active ? renderList('Causes', active) : <NoDeadLetters isFiltered={isFiltered} />}</Card>
      )}
      {removed && (
        <Card
          title="From removed endpoints"
          aside={<span class="hint">Not counted in the totals</span>}
          flush
        >
          {renderList('Causes at removed endpoints', removed)}
        </Card>
      )}
    </>
  );
}

export function NoDeadLetters({ isFiltered }: { isFiltered: boolean }): VNode {
  return (
    <EmptyState icon="done" tone="good" title={isFiltered ? 'No matching dead letters' : 'No dead letters'}>
      A delivery is kept here if your endpoint rejects it or its retries run out.
    </EmptyState>
  );
}

function GroupListItem({ group }: { group: DeadLetterGroup }): VNode {
  const endpoint = useTenant().endpoints.get(group.registrationId);
  const { title, advice } = describeCause(group.reason, group.httpStatus, null, endpoint?.mode);
  const isRemoved = endpoint?.active === false;
  return (
    <li class="cause">
      <span class={`cause-count ${isRemoved ? 'neutral' : 'bad'}`}>
        {formatNumber(group.count)}
        <span class="visually-hidden"> dead letters</span>
      </span>
      <div>
        <h2>{title}</h2>
        <p class="muted">{isRemoved ? 'The endpoint was removed, so these cannot be replayed.' : advice}</p>
        <p class="hint">
          <EndpointLink id={group.registrationId} /> · Last <Time at={group.lastFailedAt} />
          {group.count > 1 && (
            <>
              , first <Time at={group.firstFailedAt} />
            </>
          )}
        </p>
      </div>
      <div class="actions">
        <Button href={hrefs.deadLetterGroup(buildCauseFilter(group))}>Inspect</Button>
        <ReplayGroupButton group={group} />
        <DismissGroupButton group={group} />
      </div>
    </li>
  );
}
