import { inspect } from 'node:util';
import { context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from '@opentelemetry/sdk-trace';
import pg from 'pg';
import { OnWebhookAlert, reencrypt, type WebhookModuleOptions } from '../../../src/index.js';
import { copyStore } from '../../../src/postgres.js';
import {
  acme,
  createJobEvent,
  createPostgresStore,
  createReceiver,
  createSqliteStore,
  createTestApp,
  describeEachStore,
  describePostgres,
  globex,
  QUICK_RETRIES,
  registerCleanup,
  waitUntil,
  type TestStore,
} from '../../support/app.js';
import { loopbackCertificate } from '../../support/certificates.js';
import { countRows, waitUntilNonePending } from '../../support/store-queries.js';
import { createAuth, createStubTokenServer, createTokenResponse } from '../../support/token-servers.js';
import { getStoreVariables, runCliForJson } from '../../cli/run-cli.js';
import { addEncryptionKey, listMarkers, listStoredMarkers } from './support.js';

const TIMEOUT_MS = 120_000;
const DATA = { note: 'marker-data' };
const OPTIONS: WebhookModuleOptions = {
  retention: { eventsMs: 3_600_000 },
  retryPolicy: { ...QUICK_RETRIES, maxAttempts: 1 },
  formats: {
    custom: { buildBody: ({ data }) => ({ built: 'marker-body', data }), signatures: [{ scheme: 'github' }] },
  },
};
const STORED_MARKERS =
  'body data description filter header location metadata password path query response secret tokenurl'
    .split(' ')
    .map((name) => `marker-${name}`);

/** Stores a marker through each way of writing, and resolves with the running application. */
async function storeMarkers(store: TestStore) {
  const receiver = await createReceiver({
    respond: ({ path }) =>
      path.includes('redirect')
        ? { status: 302, headers: { location: '/marker-location' } }
        : { body: 'marker-response' },
  });
  const tokenServer = await createStubTokenServer({ respond: () => createTokenResponse('marker-token') });
  const app = await createTestApp({ ...OPTIONS, ...store.options });
  const { manager, delivery } = app;
  await manager.register(acme, {
    id: 'billing',
    url: `${receiver.url}/marker-path?key=marker-query`,
    secret: 'marker-secret-0123456789abcdef',
    headers: { 'X-Key': 'marker-header' },
    description: 'marker-description',
    metadata: { note: 'marker-metadata' },
    filter: { 'data.note': { $ne: 'marker-filter' } },
    auth: createAuth(`${tokenServer.url}/marker-tokenurl`, { clientSecret: 'marker-password' }),
    tls: loopbackCertificate,
  });
  await manager.register(globex, { id: 'redirect', url: `${receiver.url}/redirect` });
  await manager.enqueue({ tenantId: 'unsubscribed' }, createJobEvent({ id: 'retained', data: DATA }));
  await manager.enqueue(acme, createJobEvent({ id: 'small', data: DATA }));
  await manager.enqueue(
    acme,
    createJobEvent({ id: 'large', data: Array.from({ length: 5000 }, () => DATA) }),
  );
  await manager.broadcastEvent(createJobEvent({ data: DATA }));
  await manager.register(acme, { id: 'custom', url: receiver.url, format: 'custom' });
  expect(await delivery.backfillEvents(acme, 'custom', { since: new Date(0) })).toMatchObject({ count: 3 });
  await manager.enqueue(acme, createJobEvent({ data: DATA }));
  // On SQLite, a call of this size is staged.
  await manager.enqueueMany(
    { tenantId: 'bulk' },
    Array.from({ length: 1100 }, () => createJobEvent({ data: DATA })),
  );
  await waitUntil(async () => {
    await manager.dispatch(globex, createJobEvent({ data: DATA }));
    expect(await countRows(store, 'alerts')).toBe(1);
  });
  await waitUntilNonePending(store);
  return { ...app, receiver };
}

/** Reads each marker back through the public API, and sends once more. */
async function expectMarkersReadable(store: TestStore, receiver: { requests: { body: Buffer }[] }) {
  const alerts: unknown[] = [];
  class AlertHandler {
    @OnWebhookAlert('failing') handleAlert(alert: unknown) {
      alerts.push(alert);
    }
  }
  const { manager, history, delivery, close } = await createTestApp(
    { ...OPTIONS, ...store.options },
    { providers: [AlertHandler] },
  );
  expect(listMarkers(JSON.stringify(await manager.registration(acme, 'billing')))).toEqual(
    ['description', 'filter', 'metadata', 'path', 'query', 'tokenurl'].map((name) => `marker-${name}`),
  );
  const details = await Promise.all(
    (await history.list(acme)).items.map(({ deliveryId }) => history.get(acme, deliveryId)),
  );
  expect(details).toHaveLength(8);
  for (const detail of details)
    expect(listMarkers(JSON.stringify(detail))).toEqual(
      expect.arrayContaining(['marker-data', 'marker-response']),
    );
  expect(listMarkers(JSON.stringify(details))).toContain('marker-body');
  const failures = [
    (await history.list(globex)).items[0]!.lastError,
    (await history.listEndpointHealth(globex)).items[0]!.lastError,
    JSON.stringify((await delivery.deadLetterPage(globex)).items[0]!.lastError),
    await waitUntil(() => JSON.stringify(alerts[0]).toString()),
  ];
  for (const failure of failures) expect(failure).toContain('marker-location');
  expect((await history.listEvents({ tenantId: 'unsubscribed' })).items).toMatchObject([
    { dataBytes: JSON.stringify(DATA).length },
  ]);
  await manager.register({ tenantId: 'unsubscribed' }, { id: 'late', url: (receiver as any).url });
  receiver.requests.length = 0;
  await delivery.backfillEvents({ tenantId: 'unsubscribed' }, 'late', { since: new Date(0) });
  expect(await manager.dispatch(acme, createJobEvent({ data: DATA }))).toBe(2);
  await waitUntil(() =>
    expect(receiver.requests.filter(({ body }) => body.includes('marker-data'))).toHaveLength(3),
  );
  await close();
}

describeEachStore('encryption at rest', (createStore) => {
  test(
    'leaves no marker in the store, the log or a span, and reads each back',
    async () => {
      const exporter = new InMemorySpanExporter();
      trace.setGlobalTracerProvider(
        new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }),
      );
      context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
      registerCleanup(() => [trace, context].forEach((api) => api.disable()));
      const store = addEncryptionKey(createStore());
      const { receiver, logs, close } = await storeMarkers(store);
      expect(listStoredMarkers(store)).toEqual([]);
      await close();
      expect(listStoredMarkers(store)).toEqual([]);
      expect(listMarkers(logs.join('\n'))).toEqual([]);
      const spans = exporter
        .getFinishedSpans()
        .map(({ name, attributes, events, status }) => ({ name, attributes, events, status }));
      expect(spans.length).toBeGreaterThan(10);
      expect(listMarkers(inspect(spans, { depth: null, maxArrayLength: null }))).toEqual([]);
      expect(await countRows(store, 'data_keys')).toBe(4);

      const readLastError = async (env: object) =>
        (await runCliForJson(['status'], { ...getStoreVariables(store), ...env })).endpoints[0].lastError;
      expect(await readLastError({})).toBe('[encrypted]');
      expect(await readLastError({ WEBHOOK_ENCRYPTION_KEYS: store.options.encryptionKeys.join() })).toContain(
        'marker-location',
      );
      await expectMarkersReadable(store, receiver);
    },
    TIMEOUT_MS,
  );
});

