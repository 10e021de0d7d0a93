import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  sqliteStore,
  WebhookDelivery,
  WebhookHistory,
  WebhookManager,
  WebhookModule,
  WebhookRetryPolicy,
  type WebhookModuleOptions,
} from '../../src/index.js';
import { WebhookTester, WebhookTestingModule } from '../../src/testing.js';
import { verifyWebhook, verifyWebhookSignature } from '../../src/verify.js';
import { acme, registerCleanup, createJobEvent, createTempDirectory } from '../support/app.js';

const url = 'https://customer.example.test/hooks';

async function createTestingApp(options?: WebhookModuleOptions, fields = {}) {
  const app = await Test.createTestingModule({ imports: [WebhookTestingModule.forRoot(options)] })
    .setLogger({ log() {}, warn() {}, error() {} })
    .compile();
  registerCleanup(() => app.close());
  const manager = app.get(WebhookManager);
  const registration = await manager.register(acme, { id: 'billing', url, ...fields });
  return { app, manager, registration, tester: app.get(WebhookTester), history: app.get(WebhookHistory) };
}

test('records each request with a valid signature', async () => {
  const { manager, tester, registration } = await createTestingApp();
  expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
  expect(tester.requests).toMatchObject([{ url, headers: { 'x-nextpdf-event': 'job.completed' } }]);
  const { body, headers, payload } = tester.requests[0]!;
  expect(verifyWebhook({ body, headers, secret: registration.secret })).toEqual(payload);
  expect(payload.data).toEqual({ pages: 12 });
});

test('responds with each queued status, response or error, and then with 200', async () => {
  const { manager, tester, history } = await createTestingApp();
  tester.respondWith(
    500,
    { status: 429, headers: { 'Retry-After': '120' }, body: { wait: true } },
    new Error('reset'),
  );
  const { deliveryIds } = await manager.enqueue(acme, createJobEvent());
  await tester.drain();
  expect(await history.get(acme, deliveryIds[0]!)).toMatchObject({
    state: 'succeeded',
    attempts: [
      { httpStatus: 500 },
      { httpStatus: 429, responseBody: '{"wait":true}' },
      { httpStatus: null, error: 'reset' },
      { httpStatus: 200 },
    ],
  });
});

test('rejects an invalid status', async () => {
  const { tester } = await createTestingApp();
  expect(() => tester.respondWith(42)).toThrow('status must be an integer from 200 to 999');
});

test('drains three days of retries into a dead letter', async () => {
  const { app, manager, tester } = await createTestingApp({ retryPolicy: WebhookRetryPolicy.persistent() });
  tester.respondWith(...Array<number>(24).fill(503));
  void manager.enqueue(acme, createJobEvent());
  await tester.drain();
  expect(await Array.fromAsync(app.get(WebhookDelivery).deadLetters(acme))).toMatchObject([
    { reason: 'exhausted', attempts: 24 },
  ]);
});

test('drains despite a rate limit, ordering and an open circuit breaker', async () => {
  const { manager, tester } = await createTestingApp(
    { circuitBreaker: { failures: 2, probeMs: 3_600_000 } },
    { ordered: true, rateLimitPerSecond: 0.01 },
  );
  tester.respondWith(...Array<number>(8).fill(500));
  for (const step of [1, 2, 3]) await manager.enqueue(acme, createJobEvent({ data: step }));
  await tester.drain();
  expect(tester.requests.map(({ payload }) => payload.data)).toEqual([...Array<number>(9).fill(1), 2, 3]);
});

test('does not drain the deliveries of a paused registration', async () => {
  const { manager, tester } = await createTestingApp();
  await manager.pause(acme, 'billing');
  await manager.enqueue(acme, createJobEvent());
  await tester.drain();
  expect(tester.requests).toHaveLength(0);
  await manager.resume(acme, 'billing');
  await tester.drain();
  expect(tester.requests).toHaveLength(1);
});

test('with worker: false, sends nothing until it is drained', async () => {
  const { manager, tester } = await createTestingApp({ worker: false, timeoutMs: 50 });
  expect(await manager.dispatch(acme, createJobEvent())).toBe(0);
  await tester.drain();
  expect(tester.requests).toHaveLength(1);
});

test("works under Jest's fake timers", async () => {
  jest.useFakeTimers();
  registerCleanup(() => jest.useRealTimers());
  const { manager, tester } = await createTestingApp();
  tester.respondWith(500);
  expect(await manager.dispatch(acme, createJobEvent())).toBe(0);
  await tester.drain();
  expect(tester.requests).toHaveLength(2);
});

describe("in an application's own module", () => {
  @Injectable()
  class Reports {
    constructor(readonly manager: WebhookManager) {}
  }

  function createAppModule() {
    const path = join(createTempDirectory(), 'real.db');
    const webhooks = WebhookModule.forRoot({ store: sqliteStore({ path }) });
    @Module({ imports: [webhooks], providers: [Reports] })
    class AppModule {}
    return { path, webhooks, AppModule };
  }

  test('overrides WebhookModule and creates no database file', async () => {
    const { path, webhooks, AppModule } = createAppModule();
    const app = await Test.createTestingModule({ imports: [AppModule] })
      .overrideModule(webhooks)
      .useModule(WebhookTestingModule.forRoot({ store: sqliteStore({ path }) }))
      .compile();
    registerCleanup(() => app.close());
    await app.init();
    const { manager } = app.get(Reports);
    await manager.register(acme, { url });
    await manager.dispatch(acme, createJobEvent());
    expect(app.get(WebhookTester).requests).toHaveLength(1);
    expect(existsSync(path)).toBe(false);
  });

  test('rejects being imported together with WebhookModule', async () => {
    const { path, AppModule } = createAppModule();
    const both = Test.createTestingModule({ imports: [AppModule, WebhookTestingModule.forRoot()] });
    await expect(both.compile()).rejects.toThrow('WebhookModule is configured twice');
    expect(existsSync(path)).toBe(false);
  });
});

test('records the exact bytes of a format that is not JSON', async () => {
  const bytes = Buffer.from([0, 255, 128]);
  const formats = { binary: { buildBody: () => bytes, contentType: 'application/octet-stream' } };
  const { manager, tester, registration } = await createTestingApp({ formats, defaultFormat: 'binary' });
  await manager.enqueue(acme, createJobEvent());
  await tester.drain();
  const { rawBody, headers, payload } = tester.requests[0]!;
  expect([rawBody, payload]).toEqual([bytes, undefined]);
  verifyWebhookSignature({ body: rawBody, headers, secret: registration.secret });
});
