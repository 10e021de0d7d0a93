import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { OnWebhookAlert, type WebhookAlert } from '../../src/index.js';
import { acme, waitUntil, createJobEvent } from '../support/app.js';
import { createJobsApp } from './jobs-app.js';

@Injectable()
class AlertRecorder {
  readonly all: WebhookAlert[] = [];
  readonly pauses: string[] = [];

  @OnWebhookAlert() recordAlert(alert: WebhookAlert) {
    this.all.push(alert);
  }

  @OnWebhookAlert('paused', 'resumed') recordPause({ kind, cause }: WebhookAlert) {
    this.pauses.push(`${kind} ${cause}`);
  }
}

test('publishes a dead-letter alert with its tenant, registration, type and cause', async () => {
  const { app, manager, receiver, handledEvents } = await createJobsApp({ providers: [AlertRecorder] });
  receiver.respondWith(404);
  const { deliveryIds } = await manager.enqueue(acme, createJobEvent());
  const { all, pauses } = app.get(AlertRecorder);
  await waitUntil(() => expect(all).toHaveLength(1));
  expect(all[0]).toEqual({
    kind: 'dead-letter',
    tenantId: 'acme',
    registrationId: 'billing',
    eventType: 'job.completed',
    deliveryId: deliveryIds[0],
    cause: 'rejected',
    error: 'The endpoint returned 404.',
    httpStatus: 404,
  });
  expect([pauses, handledEvents]).toEqual([[], []]);
});

test('publishes alerts for circuit breaker pauses and manual pauses', async () => {
  const { app, manager, receiver } = await createJobsApp(
    { providers: [AlertRecorder] },
    { circuitBreaker: { failures: 1, probeMs: 100 } },
  );
  const { pauses } = app.get(AlertRecorder);
  receiver.respondWith(500);
  await manager.enqueue(acme, createJobEvent());
  await waitUntil(() => expect(pauses).toHaveLength(2));
  await manager.pause(acme, 'billing');
  await manager.resume(acme, 'billing');
  expect(pauses).toEqual(['paused failing', 'resumed recovered', 'paused manual', 'resumed manual']);
});

test('a handler that throws or hangs blocks neither deliveries nor other handlers', async () => {
  @Injectable()
  class FailingHandlers {
    @OnWebhookAlert() throws() {
      throw new Error('no mail server');
    }
    @OnWebhookAlert() hangs() {
      return new Promise(() => {});
    }
  }
  const { app, manager, receiver, logs, close } = await createJobsApp({
    providers: [FailingHandlers, AlertRecorder],
  });
  receiver.respondWith(404);
  expect([
    await manager.dispatch(acme, createJobEvent()),
    await manager.dispatch(acme, createJobEvent()),
  ]).toEqual([0, 1]);
  expect(app.get(AlertRecorder).all).toHaveLength(1);
  expect(logs).toContainEqual(expect.stringMatching(/FailingHandlers\.throws.*no mail server/));
  await close();
  expect(logs.at(-1)).toMatch(/handlers of 1 alert\(s\) did not finish/);
});

test('shutdown waits for a handler of an alert that is published during the shutdown', async () => {
  const handledKinds: string[] = [];
  @Injectable()
  class SlowMailer {
    @OnWebhookAlert() async sendMail({ kind }: WebhookAlert) {
      await sleep(500);
      handledKinds.push(kind);
    }
  }
  const { manager, receiver, close } = await createJobsApp({ providers: [SlowMailer] });
  receiver.respondWith(() => sleep(200, 404));
  await manager.enqueue(acme, createJobEvent());
  await receiver.waitForRequests(1);
  await close();
  expect(handledKinds).toEqual(['dead-letter']);
});

test('rejects an unknown kind when the decorator is created', () => {
  expect(() => OnWebhookAlert('dead_letter' as never)).toThrow(/Use one of dead-letter, paused, resumed/);
});
