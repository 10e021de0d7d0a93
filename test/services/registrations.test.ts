import { inspect } from 'node:util';
import { WebhookRegistration } from '../../src/index.js';
import {
  acme,
  createTestApp,
  waitUntil,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../support/app.js';
import { createBlockingReceiver } from '../support/deferred-response.js';
import { listDeadLetters, enqueueDelivery, expectDelivery } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { getErrorCode, expectWebhookError } from '../support/errors.js';
import { range, RETRY_IN_AN_HOUR, SETTLED } from '../support/fixtures.js';
import { expectSigned } from '../support/received-requests.js';

const url = 'https://localhost/never-sent';
const listIds = (registrations) => registrations.map(({ id }) => id);

describeEachStore('register', (createStore) => {
  test('stores every field, and returns the stored registration', async () => {
    const { manager } = await createTestApp(createStore().options);
    const fields = {
      id: 'billing',
      tenantId: 'acme',
      url,
      secret: 'a secret',
      events: ['job.*', 'invoice.paid'],
      description: 'Billing\0ü',
      metadata: { z: 1, a: ['\0'] },
      headers: { 'X-Token': 'a token' },
      retryPolicy: { maxAttempts: 2, baseDelayMs: 1, maxDelayMs: 1, jitter: 0.5 },
      timeoutMs: 500,
      rateLimitPerSecond: 0.5,
      ordered: true,
    };
    const stored = await manager.register(acme, new WebhookRegistration(fields));
    for (const loaded of [
      stored,
      await manager.registration(acme, 'billing'),
      ...(await manager.registrations(acme)),
    ]) {
      expect(loaded).toBeInstanceOf(WebhookRegistration);
      expect(loaded).toMatchObject({ ...fields, active: true, createdAt: expect.any(Date) });
      expect(JSON.stringify(loaded) + inspect(loaded, { showHidden: true, depth: null })).not.toMatch(
        /a secret|a token/,
      );
    }
  });

  test('generates an id and a secret of 32 random bytes for a plain object', async () => {
    const { manager } = await createTestApp(createStore().options);
    const [first, second] = [await manager.register(acme, { url }), await manager.register(acme, { url })];
    expect(first).toMatchObject({
      tenantId: 'acme',
      events: [],
      secret: expect.stringMatching(/^whsec_[\w+/]{43}=$/),
    });
    expect(second.id).not.toBe(first.id);
    expect(second.secret).not.toBe(first.secret);
  });

  test('with an existing id updates and reactivates, and preserves the pause and an omitted secret', async () => {
    const { manager } = await createTestApp(createStore().options);
    const { secret } = await manager.register(acme, { id: 'billing', url, description: 'old' });
    await manager.pause(acme, 'billing');
    await manager.unregister(acme, 'billing');
    await manager.register(acme, { id: 'billing', url: `${url}/new` });
    expect(await manager.registrations(acme)).toMatchObject([
      { url: `${url}/new`, description: undefined, active: true, paused: true, secret },
    ]);
  });

  test('at each startup never reverts a rotation, but a different secret replaces the current one', async () => {
    const { manager } = await createTestApp(createStore().options);
    const register = async (secret) => (await manager.register(acme, { id: 'billing', url, secret })).secret;
    await register('from the config');
    const rotated = await manager.rotateSecret(acme, 'billing');
    expect(await register('from the config')).toBe(rotated.secret);
    expect(await register('changed')).toBe('changed');
  });

  test('with an inactive registration deactivates it and cancels its pending deliveries', async () => {
    const { sender, manager, receiver, registration } = await createAppWithEndpoint(createStore(), {
      retryPolicy: RETRY_IN_AN_HOUR,
    });
    receiver.handler = 500;
    const id = await enqueueDelivery(sender);
    await expectDelivery(sender, id, { attemptCount: 1 });
    expect((await manager.register(acme, registration.deactivate())).active).toBe(false);
    expect((await sender.history.get(acme, id)).state).toBe('cancelled');
    expect(await manager.enqueue(acme, createJobEvent())).toEqual({
      eventId: expect.any(String),
      deliveryIds: [],
    });
  });

  test('from replicas that start concurrently creates one registration, and returns the same secret to all', async () => {
    const { options } = createStore();
    const replicas = [await createTestApp(options), await createTestApp(options)];
    const stored = await Promise.all(
      range(12).map((index) => replicas[index % 2].manager.register(acme, { id: 'billing', url })),
    );
    const [storedRegistration, ...others] = await replicas[0].manager.registrations(acme);
    expect(others).toEqual([]);
    expect(new Set(stored.map(({ secret }) => secret))).toEqual(new Set([storedRegistration.secret]));
  });

  test('trims the URL, and sends its user and password as Basic authorization', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore());
    const rawUrl = ` ${receiver.url.replace('https://', 'HTTPS://u:p%40w@')}/../x?a=b c\n`;
    expect((await manager.register(acme, { id: 'billing', url: rawUrl })).url).toBe(
      `https://127.0.0.1:${receiver.port}/x?a=b%20c`,
    );
    await manager.dispatch(acme, createJobEvent());
    expect(receiver.requests).toMatchObject([
      { path: '/x?a=b%20c', headers: { authorization: `Basic ${btoa('u:p@w')}` } },
    ]);
  });

  test('lists are ordered oldest first and span pages, and only registrations() includes inactive ones', async () => {
    const { manager } = await createTestApp(createStore().options);
    const ids = range(260).map((index) => `hook-${999 - index}`);
    for (const id of ids) await manager.register(acme, { id, url });
    await manager.unregister(acme, ids[0]);
    expect(listIds(await manager.registrations(acme))).toEqual(ids);
    expect(listIds(await manager.activeRegistrations(acme))).toEqual(ids.slice(1));
    expect(await manager.registration(acme, ids[0])).toMatchObject({ active: false });
    expect(await manager.registration(acme, 'unknown')).toBeUndefined();
  });
});

