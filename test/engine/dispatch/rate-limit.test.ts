import { startAppProcess } from '../../faults/app-process.js';
import { acme, globex, createJobEvent, createReceiver, describeEachStore } from '../../support/app.js';
import { enqueueEvents } from '../../support/deliveries.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { expectWithinRate, listDeliveryIds } from '../../support/received-requests.js';
import { waitUntilHeld, waitUntilNonePending } from '../../support/store-queries.js';

describeEachStore('rateLimitPerSecond', (createStore) => {
  test.each([1, 20, 300])('limits two processes to a combined %d requests per second', async (perSecond) => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: {
        rateLimitPerSecond: perSecond,
      },
    });
    const replica = await startAppProcess(store);
    await manager.pause(acme, 'billing');
    const ids = await enqueueEvents(manager, 2 * perSecond + 1);
    await waitUntilHeld(store, ids.length);

    const startedAt = Date.now();
    await Promise.all([manager.resume(acme, 'billing'), replica.call('resume', acme, 'billing')]);
    await receiver.waitForRequests(ids.length);
    await waitUntilNonePending(store);
    expectWithinRate(receiver.requests, perSecond, startedAt);
    expect(listDeliveryIds(receiver.requests).sort()).toEqual(ids.sort());
  });

  test('counts retries and replays', async () => {
    const { manager, delivery, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: {
        rateLimitPerSecond: 10,
      },
    });
    receiver.respondWith(...Array(15).fill(500));
    const startedAt = Date.now();
    await enqueueEvents(manager, 5);
    await waitUntilNonePending(store);
    expect(await delivery.replayAll(acme)).toBe(5);
    expectWithinRate(await receiver.waitForRequests(20), 10, startedAt);
  });

  test('does not delay other registrations, and a dispatch that times out leaves its delivery queued', async () => {
    const { manager, history, receiver } = await createAppWithEndpoint(createStore(), {
      timeoutMs: 1500,
      registration: { rateLimitPerSecond: 0.001 },
    });
    const otherReceiver = await createReceiver();
    await manager.register(globex, { id: 'billing', url: otherReceiver.url });
    await enqueueEvents(manager, 1);
    await receiver.waitForRequests(1);
    expect(await manager.dispatch(acme, createJobEvent({ jobId: 'late' }))).toBe(0);
    expect((await history.list(acme, { jobId: 'late' })).items).toMatchObject([
      { state: 'pending', attemptCount: 0 },
    ]);
    await enqueueEvents(manager, 50, {}, globex);
    await otherReceiver.waitForRequests(50);
    expect(receiver.requests).toHaveLength(1);
  });

  test.each([1000, null])('an update to %s releases the backlog', async (rateLimitPerSecond) => {
    const { manager, receiver } = await createAppWithEndpoint(createStore(), {
      registration: { rateLimitPerSecond: 0.001 },
    });
    await enqueueEvents(manager, 100);
    await receiver.waitForRequests(1);
    await manager.update(acme, 'billing', { rateLimitPerSecond });
    expect(await receiver.waitForRequests(100)).toHaveLength(100);
  });

  test('applies to deliveries that were queued before it was set', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore());
    await manager.pause(acme, 'billing');
    await enqueueEvents(manager, 21);
    await manager.update(acme, 'billing', { rateLimitPerSecond: 20 });
    const startedAt = Date.now();
    await manager.resume(acme, 'billing');
    expectWithinRate(await receiver.waitForRequests(21), 20, startedAt);
  });
});
