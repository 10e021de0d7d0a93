import type { ComponentChildren, VNode } from 'preact';
import type { Stats } from '../api/types.js';
import { formatCount, formatDuration, formatNumber, formatPercent } from '../utils/format.js';
import { aggregateHourlyCounts, sumBy } from '../utils/hourly-counts.js';
import { hrefs } from '../state/route.js';
import { listActiveStats, useTenant } from '../state/tenant.js';
import { AttemptsChart } from './chart.js';

export function MetricTile({
  name,
  value,
  children,
}: {
  name: string;
  value: string;
  children: ComponentChildren;
}): VNode {
  return (
    <div class="card tile">
      <dt>{name}</dt>
      <dd class="tile-value">{value}</dd>
      <dd class="hint">{children}</dd>
    </div>
  );
}

/** Shows the metrics and chart of one endpoint, or of all endpoints if `registrationId` is omitted. */
export function Activity({ stats, registrationId }: { stats: Stats[]; registrationId?: string }): VNode {
  const succeeded = sumBy(stats, (item) => item.succeeded);
  const attempts = succeeded + sumBy(stats, (item) => item.failed);
  const backlog = sumBy(stats, (item) => item.backlog);
  const oldestMs = Math.max(0, ...stats.map((item) => item.oldestWaitingMs ?? 0));
  const tenant = useTenant();
  const deadLetters = sumBy(registrationId ? stats : listActiveStats(tenant), (item) => item.deadLetters);
  const removedDeadLetters = sumBy(stats, (item) => item.deadLetters) - deadLetters;
  // Percentiles cannot be aggregated, so show those of the endpoint with the highest p95.
  const latencies = stats.flatMap((item) => item.latencyMs ?? []).sort((a, b) => b.p95 - a.p95);
  const [latency] = latencies;
  return (
    <>
      <dl class="tiles">
        <MetricTile name="Success (24 h)" value={formatPercent(attempts > 0 ? succeeded / attempts : null)}>
          {formatCount(attempts, 'attempt')}
        </MetricTile>
        <MetricTile name="Latency (p95)" value={formatDuration(latency?.p95)}>
          {latencies.length > 1
            ? 'Slowest endpoint'
            : latency
              ? `p50\u00a0${formatDuration(latency.p50)} · p99\u00a0${formatDuration(latency.p99)}`
              : 'Nothing to measure yet'}
        </MetricTile>
        <MetricTile name="Backlog" value={formatNumber(backlog)}>
          {backlog > 0 ? (
            <a href={hrefs.deliveries({ state: 'pending', registrationId })}>
              Oldest waiting {formatDuration(oldestMs)}
            </a>
          ) : (
            'Nothing is waiting'
          )}
        </MetricTile>
        <MetricTile name="Dead letters" value={formatNumber(deadLetters)}>
          {deadLetters > 0 ? (
            <a href={hrefs.deadLetters(registrationId)}>See why they failed</a>
          ) : (
            'Nothing to replay'
          )}
          {removedDeadLetters > 0 && (
            <a class="subline" href={hrefs.deadLetters()}>
              {formatNumber(removedDeadLetters)} more from removed endpoints
            </a>
          )}
        </MetricTile>
      </dl>
      <AttemptsChart hours={aggregateHourlyCounts(stats)} />
    </>
  );
}
