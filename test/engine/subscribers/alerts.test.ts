import { Injectable } from '@nestjs/common';
import {
  OnWebhookAlert,
  WebhookDelivery,
  type WebhookAlert,
  type WebhookModuleOptions,
} from '../../../src/index.js';
import {
  acme,
  createTestApp,
  waitUntil,
  createJobEvent,
  createReceiver,
  describeEachStore,
  type TestStore,
} from '../../support/app.js';
import { enqueueEvents } from '../../support/deliveries.js';
import { HOUR_MS } from '../../support/fixtures.js';
import { waitUntilNonePending } from '../../support/store-queries.js';

@Injectable()
class AlertRecorder {
  readonly alerts: WebhookAlert[] = [];
  @OnWebhookAlert('dead-letter', 'paused', 'resumed') recordAlert(alert: WebhookAlert) {
    this.alerts.push(alert);
  }
}

async function createAppWithAlertRecorder(store: TestStore, options: WebhookModuleOptions = {}) {
  const testApp = await createTestApp({ ...store.options, ...options }, { providers: [AlertRecorder] });
  return { ...testApp, alerts: testApp.app.get(AlertRecorder).alerts };
}

const formatAlerts = (alerts: WebhookAlert[]) => alerts.map(({ kind, cause }) => `${kind} ${cause}`);

describeEachStore('alerts', (createStore) => {
  test('each is published in the instance that caused it, and only for a state change', async () => {
    const [store, receiver] = [createStore(), await createReceiver({ respond: 410 })];
    const circuitBreaker = { failures: 5, probeMs: HOUR_MS };
    const api = await createAppWithAlertRecorder(store, { worker: false });
    const worker = await createAppWithAlertRecorder(store, { circuitBreaker });
    await api.manager.register(acme, { id: 'billing', url: receiver.url });
    const [deliveryId] = await enqueueEvents(api.manager, 1);
    await waitUntil(() =>
      expect(formatAlerts(worker.alerts)).toEqual(['dead-letter rejected', 'paused gone']),
    );
    for (const method of ['pause', 'pause', 'resume', 'resume'] as const)
      await api.manager[method](acme, 'billing');

    expect(formatAlerts(api.alerts)).toEqual(['paused manual', 'resumed manual']);
    const expectedFields = { tenantId: 'acme', registrationId: 'billing', eventType: 'job.completed' };
    expect(worker.alerts).toMatchObject(Array(2).fill({ ...expectedFields, deliveryId, httpStatus: 410 }));
  });

  test('an outage under load publishes one paused and one resumed alert across two instances', async () => {
    const [store, receiver] = [createStore(), await createReceiver({ respond: 503 })];
    const options = { circuitBreaker: { failures: 2, probeMs: 50 } };
    const instances = [
      await createAppWithAlertRecorder(store, options),
      await createAppWithAlertRecorder(store, options),
    ];
    await instances[0]!.manager.register(acme, { id: 'billing', url: receiver.url });
    await Promise.all(instances.map(({ manager }) => enqueueEvents(manager, 40)));
    await waitUntil(async () =>
      expect(await store.query(`select id from webhook_deliveries where phase = 'held'`)).toHaveLength(80),
    );
    receiver.handler = 200;
    await waitUntilNonePending(store);
    await Promise.all(instances.map(({ close }) => close()));
    expect(formatAlerts(instances.flatMap(({ alerts }) => alerts)).sort()).toEqual([
      'paused failing',
      'resumed recovered',
    ]);
  });

  test('a dead letter is stored before its alert is published, so a handler can replay it', async () => {
    @Injectable()
    class Replayer {
      constructor(private readonly delivery: WebhookDelivery) {}
      @OnWebhookAlert('dead-letter') replay(alert: WebhookAlert) {
        return this.delivery.replay(alert, alert.deliveryId!);
      }
    }
    const receiver = await createReceiver();
    const { app, manager } = await createTestApp(createStore().options, {
      providers: [Replayer, AlertRecorder],
    });
    await manager.register(acme, { url: receiver.url });
    receiver.respondWith(500, 500, 500, 404);
    await manager.enqueue(acme, createJobEvent());
    await receiver.waitForRequests(5);
    expect(formatAlerts(app.get(AlertRecorder).alerts)).toEqual([
      'dead-letter exhausted',
      'dead-letter rejected',
    ]);
  });
});
