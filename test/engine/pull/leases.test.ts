import { setTimeout as sleep } from 'node:timers/promises';
import { EngineEvents } from '../../../src/engine/engine-events.js';
import { verifyWebhook } from '../../../src/verify.js';
import {
  acme,
  createJobEvent,
  createTestApp,
  describeEachStore,
  globex,
  waitUntil,
} from '../../support/app.js';
import { bindConsumer, createPullApp, listDeliveryIds } from './pull-app.js';

const WAIT = { waitMs: 15_000 };

describeEachStore('pull leases', (createStore) => {
  test('a delivery is signed, leased once and recorded when another process acknowledges it', async () => {
    const { options } = createStore();
    const app = await createPullApp(options, {
      filter: { 'data.pages': 12 },
      headers: { 'X-Team': 'billing' },
    });
    const other = await createTestApp({ ...options, worker: false });
    await app.enqueue({ data: { pages: 1 } });
    const id = await app.enqueue();

    const items = await app.receive();
    expect(items).toEqual([
      { deliveryId: id, headers: expect.objectContaining({ 'X-Team': 'billing' }), body: expect.any(String) },
    ]);
    expect(
      verifyWebhook({ body: items[0]!.body, headers: items[0]!.headers, secret: app.registration.secret }),
    ).toMatchObject({ data: { pages: 12 } });
    expect(await app.receive()).toEqual([]);

    const { acknowledge } = bindConsumer(other);
    const counts = await Promise.all([acknowledge([id, id]), acknowledge([` ${id.toUpperCase()} `])]);
    expect([counts.sort((first, second) => first - second), await app.acknowledge([id])]).toEqual([
      [0, 1],
      0,
    ]);
    expect(await app.history.get(acme, id)).toMatchObject({
      state: 'succeeded',
      attempts: [{ number: 1, httpStatus: null, error: null }],
    });
    expect(await other.history.stats(acme)).toMatchObject([{ succeeded: 1, failed: 0, backlog: 0 }]);
    expect((await other.history.listEndpointHealth(acme)).items).toMatchObject([{ health: 'healthy' }]);

    // This process has read the registration only for the acknowledgement, which decrypts no secret.
    const nextId = await app.enqueue();
    expect(listDeliveryIds(await bindConsumer(other).receive())).toEqual([nextId]);
    expect([app.logs, other.logs]).toEqual([[], []]);
  });

  test("an acknowledgement ignores another registration's leases and deliveries that are not leased", async () => {
    const app = await createPullApp(createStore().options);
    const [leasedId, queuedId] = [await app.enqueue(), await app.enqueue()];
    await app.receive({ limit: 1 });
    await app.manager.register(acme, { id: 'other', mode: 'pull' });
    await app.manager.register(globex, { id: 'inbox', mode: 'pull' });
    expect(await app.delivery.acknowledgeDeliveries(acme, 'other', [leasedId])).toBe(0);
    expect(await app.delivery.acknowledgeDeliveries(globex, 'inbox', [leasedId])).toBe(0);
    expect(await app.acknowledge([queuedId])).toBe(0);
    expect(await app.acknowledge([leasedId, queuedId])).toBe(1);
  });

  test('a worker records the expired lease of a process that has exited, and a replay queues the dead letter', async () => {
    const { options } = createStore();
    const worker = await createPullApp(options, {
      retryPolicy: { maxAttempts: 1, baseDelayMs: 0, maxDelayMs: 0 },
    });
    const alerts: unknown[] = [];
    worker.app.get(EngineEvents).on('alert', (alert) => alerts.push(alert));
    const id = await worker.enqueue();
    const leasingApp = await createTestApp({ ...options, worker: false });
    await bindConsumer(leasingApp).receive({ leaseMs: 50 });
    await leasingApp.close();

    await waitUntil(() =>
      expect(alerts).toMatchObject([{ kind: 'dead-letter', cause: 'exhausted', deliveryId: id }]),
    );
    expect((await worker.history.get(acme, id)).attempts).toMatchObject([
      { error: expect.stringMatching(/^The lease expired after 5\d ms/) },
    ]);
    await worker.delivery.replay(acme, id);
    expect(listDeliveryIds(await worker.receive())).toEqual([id]);
  });

  test('without any worker, a late acknowledgement is ignored and the delivery is leased again', async () => {
    const app = await createPullApp({ ...createStore().options, worker: false });
    const id = await app.enqueue();
    await app.receive({ leaseMs: 20 });
    await sleep(40);
    expect(await app.acknowledge([id])).toBe(0);
    expect(listDeliveryIds(await app.receive(WAIT))).toEqual([id]);
    expect(await app.acknowledge([id])).toBe(1);
    expect((await app.history.get(acme, id)).attempts).toMatchObject([
      { error: expect.any(String) },
      { error: null },
    ]);
  });

  test('a waiting consumer gets an event that another process enqueues, and one that a resume releases', async () => {
    const { options } = createStore();
    const producer = await createPullApp(options);
    const { receive } = bindConsumer(await createTestApp({ ...options, worker: false }));
    const firstResponse = receive(WAIT);
    await sleep(100);
    const firstId = await producer.enqueue();
    expect(listDeliveryIds(await firstResponse)).toEqual([firstId]);

    await producer.manager.pause(acme, 'inbox');
    const secondId = await producer.enqueue();
    expect(await receive({ waitMs: 100 })).toEqual([]);
    const secondResponse = receive(WAIT);
    await producer.manager.resume(acme, 'inbox');
    expect(listDeliveryIds(await secondResponse)).toEqual([secondId]);
  });

  test('an abort and a shutdown end a wait and lease nothing', async () => {
    const app = await createPullApp(createStore().options);
    const controller = new AbortController();
    const abortedResponse = app.receive({ ...WAIT, signal: controller.signal });
    await sleep(50);
    controller.abort();
    expect(await abortedResponse).toEqual([]);
    const id = await app.enqueue();
    await sleep(100);
    expect(listDeliveryIds(await app.receive())).toEqual([id]);

    const response = app.receive({ waitMs: 20_000 }).catch((error) => error);
    await sleep(500);
    await app.close();
    expect(await Promise.race([response, sleep(0, 'still waiting')])).toEqual([]);
  });

  test('an abort during the claim releases the lease without an attempt', async () => {
    const controller = new AbortController();
    const formats = {
      aborting: {
        buildBody: () => ({}),
        buildHeaders: () => (controller.abort(), {}),
        signatures: [{ scheme: 'github' as const }],
      },
    };
    const app = await createPullApp({ ...createStore().options, formats }, { format: 'aborting' });
    const id = await app.enqueue();
    expect(await app.receive({ signal: controller.signal })).toEqual([]);
    expect(listDeliveryIds(await app.receive(WAIT))).toEqual([id]);
    expect((await app.history.get(acme, id)).attempts).toEqual([]);
  });

  test('the rate limit applies to leases', async () => {
    const app = await createPullApp(createStore().options, { rateLimitPerSecond: 0.01 });
    const ids = [await app.enqueue(), await app.enqueue()];
    expect(listDeliveryIds(await app.receive())).toEqual([ids[0]]);
    expect(await app.receive({ waitMs: 100 })).toEqual([]);
    expect((await app.history.get(acme, ids[1]!)).waitingFor).toBe('rate_limit');
  });

  test('expired leases open the circuit breaker, and an acknowledged probe closes it', async () => {
    const app = await createPullApp({
      ...createStore().options,
      circuitBreaker: { failures: 2, probeMs: 200 },
    });
    for (let count = 0; count < 3; count++) await app.enqueue();
    await app.receive({ leaseMs: 1 });
    await waitUntil(async () =>
      expect((await app.manager.registration(acme, 'inbox'))!.pauseReason).toBe('failing'),
    );
    await sleep(800);
    const probes = await app.receive(WAIT);
    expect(probes).toHaveLength(1);
    await app.acknowledge(listDeliveryIds(probes));
    expect(await app.receive(WAIT)).toHaveLength(2);
  });

  test('cancel, unregister and retention.pendingMs end pull deliveries', async () => {
    const { options } = createStore();
    const app = await createPullApp(options, { ordered: true });
    const expectState = (id: string, state: string) =>
      waitUntil(async () => expect(await app.history.get(acme, id)).toMatchObject({ state }));
    const ids = [await app.enqueue(), await app.enqueue()];
    await app.receive({ leaseMs: 200 });
    await app.delivery.cancelDeliveries(acme, { deliveryId: ids[0] });
    expect(listDeliveryIds(await app.receive({ ...WAIT, leaseMs: 100 }))).toEqual([ids[1]]);
    ids.push(await app.enqueue());
    await app.manager.unregister(acme, 'inbox');
    for (const id of ids) await expectState(id, 'cancelled');

    await app.manager.register(acme, { id: 'inbox', mode: 'pull' });
    const expiringId = await app.enqueue();
    await createTestApp({ ...options, retention: { pendingMs: 1000 } });
    await expectState(expiringId, 'dead');
  });

  test('a backfill queues stored events for the consumer, and dispatch does not wait for it', async () => {
    const app = await createTestApp({ ...createStore().options, retention: { eventsMs: 60_000 } });
    await app.manager.enqueue(acme, createJobEvent());
    await app.manager.register(acme, { id: 'inbox', mode: 'pull' });
    await app.delivery.backfillEvents(acme, 'inbox', { since: new Date(Date.now() - 50_000) });
    expect(await app.manager.dispatch(acme, createJobEvent(), { until: 'settled' })).toBe(0);
    expect(await app.history.stats(acme)).toMatchObject([{ backlog: 2 }]);
    expect(await bindConsumer(app).receive()).toHaveLength(2);
  });

  test('a binary body is base64, and a body that fails to build is a dead letter', async () => {
    const buildBody = ({ jobId }) => {
      if (jobId === 'broken') throw new Error('no template');
      return Buffer.from(jobId === 'binary' ? [0xff, 0, 0xfe] : [0xef, 0xbb, 0xbf, 0x41]);
    };
    const formats = { bytes: { buildBody, signatures: [{ scheme: 'github' as const }] } };
    const app = await createPullApp(
      { ...createStore().options, formats },
      { format: 'bytes', ordered: true },
    );
    const brokenId = await app.enqueue({ jobId: 'broken', orderingKey: 'first' });
    await app.enqueue({ jobId: 'binary', orderingKey: 'first' });
    expect(await app.receive()).toMatchObject([{ body: '/wD+', bodyEncoding: 'base64' }]);
    await app.enqueue({ jobId: 'text' });
    expect((await app.receive()).map(({ body, bodyEncoding }) => [body, bodyEncoding])).toEqual([
      ['\ufeffA', undefined],
    ]);
    expect(await app.history.get(acme, brokenId)).toMatchObject({ state: 'dead', reason: 'format_error' });
  });

  test('a response ends at 4 MiB, counting bodies and headers', async () => {
    const app = await createPullApp(createStore().options, { headers: { 'X-Large': 'h'.repeat(16_000) } });
    for (let count = 0; count < 6; count++) await app.enqueue({ data: { text: 'x'.repeat(900_000) } });
    expect([(await app.receive()).length, (await app.receive()).length]).toEqual([5, 1]);

    await app.manager.enqueueMany(
      acme,
      Array.from({ length: 300 }, () => createJobEvent()),
    );
    const items = await app.receive({ limit: 500 });
    expect(items.length).toBeLessThan(270);
    while (items.length < 300) items.push(...(await app.receive({ ...WAIT, limit: 500 })));
    expect(new Set(listDeliveryIds(items)).size).toBe(300);
    expect(await app.history.stats(acme)).toMatchObject([{ failed: 0 }]);
  });
});
