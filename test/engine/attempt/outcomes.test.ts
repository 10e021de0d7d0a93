import { inspect } from 'node:util';
import { Transport } from '../../../src/transport/transport.js';
import {
  acme,
  createTestApp,
  waitUntil,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../../support/app.js';
import { createCertificate } from '../../support/certificates.js';
import { listDeadLetters, enqueueDelivery, expectDelivery } from '../../support/deliveries.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { range, SETTLED } from '../../support/fixtures.js';
import { overrideResolver } from '../../support/overrides.js';

describeEachStore('outcomes', (createStore) => {
  test.each([
    [[200, 201, 202, 204, 299], { state: 'succeeded', reason: null, attemptCount: 1 }],
    [[400, 401, 403, 404, 409, 410, 422, 499], { state: 'dead', reason: 'rejected', attemptCount: 1 }],
    [[300, 304, 429, 500, 503, 599], { state: 'dead', reason: 'exhausted', attemptCount: 3 }],
  ])('the statuses %j result in %j', async (statuses, expected) => {
    const { manager, history, receiver } = await createAppWithEndpoint(createStore());
    receiver.handler = ({ json }) => Number(json.job_id);
    for (const jobId of statuses) {
      expect(await manager.dispatch(acme, createJobEvent({ jobId }), SETTLED)).toBe(
        Number(expected.state === 'succeeded'),
      );
      expect((await history.list(acme, { jobId })).items).toMatchObject([
        { ...expected, lastHttpStatus: jobId },
      ]);
    }
    expect(receiver.requests).toHaveLength(statuses.length * expected.attemptCount);
  });

  test('a redirect is retried and never followed, and its dead letter names the location', async () => {
    const target = await createReceiver();
    const { sender, manager, receiver } = await createAppWithEndpoint(createStore());
    receiver.handler = ({ json }) => ({ status: Number(json.job_id), headers: { location: target.url } });
    for (const jobId of [301, 302, 303, 307, 308]) {
      await manager.dispatch(acme, createJobEvent({ jobId }), SETTLED);
      const lastError = expect.stringContaining(`redirect to ${target.url} that was not followed`);
      expect(await listDeadLetters(sender, acme, { jobId })).toMatchObject([
        { reason: 'exhausted', attempts: 3, lastHttpStatus: jobId, lastError },
      ]);
    }
    expect(target.connections).toBe(0);
  });

  test('a timeout and a DNS, TLS or connection error are retried, then dead-lettered with no status', async () => {
    const hangingReceiver = await createReceiver({ respond: 'hang' });
    const resettingReceiver = await createReceiver({ respond: 'reset' });
    const wrongCertificateReceiver = await createReceiver({
      certificate: await createCertificate(['other.test']),
    });
    const closedReceiver = await createReceiver();
    await closedReceiver.close();
    const sender = await createTestApp(
      createStore().options,
      {},
      overrideResolver(() => []),
    );
    const endpoints = {
      timeout: { url: hangingReceiver.url, timeoutMs: 100 },
      reset: { url: resettingReceiver.url },
      tls: { url: wrongCertificateReceiver.url },
      refused: { url: closedReceiver.url },
      dns: { url: 'https://nowhere.test/hooks' },
    };
    for (const [id, fields] of Object.entries(endpoints))
      await sender.manager.register(acme, { id, ...fields });
    expect(await sender.manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(0);
    const deadLetters = await listDeadLetters(sender);
    expect(deadLetters).toMatchObject(
      range(5).map(() => ({ reason: 'exhausted', attempts: 3, lastHttpStatus: null })),
    );
    expect(new Set(deadLetters.map(({ lastError }) => lastError)).size).toBe(5);
    expect(wrongCertificateReceiver.requests).toEqual([]);
  });

  test('no retry is sent before its exponential backoff delay, capped at maxDelayMs', async () => {
    const retryPolicy = { maxAttempts: 5, baseDelayMs: 60, maxDelayMs: 200 };
    const { manager, receiver } = await createAppWithEndpoint(createStore(), { retryPolicy });
    receiver.handler = 500;
    await Promise.all(range(20).map((jobId) => manager.dispatch(acme, createJobEvent({ jobId }), SETTLED)));
    expect(receiver.requests).toHaveLength(100);
    for (const requests of Map.groupBy(receiver.requests, ({ json }) => json.job_id).values()) {
      for (const [index, delayMs] of [60, 120, 200, 200].entries())
        expect(requests[index + 1].time - requests[index].time).toBeGreaterThanOrEqual(delayMs);
    }
  });

  test.each([429, 503])(
    'Retry-After on a %i increases the delay up to maxDelayMs, and an invalid value is ignored',
    async (status) => {
      const retryPolicy = { maxAttempts: 2, baseDelayMs: 60_000, maxDelayMs: 600_000 };
      const { sender, receiver } = await createAppWithEndpoint(createStore(), { retryPolicy });
      const date = Math.ceil(Date.now() / 1000) * 1000 + 300_000;
      const cases = {
        90: 90_000,
        5: 60_000,
        '-1': 60_000,
        soon: 60_000,
        99999999999: 600_000,
        [new Date(date).toUTCString()]: null,
      };
      for (const [header, expectedDelayMs] of Object.entries(cases)) {
        receiver.respondWith({ status, headers: { 'retry-after': header } });
        const { nextAttemptAt } = await expectDelivery(sender, await enqueueDelivery(sender), {
          attemptCount: 1,
        });
        expect(nextAttemptAt.getTime()).toBeGreaterThanOrEqual(
          expectedDelayMs ? receiver.requests.at(-1).time + expectedDelayMs : date,
        );
        expect(nextAttemptAt.getTime()).toBeLessThan(
          (expectedDelayMs ? Date.now() + expectedDelayMs : date) + 20_000,
        );
      }
    },
  );

  test('jitter reduces the delay by a random amount, but never below Retry-After', async () => {
    const retryPolicy = { maxAttempts: 2, baseDelayMs: 1_000_000, maxDelayMs: 1_000_000, jitter: 1 };
    const { manager, history, receiver } = await createAppWithEndpoint(createStore(), { retryPolicy });
    receiver.handler = { status: 429, headers: { 'retry-after': '300' } };
    const startedAt = Date.now();
    await Promise.all(range(40).map(() => manager.dispatch(acme, createJobEvent())));
    const times = (await history.list(acme)).items.map(({ nextAttemptAt }) => nextAttemptAt.getTime());
    expect(Math.min(...times)).toBeGreaterThanOrEqual(startedAt + 300_000);
    expect(Math.max(...times)).toBeLessThan(Date.now() + 1_020_000);
    expect(Math.max(...times) - Math.min(...times)).toBeGreaterThan(200_000);
  });

  test.each([31, 64, 1100])(
    'the delay after attempt %i is maxDelayMs, which the store accepts',
    async (attempt) => {
      const store = createStore();
      const maxDelayMs = 3650 * 24 * 3_600_000;
      const retryPolicy = { maxAttempts: 2000, baseDelayMs: 1000, maxDelayMs };
      const { sender, manager, receiver } = await createAppWithEndpoint(store, { retryPolicy });
      receiver.handler = 500;
      await manager.pause(acme, 'billing');
      const id = await enqueueDelivery(sender);
      await store.query(`update webhook_deliveries set attempts = ${attempt - 1}`);
      await manager.resume(acme, 'billing');
      const { nextAttemptAt } = await expectDelivery(sender, id, { state: 'pending', attemptCount: 1 });
      expect(Math.abs(nextAttemptAt.getTime() - Date.now() - maxDelayMs)).toBeLessThan(60_000);
    },
  );

  test('NUL and invalid UTF-8 in a response are replaced when stored, and the delivery is sent once', async () => {
    const { sender, receiver } = await createAppWithEndpoint(createStore());
    receiver.respondWith({ body: Buffer.from([0x6f, 0, 0x6b, 0xff]) });
    const attempts = [{ httpStatus: 200, responseBody: 'o\uFFFDk\uFFFD' }];
    await expectDelivery(sender, await enqueueDelivery(sender), { state: 'succeeded', attempts });
    expect(receiver.requests).toHaveLength(1);
  });

  test('NUL in an error message does not prevent dead-lettering', async () => {
    const transport = {
      send: async () => ({ failure: 'connection', message: `a\0b\r\n\ud83d${'x'.repeat(100_000)}` }),
      close: async () => undefined,
    };
    const sender = await createTestApp(createStore().options, {}, (builder) =>
      builder.overrideProvider(Transport).useValue(transport),
    );
    await sender.manager.register(acme, { url: 'https://localhost/never-sent' });
    await sender.manager.dispatch(acme, createJobEvent(), SETTLED);
    expect(await listDeadLetters(sender)).toMatchObject([
      { attempts: 3, lastError: expect.stringMatching(/^a b {2}\uFFFDx{1,500}$/) },
    ]);
  });

  test('1 MB response bodies are truncated in each of the three attempts of a dead letter', async () => {
    const { sender, receiver } = await createAppWithEndpoint(createStore());
    receiver.handler = { status: 500, body: 'x'.repeat(1_000_000) };
    const attempts = [1, 2, 3].map((number) => ({ number, httpStatus: 500, responseBody: 'x'.repeat(2048) }));
    await expectDelivery(sender, await enqueueDelivery(sender), { state: 'dead', attempts });
  });

  test('a reset of a keep-alive connection does not count as an attempt', async () => {
    const { sender, manager, receiver } = await createAppWithEndpoint(createStore());
    await manager.dispatch(acme, createJobEvent());
    receiver.respondWith('reset');
    await expectDelivery(sender, await enqueueDelivery(sender), { state: 'succeeded', attemptCount: 1 });
    expect(receiver.requests[2].body).toEqual(receiver.requests[1].body);
  });

  test('no secret, header, query or data reaches a log or a stored error', async () => {
    const { sender, manager, history, receiver, logs } = await createAppWithEndpoint(createStore());
    const url = `${receiver.url.replace('//', '//user:MARKER-password@')}?token=MARKER-query`;
    await manager.update(acme, 'billing', {
      url,
      secret: 'MARKER-secret',
      headers: { 'X-Key': 'MARKER-header' },
    });
    receiver.respondWith('reset', ({ headers }) => ({ status: 500, body: headers['x-key'] }), {
      status: 302,
      headers: { location: url },
    });
    await manager.dispatch(acme, createJobEvent({ data: 'MARKER-data' }), SETTLED);
    const [{ deliveryId, lastError }] = await listDeadLetters(sender);
    const { attempts } = await history.get(acme, deliveryId);
    expect(attempts.map(({ httpStatus }) => httpStatus)).toEqual([null, 500, 302]);
    expect(logs).toHaveLength(1);
    expect(inspect([logs, lastError, attempts], { depth: null })).not.toContain('MARKER');
  });
});

describeEachStore('the egress gate at send time', (createStore) => {
  const egressFailure = { reason: 'egress_refused', lastHttpStatus: null };

  test('rejects an address that was allowed at registration time, and opens no connection', async () => {
    const store = createStore();
    const { receiver, close } = await createAppWithEndpoint(store);
    await close();
    const strictApp = await createTestApp({ ...store.options, egress: { ca: receiver.ca } });
    expect(await strictApp.manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(0);
    expect(await listDeadLetters(strictApp)).toMatchObject([{ ...egressFailure, attempts: 1 }]);
    expect(receiver.connections).toBe(0);
    expect((await strictApp.manager.update(acme, 'billing', { description: 'kept' })).url).toBe(receiver.url);
  });

  test.each([[['::1']], [['127.0.0.1', '::1']]])(
    'retries a DNS error, and dead-letters the delivery when the hostname then resolves to %j',
    async (blockedAddresses) => {
      const receiver = await createReceiver({
        certificate: await createCertificate(['hook.test']),
        respond: 500,
      });
      const dnsResults = [null, ['127.0.0.1'], blockedAddresses];
      const sender = await createTestApp(
        {
          ...createStore().options,
          egress: { allow: ['127.0.0.1'], ca: receiver.ca },
          retryPolicy: { maxAttempts: 10, baseDelayMs: 1, maxDelayMs: 1 },
        },
        {},
        overrideResolver(
          () => dnsResults.shift() ?? Promise.reject(Object.assign(new Error(), { code: 'EAI_AGAIN' })),
        ),
      );
      await sender.manager.register(acme, { url: `https://hook.test:${receiver.port}/` });
      await enqueueDelivery(sender);
      await waitUntil(async () =>
        expect(await listDeadLetters(sender)).toMatchObject([{ ...egressFailure, attempts: 3 }]),
      );
      expect(receiver.requests).toHaveLength(1);
    },
  );
});
