import { Controller, Global, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { Test } from '@nestjs/testing';
import {
  JobEvent,
  JobEvents,
  OnJobEvent,
  WebhookManager,
  WebhookModule,
  type TenantContext,
} from '../../src/index.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  globex,
  createJobEvent,
  LOOPBACK_EGRESS,
  createReceiver,
  createSqliteStore,
} from '../support/app.js';
import { createJobsApp, JobEventRecorder } from './jobs-app.js';

test('delivers an emitted event and passes it to handlers with its tenant', async () => {
  const { bus, receiver, handledEvents, logs } = await createJobsApp();
  await bus.emit(acme, createJobEvent({ jobId: 7 }));
  expect(handledEvents).toEqual([expect.any(JobEvent)]);
  expect(handledEvents[0]).toMatchObject({ tenantId: 'acme', jobId: '7', data: { pages: 12 } });
  const [request] = await receiver.waitForRequests(1);
  expect(request!.json).toMatchObject({ job_id: '7', timestamp: handledEvents[0]!.occurredAt.toISOString() });
  expect(logs).toEqual([]);
});

test('calls each matching method once, however it is declared or provided', async () => {
  const calls: string[] = [];
  const ReplaceMethod: MethodDecorator = (_target, _key, descriptor: PropertyDescriptor) => {
    const inner = descriptor.value;
    descriptor.value = (event: JobEvent) => inner(event);
  };
  class Base {
    @OnJobEvent('job.failed') inherited({ type }: JobEvent) {
      calls.push(`inherited ${type}`);
    }
  }
  @Injectable()
  class Listeners extends Base {
    @OnJobEvent('job.*') @OnJobEvent('job.failed', 'other') stacked({ type }: JobEvent) {
      calls.push(`stacked ${type}`);
    }
    @ReplaceMethod @OnJobEvent('other') replaced({ type }: JobEvent) {
      calls.push(`replaced ${type}`);
    }
  }
  @Controller()
  class Routes {
    @OnJobEvent('job.started') routed({ type }: JobEvent) {
      calls.push(`controller ${type}`);
    }
  }
  const { bus } = await createJobsApp({
    controllers: [Routes],
    providers: [
      { provide: Listeners, useFactory: async () => new Listeners() },
      { provide: 'alias', useExisting: Listeners },
      { provide: 'bare', useValue: Object.create(null) },
      { provide: 'nothing', useValue: null },
    ],
  });
  for (const type of ['job.started', 'job.failed', 'other', 'jobs'])
    await bus.emit(acme, createJobEvent({ type }));
  expect(calls.sort()).toEqual([
    'controller job.started',
    'inherited job.failed',
    'replaced other',
    'stacked job.failed',
    'stacked job.started',
    'stacked other',
  ]);
});

test('logs a handler’s error, and still runs the other handlers and the delivery', async () => {
  @Injectable()
  class FailingHandlers {
    @OnJobEvent() now() {
      throw new Error('synchronous error');
    }
    @OnJobEvent() async later() {
      throw 'no Error';
    }
  }
  const { bus, handledEvents, logs, receiver } = await createJobsApp({ providers: [FailingHandlers] });
  await bus.emit(acme, createJobEvent());
  expect(handledEvents).toHaveLength(1);
  expect(logs).toEqual([
    expect.stringMatching(/FailingHandlers\.now.*synchronous error/),
    expect.stringMatching(/FailingHandlers\.later.*no Error/),
  ]);
  await receiver.waitForRequests(1);
});

test('adds no second delivery when a handler dispatches, enqueues or emits the event it was given', async () => {
  const results: unknown[] = [];
  @Injectable()
  class Forwarder {
    constructor(
      private readonly manager: WebhookManager,
      private readonly bus: JobEvents,
    ) {}
    @OnJobEvent() async forward(event: JobEvent, tenant: TenantContext) {
      results.push(await this.manager.dispatch(tenant, event), await this.manager.enqueue(tenant, event));
      await this.bus.emit(tenant, event);
    }
  }
  const { bus, receiver, listStoredTypes } = await createJobsApp({ providers: [Forwarder] });
  await bus.emit(acme, createJobEvent());
  expect(results).toEqual([
    1,
    { eventId: expect.any(String), deliveryIds: [receiver.requests[0]!.json.delivery_id] },
  ]);
  expect(await listStoredTypes()).toHaveLength(1);
});

