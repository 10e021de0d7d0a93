import {
  acme,
  createTestApp,
  waitUntil,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../support/app.js';

describeEachStore('the delivery lifecycle', (createStore) => {
  test('covers dispatch, retries, dead-lettering and replay', async () => {
    const receiver = await createReceiver();
    const { manager, delivery, history, logs } = await createTestApp(createStore().options);
    await manager.register(acme, { id: 'billing', url: receiver.url });
    expect(await manager.dispatch(acme, createJobEvent())).toBe(1);

    receiver.respondWith(500, 503);
    expect(await manager.dispatch(acme, createJobEvent(), { until: 'settled' })).toBe(1);
    expect(logs).toEqual([]);

    receiver.respondWith(404);
    expect(await manager.dispatch(acme, createJobEvent())).toBe(0);
    const [deadLetter] = await Array.fromAsync(delivery.deadLetters(acme));
    expect(deadLetter).toMatchObject({ reason: 'rejected', lastHttpStatus: 404, attempts: 1 });

    expect(await delivery.replayAll(acme)).toBe(1);
    await waitUntil(async () =>
      expect((await history.get(acme, deadLetter!.deliveryId)).state).toBe('succeeded'),
    );
    expect(await history.stats(acme)).toMatchObject([{ backlog: 0, succeeded: 3, failed: 3 }]);
  });

  test('sends each event of a burst once, with and without ordering and idempotency keys', async () => {
    const receiver = await createReceiver();
    const { manager } = await createTestApp(createStore().options);
    await manager.register(acme, { url: receiver.url });
    await manager.register(acme, { url: receiver.url, ordered: true });
    const events = Array.from({ length: 600 }, (_, index) =>
      createJobEvent({ jobId: index % 20, idempotencyKey: index % 2 ? `key-${index}` : undefined }),
    );
    const counts = await Promise.all(
      events.map((event) => manager.dispatch(acme, event, { until: 'settled' })),
    );
    expect(new Set(counts)).toEqual(new Set([2]));
    expect(new Set(receiver.requests.map(({ json }) => json.delivery_id)).size).toBe(1200);
    expect(receiver.requests).toHaveLength(1200);
  });
});
