import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { OnWebhookAlert, type WebhookAlert } from '../../src/index.js';
import {
  acme,
  createTestApp,
  describeEachStore,
  registerCleanup,
  waitUntil,
  type TestStore,
} from '../support/app.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { dispatchOutcomes } from '../support/health-samples.js';
import { interceptStoreCalls } from '../support/overrides.js';
import { countRows } from '../support/store-queries.js';

/** Starts an application that sends nothing and passes the stored alerts to `handle`. */
function createHandlerApp(store: TestStore, handle: (alert: WebhookAlert) => unknown) {
  @Injectable()
  class IncidentHandler {
    @OnWebhookAlert('failing', 'recovered') handleAlert(alert: WebhookAlert) {
      return handle(alert);
    }
  }
  return createTestApp({ ...store.options, worker: false }, { providers: [IncidentHandler] });
}

async function waitUntilHandled(store: TestStore, alerts: WebhookAlert[], kinds: string[]) {
  await waitUntil(async () => {
    expect(alerts.length).toBeGreaterThanOrEqual(kinds.length);
    expect(await countRows(store, 'endpoint_health', 'finalize_at is not null')).toBe(0);
    expect(await countRows(store, 'alerts')).toBe(0);
  });
  expect(alerts.map(({ kind }) => kind)).toEqual(kinds);
}

describeEachStore('stored alerts', (createStore) => {
  test('an incident that two workers observe reaches one of two handlers, once', async () => {
    const { sender, store, receiver } = await createAppWithEndpoint(createStore());
    const senders = [sender, await createTestApp(store.options)];
    const alerts: WebhookAlert[] = [];
    for (let index = 0; index < 2; index++) await createHandlerApp(store, (alert) => alerts.push(alert));
    await dispatchOutcomes(senders, receiver, 'FFFFFFFSSSS');
    await waitUntilHandled(store, alerts, ['failing', 'recovered']);
    expect(alerts[0]).toEqual({
      alertId: expect.any(String),
      raisedAt: expect.any(Date),
      kind: 'failing',
      cause: 'failing',
      tenantId: 'acme',
      registrationId: 'billing',
      eventType: 'job.completed',
      deliveryId: expect.any(String),
      error: 'The endpoint returned 404.',
      httpStatus: 404,
    });
    expect(alerts[1]).toMatchObject({ cause: 'recovered', error: null, httpStatus: 200 });
    expect(alerts[1]!.alertId).not.toBe(alerts[0]!.alertId);
  });

  test("one worker's successes interrupt another worker's failures", async () => {
    const { sender, store, receiver, history } = await createAppWithEndpoint(createStore());
    const senders = [sender, await createTestApp(store.options)];
    await dispatchOutcomes([sender], receiver, 'S');
    await history.listEndpointHealth(acme);
    await dispatchOutcomes(senders, receiver, 'FS'.repeat(8));
    await waitUntil(async () =>
      expect(await countRows(store, 'endpoint_health', `health = 'degraded' and finalize_at is null`)).toBe(
        1,
      ),
    );
    await Promise.all(senders.map(({ close }) => close()));
    expect(await countRows(store, 'endpoint_health', 'finalize_at is not null')).toBe(0);
    expect(await countRows(store, 'alerts')).toBe(0);
  });

  test('an alert waits for a process that has a handler, and is retried until that succeeds', async () => {
    const { sender, store, receiver } = await createAppWithEndpoint(createStore());
    const operations = new Set<string>();
    interceptStoreCalls(sender, (operation) => operations.add(operation));
    await dispatchOutcomes([sender], receiver, 'FFFFFSSS');
    await sender.close();
    expect(operations).not.toContain('claimAlerts');
    const alerts: WebhookAlert[] = [];
    const { logs } = await createHandlerApp(store, (alert) => {
      if (alerts.push(alert) === 1) throw new Error('The mail server is unavailable.');
    });
    await waitUntilHandled(store, alerts, ['failing', 'failing', 'recovered']);
    expect(alerts[1]).toEqual(alerts[0]);
    expect(logs.join()).toContain('The mail server is unavailable.');
  });

  test('shutdown waits for a running handler and deletes its alert', async () => {
    const { sender, store, receiver } = await createAppWithEndpoint(createStore());
    await dispatchOutcomes([sender], receiver, 'FFFFF');
    const started = Promise.withResolvers<void>();
    const { close } = await createHandlerApp(store, () => {
      started.resolve();
      return sleep(300);
    });
    await started.promise;
    await close();
    expect(await countRows(store, 'alerts')).toBe(0);
  });

  test('a running handler renews its lease, and another process gets the alert after a crash', async () => {
    const { sender, store, receiver } = await createAppWithEndpoint(createStore());
    await dispatchOutcomes([sender], receiver, 'FFFFF');
    await sender.close();
    const settings = { location: store.location, encryptionKeys: store.options.encryptionKeys };
    const child = fork(new URL('alert-process.js', import.meta.url), [JSON.stringify(settings)], {
      execArgv: [],
    });
    registerCleanup(() => child.kill('SIGKILL'));
    const [{ alertId }] = await once(child, 'message');
    const alerts: WebhookAlert[] = [];
    await createHandlerApp(store, (alert) => alerts.push(alert));
    const [{ due_at: firstExpiry }] = await store.query('select due_at from webhook_alerts');
    await waitUntil(async () => expect(await countRows(store, 'alerts', `due_at > ${firstExpiry}`)).toBe(1));
    expect(alerts).toEqual([]);
    child.kill('SIGKILL');
    await waitUntilHandled(store, alerts, ['failing']);
    expect(alerts[0]!.alertId).toBe(alertId);
  }, 60_000);
});
