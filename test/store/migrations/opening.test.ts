import { fork } from 'node:child_process';
import { once } from 'node:events';
import { describeEachStore } from '../../support/app.js';
import { createEncodedRegistration, StoreDriver } from '../../support/store-driver.js';

describeEachStore('opening a store', (createStore) => {
  test('eight processes open an empty database concurrently, in each of five rounds', async () => {
    using cleanup = new DisposableStack();
    const children = Array.from({ length: 8 }, () =>
      cleanup.use(fork(new URL('../opener.js', import.meta.url), { execArgv: [] })),
    );
    const receiveMessages = async () =>
      (await Promise.all(children.map((child) => once(child, 'message')))).map(([text]) => text);
    await receiveMessages();
    for (let round = 0; round < 5; round++) {
      const testStore = createStore();
      for (const child of children)
        child.send({ options: testStore.location, row: createEncodedRegistration() });
      expect(await receiveMessages()).toEqual(children.map(() => 'opened'));
      expect(await testStore.query('select version from webhook_meta')).toEqual([{ version: 2 }]);
      expect(await testStore.query('select id from webhook_registrations')).toHaveLength(8);
    }
  }, 120_000);

  async function createModifiedStore(sql: string) {
    const testStore = createStore();
    const store = await testStore.options.store.open();
    await new StoreDriver(store.forTenant('acme')).register({ id: 'existing' });
    await store.close();
    await testStore.query(sql);
    return testStore;
  }

  test('a store from a newer, incompatible release is rejected and not modified', async () => {
    const testStore = await createModifiedStore('update webhook_meta set version = 9, usable_from = 8');
    await expect(testStore.options.store.open()).rejects.toThrow(/format 9, from a newer release.*Upgrade/);
    expect(await testStore.query('select version, usable_from from webhook_meta')).toEqual([
      { version: 9, usable_from: 8 },
    ]);
  });

  test('a newer, compatible store keeps its version, as in a rolling deploy', async () => {
    const testStore = await createModifiedStore('update webhook_meta set version = 9');
    const store = await testStore.options.store.open();
    expect(await store.forTenant('acme').findRegistration('acme', 'existing')).toBeDefined();
    await store.close();
    expect(await testStore.query('select version from webhook_meta')).toEqual([{ version: 9 }]);
  });

  test('a store without a version row is rejected instead of reinitialized', async () => {
    const testStore = await createModifiedStore('delete from webhook_meta');
    await expect(testStore.options.store.open()).rejects.toThrow('damaged or not a webhook store');
  });

  test('close is idempotent, and later operations reject with store_unavailable', async () => {
    const store = await createStore().options.store.open();
    await Promise.all([store.close(), store.close()]);
    await expect(store.operations.pollQueues(0)).rejects.toMatchObject({
      code: 'store_unavailable',
      message: expect.stringContaining('closed'),
    });
  });
});
