import { setTimeout as sleep } from 'node:timers/promises';
import { ALL_TENANTS, type HistoryQuery } from '../../src/index.js';
import { acme, createTestApp, waitUntil, globex, createJobEvent, describeEachStore } from '../support/app.js';
import { enqueueEvents } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { HOUR_MS, RETRY_IN_AN_HOUR } from '../support/fixtures.js';
import { waitUntilNonePending } from '../support/store-queries.js';

describeEachStore('WebhookHistory', (createStore) => {
  test('lists deliveries in every state, newest first, by any filter', async () => {
    const { manager, history, receiver } = await createAppWithEndpoint(createStore(), {
      registration: {
        events: ['job.*'],
        retryPolicy: RETRY_IN_AN_HOUR,
      },
    });
    await manager.register(acme, { id: 'crm', url: receiver.url, events: ['lead.won'] });
    await manager.register(globex, { id: 'billing', url: receiver.url });
    receiver.respondWith(200, 404, 500);
    for (const fields of [{ jobId: 1 }, { jobId: 2, type: 'job.failed' }, { jobId: 3 }])
      await manager.dispatch(acme, createJobEvent(fields));
    await manager.pause(acme, 'crm');
    await manager.enqueue(acme, createJobEvent({ jobId: 4, type: 'lead.won' }));
    await manager.unregister(acme, 'crm');
    await manager.dispatch(globex, createJobEvent({ jobId: 1 }));

    const { items, nextCursor } = await history.list(acme);
    expect(nextCursor).toBeNull();
    expect(items).toMatchObject([
      { jobId: '4', state: 'cancelled', registrationId: 'crm', attemptCount: 0 },
      { jobId: '3', state: 'pending', lastHttpStatus: 500, finishedAt: null },
      { jobId: '2', state: 'dead', reason: 'rejected', eventType: 'job.failed', nextAttemptAt: null },
      { jobId: '1', state: 'succeeded', lastHttpStatus: 200, lastError: null, tenantId: 'acme' },
    ]);
    expect(items[1]!.nextAttemptAt!.getTime()).toBeGreaterThanOrEqual(receiver.requests[2]!.time + HOUR_MS);

    const listJobIds = async (query: HistoryQuery, scope: any = acme) =>
      (await history.list(scope, query)).items.map(({ jobId }) => jobId).join('');
    expect(await listJobIds({ state: 'dead' })).toBe('2');
    expect(await listJobIds({ registrationId: 'billing' })).toBe('321');
    expect(await listJobIds({ jobId: 1 })).toBe('1');
    expect(await listJobIds({ jobId: 1, state: 'dead' })).toBe('');
    expect(await listJobIds({ eventType: 'job.completed' })).toBe('31');
    expect(await listJobIds({ since: items[2]!.createdAt, until: items[1]!.createdAt })).toBe('32');
    expect(await listJobIds({ since: new Date(Date.now() + HOUR_MS) })).toBe('');
    expect(await listJobIds({ jobId: 1 }, ALL_TENANTS)).toBe('11');
    expect(await listJobIds({ registrationId: 'billing' }, ALL_TENANTS)).toBe('1321');
    expect(await listJobIds({ registrationId: 'crm' }, globex)).toBe('');
  });

  test.each([{}, { jobId: 'job-1' }])(
    'pagination returns each delivery of one millisecond once, while more are inserted: %j',
    async (query) => {
      const { manager, history } = await createAppWithEndpoint(createStore(), { worker: false });
      const ids = await enqueueEvents(manager, 70, { jobId: 'job-1' });
      const seenDeliveries = [];
      let cursor: string | null = null;
      do {
        const page = await history.list(acme, { ...query, cursor, limit: 7 });
        expect(page.items).toHaveLength(7);
        seenDeliveries.push(...page.items);
        cursor = page.nextCursor;
        await manager.enqueue(acme, createJobEvent());
      } while (cursor);
      expect(seenDeliveries.map(({ deliveryId }) => deliveryId)).toEqual(ids.reverse());
      expect(new Set(seenDeliveries.map(({ createdAt }) => createdAt.getTime())).size).toBeLessThan(70);
    },
  );

  test("rejects an invalid query, and one tenant's cursor or id reveals nothing to another tenant", async () => {
    const { manager, history } = await createAppWithEndpoint(createStore(), { worker: false });
    for (const query of [{ limit: 251 }, { cursor: 'page-2' }, { state: 'failed' }, { job: 'job-1' }])
      await expect(history.list(acme, query as object)).rejects.toMatchObject({ code: 'invalid_input' });
    const [id] = await enqueueEvents(manager, 3);
    const { nextCursor } = await history.list(acme, { limit: 1 });
    expect((await history.list(globex, { cursor: nextCursor })).items).toEqual([]);
    await expect(history.get(globex, id!)).rejects.toMatchObject({ code: 'not_found' });
    await expect(history.get(acme, 'no-such-id')).rejects.toMatchObject({ code: 'not_found' });
  });

  test('get returns the bytes that were sent and each attempt, including those of a replay', async () => {
    const { manager, delivery, history, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: {
        headers: { Authorization: 'Bearer token-of-billing' },
      },
    });
    receiver.respondWith(
      'reset',
      { status: 500, body: 'x'.repeat(5000) },
      async () => (await sleep(60), { status: 401, body: 'bad token-of-billing' }),
      { status: 200, body: 'ok' },
    );
    const startedAt = Date.now();
    const [id] = await enqueueEvents(manager, 1);
    await waitUntilNonePending(store);
    await delivery.replay(acme, id!);
    await waitUntilNonePending(store);

    const detail = await history.get(acme, id!);
    expect(detail).toMatchObject({ state: 'succeeded', reason: null, attemptCount: 4, lastError: null });
    expect(detail.payload.toJson()).toBe(receiver.requests[0]!.body.toString());
    expect(detail.attempts).toMatchObject([
      { number: 1, httpStatus: null, error: expect.any(String), responseBody: null },
      { number: 2, httpStatus: 500, responseBody: 'x'.repeat(2048) },
      { number: 3, httpStatus: 401, responseBody: 'bad [hidden]' },
      { number: 4, httpStatus: 200, error: null, responseBody: 'ok' },
    ]);
    expect(detail.attempts[2]!.durationMs).toBeGreaterThanOrEqual(55);
    const times = [startedAt, ...detail.attempts.map((attempt) => attempt.startedAt.getTime()), Date.now()];
    expect(times).toEqual(times.toSorted((a, b) => a - b));
  });

  test('stats returns backlog, age, success rate and latency by registration, from all instances', async () => {
    const { manager, history, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: {
        events: ['job.*'],
      },
    });
    const otherApp = await createTestApp(store.options);
    await manager.register(acme, { id: 'idle', url: receiver.url, events: ['lead.won'] });
    await manager.register(globex, { id: 'billing', url: receiver.url });
    receiver.respondWith(404, () => sleep(400));
    for (const instanceManager of [manager, manager, otherApp.manager, otherApp.manager])
      await instanceManager.dispatch(acme, createJobEvent());
    await manager.pause(acme, 'billing');
    const enqueueStartedAt = Date.now();
    await enqueueEvents(manager, 3);
    const enqueueEndedAt = Date.now();

    await waitUntil(async () => expect((await history.stats(acme))[0]!.succeeded).toBe(3));
    const queriedAt = Date.now();
    const [billing, idle] = await history.stats(acme);
    expect(billing).toMatchObject({ backlog: 3, deadLetters: 1, failed: 1, successRate: 0.75 });
    expect(billing!.oldestWaitingMs).toBeGreaterThanOrEqual(queriedAt - enqueueEndedAt - 1);
    expect(billing!.oldestWaitingMs).toBeLessThanOrEqual(Date.now() - enqueueStartedAt + 1);
    expect(billing!.latencyMs!.p99).toBeGreaterThanOrEqual(375);
    expect(billing!.latencyMs!.p50).toBeLessThan(billing!.latencyMs!.p99);
    expect(idle).toMatchObject({ backlog: 0, oldestWaitingMs: null, successRate: null, latencyMs: null });
    expect(await history.stats(globex)).toMatchObject([{ tenantId: 'globex', backlog: 0, succeeded: 0 }]);
    expect(await history.stats(ALL_TENANTS)).toHaveLength(3);
  });
});
