import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module, Scope } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { sqliteStore, WebhookManager, WebhookModule, WebhookRetryPolicy } from '../../src/index.js';
import { ResolvedWebhookOptions } from '../../src/model/resolved-options.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  waitUntil,
  createJobEvent,
  LOOPBACK_EGRESS,
  createReceiver,
  createSqliteStore,
  describeEachStore,
  createTempDirectory,
} from '../support/app.js';
import { runChildApp } from '../support/child-app.js';
import { expectDelivery } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { expectWebhookError } from '../support/errors.js';
import { SETTLED } from '../support/fixtures.js';
import { interceptStoreCalls } from '../support/overrides.js';
import { listSortedDeliveryIds } from '../support/received-requests.js';

async function startApp(...imports) {
  @Module({ imports })
  class App {}
  const app = await NestFactory.createApplicationContext(App, { logger: false, abortOnError: false });
  registerCleanup(() => app.close());
  return app;
}

describe('the options', () => {
  test('have the documented defaults, including the omitted fields of a nested option', async () => {
    const partialOptions = {
      ...createSqliteStore().options,
      concurrency: { perTenant: 7 },
      timeoutMs: undefined,
    };
    expect((await startApp(WebhookModule.forRoot(partialOptions))).get(ResolvedWebhookOptions)).toMatchObject(
      {
        retryPolicy: WebhookRetryPolicy.default(),
        timeoutMs: 15_000,
        signatureSchemes: ['nextpdf', 'standard'],
        headerPrefix: 'X-NextPDF',
        concurrency: { total: 1024, perTenant: 7, perRegistration: 32 },
        worker: true,
        maxPayloadBytes: 1_048_576,
        retention: { historyMs: 2_592_000_000, deadLettersMs: undefined },
        circuitBreaker: undefined,
        resolvePrincipal: undefined,
      },
    );
  });

  test('accept strings from environment variables', async () => {
    const retryPolicy = { maxAttempts: '3', baseDelayMs: ' 10', maxDelayMs: '20', jitter: '0.2' };
    const { app } = await createTestApp({
      timeoutMs: ' 5000 ',
      worker: 'FALSE',
      concurrency: { total: '8' },
      retryPolicy,
    });
    expect(app.get(ResolvedWebhookOptions)).toMatchObject({
      timeoutMs: 5000,
      worker: false,
      concurrency: { total: 8 },
      retryPolicy: { maxAttempts: 3, baseDelayMs: 10, maxDelayMs: 20, jitter: 0.2 },
    });
  });

  test.each([
    [{ retryPolcy: {} }, /"retryPolcy" is not known.*retryPolicy/],
    [{ retryPolicy: 'aggressive' }, /retryPolicy must be/],
    [{ retryPolicy: () => WebhookRetryPolicy.aggressive() }, /retryPolicy must be/],
    [{ retryPolicy: { maxAttempts: 0, baseDelayMs: 1, maxDelayMs: 1 } }, /retryPolicy.*maxAttempts must be/],
    [{ store: 'webhooks.db' }, /store must be what sqliteStore/],
    [{ store: null }, /store must be what sqliteStore/],
    [{ encryptionKeys: ['short'] }, /encryptionKeys.*32/],
    [{ encryptionKeys: [undefined] }, /encryptionKeys/],
    ...[0, -1, 1.5, NaN, Infinity, '15s', null].map((timeoutMs) => [
      { timeoutMs },
      /timeoutMs must be an integer/,
    ]),
    [{ egress: { allowed: [] } }, /egress.*"allowed" is not known/],
    [{ egress: { allow: ['10.0.0.0/33'] } }, /egress.*allow/],
    [{ egress: { ca: '/etc/ssl/ca.pem' } }, /egress.*ca/],
    [{ signatureSchemes: [] }, /signatureSchemes must be/],
    [{ signatureSchemes: 'standard' }, /signatureSchemes must be an array/],
    [{ headerPrefix: 'X Acme' }, /headerPrefix must be/],
    [{ headerPrefix: 'webhook' }, /headerPrefix must be/],
    [{ concurrency: 8 }, /concurrency must be an object.*total/],
    [{ concurrency: { perEndpoint: 1 } }, /concurrency: "perEndpoint" is not known/],
    [{ concurrency: { total: 0 } }, /concurrency: total must be/],
    [{ worker: 'no' }, /worker must be/],
    [{ maxPayloadBytes: '1mb' }, /maxPayloadBytes must be/],
    [{ retention: { days: 30 } }, /retention: "days" is not known/],
    [{ circuitBreaker: true }, /circuitBreaker must be an object.*failures/],
    [{ circuitBreaker: { failures: 5 } }, /circuitBreaker: probeMs must be/],
    [{ events: ['job.completed'] }, /events must be/],
    [{ resolvePrincipal: 'user' }, /resolvePrincipal must be a function/],
  ])('%j fails startup before any file is created', async (options, message) => {
    const directory = createTempDirectory();
    const store = sqliteStore({ path: join(directory, 'webhooks.db') });
    expect(
      await expectWebhookError(startApp(WebhookModule.forRoot(Object.assign({ store }, options)))),
    ).toMatchObject({
      code: 'invalid_input',
      message: expect.stringMatching(message),
    });
    expect(readdirSync(directory)).toEqual([]);
  });
});

