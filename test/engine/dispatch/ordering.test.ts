import { acme, createTestApp, createJobEvent, describeEachStore, type TestApp } from '../../support/app.js';
import { createDeferredResponse } from '../../support/deferred-response.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { RETRY_IN_AN_HOUR, range } from '../../support/fixtures.js';
import { listEventNumbers } from '../../support/received-requests.js';
import { countRows, waitForDeliveryCount, waitUntilNonePending } from '../../support/store-queries.js';

const ORDERED = { ordered: true };

/** Enqueues one event per number, each committed before the next starts. Returns the delivery ids. */
async function enqueueSequentially(manager: TestApp['manager'], numbers: number[], jobId = 'job-1') {
  const ids: string[] = [];
  for (const n of numbers)
    ids.push(...(await manager.enqueue(acme, createJobEvent({ jobId, data: { n } }))).deliveryIds);
  return ids;
}

describeEachStore('ordered', (createStore) => {
  test("sends a job's next event only after the previous one has settled, without blocking other jobs", async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: ORDERED,
    });
    const response = createDeferredResponse();
    receiver.respondWith(response.handler);
    await enqueueSequentially(manager, [1, 2, 3]);
    await receiver.waitForRequests(1);
    expect(await manager.dispatch(acme, createJobEvent({ jobId: 'job-2', data: { n: 9 } }))).toBe(1);
    receiver.respondWith(500);
    response.release(500);
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests)).toEqual([1, 9, 1, 1, 2, 3]);
  });

  test('orders each registration independently', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore(), {
      registration: {
        ...ORDERED,
        retryPolicy: RETRY_IN_AN_HOUR,
      },
    });
    await manager.register(acme, { id: 'crm', url: `${receiver.url}/crm`, ...ORDERED });
    receiver.handler = ({ path }) => (path === '/hooks' ? 500 : 200);
    await enqueueSequentially(manager, [1, 2, 3]);
    const requestsByPath = Object.groupBy(await receiver.waitForRequests(4), ({ path }) => path);
    expect(listEventNumbers(requestsByPath['/hooks']!)).toEqual([1]);
    expect(listEventNumbers(requestsByPath['/hooks/crm']!)).toEqual([1, 2, 3]);
  });

  test('a dead letter unblocks the next event, and its replay goes to the end of the queue', async () => {
    const { manager, delivery, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: ORDERED,
    });
    const response = createDeferredResponse();
    receiver.respondWith(404, 500, 500, 500, response.handler);
    const [firstDeliveryId] = await enqueueSequentially(manager, [1, 2, 3, 4]);
    await receiver.waitForRequests(5);
    await delivery.replay(acme, firstDeliveryId!);
    await enqueueSequentially(manager, [5]);
    expect(await delivery.replayAll(acme)).toBe(1);
    response.release(200);
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests)).toEqual([1, 2, 2, 2, 3, 4, 1, 5, 2]);
  });

  test("replayAll preserves the order of a job's events", async () => {
    const { manager, delivery, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: ORDERED,
    });
    receiver.handler = 404;
    await enqueueSequentially(manager, range(30));
    await waitUntilNonePending(store);
    receiver.handler = 200;
    expect(await delivery.replayAll(acme)).toBe(30);
    expect(listEventNumbers(await receiver.waitForRequests(60))).toEqual([...range(30), ...range(30)]);
  });

  test('preserves order across a pause, a restart and a rate limit', async () => {
    const { manager, receiver, store, close } = await createAppWithEndpoint(createStore(), {
      registration: {
        ...ORDERED,
        rateLimitPerSecond: 200,
      },
    });
    await enqueueSequentially(manager, range(10));
    await manager.pause(acme, 'billing');
    await enqueueSequentially(manager, range(20).slice(10));
    await close();
    await (await createTestApp(store.options)).manager.resume(acme, 'billing');
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests)).toEqual(range(20));
  });

  test("the circuit breaker probes only with a job's first event", async () => {
    const circuitBreaker = { failures: 2, probeMs: 20 };
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      circuitBreaker,
      registration: ORDERED,
    });
    receiver.respondWith(...Array(6).fill(503));
    await enqueueSequentially(manager, [1, 2, 3]);
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests)).toEqual([1, 1, 1, 1, 1, 1, 1, 2, 3]);
  });

  test('disabling it preserves the order of the backlog and does not block new events', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: ORDERED,
    });
    const response = createDeferredResponse();
    receiver.respondWith(response.handler);
    await enqueueSequentially(manager, [1, 2, 3]);
    await receiver.waitForRequests(1);
    await manager.update(acme, 'billing', { ordered: false });
    expect(await manager.dispatch(acme, createJobEvent({ data: { n: 4 } }))).toBe(1);
    response.release(500);
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests)).toEqual([1, 4, 1, 2, 3]);
  });

  test('enabling it sends the existing backlog and orders subsequent events', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore());
    await manager.pause(acme, 'billing');
    await enqueueSequentially(manager, [1, 2, 3]);
    await manager.update(acme, 'billing', ORDERED);
    await enqueueSequentially(manager, [4, 5, 6]);
    const failOnce = new Set([1, 4]);
    receiver.handler = ({ json }) => (failOnce.delete(json.data.n) ? 500 : 200);
    await manager.resume(acme, 'billing');
    await waitForDeliveryCount(store, `state = 'succeeded'`, 6);
    expect(listEventNumbers(receiver.requests).filter((n) => n > 3)).toEqual([4, 4, 5, 6]);
  });

  test('after an unregister, new events wait only for the attempt that is still in flight', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: ORDERED,
    });
    const response = createDeferredResponse();
    receiver.respondWith(response.handler);
    await enqueueSequentially(manager, [1, 2]);
    await receiver.waitForRequests(1);
    await manager.unregister(acme, 'billing');
    await manager.register(acme, { id: 'billing', url: receiver.url, ...ORDERED });
    await enqueueSequentially(manager, [3, 4]);
    await waitForDeliveryCount(store, `phase = 'blocked'`, 2);
    response.release(500);
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests)).toEqual([1, 3, 4]);
    expect(await countRows(store, 'deliveries', `state = 'cancelled'`)).toBe(2);
  });

  test('erasing a job that has a pending retry unblocks new events with its id', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: {
        ...ORDERED,
        retryPolicy: RETRY_IN_AN_HOUR,
      },
    });
    receiver.respondWith(500);
    await enqueueSequentially(manager, [1, 2]);
    await waitForDeliveryCount(store, `phase = 'waiting'`, 1);
    await manager.eraseJob(acme, 'job-1');
    await enqueueSequentially(manager, [3, 4]);
    await waitUntilNonePending(store);
    expect(listEventNumbers(receiver.requests)).toEqual([1, 3, 4]);
  });
});