test('treats a plain object emitted twice as two events', async () => {
  const { bus, listStoredTypes, handledEvents } = await createJobsApp();
  const event = createJobEvent();
  await Promise.all([bus.emit(acme, event), bus.emit(acme, event)]);
  expect([(await listStoredTypes()).length, handledEvents.length]).toEqual([2, 2]);
});

test('rejects an event that cannot be stored, and runs no handler', async () => {
  const { bus, handledEvents, closeStore } = await createJobsApp();
  const acmeEvent = new JobEvent(createJobEvent(acme));
  await expect(bus.emit(globex, acmeEvent)).rejects.toMatchObject({ code: 'tenant_mismatch' });
  await expect(bus.emit(undefined as never, acmeEvent)).rejects.toMatchObject({ code: 'invalid_input' });
  await expect(bus.emit(acme, createJobEvent({ data: 1n }))).rejects.toMatchObject({ code: 'invalid_input' });
  await closeStore();
  await expect(bus.emit(acme, acmeEvent)).rejects.toMatchObject({ code: 'store_unavailable' });
  expect(handledEvents).toEqual([]);
});

test('rejects a previously emitted event for a different tenant', async () => {
  const { bus } = await createJobsApp();
  const event = new JobEvent(createJobEvent(acme));
  await bus.emit(acme, event);
  await expect(bus.emit(globex, event)).rejects.toMatchObject({ code: 'tenant_mismatch' });
});

test('delivers the events that an application emits during startup, and runs their handlers', async () => {
  const [store, receiver] = [createSqliteStore().options, await createReceiver()];
  const before = await createTestApp(store);
  await before.manager.register(acme, { url: receiver.url, ordered: true });
  await before.close();

  @Injectable()
  class StartupEmitter {
    constructor(private readonly bus: JobEvents) {}
    onModuleInit() {
      return this.bus.emit(acme, createJobEvent({ type: 'init' }));
    }
    onApplicationBootstrap() {
      return this.bus.emit(acme, createJobEvent({ type: 'bootstrap' }));
    }
  }
  // It is global and injects no webhook provider, so its hook can run before those of WebhookModule.
  @Global()
  @Module({})
  class EarlyModule {
    constructor(private readonly emitter: EventEmitter2) {}
    onModuleInit() {
      return this.emitter.emitAsync('early', new JobEvent(createJobEvent({ ...acme, type: 'early' })));
    }
  }
  const app = await Test.createTestingModule({
    imports: [
      EventEmitterModule.forRoot(),
      EarlyModule,
      WebhookModule.forRoot({ ...store, egress: LOOPBACK_EGRESS }),
    ],
    providers: [JobEventRecorder, StartupEmitter],
  }).compile();
  registerCleanup(() => app.close());
  await app.init();

  const types = ['early', 'init', 'bootstrap'];
  expect(app.get(JobEventRecorder).handledEvents.map(({ type }) => type)).toEqual(types);
  expect((await receiver.waitForRequests(3)).map(({ json }) => json.event_type)).toEqual(types);
});

test('rejects at startup a handler that is not on a singleton', async () => {
  @Injectable()
  class PerRequest {
    constructor(@Inject(REQUEST) readonly request: unknown) {}
    @OnJobEvent() recordEvent() {}
  }
  @Injectable({ scope: Scope.TRANSIENT })
  class Transient {
    @OnJobEvent() recordEvent() {}
  }
  for (const provider of [PerRequest, Transient])
    await expect(createTestApp({}, { providers: [provider] })).rejects.toThrow(
      `${provider.name}.recordEvent needs a singleton`,
    );
});

test('rejects an invalid pattern when the decorator is created', () => {
  expect(() => OnJobEvent('*.failed')).toThrow(/@OnJobEvent: "\*\.failed"/);
});
