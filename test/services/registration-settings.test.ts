import {
  acme,
  registerCleanup,
  createTestApp,
  createJobEvent,
  LOOPBACK_EGRESS,
  describeEachStore,
} from '../support/app.js';
import { createDeferredResponse } from '../support/deferred-response.js';
import { enqueueEvents } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { SETTLED } from '../support/fixtures.js';
import { listTablesContaining, waitUntilNonePending } from '../support/store-queries.js';
import { startProxy } from '../support/proxy.js';

describeEachStore('per-registration settings', (createStore, kind) => {
  test('headers are sent with first attempts, retries, replays and tests, and only to that registration', async () => {
    const { manager, delivery, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: {
        headers: { 'X-Api-Key': 'key-of-billing' },
      },
    });
    await manager.register(acme, { id: 'crm', url: `${receiver.url}/crm`, events: ['job.failed'] });
    receiver.respondWith(500, 404);
    await manager.dispatch(acme, createJobEvent(), SETTLED);
    await delivery.replayAll(acme);
    await waitUntilNonePending(store);
    await manager.sendTest(acme, 'billing');
    await manager.sendTest(acme, 'crm');
    expect(receiver.requests.map(({ headers }) => headers['x-api-key'])).toEqual([
      ...Array(4).fill('key-of-billing'),
      undefined,
    ]);
    expect(await listTablesContaining(store, 'key-of-billing')).toEqual(
      kind === 'sqlite' ? ['webhook_registrations'] : [],
    );
  });

  test.each(['Webhook-ID', 'HOST', 'content-length', 'x-nextpdf-signature'])(
    'a header cannot replace %s',
    async (name) => {
      const { manager } = await createAppWithEndpoint(createStore());
      await expect(manager.update(acme, 'billing', { headers: { [name]: '1' } })).rejects.toMatchObject({
        code: 'invalid_input',
      });
    },
  );

  test('a retry uses the headers and retry policy that another instance set after the first attempt', async () => {
    const { manager, delivery, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: {
        headers: { 'X-Old': 'a' },
      },
    });
    const otherApp = await createTestApp({ ...store.options, worker: false });
    const response = createDeferredResponse();
    receiver.respondWith(response.handler);
    receiver.handler = 500;
    await enqueueEvents(manager, 1);
    await receiver.waitForRequests(1);
    const retryPolicy = { maxAttempts: 5, baseDelayMs: 1, maxDelayMs: 1 };
    await otherApp.manager.update(acme, 'billing', { headers: { 'X-New': 'b' }, retryPolicy });
    response.release(500);
    await waitUntilNonePending(store);
    expect(receiver.requests[1]!.headers).toMatchObject({ 'x-new': 'b' });
    expect(receiver.requests[1]!.headers).not.toHaveProperty('x-old');
    expect(await Array.fromAsync(delivery.deadLetters(acme))).toMatchObject([{ attempts: 5 }]);
  });

  test("retryPolicy overrides the module's until it is set to null", async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore(), {
      registration: {
        retryPolicy: { maxAttempts: 2, baseDelayMs: 300, maxDelayMs: 300 },
      },
    });
    receiver.handler = 500;
    await manager.dispatch(acme, createJobEvent(), SETTLED);
    expect(receiver.requests).toHaveLength(2);
    expect(receiver.requests[1]!.time - receiver.requests[0]!.time).toBeGreaterThanOrEqual(300);
    await manager.update(acme, 'billing', { retryPolicy: null });
    await manager.dispatch(acme, createJobEvent(), SETTLED);
    expect(receiver.requests).toHaveLength(2 + 3);
  });

  test("timeoutMs aborts an attempt, and cannot exceed the module's", async () => {
    const { manager, delivery, receiver } = await createAppWithEndpoint(createStore(), {
      timeoutMs: 120_000,
      registration: { timeoutMs: 50 },
    });
    receiver.handler = 'hang';
    expect(await manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(0);
    expect(await Array.fromAsync(delivery.deadLetters(acme))).toMatchObject([
      { reason: 'exhausted', lastHttpStatus: null, lastError: expect.stringContaining('50 ms') },
    ]);
    await expect(manager.update(acme, 'billing', { timeoutMs: 120_001 })).rejects.toMatchObject({
      code: 'invalid_input',
      message: expect.stringContaining('120000'),
    });
  });
});

describeEachStore('egress.proxy', (createStore) => {
  async function createAppWithProxy(credentials: string) {
    const proxy = await startProxy({ credentials: 'sender:open-sesame' });
    registerCleanup(() => proxy.close());
    const egress = { ...LOOPBACK_EGRESS, proxy: proxy.url.replace('//', `//${credentials}@`) };
    return { proxy, ...(await createAppWithEndpoint(createStore(), { egress })) };
  }

  test('is used for deliveries, retries and tests, and its credentials are not sent to the receiver', async () => {
    const { manager, receiver, proxy } = await createAppWithProxy('sender:open-sesame');
    receiver.respondWith('reset');
    expect(await manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(1);
    expect((await manager.sendTest(acme, 'billing')).succeeded).toBe(true);
    expect(proxy.requests.map(({ method, target }) => `${method} ${target}`)).toEqual(
      Array(receiver.connections).fill(`CONNECT 127.0.0.1:${receiver.port}`),
    );
    expect(receiver.requests.filter(({ headers }) => 'proxy-authorization' in headers)).toEqual([]);
  });

  test("a 407 from the proxy is retried, is not recorded as the receiver's status, and causes no direct connection", async () => {
    const { manager, delivery, receiver, store, logs } = await createAppWithProxy('sender:wrong-password');
    expect(await manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(0);
    expect(await Array.fromAsync(delivery.deadLetters(acme))).toMatchObject([
      { reason: 'exhausted', attempts: 3, lastHttpStatus: null, lastError: expect.stringContaining('407') },
    ]);
    expect(receiver.connections).toBe(0);
    expect(await listTablesContaining(store, 'wrong-password')).toEqual([]);
    expect(logs.join()).not.toContain('wrong-password');
  });

  test('receives no request for an address that the egress gate rejects', async () => {
    const { store, proxy, close } = await createAppWithProxy('sender:open-sesame');
    await close();
    const { manager, delivery } = await createTestApp({ ...store.options, egress: { proxy: proxy.url } });
    expect(await manager.dispatch(acme, createJobEvent())).toBe(0);
    expect(await delivery.deadLetterSummary(acme)).toMatchObject([{ reason: 'egress_refused' }]);
    expect(proxy.requests).toEqual([]);
  });
});