test(
  'without keys SQLite stores each marker, and reencrypt removes them while the application runs',
  async () => {
    const plaintextStore = createSqliteStore();
    const { receiver, close } = await storeMarkers(plaintextStore);
    await close();
    expect(listStoredMarkers(plaintextStore)).toEqual(expect.arrayContaining(STORED_MARKERS));
    expect(await countRows(plaintextStore, 'data_keys')).toBe(0);

    const store = addEncryptionKey(plaintextStore);
    const app = await createTestApp({ ...OPTIONS, ...store.options });
    await reencrypt(store.options.store, { encryptionKeys: store.options.encryptionKeys });
    expect(listStoredMarkers(store)).toEqual([]);
    await app.close();
    await expectMarkersReadable(store, receiver);
  },
  TIMEOUT_MS,
);

describePostgres('encryption at rest on PostgreSQL', (url) => {
  test.each(['plaintext', 'encrypted'])(
    'copyStore writes no marker of a %s SQLite store',
    async (kind) => {
      const target = addEncryptionKey(createPostgresStore(url()));
      const { encryptionKeys } = target.options;
      const source = createSqliteStore();
      const { receiver, close } = await storeMarkers(
        kind === 'plaintext' ? source : { ...source, options: { ...source.options, encryptionKeys } },
      );
      await close();
      await copyStore(source.options.store, target.options.store, { encryptionKeys });
      expect(listStoredMarkers(target)).toEqual([]);
      expect(await countRows(target, 'data_keys')).toBe(4);
      await expectMarkersReadable(target, receiver);
    },
    TIMEOUT_MS,
  );

  test("a data key that is created in the application's transaction blocks no other write, and ends with a rollback", async () => {
    const store = createPostgresStore(url());
    const { manager, delivery } = await createTestApp({ ...OPTIONS, ...store.options });
    const transaction = new pg.Client(url());
    await transaction.connect();
    registerCleanup(() => transaction.end());
    await transaction.query('begin isolation level repeatable read');
    await manager.enqueue(acme, createJobEvent({ data: DATA }), { transaction });
    const receiver = await createReceiver();
    await manager.register(acme, { id: 'billing', url: receiver.url });
    await transaction.query('rollback');
    await transaction.query('begin');
    await manager.enqueue(acme, createJobEvent({ data: DATA }), { transaction });
    await manager.enqueue(globex, createJobEvent({ data: DATA }), { transaction });
    await manager.enqueueMany(acme, [createJobEvent({ data: DATA })], { transaction });
    await transaction.query('commit');
    await manager.register(globex, { id: 'billing', url: receiver.url });
    await delivery.backfillEvents(globex, 'billing', { since: new Date(0) });
    await receiver.waitForRequests(3);
    expect(receiver.requests.map(({ json }) => json.data)).toEqual([DATA, DATA, DATA]);
    expect(await countRows(store, 'data_keys')).toBe(2);
    expect(listStoredMarkers(store)).toEqual([]);
  });
});
