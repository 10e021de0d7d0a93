import { ForbiddenException } from '@nestjs/common';
import { ALL_TENANTS, WebhookPortal } from '../../src/index.js';
import {
  acme,
  createJobEvent,
  createReceiver,
  createTestApp,
  describeEachStore,
  globex,
  waitUntil,
} from '../support/app.js';
import { startHttpApp } from '../support/http-app.js';
import { range } from '../support/fixtures.js';
import { interceptStoreCalls } from '../support/overrides.js';

describeEachStore('limits that protect other tenants', (createStore) => {
  test('maxRegistrationsPerTenant counts the active registrations of one tenant', async () => {
    const { url } = await createReceiver();
    const { manager } = await createTestApp({ ...createStore().options, maxRegistrationsPerTenant: '1' });
    await manager.register(acme, { id: 'first', url });
    await manager.register(acme, { id: 'first', url });
    await expect(manager.register(acme, { url })).rejects.toThrow('limit of 1 active registrations');
    await manager.register(globex, { url });
    await manager.unregister(acme, 'first');
    await manager.register(acme, { url });
    await expect(createTestApp({ maxRegistrationsPerTenant: 1001 })).rejects.toThrow('from 1 to 1000');
  });

  test('validateRegistration receives each create and update, and its error rejects the change', async () => {
    const { url } = await createReceiver();
    const blocked = new ForbiddenException('This path is blocked.');
    const validated: string[] = [];
    async function validateRegistration(registration) {
      validated.push(`${registration.tenantId} ${registration.id}`);
      if (registration.url.endsWith('/blocked')) throw blocked;
    }
    const { manager } = await createTestApp({ ...createStore().options, validateRegistration });
    await manager.register(acme, { id: 'a', url });
    await expect(manager.create(acme, { id: 'b', url: `${url}/blocked` })).rejects.toBe(blocked);
    await expect(manager.update(acme, 'a', { url: `${url}/blocked` })).rejects.toBe(blocked);
    await manager.rotateSecret(acme, 'a');
    expect(validated).toEqual(['acme a', 'acme b', 'acme a']);
    expect(await manager.registrations(acme)).toMatchObject([{ id: 'a', url }]);
  });

  test("a tenant's test deliveries are limited to 60 a minute", async () => {
    const receiver = await createReceiver();
    const { manager } = await createTestApp(createStore().options);
    for (const tenant of [acme, globex]) await manager.register(tenant, { id: 'a', url: receiver.url });
    for (const _ of range(60)) await manager.sendTest(acme, 'a');
    await expect(manager.sendTest(acme, 'a')).rejects.toMatchObject({ code: 'overloaded' });
    expect((await manager.sendTest(globex, 'a')).succeeded).toBe(true);
    expect(receiver.requests).toHaveLength(61);
  });

  test("another tenant's event is stored while a tenant's long pattern lists are read, and changes apply at once", async () => {
    const store = createStore();
    const { url } = await createReceiver();
    const testApp = await createTestApp(store.options);
    const { manager } = testApp;
    const events = range(1000).map((index) => `type-${index}.*`);
    await manager.register(acme, { id: 'a', url, events });
    await manager.register(globex, { url });
    const patternsRead = Promise.withResolvers<void>();
    interceptStoreCalls(testApp, (operation) => operation === 'readEventPatterns' && patternsRead.promise);
    const dispatchType = (type) => manager.dispatch(acme, createJobEvent({ type }));
    const results = Promise.all(['type-7.created', 'job.completed'].map(dispatchType));
    expect(await manager.dispatch(globex, createJobEvent())).toBe(1);
    patternsRead.resolve();
    expect(await results).toEqual([1, 0]);

    await (
      await createTestApp(store.options)
    ).manager.update(acme, 'a', { events: [...events.slice(10), 'job.*'] });
    expect(await Promise.all(['type-7.created', 'job.completed'].map(dispatchType))).toEqual([0, 1]);
  });

  test('a hanging endpoint gets all of its attempts, and the store records that it timed out', async () => {
    const store = createStore();
    const receiver = await createReceiver({ respond: 'hang' });
    const { manager, delivery } = await createTestApp({ ...store.options, timeoutMs: 300 });
    await manager.register(acme, { url: receiver.url });
    await Promise.all(range(8).map(() => manager.dispatch(acme, createJobEvent(), { until: 'settled' })));
    expect((await delivery.deadLetterPage(acme)).items.map(({ attempts }) => attempts)).toEqual(
      range(8).map(() => 3),
    );
    await waitUntil(async () =>
      expect(await store.query('select responsiveness from webhook_registrations')).toEqual([
        { responsiveness: 'timed_out' },
      ]),
    );
  });

  test('statistics over all tenants are read in pages', async () => {
    const { url } = await createReceiver();
    const { manager, history } = await createTestApp(createStore().options);
    for (const index of range(260)) await manager.register({ tenantId: `tenant-${index}` }, { url });
    const firstPage = await history.statsPage(ALL_TENANTS, { limit: 250 });
    const lastPage = await history.statsPage(ALL_TENANTS, { cursor: firstPage.nextCursor });
    expect([firstPage.items.length, lastPage.items.length, lastPage.nextCursor]).toEqual([250, 10, null]);
    expect(await history.stats(ALL_TENANTS)).toEqual([...firstPage.items, ...lastPage.items]);
  });
});

describe('over HTTP', () => {
  let httpApp;
  beforeAll(async () => void (httpApp = await startHttpApp('express')));
  afterAll(() => httpApp.close());

  test.each([{ baseDelayMs: 999 }, { maxDelayMs: '0' }])('the retry delay %j is a 400', async (delays) => {
    const retryPolicy = { maxAttempts: 3, baseDelayMs: 1000, maxDelayMs: 1000 };
    const { api } = httpApp.createTenant();
    expect(
      (await api.post('/registrations', { id: 'a', url: httpApp.receiver.url, retryPolicy })).status,
    ).toBe(201);
    expect(await api.patch('/registrations/a', { retryPolicy: { ...retryPolicy, ...delays } })).toMatchObject(
      {
        status: 400,
        body: { message: expect.stringContaining('must be at least 1000') },
      },
    );
  });

  test('any number of invalid portal tokens share one query with a valid one', async () => {
    const portal = httpApp.app.get(WebhookPortal);
    const [, token] = (await portal.createLink({ ...acme, role: 'viewer' })).url.split('#token=');
    let queryCount = 0;
    interceptStoreCalls(httpApp, (operation) => operation === 'findPortalLinks' && queryCount++);
    const sessions = await Promise.all(
      [...range(1000).map(String), token].map((candidate) => portal.findSession(candidate)),
    );
    expect(sessions.filter(Boolean)).toMatchObject([acme]);
    expect(queryCount).toBe(1);
  });
});
