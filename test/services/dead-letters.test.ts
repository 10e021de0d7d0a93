import { randomUUID } from 'node:crypto';
import { ALL_TENANTS, DeadLetterEntry, WebhookPayload, WebhookRegistration } from '../../src/index.js';
import { acme, globex, createJobEvent, createReceiver, describeEachStore } from '../support/app.js';
import { listDeadLetters, enqueueDelivery, expectDelivery } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { getErrorCode } from '../support/errors.js';
import { NO_RETRY, range, RETRY_IN_AN_HOUR, SETTLED } from '../support/fixtures.js';
import { expectSigned } from '../support/received-requests.js';

const createPayload = (fields = {}) => WebhookPayload.fromJobEvent(createJobEvent({ ...acme, ...fields }));
const listJobIds = (entries) => entries.map(({ payload }) => payload.jobId);

describeEachStore('deliver', (createStore) => {
  test('sends to one registration, using its stored fields and not those of the argument', async () => {
    const { manager, delivery, receiver, registration } = await createAppWithEndpoint(createStore());
    await manager.register(acme, { id: 'other', url: `${receiver.url}/other` });
    const registrationArgument = new WebhookRegistration({
      id: 'billing',
      ...acme,
      url: `${receiver.url}/passed`,
      secret: 'passed',
    });
    const payload = createPayload();
    expect(await delivery.deliver(registrationArgument, payload)).toBe(true);
    expect(receiver.requests).toMatchObject([{ path: '/hooks', json: { delivery_id: payload.deliveryId } }]);
    expectSigned(receiver.requests[0], registration.secret);
  });

  test('returns the result of the first attempt, or of the last with until: settled', async () => {
    const { sender, delivery, receiver, registration } = await createAppWithEndpoint(createStore());
    receiver.respondWith(500, 200, 500, 500, 500, 500);
    expect(await delivery.deliver(registration, createPayload(), SETTLED)).toBe(true);
    expect(await delivery.deliver(registration, createPayload(), SETTLED)).toBe(false);
    expect(await listDeadLetters(sender)).toHaveLength(1);
    const retriedPayload = createPayload();
    expect(await delivery.deliver(registration, retriedPayload)).toBe(false);
    await expectDelivery(sender, retriedPayload.deliveryId, { state: 'succeeded' });
  });

  test('sends a delivery id once under concurrent calls, and releases the slots of the rejected calls', async () => {
    const { manager, delivery, receiver, registration } = await createAppWithEndpoint(createStore(), {
      concurrency: { total: 4 },
    });
    const other = await manager.register(acme, { url: receiver.url });
    const payload = createPayload();
    const results = await Promise.all(
      [registration, registration, other, other].map((target) =>
        delivery.deliver(target, payload).then(String, ({ code }) => code),
      ),
    );
    expect(results).toEqual(expect.arrayContaining(['true']));
    expect(results.filter((result) => result === 'conflict')).toHaveLength(3);
    for (const _ of range(5))
      expect(await getErrorCode(delivery.deliver(registration, payload))).toBe('conflict');
    expect(await delivery.deliver(registration, createPayload())).toBe(true);
    expect(receiver.requests).toHaveLength(2);
  });

  test('rejects an unknown or inactive registration and an invalid payload, and sends nothing', async () => {
    const { manager, delivery, receiver, registration } = await createAppWithEndpoint(createStore(), {
      maxPayloadBytes: 100,
    });
    const unknown = new WebhookRegistration({ id: 'unknown', ...acme, url: receiver.url, secret: 's' });
    expect(await getErrorCode(delivery.deliver(unknown, createPayload()))).toBe('not_found');
    expect(await getErrorCode(delivery.deliver(registration, createPayload(globex)))).toBe('tenant_mismatch');
    expect(await getErrorCode(delivery.deliver(registration, createPayload({ data: 'x'.repeat(99) })))).toBe(
      'payload_too_large',
    );
    expect(await getErrorCode(delivery.deliver(registration, createJobEvent(acme)))).toBe('invalid_input');
    expect(await getErrorCode(delivery.deliver(undefined, createPayload()))).toBe('invalid_input');
    await manager.unregister(acme, 'billing');
    expect(await getErrorCode(delivery.deliver(registration, createPayload()))).toBe('conflict');
    expect(receiver.connections).toBe(0);
  });
});