describe('the store', () => {
  const registerEndpoint = async ({ manager, tenant }) =>
    (await manager.register(tenant, { url: 'https://localhost/' })).active;

  test('defaults to webhooks.db in the working directory, with mode 0600 and no other file after close', async () => {
    const cwd = createTempDirectory();
    expect((await runChildApp(registerEndpoint, { cwd })).result).toBe(true);
    expect(readdirSync(cwd)).toEqual(['webhooks.db']);
    expect(statSync(join(cwd, 'webhooks.db')).mode & 0o777).toBe(0o600);
  });

  test('is required when NODE_ENV is production', async () => {
    const [cwd, env] = [createTempDirectory(), { NODE_ENV: 'production' }];
    await expect(runChildApp(registerEndpoint, { cwd, env })).rejects.toThrow(
      'store must be given where NODE_ENV is production',
    );
    expect((await runChildApp(registerEndpoint, { cwd, env, store: createSqliteStore() })).result).toBe(true);
    expect(readdirSync(cwd)).toEqual([]);
  });

  test('fails startup and changes nothing if its path is a non-database file, a directory or in a missing directory', async () => {
    const directory = createTempDirectory();
    const notes = 'Not a database.\n'.repeat(100);
    writeFileSync(join(directory, 'notes.txt'), notes);
    for (const path of [join(directory, 'notes.txt'), directory, join(directory, 'missing', 'webhooks.db')]) {
      const { message } = await expectWebhookError(
        startApp(WebhookModule.forRoot({ store: sqliteStore({ path }) })),
      );
      expect(message).toContain(path);
    }
    expect(readdirSync(directory)).toEqual(['notes.txt']);
    expect(readFileSync(join(directory, 'notes.txt'), 'utf8')).toBe(notes);
  });
});

describe('forRootAsync', () => {
  @Injectable()
  class Config {
    createWebhookOptions = async () => ({
      ...createSqliteStore().options,
      egress: LOOPBACK_EGRESS,
      headerPrefix: 'X-Async',
    });
  }
  @Module({ providers: [Config], exports: [Config] })
  class ConfigModule {}

  @Injectable()
  class Billing {
    constructor(readonly manager: WebhookManager) {}
  }
  @Module({ providers: [Billing] })
  class BillingModule {}

  const useFactory = (config: Config) => config.createWebhookOptions();

  test.each([
    ['useFactory', { imports: [ConfigModule], inject: [Config], useFactory }],
    ['useClass', { useClass: Config }],
    ['useExisting', { imports: [ConfigModule], useExisting: Config }],
  ])('with %s provides the services to a feature module that does not import it', async (_, source) => {
    const receiver = await createReceiver();
    const { manager } = (await startApp(BillingModule, WebhookModule.forRootAsync(source))).get(Billing);
    await manager.register(acme, { url: receiver.url });
    expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
    expect(receiver.requests[0].headers['x-async-event']).toBe('job.completed');
  });

  test('with a request-scoped provider fails startup with an error that names the cause', async () => {
    @Module({ providers: [{ provide: Config, useClass: Config, scope: Scope.REQUEST }], exports: [Config] })
    class RequestScopedModule {}
    const source = { imports: [RequestScopedModule], inject: [Config], useFactory };
    expect((await expectWebhookError(startApp(WebhookModule.forRootAsync(source)))).message).toContain(
      'request-scoped',
    );
  });

  test('with a factory that returns undefined fails startup', async () => {
    const { message } = await expectWebhookError(
      startApp(WebhookModule.forRootAsync({ useFactory: () => undefined })),
    );
    expect(message).toContain('factory must return an object');
  });
});

