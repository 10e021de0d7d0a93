import { createRequire } from 'node:module';
import { WebhookPayload } from '../../src/index.js';
import {
  createSqliteStore,
  acme,
  registerCleanup,
  createTestApp,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../support/app.js';
import { listDeadLetters, enqueueDelivery } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { getErrorCode, expectWebhookError } from '../support/errors.js';
import { SETTLED } from '../support/fixtures.js';
import { expectSigned } from '../support/received-requests.js';

const require = createRequire(import.meta.url);
const { name, version } = require('../../package.json');

function advanceWallClock(offsetMs: number): void {
  const RealDate = Date;
  registerCleanup(() => (globalThis.Date = RealDate));
  globalThis.Date = class extends RealDate {
    static now = () => RealDate.now() + offsetMs;
    constructor(time = Date.now()) {
      super(time);
    }
  };
}

describeEachStore('the wire format', (newStore) => {
  test.each([
    ['on the first attempt', 200],
    ['on a retry, from the store', 503],
  ])(
    "each of GitHub's example payloads arrives unchanged with a valid signature, %s",
    async (_, firstStatus) => {
      const events = require('@octokit/webhooks-examples').flatMap(({ name: kind, examples }) =>
        examples.map((data, n) => ({ type: `github.${kind}`, jobId: `${kind}-${n}`, data })),
      );
      expect(events.length).toBeGreaterThan(300);
      const { manager, receiver, registration } = await createAppWithEndpoint(newStore());
      const lastRequests = new Map();
      receiver.handler = (request) =>
        lastRequests.size < lastRequests.set(request.json.job_id, request).size ? firstStatus : 200;
      const counts = await Promise.all(events.map((event) => manager.dispatch(acme, event, SETTLED)));
      expect(new Set(counts)).toEqual(new Set([1]));
      expect(receiver.requests).toHaveLength(events.length * (firstStatus === 200 ? 1 : 2));
      for (const { type, jobId, data } of events) {
        const request = lastRequests.get(jobId);
        expect(request.json.event_type).toBe(type);
        expect(JSON.stringify(request.json.data)).toBe(JSON.stringify(data));
        expectSigned(request, registration.secret);
      }
    },
  );

  test('a first attempt, a retry ten minutes later and a replay have the same body and new signatures', async () => {
    const { manager, delivery, receiver, registration } = await createAppWithEndpoint(newStore());
    receiver.respondWith(() => (advanceWallClock(600_000), 500), 404);
    await manager.dispatch(acme, createJobEvent(), SETTLED);
    await delivery.replay(acme, receiver.requests[0].json.delivery_id);
    const [first, ...later] = await receiver.waitForRequests(3);
    for (const request of later) {
      expect(request.body).toEqual(first.body);
      expect(Object.keys(request.headers)).toEqual(Object.keys(first.headers));
      expect(request.headers['webhook-id']).toBe(first.headers['webhook-id']);
      expect(
        request.headers['x-nextpdf-timestamp'] - first.headers['x-nextpdf-timestamp'],
      ).toBeGreaterThanOrEqual(600);
      expectSigned(request, registration.secret);
    }
  });

  test.each([
    ['key order and accents', { z: 1, k: 'ü', 2: 'first' }, '{"2":"first","z":1,"k":"ü"}'],
    ['NUL', { 's\0': 'a\0b' }, String.raw`{"s\u0000":"a\u0000b"}`],
    ['a lone surrogate', '\ud83d 😀 \u2028', '"\\ud83d 😀 \u2028"'],
    ['an integer beyond double precision', [JSON.rawJSON('9007199254740993')], '[9007199254740993]'],
    [
      'values that JSON omits or converts',
      { u: undefined, n: NaN, d: new Date(0) },
      '{"n":null,"d":"1970-01-01T00:00:00.000Z"}',
    ],
    ['a key named __proto__', JSON.parse('{"__proto__":{"a":1}}'), '{"__proto__":{"a":1}}'],
    [
      "replacement patterns and the body's own keys",
      `$& $1 ","tenant_id":"x`,
      String.raw`"$& $1 \",\"tenant_id\":\"x"`,
    ],
    ['null', null, 'null'],
    ['zero', 0, '0'],
    ['undefined', undefined, '{}'],
    ['a large text that is sent in parts', 'é'.repeat(100_000), `"${'é'.repeat(100_000)}"`],
  ])('data with %s keeps its bytes through the store', async (_, data, json) => {
    const { sender, manager, receiver, registration } = await createAppWithEndpoint(newStore());
    receiver.respondWith(500, 400);
    await manager.dispatch(acme, createJobEvent({ data }), SETTLED);
    const [{ payload }] = await listDeadLetters(sender);
    expect(payload.toJson()).toContain(`"data":${json},"timestamp"`);
    expect(receiver.requests.map(({ body }) => body.toString())).toEqual([
      payload.toJson(),
      payload.toJson(),
    ]);
    for (const request of receiver.requests) expectSigned(request, registration.secret);
  });

  test('identifiers with quotes and non-Latin characters arrive unchanged, and the type is percent-encoded in its header', async () => {
    const receiver = await createReceiver();
    const { manager } = await createTestApp(newStore().options);
    const tenant = { tenantId: `O'Brien "&" Söhne\\` };
    const { secret } = await manager.register(tenant, { url: receiver.url });
    receiver.respondWith(500);
    await manager.dispatch(tenant, { type: '注文.作成', jobId: '"}\\😀' }, SETTLED);
    expect(receiver.requests).toHaveLength(2);
    for (const request of receiver.requests) {
      expect(request.json).toMatchObject({
        tenant_id: tenant.tenantId,
        event_type: '注文.作成',
        job_id: '"}\\😀',
      });
      expect(request.headers['x-nextpdf-event']).toBe('%E6%B3%A8%E6%96%87.%E4%BD%9C%E6%88%90');
      expectSigned(request, secret);
    }
  });
});

test('a request has exactly the documented format', async () => {
  const { sender, receiver, registration } = await createAppWithEndpoint();
  const startedAt = Math.floor(Date.now() / 1000);
  const id = await enqueueDelivery(sender, acme, { occurredAt: '2020-01-05T09:00:00+01:00' });
  const [request] = await receiver.waitForRequests(1);
  const timestamp = request.headers['webhook-timestamp'];
  expect(request.body.toString()).toBe(
    `{"delivery_id":"${id}","job_id":"job-1","event_type":"job.completed","data":{"pages":12},"timestamp":"2020-01-05T08:00:00.000Z","tenant_id":"acme"}`,
  );
  expect(request).toMatchObject({ method: 'POST', path: '/hooks' });
  expect(request.headers).toEqual({
    host: `127.0.0.1:${receiver.port}`,
    connection: 'keep-alive',
    'content-type': 'application/json',
    'content-length': String(request.body.length),
    'user-agent': `${name}/${version}`,
    'x-nextpdf-delivery-id': id,
    'x-nextpdf-event': 'job.completed',
    'x-nextpdf-timestamp': timestamp,
    'x-nextpdf-signature': expect.stringMatching(/^sha256=[\da-f]{64}$/),
    'webhook-id': id,
    'webhook-timestamp': expect.stringMatching(/^\d{10}$/),
    'webhook-signature': expect.stringMatching(/^v1,[\w+/]{43}=$/),
  });
  expect(Number(timestamp)).toBeGreaterThanOrEqual(startedAt);
  expect(Number(timestamp)).toBeLessThanOrEqual(request.time / 1000);
  expectSigned(request, registration.secret);
});

test.each([
  `whsec_${Buffer.alloc(32, 0xfb).toString('base64')}`,
  'plain secret, with ü',
  'inner spaces kept',
  'x',
])('the secret %j verifies under both schemes', async (secret) => {
  const { manager, receiver, registration } = await createAppWithEndpoint(createSqliteStore(), {
    registration: { secret },
  });
  await manager.dispatch(acme, createJobEvent());
  const standard = secret.startsWith('whsec_') ? secret : `whsec_${Buffer.from(secret).toString('base64')}`;
  expect(registration.standardSecret).toBe(standard);
  expectSigned(receiver.requests[0], secret, standard);
});

test.each([
  [
    { signatureSchemes: ['nextpdf'] },
    'x-nextpdf-delivery-id x-nextpdf-event x-nextpdf-signature x-nextpdf-timestamp',
  ],
  [
    { signatureSchemes: [' Standard '] },
    'webhook-id webhook-signature webhook-timestamp x-nextpdf-delivery-id x-nextpdf-event',
  ],
  [
    { signatureSchemes: ['nextpdf'], headerPrefix: 'X-Acme' },
    'x-acme-delivery-id x-acme-event x-acme-signature x-acme-timestamp',
  ],
])('%j determines the headers', async (options, names) => {
  const { manager, receiver } = await createAppWithEndpoint(createSqliteStore(), options);
  await manager.dispatch(acme, createJobEvent());
  const webhookHeaders = Object.keys(receiver.requests[0].headers).filter((header) =>
    /^(x|webhook)-/.test(header),
  );
  expect(webhookHeaders.sort().join(' ')).toBe(names);
});

test("a payload's own methods give the body and the signature that were sent", async () => {
  const { delivery, receiver, registration } = await createAppWithEndpoint();
  const payload = WebhookPayload.fromJobEvent(createJobEvent(acme));
  await delivery.deliver(registration, payload);
  const [{ body, json, headers }] = receiver.requests;
  expect(body.toString()).toBe(payload.toJson());
  expect(json).toEqual(payload.toArray());
  const digest = payload.sign(registration.secret, Number(headers['x-nextpdf-timestamp']));
  expect(headers['x-nextpdf-signature']).toBe(`sha256=${digest}`);
});

test.each(['Webhook-ID', 'HOST', 'content-length', 'x-nextpdf-SIGNATURE', ' X-NextPDF-Event '])(
  'a custom header named %j is rejected at register and at update',
  async (header) => {
    const { manager, receiver } = await createAppWithEndpoint();
    const headers = { [header]: 'mine' };
    expect(
      (await expectWebhookError(manager.register(acme, { url: receiver.url, headers }))).message,
    ).toContain('reserved');
    expect(await getErrorCode(manager.update(acme, 'billing', { headers }))).toBe('invalid_input');
  },
);

describeEachStore('a changed headerPrefix', (newStore) => {
  test('overrides a previously stored custom header of the same name', async () => {
    const { options } = newStore();
    const { receiver, close } = await createAppWithEndpoint(createSqliteStore(), {
      ...options,
      registration: { headers: { 'x-acme-event': 'mine' } },
    });
    await close();
    const { manager } = await createTestApp({ ...options, headerPrefix: 'X-Acme' });
    await manager.dispatch(acme, createJobEvent());
    expect(receiver.requests[0].headers['x-acme-event']).toBe('job.completed');
  });
});
