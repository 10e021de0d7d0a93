import type { RegistrationStats } from '../model/delivery/delivery.js';
import { computePercentile } from '../model/delivery/latency.js';
import type { StoredStats } from '../store/types.js';

/** An inactive registration is omitted once it has no backlog, dead letters or recent attempts. */
export function buildRegistrationStats(rows: StoredStats): RegistrationStats[] {
  const backlogs = groupByRegistration(rows.backlogs);
  const deadLetters = groupByRegistration(rows.deadLetters);
  const hours = groupByRegistration(rows.hours);
  const buckets = groupByRegistration(rows.buckets);
  return rows.registrations.flatMap(({ key, tenantId, id, active }) => {
    if (!active && !backlogs.has(key) && !deadLetters.has(key) && !hours.has(key)) return [];
    const phases = backlogs.get(key) ?? [];
    const hourlyCounts = hours.get(key) ?? [];
    const succeeded = sumCounts(hourlyCounts.map((hour) => hour.succeeded));
    const failed = sumCounts(hourlyCounts.map((hour) => hour.failed));
    const durations = buckets
      .get(key)
      ?.map((row) => ({ bucket: row.bucket, count: row.succeeded + row.failed }));
    return {
      tenantId,
      registrationId: id,
      backlog: sumCounts(phases.map(({ backlog }) => backlog)),
      oldestWaitingMs: phases.length === 0 ? null : Math.max(0, ...phases.map(({ oldestMs }) => oldestMs!)),
      deadLetters: deadLetters.get(key)?.[0]?.count ?? 0,
      succeeded,
      failed,
      successRate: hourlyCounts.length === 0 ? null : succeeded / (succeeded + failed),
      latencyMs: durations
        ? {
            p50: computePercentile(durations, 0.5),
            p95: computePercentile(durations, 0.95),
            p99: computePercentile(durations, 0.99),
          }
        : null,
      hours: hourlyCounts.map((row) => ({
        start: new Date(row.hour),
        succeeded: row.succeeded,
        failed: row.failed,
      })),
    };
  });
}

function groupByRegistration<Row extends { registrationKey: number }>(rows: Row[]): Map<number, Row[]> {
  return Map.groupBy(rows, (row) => row.registrationKey);
}

function sumCounts(counts: number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}
