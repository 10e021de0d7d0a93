import { JobEvent, WebhookPayload } from '../../src/index.js';
import {
  acme,
  createTestApp,
  globex,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../support/app.js';
import { createBlockingReceiver } from '../support/deferred-response.js';
import { enqueueDelivery, expectDelivery } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { getErrorCode, expectWebhookError } from '../support/errors.js';
import { range, RETRY_IN_AN_HOUR, SETTLED } from '../support/fixtures.js';
import { listSortedDeliveryIds } from '../support/received-requests.js';

describeEachStore('dispatch', (createStore) => {
  test('creates one delivery per active, subscribed registration, and returns the success count', async () => {
    const receiver = await createReceiver({ respond: ({ path }) => (path.endsWith('broken') ? 404 : 200) });
    const { manager } = await createTestApp(createStore().options);
    const events = {
      all: [],
      exact: ['job.completed'],
      prefix: ['job.*'],
      twice: ['job.*', 'job.completed'],
      broken: [],
      other: ['job.failed', 'job', 'Job.*'],
      gone: [],
    };
    for (const id of Object.keys(events))
      await manager.register(acme, { id, url: `${receiver.url}/${id}`, events: events[id] });
    await manager.unregister(acme, 'gone');
    expect(await manager.dispatch(acme, new JobEvent(createJobEvent({ jobId: 42 })))).toBe(4);
    expect(
      receiver.requests
        .map(({ path }) => path.slice('/hooks/'.length))
        .sort()
        .join(' '),
    ).toBe('all broken exact prefix twice');
    expect(new Set(listSortedDeliveryIds(receiver)).size).toBe(5);
    expect(receiver.requests[0].json.job_id).toBe('42');
    expect(await manager.dispatch(globex, createJobEvent())).toBe(0);
  });

  test('sends to all registrations concurrently', async () => {
    const receiver = await createBlockingReceiver();
    const { manager } = await createTestApp(createStore().options);
    for (const _ of range(10)) await manager.register(acme, { url: receiver.url });
    const dispatched = manager.dispatch(acme, createJobEvent());
    await receiver.waitForRequests(10);
    receiver.release(200);
    expect(await dispatched).toBe(10);
  });

  test('waits only for first attempts, and retries continue in the background', async () => {
    const { sender, manager, receiver } = await createAppWithEndpoint(createStore());
    receiver.respondWith(500, 500);
    expect(await manager.dispatch(acme, createJobEvent())).toBe(0);
    await expectDelivery(sender, receiver.requests[0].json.delivery_id, {
      state: 'succeeded',
      attemptCount: 3,
    });
  });

  test('does not count a delivery that cannot start within timeoutMs, which stays queued', async () => {
    const { sender, manager, history, receiver } = await createAppWithEndpoint(createStore(), {
      timeoutMs: 1000,
      concurrency: { total: 1 },
      retryPolicy: RETRY_IN_AN_HOUR,
    });
    receiver.handler = 'hang';
    await Promise.all(range(20).map(() => enqueueDelivery(sender)));
    expect(await manager.dispatch(acme, createJobEvent({ jobId: 'late' }))).toBe(0);
    const [lateDelivery] = (await history.list(acme, { jobId: 'late' })).items;
    expect(lateDelivery).toMatchObject({ state: 'pending', attemptCount: 0 });
    receiver.handler = 200;
    await expectDelivery(sender, lateDelivery.deliveryId, { attemptCount: 1 });
  });

  test('with worker: false sends nothing, and counts the attempts of another instance', async () => {
    const store = createStore();
    const { options } = store;
    const {
      sender: api,
      manager,
      receiver,
    } = await createAppWithEndpoint(store, { worker: false, timeoutMs: 600 });
    expect(await manager.dispatch(acme, createJobEvent())).toBe(0);
    expect(receiver.connections).toBe(0);
    await api.close();

    const defaultTimeoutApi = await createTestApp({ ...options, worker: false });
    await createTestApp(options);
    await receiver.waitForRequests(1);
    expect(await defaultTimeoutApi.manager.dispatch(acme, createJobEvent())).toBe(1);
    receiver.respondWith(500);
    expect(await defaultTimeoutApi.manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(1);
    receiver.respondWith(500);
    expect(await defaultTimeoutApi.manager.dispatch(acme, createJobEvent())).toBe(0);
  });

  test('does not wait for a paused registration, whose held deliveries are sent after the resume', async () => {
    const { sender, manager, receiver } = await createAppWithEndpoint(createStore(), { timeoutMs: 600_000 });
    await manager.pause(acme, 'billing');
    for (const options of [{}, SETTLED, { until: ' Settled ' }])
      expect(await manager.dispatch(acme, createJobEvent(), options)).toBe(0);
    expect(receiver.connections).toBe(0);
    await manager.resume(acme, 'billing');
    for (const { json } of await receiver.waitForRequests(3))
      await expectDelivery(sender, json.delivery_id, { state: 'succeeded', attemptCount: 1 });
  });

  test('includes a registration created just before it, while other calls are being stored', async () => {
    const { sender, manager, receiver } = await createAppWithEndpoint(createStore(), {
      registration: {
        events: ['background'],
      },
    });
    const abortController = new AbortController();
    const backgroundLoad = range(4).map(async () => {
      while (!abortController.signal.aborted) await enqueueDelivery(sender, acme, { type: 'background' });
    });
    const counts = [];
    for (const index of range(15)) {
      await manager.register(acme, { url: `${receiver.url}/${index}`, events: [`type-${index}`] });
      counts.push(await manager.dispatch(acme, createJobEvent({ type: `type-${index}` })));
    }
    abortController.abort();
    await Promise.all(backgroundLoad);
    expect(counts).toEqual(range(15).map(() => 1));
  });

  test('rejects an invalid event with the cause, and stores the valid events of the same batch', async () => {
    const { manager, history, receiver } = await createAppWithEndpoint(createStore());
    const circular = { list: [] };
    circular.list.push(circular);
    const cases = [
      [{ data: circular }, 'invalid_input', 'circular'],
      [{ data: { id: 9007199254740993n } }, 'invalid_input', 'JSON.rawJSON'],
      [{ data: range(200).reduce((inner) => [inner], 0) }, 'invalid_input', '128'],
      [{ data: 'x'.repeat(2 ** 20) }, 'payload_too_large', 'maxPayloadBytes'],
      [{ data: () => 1 }, 'invalid_input', 'JSON'],
      [{ type: 'a\r\nb' }, 'invalid_input', 'type'],
      [{ type: ' ' }, 'invalid_input', 'type'],
      [{ jobId: 'a\0b' }, 'invalid_input', 'jobId'],
      [{ jobId: 1.5 }, 'invalid_input', 'jobId'],
      [{ jobId: '' }, 'invalid_input', 'jobId'],
      [{ occurredAt: new Date(NaN) }, 'invalid_input', 'occurredAt'],
      [{ occurredAt: new Date(8e15) }, 'invalid_input', 'occurredAt'],
      [{ payload: {} }, 'invalid_input', '"payload" is not known'],
      [globex, 'tenant_mismatch', 'a different tenant'],
    ];
    await Promise.all(
      cases.map(async ([fields, code, expectedText]) => {
        const validDispatch = manager.dispatch(acme, createJobEvent());
        for (const call of [
          manager.dispatch(acme, createJobEvent(fields)),
          manager.enqueue(acme, createJobEvent(fields)),
        ].map(expectWebhookError))
          expect(await call).toMatchObject({ code, message: expect.stringContaining(expectedText) });
        expect(await validDispatch).toBe(1);
      }),
    );
    for (const event of [
      undefined,
      null,
      'job.completed',
      [createJobEvent()],
      WebhookPayload.fromJobEvent(createJobEvent(acme)),
    ])
      expect(await getErrorCode(manager.dispatch(acme, event))).toBe('invalid_input');
    for (const options of [{ until: 'done' }, { wait: true }, 'settled'])
      expect(await getErrorCode(manager.dispatch(acme, createJobEvent(), options))).toBe('invalid_input');
    expect((await history.list(acme)).items).toHaveLength(cases.length);
    expect(receiver.requests).toHaveLength(cases.length);
  });
});

describeEachStore('enqueue', (createStore, kind) => {
  test('resolves once the deliveries are committed, without waiting for a response', async () => {
    const store = createStore();
    const receiver = await createBlockingReceiver();
    const { manager } = await createTestApp(store.options);
    for (const _ of range(2)) await manager.register(acme, { url: receiver.url });
    const { deliveryIds } = await manager.enqueue(acme, createJobEvent());
    deliveryIds.sort();
    expect(await store.query('select id, state from webhook_deliveries order by id')).toEqual(
      deliveryIds.map((id) => ({ id, state: 'pending' })),
    );
    await receiver.waitForRequests(2);
    receiver.release(200);
    expect(listSortedDeliveryIds(receiver)).toEqual(deliveryIds);
  });

  test('sends the data as it was at the time of the call', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore());
    const event = createJobEvent({ occurredAt: new Date(1000) });
    const enqueued = manager.enqueue(acme, event);
    event.data.pages = 0;
    event.occurredAt.setTime(0);
    await enqueued;
    expect((await receiver.waitForRequests(1))[0].json).toMatchObject({
      data: { pages: 12 },
      timestamp: '1970-01-01T00:00:01.000Z',
    });
  });

  test('rejects a value that is not a transaction of its store, and stores nothing', async () => {
    const { manager, history } = await createAppWithEndpoint(createStore());
    for (const transaction of kind === 'sqlite' ? [false, { query: () => undefined }] : [false, {}])
      expect(
        await expectWebhookError(manager.enqueue(acme, createJobEvent(), { transaction })),
      ).toMatchObject({
        code: 'invalid_input',
        message: expect.stringContaining('transaction'),
      });
    expect((await history.list(acme)).items).toEqual([]);
  });

  test('workers claim only what they can start, so no lease expires in a queue', async () => {
    const store = createStore();
    const lowConcurrencyOptions = {
      ...store.options,
      concurrency: { perRegistration: 2 },
      timeoutMs: 120_000,
    };
    const receiver = await createBlockingReceiver();
    const api = await createTestApp({ ...lowConcurrencyOptions, worker: false });
    await api.manager.register(acme, { url: receiver.url });
    const ids = await Promise.all(range(10).map(() => enqueueDelivery(api)));
    const workers = [await createTestApp(lowConcurrencyOptions), await createTestApp(lowConcurrencyOptions)];
    await receiver.waitForRequests(4);
    const claimed = await store.query(`select id from webhook_deliveries where phase = 'claimed'`);
    const inFlight = listSortedDeliveryIds(receiver);
    receiver.release(200);
    expect(claimed.map(({ id }): string => id).sort()).toEqual(inFlight);
    await receiver.waitForRequests(10);
    await Promise.all(workers.map(({ close }) => close()));
    expect(listSortedDeliveryIds(receiver)).toEqual(ids.sort());
  });

  test('two workers on one store send each of their events once', async () => {
    const store = createStore();
    const lowConcurrencyOptions = { ...store.options, concurrency: { perRegistration: 2 } };
    const { sender, receiver } = await createAppWithEndpoint(store, lowConcurrencyOptions);
    const senders = [sender, await createTestApp(lowConcurrencyOptions)];
    const ids = await Promise.all(range(300).map((index) => enqueueDelivery(senders[index % 2])));
    await receiver.waitForRequests(300);
    await Promise.all(senders.map(({ close }) => close()));
    expect(listSortedDeliveryIds(receiver)).toEqual(ids.sort());
  });
});
