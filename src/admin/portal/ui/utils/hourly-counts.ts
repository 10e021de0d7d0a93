import type { Stats } from '../api/types.js';
import { HOUR_MS } from './format.js';

export interface HourlyCounts {
  start: number;
  succeeded: number;
  failed: number;
}

const CHART_HOURS = 24;

export function sumBy<Item>(items: readonly Item[], getValue: (item: Item) => number): number {
  return items.reduce((sum, item) => sum + getValue(item), 0);
}

/** Sums `stats` by hour for the last CHART_HOURS hours. An hour without attempts has zero counts. */
export function aggregateHourlyCounts(stats: readonly Pick<Stats, 'hours'>[]): HourlyCounts[] {
  const byStart = Map.groupBy(
    stats.flatMap(({ hours }) => hours),
    ({ start }) => Date.parse(start),
  );
  // The server's clock can be ahead of the browser's.
  const lastHourStart = Math.max(Math.floor(Date.now() / HOUR_MS) * HOUR_MS, ...byStart.keys());
  return Array.from({ length: CHART_HOURS }, (_, index) => {
    const start = lastHourStart - (CHART_HOURS - 1 - index) * HOUR_MS;
    const hours = byStart.get(start) ?? [];
    return {
      start,
      succeeded: sumBy(hours, (hour) => hour.succeeded),
      failed: sumBy(hours, (hour) => hour.failed),
    };
  });
}