describeEachStore('dead letters', (createStore) => {
  /** Dispatches one event per status to a receiver that responds with the event's job id as the HTTP status. */
  async function createAppWithDeliveries(statuses: number[], options = {}) {
    const endpoint = await createAppWithEndpoint(createStore(), { retryPolicy: NO_RETRY, ...options });
    endpoint.receiver.handler = ({ json }) => Number(json.job_id);
    for (const jobId of statuses)
      await endpoint.manager.dispatch(acme, createJobEvent({ jobId, type: `type.${jobId}` }));
    return { ...endpoint, ids: endpoint.receiver.requests.map(({ json }) => json.delivery_id) };
  }

  test('an entry has the payload and the reason for dead-lettering', async () => {
    const startedAt = Date.now();
    const { sender, receiver, ids } = await createAppWithDeliveries([404]);
    const [entry] = await listDeadLetters(sender);
    expect(entry).toBeInstanceOf(DeadLetterEntry);
    expect(entry).toMatchObject({
      deliveryId: ids[0],
      tenantId: 'acme',
      registrationId: 'billing',
      attempts: 1,
      lastError: expect.stringContaining('404'),
      lastHttpStatus: 404,
      reason: 'rejected',
      replayed: false,
    });
    expect(entry.payload.toJson()).toBe(receiver.requests[0].body.toString());
    expect(entry.failedAt.getTime()).toBeGreaterThanOrEqual(startedAt);
    expect(entry.failedAt.getTime()).toBeLessThanOrEqual(Date.now() + 1);
  });

  test('are listed newest first, and support each filter', async () => {
    const { sender } = await createAppWithDeliveries([404, 200, 500, 401]);
    const [, { failedAt }] = await listDeadLetters(sender);
    const cases = [
      [{}, ['401', '500', '404']],
      [{ registrationId: 'billing', reason: 'rejected' }, ['401', '404']],
      [{ registrationId: 'other' }, []],
      [{ eventType: 'type.500' }, ['500']],
      [{ jobId: 404 }, ['404']],
      [{ httpStatus: 401 }, ['401']],
      [{ httpStatus: null }, []],
      [{ since: failedAt }, ['401', '500']],
      [{ until: failedAt.toISOString() }, ['500', '404']],
      [{ replayed: true }, []],
    ];
    for (const [filter, expectedJobIds] of cases)
      expect([filter, listJobIds(await listDeadLetters(sender, acme, filter))]).toEqual([
        filter,
        expectedJobIds,
      ]);
  });

  test('are each iterated once across pages, even if the loop replays them and they fail again', async () => {
    const { manager, delivery } = await createAppWithDeliveries([]);
    await Promise.all(range(600).map(() => manager.dispatch(acme, createJobEvent({ jobId: 404 }), SETTLED)));
    const seenDeliveryIds = [];
    for await (const { deliveryId } of delivery.deadLetters(acme)) {
      if (seenDeliveryIds.push(deliveryId) % 5 === 0) await delivery.replay(acme, deliveryId);
    }
    expect([seenDeliveryIds.length, new Set(seenDeliveryIds).size]).toEqual([600, 600]);
  });

  test('a replay uses the current registration, and marks the entry as replayed', async () => {
    const { sender, manager, delivery, receiver, ids } = await createAppWithDeliveries([404]);
    const newReceiver = await createReceiver();
    await manager.update(acme, 'billing', { url: newReceiver.url });
    await delivery.replay(acme, ids[0]);
    expect(await listDeadLetters(sender)).toEqual([]);
    await expectDelivery(sender, ids[0], { state: 'succeeded' });
    expect(newReceiver.requests).toMatchObject([{ body: receiver.requests[0].body }]);
    expect(await listDeadLetters(sender, acme, { replayed: true })).toMatchObject([
      { replayed: true, lastHttpStatus: 404 },
    ]);
  });

  test('a replay resets the attempt limit, and becomes an unreplayed dead letter if it fails again', async () => {
    const { sender, manager, delivery, receiver } = await createAppWithEndpoint(createStore());
    receiver.handler = 500;
    await manager.dispatch(acme, createJobEvent(), SETTLED);
    const [{ deliveryId }] = await listDeadLetters(sender);
    receiver.handler = 503;
    await delivery.replay(acme, deliveryId);
    await expectDelivery(sender, deliveryId, { state: 'dead', attemptCount: 6 });
    expect(await listDeadLetters(sender)).toMatchObject([
      { deliveryId, attempts: 3, lastHttpStatus: 503, replayed: false },
    ]);
  });

  test('a replay resends a succeeded delivery without creating a dead letter', async () => {
    const { sender, delivery, ids } = await createAppWithDeliveries([200]);
    await delivery.replay(acme, ids[0]);
    await expectDelivery(sender, ids[0], { state: 'succeeded', attemptCount: 2 });
    expect(await listDeadLetters(sender, acme, { replayed: true })).toEqual([]);
    expect(await getErrorCode(delivery.markReplayed(acme, ids[0]))).toBe('not_found');
  });

  test('a replay of a pending delivery or to an inactive registration is a conflict', async () => {
    const { sender, manager, delivery, receiver, ids } = await createAppWithDeliveries([404, 404], {
      retryPolicy: RETRY_IN_AN_HOUR,
    });
    receiver.handler = 500;
    expect(await getErrorCode(delivery.replay(acme, await enqueueDelivery(sender)))).toBe('conflict');
    const replayResults = await Promise.allSettled(range(5).map(() => delivery.replay(acme, ids[0])));
    expect(replayResults.filter(({ reason }) => reason?.code === 'conflict')).toHaveLength(4);
    await manager.unregister(acme, 'billing');
    expect(await getErrorCode(delivery.replay(acme, ids[1]))).toBe('conflict');
    expect(await listDeadLetters(sender)).toMatchObject([{ deliveryId: ids[1] }]);
  });

  test('an unknown id is not_found, whatever its format', async () => {
    const { delivery } = await createAppWithDeliveries([]);
    for (const id of [randomUUID(), 'nonsense', "' or 1=1", 'a\0b', 'x'.repeat(100_000)]) {
      expect(await getErrorCode(delivery.replay(acme, id))).toBe('not_found');
      expect(await getErrorCode(delivery.markReplayed(acme, id))).toBe('not_found');
    }
    expect(await getErrorCode(delivery.replay(acme, undefined))).toBe('invalid_input');
  });

  test('markReplayed, by id or on the entry, is stored and sends nothing', async () => {
    const { sender, delivery, receiver, ids, close } = await createAppWithDeliveries([404, 401, 400]);
    const [entry] = await listDeadLetters(sender);
    expect(await entry.markReplayed()).toMatchObject({ deliveryId: entry.deliveryId, replayed: true });
    expect(entry.replayed).toBe(false);
    for (const _ of range(2)) await delivery.markReplayed(acme, ids[0]);
    expect(listJobIds(await listDeadLetters(sender))).toEqual(['401']);
    expect(listJobIds(await listDeadLetters(sender, acme, { replayed: true }))).toEqual(['400', '404']);
    await close();
    expect(receiver.requests).toHaveLength(3);
  });

  test('clearDeadLetters deletes the matching deliveries that are still dead, and returns their count', async () => {
    const { sender, manager, delivery, history, ids } = await createAppWithDeliveries([
      404, 404, 500, 401, 400, 200,
    ]);
    await manager.pause(acme, 'billing');
    await delivery.replay(acme, ids[3]);
    await delivery.markReplayed(acme, ids[4]);
    expect(await delivery.clearDeadLetters(acme, { httpStatus: 404 })).toBe(2);
    expect(await getErrorCode(delivery.replay(acme, ids[0]))).toBe('not_found');
    expect(await delivery.clearDeadLetters(acme, { replayed: true })).toBe(1);
    expect(listJobIds(await listDeadLetters(sender))).toEqual(['500']);
    expect(await delivery.clearDeadLetters(ALL_TENANTS)).toBe(1);
    expect(await delivery.clearDeadLetters(acme)).toBe(0);
    expect((await history.list(acme)).items.map(({ state }) => state)).toEqual(['succeeded', 'pending']);
  });

  test('a misspelled or empty filter is rejected, and clears nothing', async () => {
    const { sender, delivery } = await createAppWithDeliveries([404]);
    for (const filter of [
      { registrationID: 'other' },
      globex,
      { jobId: '' },
      { jobId: null },
      { since: 'soon' },
      'other',
      null,
    ]) {
      expect(await getErrorCode(delivery.clearDeadLetters(acme, filter))).toBe('invalid_input');
      expect(await getErrorCode(listDeadLetters(sender, acme, filter))).toBe('invalid_input');
    }
    expect(await listDeadLetters(sender)).toHaveLength(1);
  });
});
