import { reencrypt } from '../../src/index.js';
import { verifyWebhook } from '../../src/verify.js';
import { startAppProcess } from '../faults/app-process.js';
import {
  acme,
  createTestApp,
  waitUntil,
  globex,
  createJobEvent,
  generateEncryptionKey,
  createReceiver,
  describeEachStore,
} from '../support/app.js';

describeEachStore('replicas', (newStore) => {
  test('a process with worker: false sends nothing, and its dispatch returns the result of a worker’s attempt', async () => {
    const { options } = newStore();
    const receiver = await createReceiver();
    const api = await createTestApp({ ...options, worker: false, headerPrefix: 'X-Api' });
    await api.manager.register(acme, { url: receiver.url });
    await api.manager.enqueue(acme, createJobEvent());
    await createTestApp({ ...options, headerPrefix: 'X-Worker' });
    expect(await api.manager.dispatch(acme, createJobEvent())).toBe(1);
    const requests = await receiver.waitForRequests(2);
    expect(requests.map(({ headers }) => headers['x-worker-event'])).toEqual([
      'job.completed',
      'job.completed',
    ]);
  });

  test('a worker whose clock is ten minutes ahead claims neither an unexpired lease nor a retry that is not due', async () => {
    const store = newStore();
    const retryPolicy = { maxAttempts: 2, baseDelayMs: 300_000, maxDelayMs: 300_000 };
    const [receiver, otherReceiver] = [await createReceiver(), await createReceiver()];
    const response = Promise.withResolvers<number>();
    receiver.respondWith(500, () => response.promise);
    const { manager } = await createTestApp({ ...store.options, retryPolicy, timeoutMs: 120_000 });
    await manager.register(acme, { url: receiver.url });
    await manager.register(globex, { url: otherReceiver.url });
    await manager.dispatch(acme, createJobEvent());
    const inFlight = manager.dispatch(acme, createJobEvent());
    await receiver.waitForRequests(2);

    const skewedWorker = await startAppProcess(store, { retryPolicy }, 600_000);
    expect(await skewedWorker.call('dispatch', globex, createJobEvent())).toBe(1);
    // The worker polls at boot, and a graceful shutdown waits for every attempt that the poll started.
    await skewedWorker.terminate('SIGTERM');
    response.resolve(200);
    expect(await inFlight).toBe(1);
    expect(receiver.requests).toHaveLength(2);
  }, 60_000);

  test('a worker that was suspended past its lease cannot overwrite the result of the worker that reclaimed the delivery', async () => {
    const store = newStore();
    const receiver = await createReceiver();
    const lateResponse = Promise.withResolvers<number>();
    receiver.respondWith(() => lateResponse.promise);
    const staleWorker = await startAppProcess(store, { timeoutMs: 120_000 });
    const { history } = await createTestApp({ ...store.options, worker: false });
    await staleWorker.call('register', acme, { url: receiver.url });
    const { deliveryIds } = await staleWorker.call('enqueue', acme, createJobEvent());
    await receiver.waitForRequests(1);
    staleWorker.suspend();

    await store.query('update webhook_deliveries set due_at = 0');
    await createTestApp(store.options);
    await waitUntil(async () => expect((await history.get(acme, deliveryIds[0]))?.state).toBe('succeeded'));
    lateResponse.resolve(404);
    staleWorker.resume();
    await staleWorker.terminate('SIGTERM');
    expect(await history.get(acme, deliveryIds[0])).toMatchObject({
      state: 'succeeded',
      attempts: [{ httpStatus: 200 }],
    });
    expect(receiver.requests[1]!.body).toEqual(receiver.requests[0]!.body);
  }, 60_000);

  test('secrets and header values are encrypted, a wrong key fails the boot, and the correct key delivers', async () => {
    const store = newStore();
    const [correctKey, wrongKey] = [generateEncryptionKey(), generateEncryptionKey()];
    const receiver = await createReceiver();
    const api = await createTestApp({ ...store.options, encryptionKeys: [correctKey], worker: false });
    const secret = 'MARKER-of-a-secret';
    await api.manager.register(acme, { url: receiver.url, secret, headers: { 'X-Token': 'MARKER' } });
    await api.manager.enqueue(acme, createJobEvent());
    expect(JSON.stringify(await store.query('select * from webhook_registrations'))).not.toContain('MARKER');

    await expect(createTestApp({ ...store.options, encryptionKeys: [wrongKey] })).rejects.toThrow(
      'not in encryptionKeys',
    );
    await expect(createTestApp({ ...store.options, encryptionKeys: undefined })).rejects.toThrow(
      'encryptionKeys',
    );
    await reencrypt(store.options.store, { encryptionKeys: [wrongKey, correctKey] });
    await createTestApp({ ...store.options, encryptionKeys: [wrongKey] });
    const [{ body, headers }] = (await receiver.waitForRequests(1)) as [(typeof receiver.requests)[0]];
    expect(verifyWebhook({ body, headers, secret })).toMatchObject({ job_id: 'job-1' });
    expect(headers['x-token']).toBe('MARKER');
  });

  test('a running worker that lacks a newer key consumes no attempt, and a worker that has the key delivers', async () => {
    const store = newStore();
    const [olderKey, newerKey] = [generateEncryptionKey(), generateEncryptionKey()];
    const receiver = await createReceiver();
    const outdatedWorker = await createTestApp({ ...store.options, encryptionKeys: [olderKey] });
    const api = await createTestApp({
      ...store.options,
      encryptionKeys: [newerKey, olderKey],
      worker: false,
    });
    await api.manager.register(acme, { url: receiver.url });
    const { deliveryIds } = await outdatedWorker.manager.enqueue(acme, createJobEvent());
    // Nest has one logger per process, which belongs to the application that booted last.
    await waitUntil(() => expect(api.logs.join()).toContain('not in encryptionKeys'));
    await outdatedWorker.close();
    expect(await api.history.get(acme, deliveryIds[0]!)).toMatchObject({ state: 'pending', attemptCount: 0 });

    await store.query('update webhook_deliveries set due_at = 0');
    // The outdated worker stored the event with a second data key, which the older key wraps.
    expect(await reencrypt(store.options.store, { encryptionKeys: [newerKey, olderKey] })).toBe(1);
    await createTestApp({ ...store.options, encryptionKeys: [newerKey] });
    expect(await receiver.waitForRequests(1)).toHaveLength(1);
  });
});
