import { styleText } from 'node:util';
import type { RunResult } from './runner.ts';
import { isProduct, PRODUCT_IMPLEMENTATIONS, type Implementation } from './implementations.ts';
import type { Target } from './measurement.ts';
import type { Scenario } from './scenario.ts';
import { computeMedian } from './statistics.ts';

/** The values of one measurement: for each implementation, one value per round. */
interface Row {
  readonly name: string;
  readonly target: Target | undefined;
  readonly values: Partial<Record<Implementation, number[]>>;
}

export interface ScenarioResult {
  readonly scenario: string;
  readonly rows: Row[];
  readonly failures: string[];
}

export function summarizeRuns(scenario: Scenario, runResults: readonly RunResult[]): ScenarioResult {
  const rows = new Map<string, Row>();
  for (const { implementation, measurements } of runResults) {
    for (const { name, value, target } of measurements)
      (rows.getOrInsert(name, { name, target, values: {} }).values[implementation] ??= []).push(value);
  }
  for (const { measurement, peer, target } of scenario.ratios ?? []) {
    const { values = {} } = rows.get(measurement) ?? {};
    const peerValues = values[peer];
    if (!peerValues) continue;
    const name = `${measurement} ÷ ${peer}`;
    const ratios = PRODUCT_IMPLEMENTATIONS.flatMap((implementation) =>
      values[implementation]
        ? [[implementation, [computeMedian(values[implementation]) / computeMedian(peerValues)]] as const]
        : [],
    );
    if (ratios.length > 0) rows.set(name, { name, target, values: Object.fromEntries(ratios) });
  }
  return {
    scenario: scenario.name,
    rows: [...rows.values()],
    failures: runResults.flatMap(({ implementation, failure }) =>
      failure ? [`${implementation}: ${failure}`] : [],
    ),
  };
}

/** Prints a Markdown table of medians, with the minimum and maximum if there were several rounds. */
export function printResult({ rows, failures }: ScenarioResult): void {
  const implementations = [...new Set(rows.flatMap(({ values }) => Object.keys(values) as Implementation[]))];
  const compared = implementations
    .filter(isProduct)
    .filter((name) => implementations.includes(`${name}-baseline`));
  const lines = [
    ['', ...implementations, ...compared.map((name) => `${name} ÷ baseline`), 'target'],
    ...rows.map((row) => [
      row.name,
      ...implementations.map((name) => formatCell(row, name)),
      ...compared.map((name) => formatBaselineRatio(row.values[name], row.values[`${name}-baseline`])),
      formatTarget(row.target),
    ]),
  ];
  const widths = lines[0]!.map((_, column) => Math.max(...lines.map((line) => line[column]!.length)));
  const separator = widths.map((width) => '-'.repeat(width));
  for (const line of rows.length > 0 ? lines.toSpliced(1, 0, separator) : []) {
    const text = `| ${line.map((part, column) => part.padEnd(widths[column]!)).join(' | ')} |`;
    console.log(text.replaceAll('MISSED', styleText('red', 'MISSED')));
  }
  for (const failure of failures) console.log(`${styleText('red', 'FAILED')} ${failure}`);
}

export function printTargetSummary(results: readonly ScenarioResult[]): void {
  const targetChecks = results.flatMap(({ scenario, rows }) =>
    rows.flatMap((row) =>
      PRODUCT_IMPLEMENTATIONS.filter((implementation) => row.target && row.values[implementation]).map(
        (implementation) => ({
          isMet: meetsTarget(row, implementation),
          line: `${scenario}, ${implementation}: ${row.name}: ${formatCell(row, implementation)}; target ${formatTarget(row.target)}`,
        }),
      ),
    ),
  );
  console.log(
    `\n## ${targetChecks.filter(({ isMet }) => isMet).length} of ${targetChecks.length} targets met\n`,
  );
  for (const { isMet, line } of targetChecks) if (!isMet) console.log(`- ${line}`);
  for (const { scenario, failures } of results)
    for (const failure of failures) console.log(`- ${scenario} FAILED for ${failure}`);
}

function meetsTarget({ target, values }: Row, implementation: Implementation): boolean {
  const value = computeMedian(values[implementation]!);
  return 'atLeast' in target! ? value >= target.atLeast : value <= target!.atMost;
}

function formatCell(row: Row, implementation: Implementation): string {
  const values = row.values[implementation];
  if (!values) return '';
  const valueRange =
    values.length > 1 ? ` (${formatNumber(Math.min(...values))}–${formatNumber(Math.max(...values))})` : '';
  const status = row.target ? (meetsTarget(row, implementation) ? ' met' : ' MISSED') : '';
  return `${formatNumber(computeMedian(values))}${valueRange}${status}`;
}

/** Returns the ratio of the medians, or an empty string if either is missing or the baseline's is 0. */
function formatBaselineRatio(current: number[] = [], baseline: number[] = []): string {
  const ratio = computeMedian(current) / computeMedian(baseline);
  return Number.isFinite(ratio) ? ratio.toFixed(2) : '';
}

function formatTarget(target: Target | undefined): string {
  if (!target) return '';
  return 'atLeast' in target ? `≥ ${formatNumber(target.atLeast)}` : `≤ ${formatNumber(target.atMost)}`;
}

export function formatNumber(value: number): string {
  const digits = Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  return value.toLocaleString('en', digits);
}
