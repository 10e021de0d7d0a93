import { ALL_TENANTS, reencrypt } from '../../../src/index.js';
import {
  acme,
  createJobEvent,
  createReceiver,
  createTestApp,
  describeEachStore,
  generateEncryptionKey,
  globex,
  waitUntil,
} from '../../support/app.js';
import { expectWebhookError } from '../../support/errors.js';
import { countRows } from '../../support/store-queries.js';
import { addEncryptionKey, listMarkers, toBytesLiteral } from './support.js';

describeEachStore('ciphertext that cannot be decrypted', (createStore) => {
  /** Queues one event for each of two tenants, which no worker has sent yet. */
  async function createBacklog() {
    const store = addEncryptionKey(createStore());
    const receiver = await createReceiver();
    const api = await createTestApp({ ...store.options, worker: false });
    const ids: { eventId: string; deliveryId: string }[] = [];
    for (const tenant of [acme, globex]) {
      await api.manager.register(tenant, { id: 'billing', url: `${receiver.url}/marker-path` });
      const { eventId, deliveryIds } = await api.manager.enqueue(
        tenant,
        createJobEvent({ data: `marker-${tenant.tenantId}` }),
      );
      ids.push({ eventId, deliveryId: deliveryIds[0]! });
    }
    const listSentData = () => receiver.requests.map(({ json }) => json.data as string);
    return { store, receiver, api, acmeIds: ids[0]!, globexIds: ids[1]!, listSentData };
  }

  test.each([
    ['its marker byte is changed', (data: Uint8Array) => data.with(0, 0x7b)],
    ['its key id is changed', (data: Uint8Array) => data.with(2, 0)],
    ['its tag is changed', (data: Uint8Array) => data.with(-1, data.at(-1)! ^ 1)],
    ["it is another tenant's ciphertext", (_data: Uint8Array, otherData: Uint8Array) => otherData],
  ])('an event stays queued until it is restored, if %s', async (_name, alterData) => {
    const { store, acmeIds, listSentData } = await createBacklog();
    const [{ data }, { data: otherData }] = await store.query(
      'select data from webhook_events order by tenant_id',
    );
    const writeData = (bytes: Uint8Array) =>
      store.query(
        `update webhook_events set data = ${toBytesLiteral(store, bytes)} where tenant_id = 'acme'`,
      );
    await writeData(alterData(data, otherData));

    const { history, logs } = await createTestApp(store.options);
    await waitUntil(() => expect(listSentData()).toEqual(['marker-globex']));
    expect(logs.join()).toMatch(/could not be decrypted and stays queued.*modified/);
    const error = await expectWebhookError(history.get(acme, acmeIds.deliveryId));
    expect(error.message).toMatch(/cannot be decrypted.*modified/);
    expect(listMarkers(logs.join() + error.message)).toEqual([]);
    expect((await history.list(acme)).items).toMatchObject([{ state: 'pending' }]);
    expect(await countRows(store, 'attempts', `delivery_id = '${acmeIds.deliveryId}'`)).toBe(0);

    await writeData(data);
    await store.query(`update webhook_deliveries set due_at = 0 where phase = 'waiting'`);
    await waitUntil(() => expect(listSentData()).toEqual(['marker-globex', 'marker-acme']));
  });

  test("a delivery that is pointed at another tenant's event is not sent", async () => {
    const { store, acmeIds, globexIds, listSentData } = await createBacklog();
    await store.query(`delete from webhook_deliveries where id = '${globexIds.deliveryId}'`);
    await store.query(`update webhook_deliveries set event_id = '${globexIds.eventId}'`);
    const { history, logs } = await createTestApp(store.options);
    await waitUntil(() => expect(logs.join()).toContain('belongs to another row'));
    await expect(history.get(acme, acmeIds.deliveryId)).rejects.toThrow('belongs to another row');
    expect(listSentData()).toEqual([]);
  });

  test('a URL that is replaced with plaintext gets no request', async () => {
    const { store, receiver, listSentData } = await createBacklog();
    await store.query(`update webhook_registrations set url = '${receiver.url}' where tenant_id = 'acme'`);
    const { logs } = await createTestApp(store.options);
    await waitUntil(() =>
      expect(logs.join()).toContain('url column of registration "billing" cannot be decrypted'),
    );
    await waitUntil(() => expect(listSentData()).toEqual(['marker-globex']));
  });

  test('with an altered data key, new events are stored, and all are sent once the key is restored', async () => {
    const { store, listSentData } = await createBacklog();
    const [{ wrapped_key: wrappedKey }] = await store.query(
      `select * from webhook_data_keys where tenant_id = 'acme'`,
    );
    const writeKey = (text: string) =>
      store.query(
        `update webhook_data_keys set wrapped_key = '${text}' where tenant_id = 'acme' and is_primary = 1`,
      );
    await writeKey(wrappedKey.slice(4));
    const { manager, logs } = await createTestApp(store.options);
    await Promise.all(
      [acme, globex].map((tenant) => manager.enqueue(tenant, createJobEvent({ data: tenant.tenantId }))),
    );
    await waitUntil(() => expect(listSentData().sort()).toEqual(['globex', 'marker-globex']));
    await waitUntil(() => expect(logs.join()).toMatch(/data key \S+ of tenant "acme" cannot be decrypted/));
    const encryptionKeys = [...store.options.encryptionKeys, generateEncryptionKey()].reverse();
    await expect(reencrypt(store.options.store, { encryptionKeys })).rejects.toThrow(
      /rewrote 2 rows and skipped 1.*"acme"/,
    );

    await writeKey(wrappedKey);
    await store.query(`update webhook_deliveries set due_at = 0 where phase = 'waiting'`);
    await waitUntil(() => expect(listSentData().slice(2).sort()).toEqual(['acme', 'marker-acme']));
  });

  test("an altered filter rejects only its tenant's calls", async () => {
    const { store, api } = await createBacklog();
    await api.manager.update(acme, 'billing', { filter: { type: 'job.completed' } });
    await store.query(`update webhook_registrations set event_filter = url where tenant_id = 'acme'`);
    const results = await Promise.allSettled(
      [acme, globex].map((tenant) => api.manager.enqueue(tenant, createJobEvent())),
    );
    expect(results).toMatchObject([
      { reason: { message: expect.stringContaining('eventFilter column of registration "billing"') } },
      { status: 'fulfilled' },
    ]);
  });

  test("a list of all tenants' rows reports an altered error, and omits an altered event", async () => {
    const { store, receiver } = await createBacklog();
    receiver.handler = { status: 302, headers: { location: '/moved' } };
    const { history, delivery } = await createTestApp(store.options);
    await waitUntil(async () => expect(await countRows(store, 'deliveries', `state = 'dead'`)).toBe(2));
    await store.query(
      `update webhook_deliveries set last_error = substr(last_error, 1, 80) where tenant_id = 'acme'`,
    );
    await store.query(`update webhook_events set data = substr(data, 1, 50) where tenant_id = 'acme'`);
    expect((await history.list(ALL_TENANTS)).items).toMatchObject([
      { tenantId: 'globex', lastError: expect.stringContaining('/moved') },
      { tenantId: 'acme', lastError: expect.stringContaining('cannot be decrypted') },
    ]);
    expect((await delivery.deadLetterPage(ALL_TENANTS)).items).toMatchObject([{ tenantId: 'globex' }]);
  });
});
