import { AsyncLocalStorage } from 'node:async_hooks';
import { Injectable, Logger } from '@nestjs/common';
import { OnWebhookAlert } from '../../src/index.js';
import { Transport } from '../../src/transport/transport.js';
import {
  acme,
  createTestApp,
  waitUntil,
  globex,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../support/app.js';
import { interceptStoreCalls } from '../support/overrides.js';

const requestContext = new AsyncLocalStorage<string>();

@Injectable()
class AlertRecorder {
  readonly alerts: unknown[] = [];

  @OnWebhookAlert()
  recordAlert({ kind, tenantId }) {
    this.alerts.push([kind, tenantId, requestContext.getStore()]);
  }
}

describeEachStore('background work shared between callers', (createStore) => {
  test("runs its batches, retries, requests, log lines and alert handlers in no caller's async context", async () => {
    const receiver = await createReceiver({ respond: 404 });
    receiver.respondWith(500, 500);
    const testApp = await createTestApp(createStore().options, { providers: [AlertRecorder] });
    const { app, manager } = testApp;
    for (const tenant of [acme, globex]) await manager.register(tenant, { id: 'hook', url: receiver.url });

    const observations = new Set<string>();
    const observe = (source: string) => observations.add(`${source}: ${requestContext.getStore()}`);
    const engineOperations = ['insertEvents', 'claimDeliveries', 'completeAttempts', 'upsertHourlyStats'];
    interceptStoreCalls(testApp, (name) => engineOperations.includes(name) && observe(name));
    Logger.overrideLogger({ log() {}, error() {}, warn: () => observe('log') });
    const transport = app.get(Transport);
    const send = transport.send.bind(transport);
    transport.send = (request) => (observe('request'), send(request));

    await Promise.all(
      [acme, globex].map((tenant) =>
        requestContext.run(tenant.tenantId, async () => {
          await manager.dispatch(tenant, createJobEvent(), { until: 'settled' });
          await manager.sendTest(tenant, 'hook');
          await manager.pause(tenant, 'hook');
          await testApp.history.stats(tenant);
          expect(requestContext.getStore()).toBe(tenant.tenantId);
        }),
      ),
    );

    await waitUntil(() => expect(app.get(AlertRecorder).alerts).toHaveLength(4));
    expect(new Set(app.get(AlertRecorder).alerts)).toEqual(
      new Set([
        ['dead-letter', 'acme', undefined],
        ['dead-letter', 'globex', undefined],
        ['paused', 'acme', undefined],
        ['paused', 'globex', undefined],
      ]),
    );
    expect(observations).toEqual(
      new Set([...engineOperations, 'log', 'request'].map((source) => `${source}: undefined`)),
    );
  });
});
