import { createHmac } from 'node:crypto';
import { jest } from '@jest/globals';
import {
  WebhookCatalogue,
  WebhookPayload,
  WebhookRegistration,
  type WebhookFormat,
} from '../../src/index.js';
import { ENVELOPE_OVERHEAD_BYTES } from '../../src/store/encryption/envelope.js';
import { Store } from '../../src/store/store.js';
import { verifyWebhook } from '../../src/verify.js';
import {
  acme,
  createJobEvent,
  createReceiver,
  createTestApp,
  describeEachStore,
  waitUntil,
} from '../support/app.js';
import { enqueueDelivery, enqueueEvents, expectDelivery, listDeadLetters } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { expectWebhookError } from '../support/errors.js';
import { range, SETTLED } from '../support/fixtures.js';
import { createAcmeFormat, NON_ASCII_DATA } from '../support/formats.js';
import { listTablesContaining } from '../support/store-queries.js';

const PUBLIC_URL = 'https://example.com/hooks';

function throwError(message: string): never {
  throw new Error(message);
}

/** Returns a format whose body differs for each build, and the count of its builds. */
function createCountingFormat(label: string) {
  const state = { buildCount: 0, isFailing: false };
  const format: WebhookFormat = {
    buildBody: () =>
      ++state.buildCount && state.isFailing
        ? throwError('template is broken')
        : { label, build: state.buildCount },
    buildHeaders: () => ({ 'X-Format': label }),
  };
  return { state, format };
}

const useAcmeFormat = (overrides: Partial<WebhookFormat> = {}) => ({
  formats: { acme: createAcmeFormat(overrides) },
  defaultFormat: 'acme',
});

