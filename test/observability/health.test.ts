import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import {
  WebhookHealthIndicator,
  WebhookManager,
  WebhookModule,
  type WebhookModuleOptions,
} from '../../src/index.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  waitUntil,
  createJobEvent,
  LOOPBACK_EGRESS,
  createPostgresStore,
  createReceiver,
  describeEachStore,
} from '../support/app.js';
import { ownPostgresAvailable, startPostgres } from '../support/postgres-server.js';

@Controller('health')
class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly webhooks: WebhookHealthIndicator,
  ) {}

  @Get()
  @HealthCheck()
  check() {
    return this.health.check([() => this.webhooks.isHealthy('hooks', { maxBacklog: 1 })]);
  }
}

async function startHealthApp(options: WebhookModuleOptions) {
  @Module({
    imports: [TerminusModule, WebhookModule.forRoot({ ...options, egress: LOOPBACK_EGRESS, worker: false })],
    controllers: [HealthController],
  })
  class AppModule {}
  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  registerCleanup(() => app.close());
  await app.listen(0, '127.0.0.1');
  const check = async () => {
    const response = await fetch(`${await app.getUrl()}/health`);
    const { status, details } = (await response.json()) as any;
    return [response.status, status, details.hooks];
  };
  return { check, manager: app.get(WebhookManager) };
}

describeEachStore('the health check', (newStore) => {
  test('is up, and degraded with status 200 when a limit is exceeded', async () => {
    const { check, manager } = await startHealthApp(newStore().options);
    expect(await check()).toEqual([
      200,
      'ok',
      { status: 'up', backlog: 0, oldestWaitingMs: null, deadLetters: 0 },
    ]);
    await manager.register(acme, { url: (await createReceiver()).url });
    await manager.enqueue(acme, createJobEvent());
    expect(await check()).toMatchObject([200, 'ok', { backlog: 1, oldestWaitingMs: expect.any(Number) }]);
    await manager.enqueue(acme, createJobEvent());
    expect(await check()).toMatchObject([200, 'degraded', { backlog: 2, message: 'Over maxBacklog.' }]);
  });
});

(ownPostgresAvailable ? test : test.skip)(
  'is down during a PostgreSQL outage, exposes no hostname, and recovers automatically',
  async () => {
    const server = await startPostgres({ own: true, fsync: false });
    registerCleanup(() => server.stop());
    const { check } = await startHealthApp(createPostgresStore(server.url).options);
    await server.halt();
    expect(await check()).toEqual([
      503,
      'error',
      { status: 'down', message: 'The webhook store is unavailable.' },
    ]);
    await server.resume();
    await waitUntil(async () => expect((await check())[0]).toBe(200));
  },
  120_000,
);

test('names each exceeded limit and rejects an unknown one', async () => {
  const [{ app, manager }, receiver] = [await createTestApp(), await createReceiver({ respond: 404 })];
  await manager.register(acme, { id: 'billing', url: receiver.url });
  await manager.dispatch(acme, createJobEvent());
  await manager.pause(acme, 'billing');
  await manager.enqueue(acme, createJobEvent());
  const indicator = app.get(WebhookHealthIndicator);
  expect(await indicator.isHealthy()).toMatchObject({ webhooks: { status: 'up', deadLetters: 1 } });
  await waitUntil(async () => {
    const { webhooks } = await indicator.isHealthy('webhooks', { maxOldestWaitingMs: 1, maxDeadLetters: 0 });
    expect(webhooks.message).toBe('Over maxOldestWaitingMs and maxDeadLetters.');
  });
  await expect(indicator.isHealthy('webhooks', { backlog: 1 } as never)).rejects.toThrow(
    /"backlog" is not known/,
  );
});
