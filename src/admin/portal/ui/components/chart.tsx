import type { VNode } from 'preact';
import { formatTime, formatCompact, formatNumber } from '../utils/format.js';
import { sumBy, type HourlyCounts } from '../utils/hourly-counts.js';
import { Card } from './layout.js';

const GRID_STEPS = 4;

function getPeakCount(hours: HourlyCounts[]): number {
  return Math.max(1, ...hours.map((hour) => hour.succeeded + hour.failed));
}

/** Returns the smallest round interval between grid lines for which the axis includes `peak`. */
function computeGridStep(peak: number): number {
  const minStep = Math.ceil(peak / GRID_STEPS);
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  return [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10]
    .map((factor) => factor * magnitude)
    .find((step) => step >= minStep)!;
}

function Bar({ hour, axisMax }: { hour: HourlyCounts; axisMax: number }): VNode {
  return (
    <>
      {(['failed', 'succeeded'] as const).map(
        (outcome) =>
          hour[outcome] > 0 && (
            <i key={outcome} class={outcome} style={{ height: `${(100 * hour[outcome]) / axisMax}%` }} />
          ),
      )}
    </>
  );
}

export function Sparkline({ hours }: { hours: HourlyCounts[] }): VNode {
  const axisMax = getPeakCount(hours);
  const label = `${formatNumber(sumBy(hours, (hour) => hour.succeeded))} succeeded, ${formatNumber(sumBy(hours, (hour) => hour.failed))} failed`;
  return (
    <div class="sparkline" role="img" aria-label={label}>
      {hours.map((hour) => (
        <div key={hour.start} class="bar">
          <Bar hour={hour} axisMax={axisMax} />
        </div>
      ))}
    </div>
  );
}

function Legend({ succeeded, failed }: Omit<HourlyCounts, 'start'>): VNode {
  return (
    <div class="legend">
      <span>
        <i class="succeeded" /> Succeeded <b>{formatNumber(succeeded)}</b>
      </span>
      <span>
        <i class="failed" /> Failed <b>{formatNumber(failed)}</b>
      </span>
    </div>
  );
}

/** A bar chart of attempts per hour, with the same values in a table for keyboard and screen reader users. */
export function AttemptsChart({ hours }: { hours: HourlyCounts[] }): VNode {
  const step = computeGridStep(getPeakCount(hours));
  const activeHours = hours.filter((hour) => hour.succeeded + hour.failed > 0);
  const legend = (
    <Legend succeeded={sumBy(hours, (hour) => hour.succeeded)} failed={sumBy(hours, (hour) => hour.failed)} />
  );
  return (
    <Card title="Attempts in the last 24 hours" aside={legend}>
      <div class="chart" role="img" aria-label="Bar chart of succeeded and failed attempts in each hour">
        <div class="chart-grid">
          {Array.from({ length: GRID_STEPS + 1 }, (_, line) => (
            <span key={line} data-value={activeHours.length > 0 ? formatCompact(line * step) : ''} />
          ))}
        </div>
        {hours.map((hour) => (
          <div key={hour.start} class="bar" data-time={formatTime(hour.start)}>
            <div class="tooltip">
              <b>From {formatTime(hour.start)}</b>
              <Legend {...hour} />
            </div>
            <Bar hour={hour} axisMax={step * GRID_STEPS} />
          </div>
        ))}
      </div>
      {activeHours.length === 0 ? (
        <p class="hint">Nothing was sent in this time.</p>
      ) : (
        <HoursTable hours={activeHours} />
      )}
    </Card>
  );
}

function HoursTable({ hours }: { hours: HourlyCounts[] }): VNode {
  return (
    <details>
      <summary>Show as a table</summary>
      <table class="chart-table" aria-label="Attempts in each hour">
        <thead>
          <tr>
            <th scope="col">From</th>
            <th scope="col">Succeeded</th>
            <th scope="col">Failed</th>
          </tr>
        </thead>
        <tbody>
          {hours.toReversed().map((hour) => (
            <tr key={hour.start}>
              <th scope="row">{formatTime(hour.start)}</th>
              <td>{formatNumber(hour.succeeded)}</td>
              <td>{formatNumber(hour.failed)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </details>
  );
}
