import { setTimeout as sleep } from 'node:timers/promises';
import { AttemptCompleter } from '../../src/engine/attempt/attempt-completer.js';
import { sqliteStore } from '../../src/index.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  waitUntil,
  globex,
  createJobEvent,
  createReceiver,
  createSqliteStore,
  describeEachStore,
} from '../support/app.js';
import { enqueueDelivery, expectDelivery } from '../support/deliveries.js';
import { getErrorCode } from '../support/errors.js';
import { range, SETTLED } from '../support/fixtures.js';
import { interceptStoreCalls } from '../support/overrides.js';

function throwDiskError(): never {
  throw new Error('disk I/O error');
}

describeEachStore('a temporary store failure', (createStore) => {
  test('retries the write of an outcome, and does not resend the request', async () => {
    const receiver = await createReceiver();
    const sender = await createTestApp(createStore().options);
    await sender.manager.register(acme, { url: receiver.url });
    let remainingFailures = 2;
    interceptStoreCalls(
      sender,
      (operation) => operation === 'completeAttempts' && remainingFailures-- > 0 && throwDiskError(),
    );
    expect(await sender.manager.dispatch(acme, createJobEvent())).toBe(1);
    expect(remainingFailures).toBeLessThan(0);
    expect(receiver.requests).toHaveLength(1);
    expect((await sender.history.list(acme)).items).toMatchObject([{ state: 'succeeded', attemptCount: 1 }]);
    expect(sender.logs).toEqual([expect.stringContaining('Could not store the outcome')]);
  });

  test.each(['listActiveEndpoints', 'insertEvents'])(
    'rejects the calls whose %s failed, sends none of their events and releases their slots',
    async (failingOperation) => {
      const receiver = await createReceiver();
      const sender = await createTestApp({ ...createStore().options, concurrency: { total: 1 } });
      const { manager } = sender;
      await manager.register(acme, { url: receiver.url });
      const restore = interceptStoreCalls(
        sender,
        (operation) => operation === failingOperation && throwDiskError(),
      );
      const codes = await Promise.all(
        range(20).map(() => getErrorCode(manager.dispatch(acme, createJobEvent()))),
      );
      expect(new Set(codes)).toEqual(new Set(['store_unavailable']));
      restore();
      expect(await manager.dispatch(acme, createJobEvent({ jobId: 'after' }))).toBe(1);
      expect(receiver.requests.map(({ json }) => json.job_id)).toEqual(['after']);
    },
  );

  test.each(['pollQueues', 'claimDeliveries'])(
    'sends a retry after %s fails once',
    async (failingOperation) => {
      const receiver = await createReceiver();
      const sender = await createTestApp({ ...createStore().options, concurrency: { total: 1 } });
      await sender.manager.register(acme, { url: receiver.url });
      let remainingFailures = 0;
      interceptStoreCalls(
        sender,
        (operation) => operation === failingOperation && remainingFailures-- > 0 && throwDiskError(),
      );
      receiver.respondWith(() => ((remainingFailures = 1), 500));
      expect(await sender.manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(1);
      expect(remainingFailures).toBeLessThanOrEqual(0);
      expect(receiver.requests).toHaveLength(2);
    },
  );

  test('ignores the outcome from a worker that lost its claim to another', async () => {
    const store = createStore();
    const lateResponse = Promise.withResolvers<number>();
    const receiver = await createReceiver();
    receiver.respondWith(() => lateResponse.promise);
    const staleWorker = await createTestApp(store.options);
    await staleWorker.manager.register(acme, { url: receiver.url });
    interceptStoreCalls(staleWorker, (operation) => operation === 'pollQueues' && throwDiskError());
    const id = await enqueueDelivery(staleWorker);
    await receiver.waitForRequests(1);
    await store.query('update webhook_deliveries set due_at = 0');
    const currentWorker = await createTestApp(store.options);
    await expectDelivery(currentWorker, id, { state: 'succeeded' });
    lateResponse.resolve(404);
    await staleWorker.close();
    expect(await currentWorker.history.get(acme, id)).toMatchObject({
      state: 'succeeded',
      attempts: [{ httpStatus: 200 }],
    });
    expect(staleWorker.logs.join()).not.toContain('dead letter');
  });
});

test('sending stops while too many outcomes are unwritten, and resumes once they are stored', async () => {
  const receiver = await createReceiver({ tls: false });
  const sender = await createTestApp({ store: sqliteStore({ path: ':memory:' }), concurrency: { total: 1 } });
  await sender.manager.register(acme, { url: receiver.url });
  const slowWrite = Promise.withResolvers<void>();
  registerCleanup(slowWrite.resolve);
  interceptStoreCalls(sender, (operation) => operation === 'completeAttempts' && slowWrite.promise);
  await Promise.all(range(2100).map(() => enqueueDelivery(sender)));
  await waitUntil(() => expect(sender.app.get(AttemptCompleter).isBackpressured).toBe(true), 50_000);
  await sleep(100);
  expect(receiver.requests.length).toBeLessThan(2100);
  slowWrite.resolve();
  await receiver.waitForRequests(2100);
}, 70_000);

test('a dispatch times out if the worker that claimed its delivery has crashed', async () => {
  const store = createSqliteStore();
  const api = await createTestApp({ ...store.options, worker: false, timeoutMs: 300 });
  await api.manager.register(acme, { url: 'https://localhost/never-sent' });
  const claimed = Promise.withResolvers<void>();
  interceptStoreCalls(api, (operation) => operation === 'readProgress' && claimed.promise);
  const dispatched = api.manager.dispatch(acme, createJobEvent());
  await waitUntil(async () =>
    expect(await store.query("update webhook_deliveries set phase = 'claimed' returning id")).toHaveLength(1),
  );
  claimed.resolve();
  expect(await dispatched).toBe(0);
});

test("thousands of waiting dispatch calls of one tenant do not starve another tenant's call", async () => {
  const store = createSqliteStore();
  const api = await createTestApp({ ...store.options, worker: false });
  for (const tenant of [acme, globex])
    await api.manager.register(tenant, { id: 'hook', url: 'https://localhost/never-sent' });
  await api.manager.pause(globex, 'hook');
  // With this delay, the first calls are due for another poll before the last calls have been polled.
  interceptStoreCalls(api, (operation) => operation === 'readProgress' && sleep(200));
  const burst = range(4000).map(() => api.manager.dispatch(acme, createJobEvent(), SETTLED));
  await enqueueDelivery(api);
  expect(await api.manager.dispatch(globex, createJobEvent(), SETTLED)).toBe(0);
  await api.close();
  expect(new Set(await Promise.all(burst))).toEqual(new Set([0]));
});
