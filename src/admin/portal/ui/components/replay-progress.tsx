import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { revision } from '../api/client.js';
import { POLL_INTERVAL_MS, useGet } from '../api/hooks.js';
import type { Page, Replay } from '../api/types.js';
import { hrefs } from '../state/route.js';
import { useTenant } from '../state/tenant.js';
import { describeCause } from '../utils/causes.js';
import { formatCount, formatDeliveryCount, formatNumber, HOUR_MS } from '../utils/format.js';
import { Button } from './button.js';
import { Card } from './layout.js';
import { QueryResult } from './states.js';
import { EndpointLink, Time } from './values.js';

const PROGRESS_POLL_MS = 1500;
/** Finished replays beyond this count or age are listed on request. */
const MAX_FINISHED_COUNT = 2;
const MAX_FINISHED_AGE_MS = 24 * HOUR_MS;

function hasPendingDeliveries({ pending, retrying }: Replay): boolean {
  return pending + retrying > 0;
}

/** The recent replays and backfills of one endpoint, or of all endpoints if `registrationId` is omitted. */
export function ReplayProgressList({ registrationId }: { registrationId: string | undefined }): VNode | null {
  const query = useGet<Page<Replay>>('/replays', (page) =>
    page?.items.some(hasPendingDeliveries) ? PROGRESS_POLL_MS : POLL_INTERVAL_MS,
  );
  const [isExpanded, setIsExpanded] = useState(false);
  const replays = (query.data?.items ?? []).filter(
    ({ filter }) => !registrationId || (filter.registrationId ?? registrationId) === registrationId,
  );
  const runningIds = replays.filter(hasPendingDeliveries).map(({ replayId }) => replayId);
  const previousRunningIds = useRef(runningIds);
  useEffect(() => {
    // Refetch the lists when a replay ends, because deliveries that failed again are dead letters again.
    if (previousRunningIds.current.some((id) => !runningIds.includes(id))) revision.value++;
    previousRunningIds.current = runningIds;
  }, [runningIds.join()]);
  if (replays.length === 0) return null;

  const recentlyFinished = replays
    .filter(
      (replay) =>
        !hasPendingDeliveries(replay) && Date.now() - Date.parse(replay.createdAt) < MAX_FINISHED_AGE_MS,
    )
    .slice(0, MAX_FINISHED_COUNT);
  const visibleReplays = replays.filter(
    (replay) => isExpanded || hasPendingDeliveries(replay) || recentlyFinished.includes(replay),
  );
  const hiddenCount = replays.length - visibleReplays.length;
  const expandButton = hiddenCount > 0 && (
    <Button onClick={() => setIsExpanded(true)}>Show {formatCount(hiddenCount, 'earlier one')}</Button>
  );
  return (
    <QueryResult query={query}>
      {() => (
        <Card title="Replays and backfills" aside={expandButton} flush>
          <ul class="list">
            {visibleReplays.map((replay) => (
              <ReplayItem key={replay.replayId} replay={replay} />
            ))}
          </ul>
        </Card>
      )}
    </QueryResult>
  );
}

function getReplayTitle(replay: Replay): string {
  const [noun, participle] =
    replay.kind === 'backfill' ? ['Backfill', 'Backfilling'] : ['Replay', 'Replaying'];
  if (hasPendingDeliveries(replay)) return `${participle} ${formatDeliveryCount(replay.total)}`;
  if (!replay.isFullyQueued) return `${noun} incomplete`;
  return replay.dead > 0 ? `${noun} finished with failures` : `${noun} finished`;
}

function getReplayCause({ kind, filter: { reason, httpStatus, eventType } }: Replay): string {
  if (kind === 'backfill') return 'Missed events';
  // A filter without a status matches every status, whereas `null` matches only those that had no response.
  if (httpStatus !== undefined) return describeCause(reason ?? null, httpStatus).title;
  return eventType ? `Dead letters of ${eventType}` : 'Dead letters';
}

function ReplayItem({ replay }: { replay: Replay }): VNode {
  const { total, pending, retrying, succeeded, dead, cancelled } = replay;
  const { registrationId } = replay.filter;
  const isPaused = useTenant().endpoints.get(registrationId ?? '')?.paused;
  const counts = [
    `${formatNumber(succeeded)} delivered`,
    `${formatNumber(dead)} ${replay.kind === 'backfill' ? 'failed' : 'failed again'}`,
    retrying > 0 && `${formatNumber(retrying)} failed and will be retried`,
    `${formatNumber(pending)} waiting`,
    cancelled > 0 && `${formatNumber(cancelled)} cancelled`,
  ];
  return (
    <li class="stack tight">
      <div>
        <h3>{getReplayTitle(replay)}</h3>
        <p class="hint">
          {getReplayCause(replay)} · {registrationId ? <EndpointLink id={registrationId} /> : 'Any endpoint'}{' '}
          · Started <Time at={replay.createdAt} />
        </p>
      </div>
      <div
        class="progress"
        role="progressbar"
        aria-label={getReplayCause(replay)}
        aria-valuemin={0}
        aria-valuemax={total}
        aria-valuenow={succeeded + dead + cancelled}
      >
        <i class="succeeded" style={{ flexGrow: succeeded }} />
        <i class="failed" style={{ flexGrow: dead }} />
        <i class="retrying" style={{ flexGrow: retrying }} />
        <i style={{ flexGrow: pending + cancelled }} />
      </div>
      <p role="status">{counts.filter(Boolean).join(' · ')}</p>
      {dead > 0 && (
        <p class="hint">
          <a href={hrefs.deliveries({ registrationId, state: 'dead' })}>See failed deliveries</a>
        </p>
      )}
      {hasPendingDeliveries(replay) && (
        <p class="hint">
          {isPaused
            ? 'The endpoint is paused, so they wait until it resumes.'
            : 'It continues if you leave this page.'}{' '}
          <a href={hrefs.deliveries({ registrationId, state: 'pending' })}>See pending deliveries</a>
        </p>
      )}
    </li>
  );
}
