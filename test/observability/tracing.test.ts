import { context, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from '@opentelemetry/sdk-trace';
import { JobEvents } from '../../src/index.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  waitUntil,
  createJobEvent,
  createReceiver,
  createSqliteStore,
  describeEachStore,
} from '../support/app.js';
import { loopbackCertificate } from '../support/certificates.js';
import { CLIENT_SECRET, createAuth, createStubTokenServer } from '../support/token-servers.js';

/** Registers a real SDK. Returns a function that waits for `count` attempt spans. */
function startTracing() {
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(
    new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }),
  );
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  registerCleanup(() => [trace, context].forEach((api) => api.disable()));
  return (count: number) =>
    waitUntil(() => {
      const spans = exporter.getFinishedSpans().filter(({ name }) => name === 'webhook attempt');
      expect(spans).toHaveLength(count);
      return spans;
    });
}

function runInSpan(work: () => Promise<unknown>) {
  return trace.getTracer('application').startActiveSpan('application work', async (span) => {
    await work();
    span.end();
    const { traceId, spanId, traceFlags } = span.spanContext();
    return { traceId, spanId, traceFlags };
  });
}

describeEachStore('tracing', (newStore) => {
  test('links every attempt to the span that stored its event, across a restart', async () => {
    const waitForSpans = startTracing();
    const [store, receiver] = [newStore().options, await createReceiver()];
    const api = await createTestApp({ ...store, worker: false });
    await api.manager.register(acme, { url: receiver.url });
    const origin = await runInSpan(() => api.manager.enqueue(acme, createJobEvent()));
    await api.close();

    receiver.respondWith(503);
    await createTestApp(store);
    const spans = await waitForSpans(2);
    expect(spans.map(({ status }) => status)).toEqual([
      { code: SpanStatusCode.ERROR, message: 'The endpoint returned 503.' },
      { code: SpanStatusCode.UNSET },
    ]);
    for (const { links } of spans) expect(links).toMatchObject([{ context: origin }]);
  });
});

test('describes an attempt as a root span, without the URL’s path or query', async () => {
  const waitForSpans = startTracing();
  const [{ manager, history }, receiver] = [await createTestApp(), await createReceiver()];
  await manager.register(acme, { id: 'billing', url: `${receiver.url}/token?key=token` });
  await runInSpan(() => manager.dispatch(acme, createJobEvent()));
  const [span] = await waitForSpans(1);
  const { headers, json } = receiver.requests[0]!;
  expect([span!.kind, span!.parentSpanContext]).toEqual([SpanKind.CLIENT, undefined]);
  expect({ ...span!.attributes }).toEqual({
    'webhook.tenant_id': 'acme',
    'webhook.registration_id': 'billing',
    'webhook.delivery_id': json.delivery_id,
    'webhook.event_type': 'job.completed',
    'webhook.attempt': 1,
    'webhook.outcome': 'succeeded',
    'http.request.method': 'POST',
    'http.response.status_code': 200,
    'server.address': '127.0.0.1',
    'server.port': receiver.port,
  });
  const [attempt] = (await history.get(acme, json.delivery_id)).attempts;
  const toMilliseconds = ([seconds, nanoseconds]: [number, number]) =>
    Math.round(seconds * 1000 + nanoseconds / 1e6);
  expect([toMilliseconds(span!.startTime), toMilliseconds(span!.duration)]).toEqual([
    attempt!.startedAt.getTime(),
    attempt!.durationMs,
  ]);
  expect(headers).not.toHaveProperty('traceparent');
});

test('links each attempt to its own trace when events share a commit', async () => {
  const waitForSpans = startTracing();
  const [{ app, manager }, receiver] = [await createTestApp(), await createReceiver()];
  await manager.register(acme, { url: receiver.url });
  const emit = (type: string) => app.get(JobEvents).emit(acme, createJobEvent({ type }));
  const [a, b] = await Promise.all([
    runInSpan(() => emit('a')),
    runInSpan(() => emit('b')),
    emit('untraced'),
  ]);
  const links = (await waitForSpans(3)).map(({ attributes, links }) => [
    attributes['webhook.event_type'],
    links,
  ]);
  expect(Object.fromEntries(links)).toMatchObject({ a: [{ context: a }], b: [{ context: b }], untraced: [] });
});

test('stores no trace without an SDK', async () => {
  const store = createSqliteStore();
  const [{ manager }, receiver] = [await createTestApp(store.options), await createReceiver()];
  await manager.register(acme, { url: receiver.url });
  await runInSpan(() => manager.dispatch(acme, createJobEvent()));
  expect(await store.query('select trace from webhook_events')).toEqual([{ trace: null }]);
});

test('sets error.type on a failed span, and omits a redirect target', async () => {
  const waitForSpans = startTracing();
  const [{ manager }, receiver] = [await createTestApp(), await createReceiver()];
  receiver.respondWith({ status: 302, headers: { location: '/moved' } }, 200);
  await manager.register(acme, { url: receiver.url });
  await manager.dispatch(acme, createJobEvent());
  const spans = await waitForSpans(2);
  expect(spans.map(({ attributes, status }) => [attributes['error.type'], status])).toEqual([
    ['302', { code: SpanStatusCode.ERROR }],
    [undefined, { code: SpanStatusCode.UNSET }],
  ]);
});

test('a failed token request has the error type auth, and no span or log has a credential', async () => {
  const waitForSpans = startTracing();
  const [receiver, tokenServer] = [await createReceiver(), await createStubTokenServer()];
  const { manager, logs } = await createTestApp();
  const auth = createAuth(`${tokenServer.url}?key=url-marker`);
  await manager.register(acme, { url: receiver.url, auth, tls: loopbackCertificate });
  tokenServer.respondWith({ body: `access-token-0 for ${CLIENT_SECRET}` });
  await manager.enqueue(acme, createJobEvent());
  const spans = await waitForSpans(2);
  expect(spans.map(({ attributes }) => attributes['error.type'])).toEqual(['auth', undefined]);
  const text = JSON.stringify([
    logs,
    spans.map(({ attributes, status, events }) => [attributes, status, events]),
  ]);
  for (const secret of [CLIENT_SECRET, 'access-token', 'url-marker', loopbackCertificate.key.split('\n')[2]])
    expect(text).not.toContain(secret);
});
