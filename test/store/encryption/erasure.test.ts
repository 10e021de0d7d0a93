import { Keyring } from '../../../src/store/keyring.js';
import {
  acme,
  createJobEvent,
  createReceiver,
  createTestApp,
  describeEachStore,
  globex,
  waitUntil,
} from '../../support/app.js';
import { createEventBatch, StoreDriver } from '../../support/store-driver.js';
import { countRows, listTablesContaining } from '../../support/store-queries.js';
import { addEncryptionKey } from './support.js';

describeEachStore('erasing a tenant with a data key', (createStore) => {
  test.each([0, 3_600_000])(
    'a process that cached the old key uses the new one, with eventsMs %d',
    async (eventsMs) => {
      const store = addEncryptionKey(createStore());
      const options = { ...store.options, retention: { eventsMs }, worker: false };
      const [first, second, receiver] = [
        await createTestApp(options),
        await createTestApp(options),
        await createReceiver(),
      ];
      const listKeyIds = async () =>
        (await store.query('select id from webhook_data_keys order by tenant_id')).map(({ id }) => id);
      for (const tenant of [acme, globex]) await first.manager.register(tenant, { url: receiver.url });
      await second.manager.enqueue(acme, createJobEvent({ data: 'before' }));
      const [oldKeyId, otherKeyId] = await listKeyIds();

      await first.manager.eraseTenant(acme);
      expect(await listKeyIds()).toEqual([otherKeyId]);
      expect(await listTablesContaining(store, 'acme')).toEqual([]);
      await second.manager.enqueue(acme, createJobEvent({ data: 'unsubscribed' }));
      await first.manager.register(acme, { id: 'new', url: receiver.url });
      await second.manager.enqueue(acme, createJobEvent({ data: 'after' }));
      expect(await listKeyIds()).toEqual([expect.not.stringContaining(oldKeyId), otherKeyId]);

      const worker = await createTestApp({ ...options, worker: true });
      await worker.delivery.backfillEvents(acme, 'new', { since: new Date(0) });
      await waitUntil(() =>
        expect(receiver.requests.map(({ json }) => json.data as string).sort()).toEqual(
          eventsMs ? ['after', 'unsubscribed'] : ['after'],
        ),
      );
      expect(worker.logs).toEqual([]);
    },
  );

  test('a retained event that was routed before the erasure is not stored with the deleted key', async () => {
    const store = addEncryptionKey(createStore());
    const openedStore = await store.options.store.open({}, new Keyring(store.options.encryptionKeys));
    const operations = openedStore.forTenant(null);
    const driver = new StoreDriver(operations);
    const queues = [await driver.register(), await driver.register({ tenantId: 'globex' })];
    while ((await operations.eraseTenant('acme')) !== 'done');
    await operations.insertEvents(
      createEventBatch(queues.map((queue) => ({ to: [queue], isRetained: true }))),
    );
    await openedStore.close();
    expect(await store.query('select tenant_id from webhook_events')).toEqual([{ tenant_id: 'globex' }]);
    expect(await countRows(store, 'data_keys')).toBe(1);
  });

  test('every row that remains after writes race with erasures can be decrypted', async () => {
    const store = addEncryptionKey(createStore());
    const options = { ...store.options, retention: { eventsMs: 3_600_000 }, worker: false };
    const [eraser, writer] = [await createTestApp(options), await createTestApp(options)];
    const tenants = Array.from({ length: 24 }, (_, index) => ({ tenantId: `tenant-${index}` }));
    for (const [index, tenant] of tenants.entries()) {
      await writer.manager.register(tenant, { id: 'first', url: 'https://localhost/first' });
      const writeRepeatedly = async (write: () => Promise<unknown>) => {
        for (let count = 0; count <= index % 12; count++) await write();
      };
      await Promise.all([
        eraser.manager.eraseTenant(tenant),
        writeRepeatedly(() => writer.manager.enqueue(tenant, createJobEvent())),
        index < 12 &&
          writeRepeatedly(() => writer.manager.register(tenant, { url: 'https://localhost/next' })),
      ]);
      await writer.manager.enqueue(tenant, createJobEvent());
    }
    const reader = await store.options.store.open({}, new Keyring(store.options.encryptionKeys));
    const ids = (await store.query('select id from webhook_events')).map(({ id }) => id);
    const events = await reader.forTenant(null).readEvents(ids);
    await reader.close();
    expect(events.length).toBeGreaterThanOrEqual(tenants.length);
    expect(events).toHaveLength(ids.length);
    expect(
      await countRows(store, 'registrations', 'data_key_id not in (select id from webhook_data_keys)'),
    ).toBe(0);
  }, 120_000);
});