describe('an application', () => {
  test.each([
    ['instead of forRoot', () => [WebhookModule]],
    ['in addition to forRoot', () => [WebhookModule.forRoot(createSqliteStore().options), WebhookModule]],
  ])('that imports WebhookModule itself %s gets an error that names forRoot', async (_, imports) => {
    expect((await expectWebhookError(startApp(...imports()))).message).toContain('forRoot');
  });

  test('can register, dispatch and await a retry in its startup hooks', async () => {
    const receiver = await createReceiver();
    receiver.respondWith(500, 200, 500);
    const counts = [];
    @Injectable()
    class StartupPublisher {
      constructor(readonly manager: WebhookManager) {}
      async onModuleInit() {
        await this.manager.register(acme, { url: receiver.url, ordered: true });
        await this.onApplicationBootstrap();
      }
      async onApplicationBootstrap() {
        counts.push(await this.manager.dispatch(acme, createJobEvent(), SETTLED));
      }
    }
    await createTestApp({}, { providers: [StartupPublisher] });
    expect(counts).toEqual([1, 1]);
  });

  test('with its own ScheduleModule has its interval registered once, and the retry timer registered until close', async () => {
    @Injectable()
    class Ticker {
      @Interval(60_000) tick() {}
    }
    const { app, close } = await createTestApp(
      {},
      { imports: [ScheduleModule.forRoot()], providers: [Ticker] },
    );
    const registry = app.get(SchedulerRegistry);
    expect(registry.getIntervals()).toHaveLength(1);
    expect(registry.getTimeouts()).toContainEqual(expect.stringMatching(/^webhooks:retries/));
    await close();
    expect(registry.getTimeouts()).toEqual([]);
  });

  test('that is idle only polls its store, a few times a second', async () => {
    const { sender, manager, history } = await createAppWithEndpoint();
    await manager.dispatch(acme, createJobEvent());
    await history.stats(acme);
    const operations = [];
    const startedAt = performance.now();
    interceptStoreCalls(sender, (operation) => operations.push(operation));
    await sleep(1200);
    expect(operations.length).toBeLessThan(4 + (performance.now() - startedAt) / 250);
    await waitUntil(() => expect(operations).toContain('pollQueues'));
  });
});

describeEachStore('a process', (createStore) => {
  test('exits after close despite a keep-alive connection, a pending retry, a rate limit and a waiting dispatch', async () => {
    const receiver = await createReceiver({ respond: 500 });
    const retryPolicy = { maxAttempts: 2, baseDelayMs: 600_000, maxDelayMs: 600_000 };
    const { result } = await runChildApp(
      async ({ manager, history, tenant, input: url }) => {
        const event = { type: 'job.completed', jobId: 1, data: 'x'.repeat(100_000) };
        await manager.register(tenant, { url, rateLimitPerSecond: 0.01 });
        await manager.dispatch(tenant, event);
        void manager.dispatch(tenant, event, { until: 'settled' });
        await manager.enqueue(tenant, event);
        return (await history.stats(tenant))[0].backlog;
      },
      { store: createStore(), options: { retryPolicy }, input: receiver.url },
    );
    expect(result).toBe(3);
  });

  test('killed with 2 deliveries in flight and 5 queued has all 7 sent by the next process, with no attempt consumed', async () => {
    const store = createStore();
    const receiver = await createReceiver({ tls: false, respond: 'hang' });
    const timeoutMs = 2000;
    const retryPolicy = { maxAttempts: 1, baseDelayMs: 0, maxDelayMs: 0 };
    const childApp = runChildApp(
      async ({ manager, tenant, input: url }) => {
        await manager.register(tenant, { url });
        await Promise.all(
          [1, 2, 3, 4, 5, 6, 7].map((jobId) => manager.dispatch(tenant, { type: 'job.completed', jobId })),
        );
      },
      {
        store,
        options: { timeoutMs, retryPolicy, concurrency: { perRegistration: 2 } },
        input: receiver.url,
      },
    );
    await receiver.waitForRequests(2);
    childApp.child.kill('SIGKILL');
    await expect(childApp).rejects.toThrow('SIGKILL');
    const claims = await store.query("select due_at from webhook_deliveries where phase = 'claimed'");
    expect(claims).toHaveLength(2);
    for (const { due_at } of claims) expect(Number(due_at)).toBeLessThan(Date.now() + timeoutMs + 14_000);
    // The lease expiry time is asserted above, so the test expires the leases instead of waiting.
    await store.query("update webhook_deliveries set due_at = 0 where phase = 'claimed'");

    receiver.handler = 200;
    const nextApp = await createTestApp({ ...store.options, retryPolicy });
    await receiver.waitForRequests(9);
    const ids = new Set(listSortedDeliveryIds(receiver));
    expect(ids.size).toBe(7);
    for (const id of ids) await expectDelivery(nextApp, id, { state: 'succeeded', attemptCount: 1 });
  });
});
