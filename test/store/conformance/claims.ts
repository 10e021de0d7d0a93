import { HOUR_MS } from '../../support/fixtures.js';
import {
  createEventBatch,
  DEAD_RESULT,
  listIds,
  RETRY_RESULT,
  createAttemptResult,
} from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

export function defineClaimTests({ operations, driver, runSql }: ConformanceContext) {
  test('a poll of an idle store returns no queue and no due time', async () => {
    await driver.register();
    expect(await operations.pollQueues(0)).toEqual({
      queues: [],
      nextAfterKey: 0,
      nextWaitingAfterKey: 0,
      nextScheduledAfterKey: 0,
      nextDueInMs: Infinity,
      expiredLeaseIds: [],
    });
  });

  test('a delivery moves from ready to claimed to succeeded, and its attempt is stored', async () => {
    const queue = await driver.register({ id: 'billing' });
    const [id] = await driver.enqueue(queue, 1, { data: '{"a":1}' });
    expect((await operations.pollQueues(0)).queues).toEqual([
      { key: queue.key, tenantId: 'acme', responsiveness: null },
    ]);

    const { queues, events } = await driver.claimQueues([queue]);
    expect(queues).toMatchObject([{ endpoint: { url: queue.url }, isProbe: false, nextClaimInMs: null }]);
    expect(queues[0]!.deliveries).toMatchObject([
      { id, claimToken: 1, attempts: 0, size: 7, sequenceNumber: null },
    ]);
    expect(events.map(({ data }) => Buffer.from(data).toString())).toEqual(['{"a":1}']);
    expect(await driver.listReadyQueueKeys()).toEqual([]);

    expect(await driver.completeAttempts(queues[0]!.deliveries, { startedAt: 2e12 })).toEqual({
      states: ['succeeded'],
      breakerChanges: [],
    });
    expect(await driver.getDelivery(id)).toMatchObject({
      registrationId: 'billing',
      state: 'succeeded',
      phase: null,
      dueAt: null,
      totalAttemptCount: 1,
      lastStatus: 200,
      closedAt: expect.any(Number),
      failedAt: null,
    });
    expect(await operations.listAttempts(id!, 1)).toMatchObject([
      { number: 1, startedAt: 2e12, durationMs: 12, status: 200, error: null, response: 'ok' },
    ]);
    expect((await operations.pollQueues(0)).nextDueInMs).toBe(Infinity);
  });

  test('a delivery inserted as claimed is not polled, and completes with claim token 0', async () => {
    const queue = await driver.register();
    const [id] = await driver.enqueue(queue, 1, { phase: 'claimed' });
    const { queues, nextDueInMs } = await operations.pollQueues(0);
    expect(queues).toEqual([]);
    expect(nextDueInMs / HOUR_MS).toBeCloseTo(1, 1);
    const row = {
      id,
      claimToken: 0,
      registrationKey: queue.key,
      generation: 0,
      sequenceNumber: null,
      attempts: 0,
      totalAttemptCount: 0,
    };
    expect((await driver.completeAttempts([row as never])).states).toEqual(['succeeded']);
  });

  test('a claim returns exactly each queue’s quota, oldest first', async () => {
    const [a, b] = [await driver.register(), await driver.register()];
    const [idsOfA, idsOfB] = [await driver.enqueue(a, 20), await driver.enqueue(b, 20)];
    const capacities = [
      { key: b.key, count: 2, bytes: 1000 },
      { key: a.key, count: 5, bytes: 1000 },
    ];
    const { queues } = await driver.claimQueues([], 0, { queues: capacities });
    expect(queues.map(({ deliveries }) => listIds(deliveries))).toEqual([
      idsOfB.slice(0, 2),
      idsOfA.slice(0, 5),
    ]);
    expect(queues.map(({ nextClaimInMs }) => nextClaimInMs)).toEqual([0, 0]);
    expect(await runSql(`select id from webhook_deliveries where phase = 'claimed'`)).toHaveLength(7);
  });

  test('a claim stops at its byte limit, and omits the data of knownEventIds', async () => {
    const queue = await driver.register();
    const batch = createEventBatch(Array.from({ length: 5 }, () => ({ to: [queue], data: 'x'.repeat(100) })));
    await operations.insertEvents(batch);
    const { queues, events } = await driver.claimQueues([], 0, {
      queues: [{ key: queue.key, count: 10, bytes: 150 }],
      knownEventIds: [batch.events[0]!.id],
    });
    expect(queues).toMatchObject([{ deliveries: { length: 2 }, nextClaimInMs: 0 }]);
    expect(listIds(events)).toEqual([batch.events[1]!.id]);
  });

  test('concurrent claims return each delivery once', async () => {
    const queue = await driver.register();
    const ids = await driver.enqueue(queue, 60);
    const claimed = await Promise.all(Array.from({ length: 8 }, () => driver.claim(queue, 10)));
    expect(listIds(claimed.flat()).sort()).toEqual(ids);
  });

  test('a claim of a deleted queue is empty', async () => {
    expect(await driver.claimQueues([{ key: 99, tenantId: 'acme', generation: 0 }])).toEqual({
      queues: [],
      events: [],
    });
  });

  test('a retry is not polled until it is due, and then precedes later deliveries', async () => {
    const queue = await driver.register();
    const [first] = await driver.enqueueAndComplete(queue, 1, { ...RETRY_RESULT, retryInMs: 3e11 });
    const pollResult = await operations.pollQueues(0);
    expect(pollResult.queues).toEqual([]);
    expect(pollResult.nextDueInMs / 3e11).toBeCloseTo(1);

    const [second] = await driver.enqueue(queue);
    await operations.skipDelays();
    expect(await driver.listReadyQueueKeys()).toEqual([queue.key]);
    expect(await driver.claim(queue)).toMatchObject([
      { id: first, attempts: 1, totalAttemptCount: 1 },
      { id: second },
    ]);
  });

  test('an expired claim is claimed again, and writes with the stale token change nothing', async () => {
    const queue = await driver.register();
    const [id] = await driver.enqueue(queue);
    const stale = await driver.claim(queue, 1, { leaseMs: 0 });
    await operations.pollQueues(0);
    const current = await driver.claim(queue);
    expect(current).toMatchObject([{ id, attempts: 0 }]);

    expect((await driver.completeAttempts(stale, DEAD_RESULT)).states).toEqual([null]);
    await operations.releaseClaims([{ ...stale[0]!, retryInMs: 0 }]);
    expect((await driver.completeAttempts(current)).states).toEqual(['succeeded']);
    expect((await driver.completeAttempts(stale, DEAD_RESULT)).states).toEqual([null]);
    expect(await driver.getDelivery(id)).toMatchObject({ state: 'succeeded', failedAt: null });
    expect(await operations.listAttempts(id!, 5)).toHaveLength(1);
  });

  test('a batch with a stale and a current claim of one delivery writes only the current one', async () => {
    const queue = await driver.register();
    const [id] = await driver.enqueue(queue);
    const [stale] = await driver.claim(queue, 1, { leaseMs: 0 });
    await operations.pollQueues(0);
    const [current] = await driver.claim(queue);
    const { states } = await operations.completeAttempts(
      [createAttemptResult(stale!, DEAD_RESULT), createAttemptResult(current!)],
      undefined,
    );
    expect(states).toEqual([null, 'succeeded']);
    expect(await operations.listAttempts(id!, 5)).toMatchObject([{ status: 200 }]);
  });

  test('a duplicate completion stores one attempt', async () => {
    const queue = await driver.register();
    const [id] = await driver.enqueue(queue);
    const rows = await driver.claim(queue);
    await driver.completeAttempts(rows, RETRY_RESULT);
    expect((await driver.completeAttempts(rows, RETRY_RESULT)).states).toEqual([null]);
    expect(await operations.listAttempts(id!, 5)).toHaveLength(1);
  });

  test('a released claim is claimable again and consumes no attempt', async () => {
    const queue = await driver.register();
    const [id] = await driver.enqueue(queue);
    await operations.releaseClaims((await driver.claim(queue)).map((row) => ({ ...row, retryInMs: 0 })));
    await operations.pollQueues(0);
    expect(await driver.claim(queue)).toMatchObject([{ id, attempts: 0, totalAttemptCount: 0 }]);
  });

  test('polls paginate when more queues are ready than one page holds', async () => {
    const { key } = await driver.register({ id: 'r' });
    await runSql(`
      with recursive n (i) as (select 1 union all select i + 1 from n where i < 1200)
      insert into webhook_registrations (tenant_id, id, active, url, settings, details, secrets, created_at, updated_at)
      select 'acme', 'r' || i, 1, '', '{}', '{}', '{}', 0, 0 from n`);
    const to = await operations.listActiveEndpoints(['acme']);
    await operations.insertEvents(
      createEventBatch([{ to: to.slice(0, 1100) }, { to: to.slice(1100), phase: 'new' }]),
    );
    const first = await operations.pollQueues(0);
    const second = await operations.pollQueues(first.nextAfterKey);
    expect([...first.queues, ...second.queues].map((queue) => queue.key)).toEqual(
      to.map((_, index) => key + index),
    );
    expect(second.nextAfterKey).toBe(0);
  });

  test('readProgress returns the state, and whether the registration is paused or inactive', async () => {
    const queues = [await driver.register(), await driver.register(), await driver.register()];
    const ids = [
      ...(await driver.enqueueAndComplete(queues[0]!, 1)),
      ...(await driver.enqueue(queues[1]!)),
      ...(await driver.enqueue(queues[2]!)),
    ];
    await operations.setPaused('acme', queues[1]!.id, true);
    await operations.deactivateRegistrations('acme', queues[2]!.id);
    expect((await operations.readProgress(ids)).toSorted((a, b) => a.id.localeCompare(b.id))).toEqual([
      {
        id: ids[0],
        state: 'succeeded',
        phase: null,
        totalAttemptCount: 1,
        isPausedOrInactive: 0,
        isPull: null,
      },
      {
        id: ids[1],
        state: 'pending',
        phase: 'ready',
        totalAttemptCount: 0,
        isPausedOrInactive: 1,
        isPull: null,
      },
      {
        id: ids[2],
        state: 'pending',
        phase: 'ready',
        totalAttemptCount: 0,
        isPausedOrInactive: 1,
        isPull: null,
      },
    ]);
  });

  test('one claim serves plain, rate-limited and large-event queues, and returns each event with its data', async () => {
    const queues = [
      await driver.register(),
      await driver.register(),
      await driver.register({ rateLimit: 1 }),
      await driver.register(),
    ];
    await operations.insertEvents(
      createEventBatch([
        { to: queues, data: '"shared"' },
        { to: queues.slice(2), data: Buffer.alloc(2 ** 20, '1') },
      ]),
    );
    const claim = await driver.claimQueues(queues);
    const sizesByEventId = new Map(claim.events.map(({ id, data }) => [id, data.length]));
    const sizesByKey = new Map(
      claim.queues.map(({ endpoint, deliveries }) => [
        endpoint.key,
        deliveries.map(({ eventId }) => sizesByEventId.get(eventId)),
      ]),
    );
    expect(queues.map(({ key }) => sizesByKey.get(key))).toEqual([[8], [8], [8], [8, 2 ** 20]]);
  });

  test('quotes and backslashes in the result of an ordered delivery are stored as text', async () => {
    const text = `a'; select 1; -- \\' "$1" $$ \\`;
    const queue = await driver.register();
    const ids = await driver.enqueue(queue, 2, { phase: 'new', jobId: text });
    await driver.completeAttempts(await driver.claim(queue), { response: text });
    expect(await operations.listAttempts(ids[0]!, 1)).toMatchObject([{ response: text }]);
    expect(listIds(await driver.claim(queue))).toEqual([ids[1]]);
  });
}
