import { ALL_TENANTS, WebhookPayload, WebhookRegistration } from '../../src/index.js';
import {
  acme,
  createTestApp,
  globex,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../support/app.js';
import { listDeadLetters } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { getErrorCode } from '../support/errors.js';
import { range } from '../support/fixtures.js';
import { listSortedDeliveryIds, expectSigned } from '../support/received-requests.js';

/** Returns a call of each method that takes one tenant, by method name. */
function createTenantCalls({ manager, delivery, history }, tenant, deliveryId) {
  return {
    ...Object.fromEntries(
      ['unregister', 'registration', 'pause', 'resume', 'rotateSecret', 'finishRotation', 'sendTest'].map(
        (name) => [name, () => manager[name](tenant, 'billing')],
      ),
    ),
    update: () => manager.update(tenant, 'billing', { description: 'changed' }),
    registrations: () => manager.registrations(tenant),
    activeRegistrations: () => manager.activeRegistrations(tenant),
    dispatch: () => manager.dispatch(tenant, createJobEvent()),
    enqueue: () => manager.enqueue(tenant, createJobEvent({ id: 'event-1' })),
    eraseJob: () => manager.eraseJob(tenant, 'job-1'),
    eraseTenant: () => manager.eraseTenant(tenant),
    deadLetter: () => delivery.deadLetter(tenant, deliveryId),
    replay: () => delivery.replay(tenant, deliveryId),
    markReplayed: () => delivery.markReplayed(tenant, deliveryId),
    get: () => history.get(tenant, deliveryId),
  };
}

/** Returns a call of each method that takes a tenant scope, by method name. */
function createScopeCalls({ manager, delivery, history }, scope) {
  return {
    registrationPage: () => manager.registrationPage(scope),
    deadLetters: () => Array.fromAsync(delivery.deadLetters(scope)),
    deadLetterSummary: () => delivery.deadLetterSummary(scope),
    replayAll: () => delivery.replayAll(scope),
    clearDeadLetters: () => delivery.clearDeadLetters(scope),
    list: () => history.list(scope),
    stats: () => history.stats(scope),
  };
}

async function collectResults(calls) {
  const results = {};
  for (const [name, call] of Object.entries(calls))
    results[name] = await call().catch(({ code, message }) => ({ code, message }));
  return results;
}

describeEachStore('tenants', (createStore) => {
  /** Creates one registration and one dead letter for acme. `expectUnchanged` asserts that neither has changed. */
  async function createAppWithAcmeData() {
    const { sender, manager, history, receiver } = await createAppWithEndpoint(createStore());
    receiver.respondWith(404);
    await manager.dispatch(acme, createJobEvent());
    const readSnapshot = async () =>
      JSON.stringify([
        await manager.registrations(acme),
        await listDeadLetters(sender),
        await history.list(acme),
      ]);
    const snapshot = await readSnapshot();
    const expectUnchanged = async () => {
      expect(await readSnapshot()).toBe(snapshot);
      expect(receiver.requests).toHaveLength(1);
    };
    return { sender, receiver, deliveryId: listSortedDeliveryIds(receiver)[0], expectUnchanged };
  }

  test("another tenant's ids behave exactly as unknown ids, however similar the tenant ids are", async () => {
    const { sender, deliveryId, expectUnchanged } = await createAppWithAcmeData();
    const emptyApp = await createTestApp(createStore().options);
    const callEveryMethod = (testApp, tenant) =>
      collectResults({
        ...createTenantCalls(testApp, tenant, deliveryId),
        ...createScopeCalls(testApp, tenant),
      });
    const emptyStoreResults = await callEveryMethod(emptyApp, globex);
    expect(emptyStoreResults).toMatchObject({
      replay: { code: 'not_found' },
      update: { code: 'not_found' },
      unregister: false,
    });
    for (const tenantId of [
      'globex',
      'ACME',
      'acme ',
      'acm_',
      '%',
      '*',
      "acme' --",
      'acme","x',
      'NULL',
      'ALL_TENANTS',
    ])
      expect(await callEveryMethod(sender, { tenantId })).toEqual(emptyStoreResults);
    await expectUnchanged();
  });

  test('a missing, empty or non-string tenant id is an error for every method, never "all"', async () => {
    const { sender, deliveryId, expectUnchanged } = await createAppWithAcmeData();
    const expectRejected = async (calls) =>
      expect(await collectResults(calls)).toEqual(
        Object.fromEntries(
          Object.keys(calls).map((name) => [
            name,
            { code: 'invalid_input', message: expect.stringContaining('tenantId') },
          ]),
        ),
      );
    const ids = ['', null, 7, ['acme'], { toString: () => 'acme' }, ALL_TENANTS];
    for (const tenant of [
      undefined,
      null,
      {},
      'acme',
      Symbol('ALL_TENANTS'),
      ...ids.map((tenantId) => ({ tenantId })),
    ]) {
      await expectRejected({
        ...createTenantCalls(sender, tenant, deliveryId),
        ...createScopeCalls(sender, tenant),
      });
      await expectRejected({
        register: () => sender.manager.register(tenant, { url: 'https://localhost/' }),
      });
    }
    await expectRejected(createTenantCalls(sender, ALL_TENANTS, deliveryId));
    await expectUnchanged();
  });

  test("a registration, event or payload of another tenant is rejected, and deliver cannot use another tenant's id", async () => {
    const { sender, receiver, expectUnchanged } = await createAppWithAcmeData();
    const { manager, delivery } = sender;
    const globexRegistration = new WebhookRegistration({
      id: 'billing',
      ...globex,
      url: receiver.url,
      secret: 's',
    });
    const createPayload = (tenant) => WebhookPayload.fromJobEvent(createJobEvent(tenant));
    expect(await getErrorCode(manager.register(acme, globexRegistration))).toBe('tenant_mismatch');
    expect(await getErrorCode(manager.register(acme, { url: receiver.url, tenantId: 'ACME' }))).toBe(
      'tenant_mismatch',
    );
    expect(await getErrorCode(manager.dispatch(globex, createJobEvent(acme)))).toBe('tenant_mismatch');
    expect(await getErrorCode(delivery.deliver(globexRegistration, createPayload(acme)))).toBe(
      'tenant_mismatch',
    );
    expect(await getErrorCode(delivery.deliver(globexRegistration, createPayload(globex)))).toBe('not_found');
    expect(await getErrorCode(manager.update(acme, 'billing', globex))).toBe('invalid_input');
    expect(await manager.registrations(globex)).toEqual([]);
    await expectUnchanged();
  });

  test('events of many tenants that share batches and ids each reach their own endpoint, signed with its secret', async () => {
    const receiver = await createReceiver({ tls: false, respond: 404 });
    const sender = await createTestApp(createStore().options);
    const tenants = [
      'acme',
      'Acme',
      'acme ',
      'é',
      'e\u0301',
      '__proto__',
      '1',
      '01',
      ...range(140).map((index) => `t${index}`),
    ];
    const secrets = await Promise.all(
      tenants.map(
        async (tenantId, index) =>
          (await sender.manager.register({ tenantId }, { id: 'same', url: `${receiver.url}/${index}` }))
            .secret,
      ),
    );
    await Promise.all(
      range(2).flatMap(() =>
        tenants.map((tenantId, data) => sender.manager.dispatch({ tenantId }, createJobEvent({ data }))),
      ),
    );
    expect(receiver.requests).toHaveLength(2 * tenants.length);
    for (const request of receiver.requests) {
      const index = request.json.data;
      expect([request.path, request.json.tenant_id]).toEqual([`/hooks/${index}`, tenants[index]]);
      expectSigned(request, secrets[index]);
    }
    expect(await listDeadLetters(sender)).toMatchObject([acme, acme]);
    expect(await listDeadLetters(sender, ALL_TENANTS)).toHaveLength(2 * tenants.length);
  });
});