test('an invalid registration or update is rejected with the cause, and changes nothing', async () => {
  const { manager } = await createTestApp({ egress: {} });
  const validInput = { id: 'billing', url: 'https://customer.example.com/hooks' };
  const original = await manager.register(acme, validInput);
  const cases = [
    [{ url: 'customer.example.com' }, 'invalid_input', 'url'],
    [{ url: '' }, 'invalid_input', 'url'],
    [{ url: 'http://customer.example.com' }, 'egress_refused', 'https'],
    [{ url: 'ftp://customer.example.com' }, 'egress_refused', 'https'],
    ...['127.0.0.1', '2130706433', '[::1]', '[::ffff:127.0.0.1]'].map((host) => [
      { url: `https://${host}/` },
      'egress_refused',
      'egress.allow',
    ]),
    ...['whsec_', 'whsec_%%%%', 'whsec_QQ==', '', null].map((secret) => [
      { secret },
      'invalid_input',
      'secret',
    ]),
    [{ events: 'job.completed' }, 'invalid_input', 'events'],
    [{ event: [] }, 'invalid_input', '"event" is not known'],
    [{ timeoutMs: 15_001 }, 'invalid_input', '15000'],
    [{ headers: { 'X-Token': 'a\r\nb' } }, 'invalid_input', 'X-Token'],
  ];
  for (const [fields, code, expectedText] of cases) {
    const error = { code, message: expect.stringContaining(expectedText) };
    expect(await expectWebhookError(manager.register(acme, { ...validInput, ...fields }))).toMatchObject(
      error,
    );
    expect(await expectWebhookError(manager.update(acme, 'billing', fields))).toMatchObject(error);
  }
  for (const input of [undefined, null, validInput.url, [validInput], {}])
    expect(await getErrorCode(manager.register(acme, input))).toBe('invalid_input');
  expect(JSON.stringify(await manager.registrations(acme))).toBe(JSON.stringify([original]));
});

