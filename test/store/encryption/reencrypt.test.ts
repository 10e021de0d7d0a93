import { reencrypt } from '../../../src/index.js';
import { copyStore } from '../../../src/postgres.js';
import { Keyring } from '../../../src/store/keyring.js';
import { generateUuid } from '../../../src/model/uuid.js';
import {
  acme,
  createJobEvent,
  createPostgresStore,
  createReceiver,
  createSqliteStore,
  createTestApp,
  describeEachStore,
  describePostgres,
  generateEncryptionKey,
  globex,
  QUICK_RETRIES,
} from '../../support/app.js';
import { createEventBatch, StoreDriver } from '../../support/store-driver.js';
import { waitUntilNonePending } from '../../support/store-queries.js';
import { describeWithHistory, startApplication } from '../migrations/released-version.js';
import { addEncryptionKey, listStoredMarkers } from './support.js';

describeEachStore('replacing an encryption key', (createStore) => {
  test('rewrites one row for each tenant', async () => {
    const store = addEncryptionKey(createStore());
    const receiver = await createReceiver();
    const api = await createTestApp({ ...store.options, worker: false });
    for (const tenant of [acme, globex]) {
      await Promise.all(['a', 'b', 'c'].map((id) => api.manager.register(tenant, { id, url: receiver.url })));
      await api.manager.enqueue(tenant, createJobEvent());
    }
    const newKey = generateEncryptionKey();
    const encryptionKeys = [newKey, ...store.options.encryptionKeys];
    expect(await reencrypt(store.options.store, { encryptionKeys })).toBe(2);
    await expect(createTestApp(store.options)).rejects.toThrow('not in encryptionKeys');
    await createTestApp({ ...store.options, encryptionKeys: [newKey] });
    await receiver.waitForRequests(6);
  });
});

describeWithHistory('what the released version stored', () => {
  describeEachStore('reencrypt', (createStore) => {
    test('is interrupted, continues beside traffic, and leaves no plaintext', async () => {
      const store = addEncryptionKey(createStore());
      const { encryptionKeys } = store.options;
      const receiver = await createReceiver({
        respond: { status: 302, headers: { location: '/marker-location' }, body: 'marker-response' },
      });
      const released = await startApplication('released', store, {
        retryPolicy: { ...QUICK_RETRIES, maxAttempts: 1 },
      });
      const enqueueEvents = (manager: { enqueue: (...args: any[]) => Promise<unknown> }, count: number) =>
        Promise.all(
          Array.from({ length: count }, (_, index) =>
            manager.enqueue(index % 2 ? acme : globex, createJobEvent({ data: { note: 'marker-data' } })),
          ),
        );
      for (const tenant of [acme, globex])
        await released.manager.register(tenant, { id: 'billing', url: `${receiver.url}/marker-path` });
      await enqueueEvents(released.manager, 600);
      await waitUntilNonePending(store);
      await released.kill();
      expect(listStoredMarkers(store)).toEqual(
        expect.arrayContaining(['marker-data', 'marker-location', 'marker-path', 'marker-response']),
      );

      receiver.handler = 200;
      const { manager, history, delivery, logs } = await createTestApp(store.options);
      const [first] = (await history.list(acme)).items;
      const plaintextDetail = await history.get(acme, first!.deliveryId);
      const interruption = reencrypt(store.options.store, {
        encryptionKeys,
        onProgress: () => Promise.reject(new Error('Interrupted.')),
      });
      await expect(interruption).rejects.toThrow('Interrupted.');

      const counts: number[] = [];
      const [count] = await Promise.all([
        reencrypt(store.options.store, {
          encryptionKeys,
          onProgress: (progress) => counts.push(progress.count),
        }),
        delivery.replayAll(globex),
        enqueueEvents(manager, 200),
      ]);
      // 100 events and 600 each of deliveries and attempts remained, with the health of two endpoints.
      expect(count).toBeGreaterThanOrEqual(1300);
      expect(count).toBeLessThanOrEqual(1302);
      expect(counts.at(-1)).toBe(count);
      await waitUntilNonePending(store);
      expect(receiver.requests.filter(({ json }) => json.data.note === 'marker-data')).toHaveLength(1100);
      expect(JSON.stringify(await history.get(acme, first!.deliveryId))).toBe(
        JSON.stringify(plaintextDetail),
      );
      expect(listStoredMarkers(store)).toEqual([]);
      expect(await reencrypt(store.options.store, { encryptionKeys })).toBe(0);
      expect(logs.join()).not.toContain('decrypt');
    }, 180_000);
  });
});

describePostgres('a plaintext batch that a stopped process staged', (url) => {
  test.each(['reencrypt', 'copyStore'])('is encrypted by %s, and is then inserted', async (method) => {
    const source = addEncryptionKey(createSqliteStore());
    const { encryptionKeys } = source.options;
    const plaintextStore = await source.options.store.open();
    const queue = await new StoreDriver(plaintextStore.forTenant(null)).register();
    const [callId, batch] = [generateUuid(), createEventBatch([{ to: [queue], data: '"marker-data"' }])];
    await plaintextStore.operations.stageEventBatch(callId, 0, 1, batch);
    await plaintextStore.close();

    const target = method === 'reencrypt' ? source : createPostgresStore(url());
    if (target === source) await reencrypt(source.options.store, { encryptionKeys });
    else await copyStore(source.options.store, target.options.store, { encryptionKeys });
    expect(listStoredMarkers(target)).toEqual([]);
    const store = await target.options.store.open({}, new Keyring(encryptionKeys));
    await store.operations.insertStagedBatch(callId, 0);
    const [event] = await store.forTenant('acme').readEvents([batch.events[0]!.id]);
    await store.close();
    expect(Buffer.from(event!.data).toString()).toBe('"marker-data"');
  });
});