describeEachStore('formats', (createStore) => {
  test('a body is built and stored once for each event and format, and sent on every attempt and replay', async () => {
    const [v1, v2] = [createCountingFormat('v1'), createCountingFormat('v2')];
    const formats = { v1: v1.format, v2: v2.format };
    const { manager, delivery, history, receiver, store } = await createAppWithEndpoint(createStore(), {
      formats,
    });
    for (const index of range(20))
      await manager.register(acme, {
        url: receiver.url,
        format: index % 2 ? 'v1' : 'v2',
        ordered: index % 4 < 2,
      });
    receiver.respondWith(...range(21).map(() => 503));
    const { deliveryIds } = await manager.enqueue(acme, createJobEvent());
    await waitUntil(async () =>
      expect((await history.list(acme, { state: 'succeeded' })).items).toHaveLength(21),
    );
    await delivery.replay(acme, deliveryIds[2]);
    const requests = await receiver.waitForRequests(43);
    const bodies = new Set(requests.filter(({ json }) => json.label).map(({ body }) => body.toString()));
    expect([...bodies].sort()).toEqual(['{"label":"v1","build":1}', '{"label":"v2","build":1}']);
    expect([v1.state.buildCount, v2.state.buildCount]).toEqual([1, 1]);
    const [{ size }, ...otherEvents] = await store.query('select length(bodies) as size from webhook_events');
    expect(otherEvents).toEqual([]);
    expect(size).toBeLessThan(3 * '{"label":"v1","build":1}'.length + ENVELOPE_OVERHEAD_BYTES);
    expect(await history.get(acme, deliveryIds[2])).toMatchObject({
      format: 'v1',
      formattedBody: '{"label":"v1","build":1}',
    });
  });

  test('a batch stores each event with its own bodies, and the default format stores none', async () => {
    const store = createStore();
    const producer = await createAppWithEndpoint(store, {
      formats: { acme: createAcmeFormat() },
      worker: false,
      registration: { events: ['plain'] },
    });
    await producer.manager.register(acme, {
      url: producer.receiver.url,
      format: 'acme',
      events: ['formatted'],
    });
    await Promise.all(
      range(20).map((n) =>
        producer.manager.enqueue(acme, { type: n % 2 ? 'plain' : 'formatted', id: `e${n}`, data: { n } }),
      ),
    );
    expect(await store.query('select id from webhook_events where bodies is null')).toHaveLength(10);
    expect(await store.query('select id from webhook_deliveries where format is null')).toHaveLength(10);
    await createTestApp({
      ...store.options,
      formats: { acme: createAcmeFormat({ buildBody: () => throwError('built again') }) },
    });
    const requests = await producer.receiver.waitForRequests(20);
    const ids = requests.map(({ json, headers }) => [json.id ?? headers['x-nextpdf-event-id'], json.data.n]);
    expect(ids.sort((first, second) => first[1] - second[1])).toEqual(range(20).map((n) => [`e${n}`, n]));
  });

  test('a buildBody that throws dead-letters only its own deliveries, and a replay builds the body once', async () => {
    const { state, format } = createCountingFormat('v1');
    const { sender, manager, delivery, receiver, logs } = await createAppWithEndpoint(createStore(), {
      formats: { v1: format },
    });
    for (const _ of range(5)) await manager.register(acme, { url: receiver.url, format: 'v1' });
    state.isFailing = true;
    expect(await manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(1);
    const expected = {
      reason: 'format_error',
      lastHttpStatus: null,
      lastError: 'The format "v1" failed in buildBody: it threw an exception, which the sender has logged.',
    };
    expect(await listDeadLetters(sender, acme, { reason: 'format_error' })).toMatchObject(
      range(5).map(() => expected),
    );
    expect([state.buildCount, receiver.requests.length]).toEqual([1, 1]);
    expect(logs).toContainEqual(expect.stringContaining('template is broken'));
    state.isFailing = false;
    await delivery.replayAll(acme);
    expect((await receiver.waitForRequests(6)).slice(1).map(({ json }) => json)).toEqual(
      range(5).map(() => ({ label: 'v1', build: 2 })),
    );
  });

  test('a pending delivery keeps its format when the registration changes, and a replay uses the new one', async () => {
    const formats = { v1: createCountingFormat('v1').format, v2: createCountingFormat('v2').format };
    const { sender, manager, delivery, receiver } = await createAppWithEndpoint(createStore(), {
      formats,
      registration: { format: 'v1', paused: true },
    });
    const deliveryId = await enqueueDelivery(sender);
    await manager.update(acme, 'billing', { format: 'v2' });
    await manager.resume(acme, 'billing');
    for (const format of ['v2', 'default', 'v1']) {
      await expectDelivery(sender, deliveryId, { state: 'succeeded' });
      await manager.update(acme, 'billing', { format });
      await delivery.replay(acme, deliveryId);
    }
    const requests = await receiver.waitForRequests(4);
    expect(
      requests.map(({ json, headers }) => [json.label ?? json.delivery_id, json.build, headers['x-format']]),
    ).toEqual([
      ['v1', 1, 'v1'],
      ['v2', 1, 'v2'],
      [deliveryId, undefined, undefined],
      ['v1', 1, 'v1'],
    ]);
  });

  test('undefined from buildBody makes no delivery, and cancels a replayed or targeted one', async () => {
    const formats = { silent: { buildBody: () => undefined } };
    const { sender, manager, delivery, receiver } = await createAppWithEndpoint(createStore(), { formats });
    const deliveryId = await enqueueDelivery(sender);
    await expectDelivery(sender, deliveryId, { state: 'succeeded' });
    const registration = await manager.update(acme, 'billing', { format: 'silent' });
    expect((await manager.enqueue(acme, createJobEvent())).deliveryIds).toEqual([]);
    await delivery.replay(acme, deliveryId);
    await expectDelivery(sender, deliveryId, { state: 'cancelled' });
    expect(
      await delivery.deliver(registration, WebhookPayload.fromJobEvent(createJobEvent(acme)), SETTLED),
    ).toBe(false);
    expect(await manager.sendTest(acme, 'billing')).toMatchObject({
      succeeded: false,
      error: expect.stringContaining('has no body for this event'),
    });
    expect(receiver.requests).toHaveLength(1);
  });

  test.each([
    ['a string', '<city>東京</city>', Buffer.from('<city>東京</city>')],
    [
      'bytes that are not UTF-8',
      new Uint8Array([9, 0, 255, 128, 9]).subarray(1, 4),
      Buffer.from([0, 255, 128]),
    ],
    ['an empty string', '', Buffer.alloc(0)],
    ['null', null, Buffer.from('null')],
  ])('sends %s unchanged on each attempt', async (_title, body, expected) => {
    const { manager, receiver } = await createAppWithEndpoint(
      createStore(),
      useAcmeFormat({ buildBody: () => body, contentType: 'application/xml' }),
    );
    receiver.respondWith(503);
    await manager.dispatch(acme, createJobEvent(), SETTLED);
    expect(receiver.requests.map(({ body: bytes, headers }) => [bytes, headers['content-type']])).toEqual(
      range(2).map(() => [expected, 'application/xml']),
    );
  });

  test('a registration keeps its format when defaultFormat changes, and null selects the current default', async () => {
    const store = createStore();
    await createAppWithEndpoint(store, { defaultFormat: 'standard' });
    const { manager } = await createTestApp({ ...store.options, ...useAcmeFormat() });
    expect((await manager.register(acme, { id: 'billing', url: PUBLIC_URL })).format).toBe('standard');
    expect((await manager.update(acme, 'billing', { description: 'Billing' })).format).toBe('standard');
    expect((await manager.register(acme, { url: PUBLIC_URL })).format).toBe('acme');
    expect((await manager.update(acme, 'billing', { format: ' CloudEvents ' })).format).toBe('cloudevents');
    expect((await manager.update(acme, 'billing', { format: null })).format).toBe('acme');
  });

  test('a process that lacks the format of an active registration stops at boot', async () => {
    const store = createStore();
    const { manager } = await createAppWithEndpoint(store, {
      ...useAcmeFormat(),
      registration: { paused: true },
    });
    expect((await expectWebhookError(createTestApp(store.options))).message).toMatch(
      /not in the formats option: "acme"/,
    );
    await manager.unregister(acme, 'billing');
    const { manager: laterManager } = await createTestApp(store.options);
    expect(
      (await expectWebhookError(laterManager.register(acme, { id: 'billing', url: PUBLIC_URL }))).message,
    ).toMatch(/format "acme" is not known/);
  });

  test('an event from a running process that lacks a new format is built by the worker that has it', async () => {
    const store = createStore();
    const olderProcess = await createTestApp({ ...store.options, worker: false });
    const { receiver } = await createAppWithEndpoint(store, useAcmeFormat());
    await olderProcess.manager.enqueue(acme, createJobEvent({ id: 'evt_1' }));
    expect((await receiver.waitForRequests(1))[0].json).toMatchObject({ id: 'evt_1', data: { pages: 12 } });
  });

  test('a pending delivery whose format was removed becomes a dead letter that a replay sends', async () => {
    const store = createStore();
    const { sender, receiver } = await createAppWithEndpoint(store, { ...useAcmeFormat(), worker: false });
    const deliveryId = await enqueueDelivery(sender);
    await sender.manager.update(acme, 'billing', { format: 'standard' });
    const worker = await createTestApp(store.options);
    await expectDelivery(worker, deliveryId, {
      reason: 'format_error',
      lastError: expect.stringContaining('"acme" is not in the formats option'),
    });
    await worker.delivery.replay(acme, deliveryId);
    expect(Object.keys((await receiver.waitForRequests(1))[0].json)).toEqual(['type', 'timestamp', 'data']);
  });

  test('register pauses with paused: true, resumes with false, and otherwise keeps the pause', async () => {
    const { sender, manager, receiver, registration } = await createAppWithEndpoint(createStore(), {
      registration: { paused: true },
    });
    expect(registration).toMatchObject({ paused: true, pauseReason: 'manual' });
    expect(await manager.dispatch(acme, createJobEvent())).toBe(0);
    const input = { id: 'billing', url: receiver.url };
    expect((await manager.register(acme, input)).paused).toBe(true);
    expect(receiver.requests).toEqual([]);
    expect((await manager.register(acme, { ...input, paused: false })).paused).toBe(false);
    await receiver.waitForRequests(1);
    expect((await sender.manager.register(acme, { ...input, paused: true })).paused).toBe(true);
  });
});

describe('the headers of a custom format', () => {
  test("are its own, its signatures', the registration's and those of HTTP", async () => {
    const { manager, receiver } = await createAppWithEndpoint(undefined, {
      ...useAcmeFormat({
        buildHeaders: (context) => ({
          'X-Context': JSON.stringify(context),
          'X-Attempt': context.attempt,
          'X-Omitted': undefined,
        }),
      }),
      userAgent: ' Acme-Webhooks/1.0 ',
      registration: { headers: { 'X-Api-Key': 'key', 'x-attempt': 'overridden' } },
    });
    receiver.respondWith(503);
    const { eventId, deliveryIds } = await manager.enqueue(acme, createJobEvent());
    expect((await receiver.waitForRequests(2))[1].headers).toEqual({
      host: expect.any(String),
      connection: 'keep-alive',
      'content-length': expect.any(String),
      'content-type': 'application/json',
      'user-agent': 'Acme-Webhooks/1.0',
      'x-api-key': 'key',
      'x-attempt': '2',
      'x-context': JSON.stringify({
        eventId,
        eventType: 'job.completed',
        tenantId: 'acme',
        deliveryId: deliveryIds[0],
        attempt: 2,
      }),
      'x-acme-signature': expect.stringMatching(/^t=\d+,v1=[\da-f]{64}$/),
      'x-hub-signature-256': expect.stringMatching(/^sha256=[\da-f]{64}$/),
    });
  });

  test('include those of a custom scheme, which gets the newest secret first', async () => {
    const computeDigest = (secret, timestamp, deliveryId, body) =>
      createHmac('sha512', secret).update(`${deliveryId}:${timestamp}:`).update(body).digest('hex');
    const sign = ({ body, secrets, timestamp, deliveryId }) => ({
      'Webhook-Timestamp': timestamp,
      'Webhook-Signature': secrets.map((secret) => computeDigest(secret, timestamp, deliveryId, body)).join(),
    });
    const { manager, receiver } = await createAppWithEndpoint(undefined, {
      ...useAcmeFormat({ signatures: [{ sign }] }),
      registration: { secret: 'old' },
    });
    await manager.rotateSecret(acme, 'billing', { secret: 'new' });
    const { deliveryId } = await manager.sendTest(acme, 'billing');
    const [{ headers, body, json }] = receiver.requests;
    expect(json.type).toBe('webhook.test');
    expect(headers['webhook-signature'].split(',')).toEqual(
      ['new', 'old'].map((secret) => computeDigest(secret, headers['webhook-timestamp'], deliveryId, body)),
    );
  });
});

test("buildBody gets its own copy of the data, with every digit of the data's numbers", async () => {
  const receiver = await createReceiver();
  const buildBody = ({ data }) => ({ ...data, visitCount: ++data.visitCount });
  const { manager } = await createTestApp({ formats: { first: { buildBody }, second: { buildBody } } });
  for (const format of ['first', 'second']) await manager.register(acme, { url: receiver.url, format });
  const data = {
    visitCount: 0,
    id: (JSON as any).rawJSON('12345678901234567891'),
    ratio: 0.1 + 0.2,
    ...NON_ASCII_DATA,
  };
  await manager.dispatch(acme, { type: 'invoice.paid', data }, SETTLED);
  expect(receiver.requests.map(({ body }) => body.toString())).toEqual(
    range(2).map(() => JSON.stringify({ ...data, visitCount: 1 })),
  );
});

test.each<[string, Partial<WebhookFormat>, RegExp]>([
  [
    'a JSON body over the limit',
    { buildBody: () => ({ text: 'x'.repeat(1000) }) },
    /built body is over the limit of 1000 bytes/,
  ],
  [
    'a string body over the limit',
    { buildBody: () => 'é'.repeat(501) },
    /built body is over the limit of 1000 bytes/,
  ],
  ['a body without a JSON form', { buildBody: () => () => 1 }, /failed in buildBody: The built body/],
  ['an async buildBody', { buildBody: async () => throwError('rejected') }, /buildBody returned a promise/],
  ['a reserved header', { buildHeaders: () => ({ 'Content-Length': '1' }) }, /"Content-Length" is reserved/],
  [
    "a signature's header",
    { buildHeaders: () => ({ 'x-acme-signature': '1' }) },
    /"x-acme-signature" is reserved/,
  ],
  ['a malformed header name', { buildHeaders: () => ({ 'X Acme': '1' }) }, /a name may contain only/],
  [
    'a line break in a header value',
    { buildHeaders: () => ({ 'X-Acme': 'a\r\nHost: b' }) },
    /"X-Acme" must have a value of printable ASCII/,
  ],
  [
    'a signer that returns no headers',
    { signatures: [{ sign: () => 'digest' as never }] },
    /failed in sign: its headers must be an object/,
  ],
])('%s makes a format_error dead letter that names the cause', async (_title, overrides, message) => {
  const { sender, receiver, registration, logs } = await createAppWithEndpoint(undefined, {
    ...useAcmeFormat(overrides),
    maxPayloadBytes: 1000,
  });
  await expectDelivery(sender, await enqueueDelivery(sender), {
    state: 'dead',
    reason: 'format_error',
    lastError: expect.stringMatching(message),
  });
  expect(receiver.requests).toEqual([]);
  expect(logs).toContainEqual(expect.stringMatching(message));
  expect(logs.join()).not.toContain(registration.secret);
});

test.each<[string, Partial<WebhookFormat>, string]>([
  ['buildBody', { buildBody: () => throwError('no row for globex') }, 'no row for globex'],
  ['buildHeaders', { buildHeaders: () => throwError('no row for globex') }, 'no row for globex'],
  [
    'sign',
    { signatures: [{ sign: ({ secrets }) => throwError(`globex key ${secrets[0]}`) }] },
    'globex key [hidden]',
  ],
])(
  'the text of an exception from %s is logged, and is not shown to the tenant',
  async (name, overrides, text) => {
    const { sender, manager, receiver, store, logs } = await createAppWithEndpoint(
      undefined,
      useAcmeFormat(overrides),
    );
    const lastError = `The format "acme" failed in ${name}: it threw an exception, which the sender has logged.`;
    await expectDelivery(sender, await enqueueDelivery(sender), { reason: 'format_error', lastError });
    const testResult = JSON.stringify(await manager.sendTest(acme, 'billing'));
    expect(testResult).toContain(`failed in ${name}`);
    expect(testResult).not.toContain('globex');
    expect(await listTablesContaining(store, 'globex')).toEqual([]);
    expect(logs).toContainEqual(expect.stringContaining(`failed in ${name}: ${text}`));
    expect(receiver.requests).toEqual([]);
  },
);

test("a format_error does not count in the endpoint's statistics or health", async () => {
  const { manager, store, close } = await createAppWithEndpoint(
    undefined,
    useAcmeFormat({ buildBody: ({ type }) => (type === 'invalid' ? throwError('no template') : {}) }),
  );
  await manager.dispatch(acme, { type: 'valid' }, SETTLED);
  for (const _ of range(5)) await manager.dispatch(acme, { type: 'invalid' }, SETTLED);
  await close();
  const { history } = await createTestApp({ ...store.options, ...useAcmeFormat() });
  expect((await history.listEndpointHealth(acme)).items).toMatchObject([
    { health: 'healthy', lastError: null, deadLetters: 5 },
  ]);
  expect(
    await store.query('select sum(succeeded) as succeeded, sum(failed) as failed from webhook_hourly_stats'),
  ).toEqual([{ succeeded: 1, failed: 0 }]);
});

test("register applies the whsec_ rule of the module's default format to a WebhookRegistration", async () => {
  const registration = new WebhookRegistration({
    ...acme,
    id: 'imported',
    url: PUBLIC_URL,
    secret: 'whsec_short',
  });
  for (const options of [useAcmeFormat(), { signatureSchemes: ['nextpdf' as const] }]) {
    const { manager } = await createTestApp(options);
    expect((await manager.register(acme, registration)).secret).toBe('whsec_short');
  }
  const { manager } = await createTestApp();
  await expect(manager.register(acme, registration)).rejects.toThrow('must be base64');
});

test('built bodies count towards the size of a batch', async () => {
  const body = Buffer.alloc(2 ** 20);
  const { app, manager } = await createAppWithEndpoint(undefined, {
    ...useAcmeFormat({ buildBody: () => body }),
    worker: false,
  });
  const insertEvents = jest.spyOn(app.get(Store).operations as any, 'insertEvents');
  await enqueueEvents(manager, 12);
  const batchSizes = insertEvents.mock.calls.map(([batch]: any) => batch.events.length);
  expect(Math.max(...batchSizes)).toBe(4);
});

test('register and update reject what the format cannot send', async () => {
  const { manager } = await createTestApp(useAcmeFormat());
  const getMessage = async (call) => (await expectWebhookError(call)).message;
  expect(await getMessage(manager.register(acme, { url: PUBLIC_URL, format: 'constructor' }))).toMatch(
    /format "constructor" is not known. Use one of default, standard, cloudevents, slack, acme/,
  );
  expect(
    await getMessage(manager.register(acme, { url: PUBLIC_URL, headers: { 'X-ACME-SIGNATURE': '1' } })),
  ).toMatch(/reserved/);
  expect(
    await getMessage(manager.register(acme, { url: PUBLIC_URL, secret: 'whsec_short', format: 'standard' })),
  ).toMatch(/must be base64/);
  await manager.register(
    acme,
    new WebhookRegistration({
      ...acme,
      id: 'imported',
      url: PUBLIC_URL,
      secret: 'whsec_short',
      format: 'acme',
    }),
  );
  expect(await getMessage(manager.update(acme, 'imported', { format: 'default' }))).toMatch(/must be base64/);
  await manager.register(acme, { id: 'generated', url: PUBLIC_URL, format: 'default' });
  expect(await getMessage(manager.rotateSecret(acme, 'generated', { secret: 'whsec_' }))).toMatch(
    /must be base64/,
  );
});

test('a second rotation during an overlap keeps the original key pair in force', async () => {
  const { manager, receiver, registration } = await createAppWithEndpoint(
    undefined,
    useAcmeFormat({ signatures: [{ scheme: 'ed25519' }] }),
  );
  const lost = await manager.rotateSecret(acme, 'billing');
  const current = await manager.rotateSecret(acme, 'billing');
  await manager.sendTest(acme, 'billing');
  const verifyWith = ({ publicKey }) => verifyWebhook({ ...receiver.requests[0], publicKey });
  for (const holder of [registration, current])
    expect(verifyWith(holder)).toMatchObject({ type: 'webhook.test' });
  expect(() => verifyWith(lost)).toThrow(/does not match/);
  expect(JSON.stringify(current)).not.toMatch(/private/i);
  expect((await manager.update(acme, 'billing', { format: 'standard' })).publicKey).toBeNull();
});

test('toOpenApi describes the headers and media type of the default or the named format', async () => {
  const catalogue = (await createTestApp(useAcmeFormat())).app.get(WebhookCatalogue);
  const listHeaders = (format?: string) =>
    Object.values(catalogue.toOpenApi({ format }).components.parameters).map(({ name }) => name);
  expect(listHeaders()).toEqual(['X-Acme-Event', 'X-Acme-Signature', 'X-Hub-Signature-256']);
  expect(listHeaders('slack')).toEqual(['webhook-id', 'webhook-timestamp', 'webhook-signature']);
  const { webhooks, components } = catalogue.toOpenApi({ format: 'cloudevents' });
  expect(Object.keys((webhooks['job.completed'].post.requestBody as any).content)).toEqual([
    'application/cloudevents+json',
  ]);
  expect(components.schemas.JobCompletedEvent).toMatchObject({
    properties: { specversion: { const: '1.0' }, type: { const: 'job.completed' } },
  });
  expect(() => catalogue.toOpenApi({ format: 'xml' })).toThrow(/format "xml" is not known/);
});
