import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createReceiver, LOOPBACK_EGRESS } from '../support/app.js';
import { startProxy } from '../support/proxy.js';
import { closeAfterTest } from './harness.js';

const getModuleUrl = (name: string) =>
  JSON.stringify(new URL(`../../dist/transport/${name}.js`, import.meta.url));

/** Each script defines `runTraced(callback)` and fills `records` with what the instrumentation observed. */
const SETUP_SCRIPTS = {
  OpenTelemetry: () => `
    const { context, propagation, trace } = require('@opentelemetry/api');
    const { NodeSDK } = require('@opentelemetry/sdk-node');
    const { getNodeAutoInstrumentations } = require('@opentelemetry/auto-instrumentations-node');
    const processor = { onStart: (span) => records.push(span.attributes), onEnd() {}, async forceFlush() {}, async shutdown() {} };
    new NodeSDK({ autoDetectResources: false, spanProcessors: [processor], instrumentations: [getNodeAutoInstrumentations()] }).start();
    require('http');
    const baggage = propagation.createBaggage({ tenant: { value: 'acme' } });
    const runTraced = (callback) => context.with(propagation.setBaggage(context.active(), baggage), () =>
      trace.getTracer('application').startActiveSpan('request', callback));`,
  Sentry: (sentryPort: number) => `
    const Sentry = require('@sentry/node');
    Sentry.init({ dsn: 'http://key@127.0.0.1:${sentryPort}/1', tracesSampleRate: 1, beforeBreadcrumb: (breadcrumb) => (records.push(breadcrumb), null) });
    Sentry.getClient().on('spanStart', (span) => records.push(Sentry.spanToJSON(span)));
    const runTraced = (callback) => Sentry.startSpan({ name: 'request' }, callback);`,
  'a diagnostics channel subscriber': () => `
    const { subscribe } = require('node:diagnostics_channel');
    subscribe('undici:request:create', ({ request }) => records.push(request.addHeader('baggage', 'tenant=acme').path));
    subscribe('http.client.request.created', ({ request }) => records.push(request.method));
    const runTraced = (callback) => callback();`,
};

it.each(Object.keys(SETUP_SCRIPTS))(
  'hides requests and CONNECT requests from %s',
  async (name) => {
    const [receiver, sentry] = [await createReceiver({ tls: false }), await createReceiver({ tls: false })];
    const proxy = closeAfterTest(await startProxy());
    const script = `
    const records = [];
    ${SETUP_SCRIPTS[name](sentry.port)}
    runTraced(async () => {
      const { EgressGate } = await import(${getModuleUrl('egress/egress-gate')});
      const { HttpTransport } = await import(${getModuleUrl('http-transport')});
      const url = new URL('${receiver.url}/path-token?key=query-token');
      for (const egress of ${JSON.stringify([LOOPBACK_EGRESS, { ...LOOPBACK_EGRESS, proxy: proxy.url }])})
        await new HttpTransport(new EgressGate(egress), egress, 8).send({ url, headers: {}, body: [], timeoutMs: 60000 });
      await fetch('${receiver.url}/control');
      process.stdout.write(JSON.stringify(records), () => process.exit());
    });`;
    const env = {
      OTEL_METRICS_EXPORTER: 'none',
      OTEL_LOGS_EXPORTER: 'none',
      OTEL_NODE_RESOURCE_DETECTORS: 'none',
    };
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ['--input-type=commonjs', '--eval', script],
      { env, timeout: 110_000 },
    );

    const [direct, proxied, control] = receiver.requests.map(({ headers }) => Object.keys(headers));
    expect([direct, proxied]).toEqual(Array(2).fill(['host', 'connection', 'content-length']));
    expect(proxy.requests.map(({ headers }) => Object.keys(headers))).toEqual([['host']]);
    expect(stdout).not.toMatch(/path-token|query-token|CONNECT/);
    // The application's own request shows that the instrumentation was active.
    expect(control).toContain('baggage');
    expect(stdout).toContain('/control');
  },
  120_000,
);
