import { WebhookDelivery, WebhookManager } from '../../src/index.js';
import { createJobEvent, describeEachStore, waitUntil } from '../support/app.js';
import { startHttpApp } from '../support/http-app.js';
import { interceptStoreCalls } from '../support/overrides.js';

describeEachStore('an audit entry', (createStore) => {
  async function startApp() {
    const store = createStore();
    const httpApp = await startHttpApp('express', {
      webhooks: store.options,
      application: { logger: false },
    });
    return {
      store,
      httpApp,
      manager: httpApp.app.get(WebhookManager),
      [Symbol.asyncDispose]: () => httpApp.close(),
    };
  }

  test('commits atomically with its change: if the insert fails, no change is made and no test request is sent', async () => {
    await using context = await startApp();
    const { store, httpApp, manager } = context;
    const { api, tenantId, createDeadLetter } = httpApp.createTenant();
    const deliveryId = await createDeadLetter();
    await api.post('/registrations', { id: 'a', url: httpApp.receiver.url });
    const readState = async () => [
      await manager.registrations({ tenantId }),
      await store.query('select state, replayed from webhook_deliveries'),
      await store.query('select token_digest from webhook_portal_links'),
      await store.query('select secrets, pause_reason from webhook_registrations order by key'),
      httpApp.receiver.requests.length,
    ];
    const stateBefore = await readState();

    await store.query('alter table webhook_audit_log rename to unavailable_audit_log');
    const responses = [
      await api.post('/registrations', { id: 'b', url: httpApp.receiver.url }),
      await api.patch('/registrations/a', { description: 'changed' }),
      await api.post('/registrations/a/pause'),
      await api.post('/registrations/a/rotate-secret'),
      await api.post('/registrations/a/test'),
      await api.delete('/registrations/a'),
      await api.post(`/dead-letters/${deliveryId}/mark-replayed`),
      await api.post(`/dead-letters/${deliveryId}/replay`),
      await api.post('/dead-letters/replay'),
      await api.delete('/dead-letters'),
      await api.post('/portal-links'),
    ];
    expect(responses.map(({ status }) => status)).toEqual(responses.map(() => 503));
    expect(await readState()).toEqual(stateBefore);
  });

  test('of a bulk clear that fails midway counts the dead letters that were deleted', async () => {
    await using context = await startApp();
    const { httpApp, manager } = context;
    const { api, tenantId } = httpApp.createTenant();
    const tenant = { tenantId };
    await manager.register(tenant, { url: `${httpApp.receiver.url}/gone` });
    await Promise.all(Array.from({ length: 520 }, () => manager.enqueue(tenant, createJobEvent())));
    const countDeadLetters = async () =>
      (await httpApp.app.get(WebhookDelivery).deadLetterSummary(tenant))[0]?.count;
    await waitUntil(async () => expect(await countDeadLetters()).toBe(520));

    let batchCount = 0;
    interceptStoreCalls(httpApp, (operation) => {
      if (['runAudited', 'clearDeadLetters'].includes(operation) && ++batchCount === 2)
        throw new Error('disk I/O error');
    });
    expect((await api.delete('/dead-letters')).status).toBe(503);
    expect(await countDeadLetters()).toBe(20);
    expect((await api.get('/audit')).body.items).toMatchObject([
      { action: 'dead-letters.cleared', count: 500 },
    ]);
  });
});
