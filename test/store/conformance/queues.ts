import { HOUR_MS } from '../../support/fixtures.js';
import { createEncodedRegistration, DEAD_RESULT, listIds, RETRY_RESULT } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

const ORDERED = { settings: '{"ordered":true}' };
const BREAKER = { failures: 2, probeMs: HOUR_MS };

export function defineQueueTests({ operations, driver }: ConformanceContext) {
  test('a paused queue’s deliveries are excluded from polls, and are claimed in order after a resume', async () => {
    const queue = await driver.register();
    const heldIds = await driver.enqueue(queue, 700);
    await operations.setPaused('acme', queue.id, true);
    expect((await driver.claimQueues([queue])).queues).toMatchObject([{ deliveries: [], nextClaimInMs: 0 }]);
    expect((await driver.claimQueues([queue])).queues).toMatchObject([
      { deliveries: [], nextClaimInMs: null },
    ]);
    expect(await driver.listReadyQueueKeys()).toEqual([]);

    await operations.setPaused('acme', queue.id, false);
    const laterIds = await driver.enqueue(queue, 3);
    const sent = [];
    while ((await driver.listReadyQueueKeys()).length > 0)
      sent.push(...listIds(await driver.claim(queue, 300)));
    expect(sent).toEqual([...heldIds, ...laterIds]);
  });

  test('a rate limit is shared by all claims, and a claim returns the delay until the next token', async () => {
    const queue = await driver.register({ rateLimit: 0.001 });
    await driver.enqueue(queue, 5);
    const claimed = await Promise.all([driver.claim(queue), driver.claim(queue), driver.claim(queue)]);
    expect(claimed.flat()).toHaveLength(1);
    const [throttledQueue] = (await driver.claimQueues([queue])).queues;
    expect(throttledQueue!.deliveries).toEqual([]);
    expect(throttledQueue!.nextClaimInMs).toBeGreaterThan(900_000);
    await operations.skipDelays();
    expect(await driver.claim(queue)).toHaveLength(1);
  });

  test('the circuit breaker pauses a failing queue, probes it with one delivery, and resumes it', async () => {
    const queue = await driver.register();
    const ids = await driver.enqueue(queue, 4);
    const failed = await driver.completeAttempts(await driver.claim(queue, 2), RETRY_RESULT, BREAKER);
    expect(failed.breakerChanges).toEqual([{ index: 1, pauseReason: 'failing' }]);
    await operations.pollQueues(0);
    expect(await driver.claim(queue)).toEqual([]);
    expect((await operations.pollQueues(0)).nextDueInMs / HOUR_MS).toBeCloseTo(1, 1);

    const claimProbe = async () => {
      await operations.skipDelays();
      expect(await driver.listReadyQueueKeys()).toEqual([queue.key]);
      const { queues } = await driver.claimQueues([queue]);
      expect(queues).toMatchObject([{ isProbe: true, deliveries: { length: 1 } }]);
      expect(await driver.claim(queue)).toEqual([]);
      return queues[0]!.deliveries;
    };
    const first = await claimProbe();
    expect(
      (await driver.completeAttempts(first, { ...RETRY_RESULT, probe: true }, BREAKER)).breakerChanges,
    ).toEqual([]);
    const second = await claimProbe();
    expect(listIds([...first, ...second])).toEqual(ids.slice(0, 2));
    const recovered = await driver.completeAttempts(second, { probe: true }, BREAKER);
    expect(recovered.breakerChanges).toEqual([{ index: 0, pauseReason: null }]);
    expect(await driver.claim(queue)).toHaveLength(3);
    expect(await driver.listReadyQueueKeys()).toEqual([]);
  });

  test('a success between failures keeps the circuit breaker closed, and a 410 pauses without probes', async () => {
    const queue = await driver.register();
    await driver.enqueue(queue, 5);
    const completeNext = async (changes = {}) =>
      (await driver.completeAttempts(await driver.claim(queue, 1), changes, BREAKER)).breakerChanges;
    const failure = { ...RETRY_RESULT, retryInMs: HOUR_MS };
    expect([await completeNext(failure), await completeNext(), await completeNext(failure)]).toEqual([
      [],
      [],
      [],
    ]);
    expect(await completeNext({ ...DEAD_RESULT, status: 410 })).toEqual([{ index: 0, pauseReason: 'gone' }]);
    await operations.skipDelays();
    expect(await driver.claim(queue)).toEqual([]);
  });

  test('an ordered job has one delivery in flight across retries and dead letters, and does not block other jobs', async () => {
    const queue = await driver.register(ORDERED);
    const a = await driver.enqueue(queue, 3, { phase: 'new', jobId: 'a' });
    const b = await driver.enqueue(queue, 1, { phase: 'new', jobId: 'b' });
    expect(await driver.listReadyQueueKeys()).toEqual([queue.key]);
    const heads = await driver.claim(queue);
    expect(listIds(heads)).toEqual([a[0], b[0]]);

    await driver.completeAttempts(heads.slice(0, 1), RETRY_RESULT);
    await operations.pollQueues(0);
    const retried = await driver.claim(queue);
    expect(listIds(retried)).toEqual([a[0]]);
    await driver.completeAttempts(retried, DEAD_RESULT);
    expect(await operations.replayDelivery('acme', a[0]!)).toBe('queued');

    for (const expected of [a[1], a[2], a[0]]) {
      const rows = await driver.claim(queue);
      expect(listIds(rows)).toEqual([expected]);
      expect(await driver.claim(queue)).toEqual([]);
      await driver.completeAttempts(rows);
    }
  });

  test('concurrent workers keep each ordered job in order', async () => {
    const queue = await driver.register(ORDERED);
    const sent: Record<string, string[]> = { a: [], b: [], c: [] };
    const stored: typeof sent = { a: [], b: [], c: [] };
    const runWorker = async () => {
      while (Object.values(sent).flat().length < 60) {
        const rows = await driver.claim(queue);
        for (const row of rows) sent[row.jobId]!.push(row.id);
        if (rows.length > 0) await driver.completeAttempts(rows);
      }
    };
    const enqueueJobEvents = async (jobId: string) => {
      for (let index = 0; index < 20; index++)
        stored[jobId]!.push(...(await driver.enqueue(queue, 1, { phase: 'new', jobId })));
    };
    await Promise.all([runWorker(), runWorker(), runWorker(), ...Object.keys(sent).map(enqueueJobEvents)]);
    expect(sent).toEqual(stored);
  });

  test('deactivation cancels queued deliveries, and cancels an in-flight delivery when its attempt fails', async () => {
    const queue = await driver.register();
    const waiting = await driver.enqueueAndComplete(queue, 1, { ...RETRY_RESULT, retryInMs: HOUR_MS });
    await driver.enqueue(queue, 2);
    const inFlight = await driver.claim(queue);
    await driver.enqueue(queue, 599);
    await operations.deactivateRegistrations('acme', queue.id);
    const cancelBatch = () => operations.cancelPendingDeliveries(queue.key, 1);
    expect([await cancelBatch(), await cancelBatch(), await cancelBatch()]).toEqual([500, 100, 0]);
    expect(await driver.getDelivery(waiting[0])).toMatchObject({
      state: 'cancelled',
      closedAt: expect.any(Number),
    });
    expect((await driver.completeAttempts(inFlight.slice(0, 1), RETRY_RESULT)).states).toEqual(['cancelled']);
    expect((await driver.completeAttempts(inFlight.slice(1))).states).toEqual(['succeeded']);
    expect((await operations.readTotals()).backlog).toBe(0);
  });

  test('a claim cancels held and ordered deliveries of an earlier generation, even after the id is registered again', async () => {
    const queue = await driver.register({ id: 'a', ...ORDERED });
    const staleIds = await driver.enqueue(queue, 3, { phase: 'new' });
    await operations.setPaused('acme', 'a', true);
    await driver.claim(queue);
    await operations.deactivateRegistrations('acme', 'a');
    await operations.setPaused('acme', 'a', false);
    await operations.saveRegistration(
      createEncodedRegistration({ id: 'a', ...ORDERED }),
      await operations.findRegistration('acme', 'a'),
      10,
    );
    const currentIds = await driver.enqueue({ ...queue, generation: 1 }, 1, { phase: 'new' });

    const sent = [];
    while ((await driver.listReadyQueueKeys()).length > 0) sent.push(...listIds(await driver.claim(queue)));
    expect(sent).toEqual(currentIds);
    for (const id of staleIds) expect((await driver.getDelivery(id)).state).toBe('cancelled');
  });
}
