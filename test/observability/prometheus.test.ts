import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { metrics } from '@opentelemetry/api';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { parse, stringify } from 'yaml';
import { createReceiver, createTempDirectory, registerCleanup } from '../support/app.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { dispatchOutcomes } from '../support/health-samples.js';

const rules = parse(readFileSync('monitoring/prometheus-rules.yml', 'utf8')).groups.flatMap(
  (group) => group.rules,
);
const dashboard = JSON.parse(readFileSync('monitoring/grafana-dashboard.json', 'utf8'));
const targets = dashboard.panels.flatMap((panel) => panel.targets);

test('the rules and the dashboard use only the metrics, labels and label values that the exporter emits', async () => {
  const exporter = new PrometheusExporter({ preventServerStart: true });
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [exporter] }));
  registerCleanup(() => metrics.disable());
  const { sender, receiver } = await createAppWithEndpoint();
  await dispatchOutcomes([sender], receiver, 'SF');
  const metricsServer = await createReceiver({
    tls: false,
    respond: (_request, response) =>
      new Promise<void>((resolve) =>
        exporter.getMetricsRequestHandler(response.req, response.once('finish', resolve)),
      ),
  });
  const samples = (await (await fetch(metricsServer.url)).text()).replaceAll(/^#.*/gm, '');

  const queries = [
    ...[...rules, ...targets].map(({ expr, legendFormat = '' }) => `${expr} ${legendFormat}`),
    ...dashboard.templating.list.map(({ query }) => query),
  ].join('\n');
  const listNames = (text: string) => new Set(text.match(/\bwebhook_\w+/g));
  expect(listNames(queries).size).toBeGreaterThanOrEqual(8);
  expect([...listNames(queries).difference(listNames(samples))]).toEqual([]);
  for (const { expr } of [...rules, ...targets]) expect(expr).toContain('webhook_');
  for (const matcher of queries.match(/webhook_\w+!?="\w+"/g)!)
    expect(samples).toContain(matcher.replace('!', ''));
});

function runPromtool(...args: string[]) {
  const { status, stdout, stderr } = spawnSync('promtool', args, { encoding: 'utf8' });
  return { status, output: stdout + stderr };
}

(runPromtool('--version').status === 0 ? describe : describe.skip)('promtool', () => {
  test('passes the tests of the rules, which fire every alert', () => {
    const path = 'test/observability/prometheus-rules.test.yml';
    expect(runPromtool('test', 'rules', path)).toEqual({
      status: 0,
      output: expect.stringContaining('SUCCESS'),
    });
    for (const { alert } of rules) expect(readFileSync(path, 'utf8')).toContain(`alertname="${alert}"`);
  });

  test('parses every query of the dashboard', () => {
    const path = join(createTempDirectory(), 'dashboard.yml');
    const recordingRules = targets.map(({ expr }, index) => ({
      record: `panel_${index}`,
      expr: expr.replaceAll(/\$__(?:rate_interval|range)/g, '5m'),
    }));
    writeFileSync(path, stringify({ groups: [{ name: 'dashboard', rules: recordingRules }] }));
    expect(runPromtool('check', 'rules', path)).toEqual({
      status: 0,
      output: expect.stringContaining(`${targets.length} rules found`),
    });
  });
});