describeEachStore('unregister', (createStore) => {
  test('keeps the record and history, cancels pending deliveries, resolves waiting calls and returns true once', async () => {
    const { sender, manager, history, receiver } = await createAppWithEndpoint(createStore(), {
      retryPolicy: RETRY_IN_AN_HOUR,
    });
    receiver.respondWith(200, 404, 500);
    await manager.dispatch(acme, createJobEvent());
    await manager.dispatch(acme, createJobEvent());
    const dispatchPromise = manager.dispatch(acme, createJobEvent(), SETTLED);
    await expectDelivery(sender, (await receiver.waitForRequests(3))[2].json.delivery_id, {
      attemptCount: 1,
    });
    const results = await Promise.all(range(3).map(() => manager.unregister(acme, 'billing')));
    expect(results.filter(Boolean)).toEqual([true]);
    expect(await dispatchPromise).toBe(0);
    expect(await manager.unregister(acme, 'unknown')).toBe(false);
    expect((await history.list(acme)).items.map(({ state }) => state)).toEqual([
      'cancelled',
      'dead',
      'succeeded',
    ]);
    expect(await manager.dispatch(acme, createJobEvent())).toBe(0);
    expect(receiver.requests).toHaveLength(3);
  });

  test.each([
    [200, 'succeeded'],
    [500, 'cancelled'],
    [404, 'cancelled'],
  ])(
    'records an in-flight attempt that returns %i as %s, and registering again restores no delivery',
    async (status, state) => {
      const receiver = await createBlockingReceiver();
      const sender = await createTestApp({ ...createStore().options, concurrency: { perRegistration: 1 } });
      const registration = await sender.manager.register(acme, { url: receiver.url });
      const [inFlight, queued] = [await enqueueDelivery(sender), await enqueueDelivery(sender)];
      await receiver.waitForRequests(1);
      await sender.manager.unregister(acme, registration.id);
      await sender.manager.register(acme, registration);
      receiver.respondWith(200);
      receiver.release(status);
      await expectDelivery(sender, inFlight, { state, attemptCount: 1 });
      await expectDelivery(sender, queued, { state: 'cancelled', attemptCount: 0 });
      expect(await sender.manager.dispatch(acme, createJobEvent())).toBe(1);
      expect(receiver.requests).toHaveLength(2);
      expect(await listDeadLetters(sender)).toEqual([]);
    },
  );

  test('during a burst leaves no delivery pending and no caller waiting', async () => {
    const store = createStore();
    const retryPolicy = { maxAttempts: 1000, baseDelayMs: 1, maxDelayMs: 5 };
    const { sender, manager, receiver } = await createAppWithEndpoint(store, { retryPolicy });
    receiver.handler = 500;
    const dispatchBurst = () => range(600).map(() => manager.dispatch(acme, createJobEvent(), SETTLED));
    const firstBurst = dispatchBurst();
    await receiver.waitForRequests(50);
    await Promise.all([...firstBurst, ...dispatchBurst(), manager.unregister(acme, 'billing')]);
    await waitUntil(async () =>
      expect(await store.query('select distinct state from webhook_deliveries')).toEqual([
        { state: 'cancelled' },
      ]),
    );
    expect(sender.logs).toEqual([]);
  });
});

describeEachStore('update', (createStore) => {
  test('sends a pending retry to the new URL, with the new secret and headers', async () => {
    const [oldReceiver, newReceiver] = [await createBlockingReceiver(), await createReceiver()];
    const { manager } = await createTestApp(createStore().options);
    await manager.register(acme, { id: 'billing', url: oldReceiver.url, headers: { 'X-Old': '1' } });
    const dispatched = manager.dispatch(acme, createJobEvent(), SETTLED);
    await oldReceiver.waitForRequests(1);
    const changes = { url: newReceiver.url, secret: 'the new secret', headers: { 'X-New': '2' } };
    const { standardSecret } = await manager.update(acme, 'billing', changes);
    oldReceiver.release(500);
    expect(await dispatched).toBe(1);
    expect(newReceiver.requests).toMatchObject([
      { body: oldReceiver.requests[0].body, headers: { 'x-new': '2' } },
    ]);
    expect(newReceiver.requests[0].headers).not.toHaveProperty('x-old');
    expectSigned(newReceiver.requests[0], changes.secret, standardSecret);
  });

  test('applies all concurrent changes, clears a field with null, and rejects an unknown id', async () => {
    const { manager } = await createTestApp(createStore().options);
    const { secret } = await manager.register(acme, { id: 'billing', url, description: 'old' });
    const changes = [
      { events: ['a'] },
      { timeoutMs: 5 },
      { ordered: true },
      { description: null },
      { metadata: { a: 1 } },
    ];
    await Promise.all(changes.map((change) => manager.update(acme, 'billing', change)));
    expect(await manager.registration(acme, 'billing')).toMatchObject({
      ...Object.assign({}, ...changes),
      description: undefined,
      url,
      secret,
    });
    expect(await getErrorCode(manager.update(acme, 'unknown', { url }))).toBe('not_found');
  });
});
