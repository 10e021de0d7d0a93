import {
  acme,
  createTestApp,
  waitUntil,
  globex,
  createJobEvent,
  describeEachStore,
} from '../../support/app.js';
import { createDeferredResponse } from '../../support/deferred-response.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { range } from '../../support/fixtures.js';
import { countRows, waitUntilNonePending } from '../../support/store-queries.js';

const createKeyedEvent = (fields: object = {}) => createJobEvent({ idempotencyKey: 'order-7', ...fields });

describeEachStore('idempotency keys', (createStore) => {
  test("a duplicate call stores nothing and returns the first call's deliveries, also after a restart", async () => {
    const { manager, receiver, store, close } = await createAppWithEndpoint(createStore());
    await manager.register(acme, { id: 'crm', url: receiver.url });
    const first = await manager.enqueue(acme, createKeyedEvent());
    await waitUntilNonePending(store);
    await manager.register(acme, { id: 'newer', url: receiver.url });
    await close();

    const restartedApp = await createTestApp(store.options);
    expect(
      await restartedApp.manager.enqueue(acme, createKeyedEvent({ jobId: 'other', data: 'other' })),
    ).toEqual(first);
    expect(await restartedApp.manager.dispatch(acme, createKeyedEvent())).toBe(2);
    expect([await countRows(store, 'events'), await countRows(store, 'deliveries')]).toEqual([1, 2]);
    expect(receiver.requests).toHaveLength(2);
  });

  test('a key is scoped to one tenant and one event type, and is case-sensitive', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore());
    await manager.register(globex, { url: receiver.url });
    await manager.dispatch(acme, createKeyedEvent());
    await manager.dispatch(globex, createKeyedEvent());
    await manager.dispatch(acme, createKeyedEvent({ type: 'job.failed' }));
    await manager.dispatch(acme, createKeyedEvent({ idempotencyKey: 'ORDER-7' }));
    expect(receiver.requests).toHaveLength(4);
  });

  test('concurrent calls in two instances create one delivery for each key', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore());
    const otherApp = await createTestApp(store.options);
    const results = await Promise.all(
      range(40).map((key) =>
        Promise.all(
          [manager, otherApp.manager, manager, otherApp.manager].map((instanceManager) =>
            instanceManager.enqueue(acme, createKeyedEvent({ idempotencyKey: `key-${key}` })),
          ),
        ),
      ),
    );
    for (const keyResults of results) expect(keyResults).toEqual(Array(4).fill(keyResults[0]));
    await waitUntilNonePending(store);
    expect(receiver.requests).toHaveLength(40);
  });

  test("a duplicate dispatch waits for the first call's attempt", async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore());
    const response = createDeferredResponse();
    receiver.respondWith(response.handler);
    const first = manager.dispatch(acme, createKeyedEvent());
    await receiver.waitForRequests(1);
    const second = manager.dispatch(acme, createKeyedEvent());
    await manager.dispatch(acme, createKeyedEvent({ idempotencyKey: 'behind the second' }));
    response.release(200);
    expect([await first, await second]).toEqual([1, 1]);
  });

  test('a duplicate dispatch does not resend a dead letter, and counts it once it is replayed', async () => {
    const { manager, delivery, receiver, store } = await createAppWithEndpoint(createStore());
    receiver.respondWith(404);
    expect([
      await manager.dispatch(acme, createKeyedEvent()),
      await manager.dispatch(acme, createKeyedEvent()),
    ]).toEqual([0, 0]);
    expect(receiver.requests).toHaveLength(1);
    await delivery.replayAll(acme);
    await waitUntilNonePending(store);
    expect(await manager.dispatch(acme, createKeyedEvent())).toBe(1);
  });

  test('a rejected call does not consume its key', async () => {
    const { manager } = await createAppWithEndpoint(createStore(), { maxPayloadBytes: 100 });
    await expect(manager.dispatch(acme, createKeyedEvent({ data: 'x'.repeat(100) }))).rejects.toMatchObject({
      code: 'payload_too_large',
    });
    expect(await manager.dispatch(acme, createKeyedEvent())).toBe(1);
  });

  test('a key expires after historyMs, even if retention cleanup has not run', async () => {
    const { manager } = await createAppWithEndpoint(createStore(), {
      worker: false,
      retention: { historyMs: 300 },
    });
    const startedAt = Date.now();
    const first = await manager.enqueue(acme, createKeyedEvent());
    await waitUntil(async () => expect(await manager.enqueue(acme, createKeyedEvent())).not.toEqual(first));
    expect(Date.now() - startedAt).toBeGreaterThanOrEqual(300);
  });
});
