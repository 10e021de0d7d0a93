import { generateUuid } from '../../../src/model/uuid.js';
import { HIGHEST_ID, LOWEST_ID } from '../../../src/store/operations/clauses.js';
import { HOUR_MS } from '../../support/fixtures.js';
import { DEAD_RESULT, listIds, RETRY_RESULT } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

export function defineDeliveryControlTests({ operations, driver, runSql }: ConformanceContext) {
  const createControl = (action: 'retry' | 'cancel', tenantId = 'acme') => ({
    action,
    tenantId,
    criteria: { eventType: '*' },
  });

  test('a control finds its candidates through either index, and changes only its own tenant’s deliveries', async () => {
    const queue = await driver.register();
    const [waiting] = await driver.enqueueAndComplete(queue, 1, { ...RETRY_RESULT, retryInMs: HOUR_MS });
    await driver.enqueueAndComplete(queue, 1);
    const [ready] = await driver.enqueue(queue);
    for (const [action, expectedIds] of [
      ['retry', [waiting!]],
      ['cancel', [waiting!, ready!]],
    ] as const) {
      const control = createControl(action);
      const range = { low: LOWEST_ID, high: HIGHEST_ID };
      expect((await operations.findControlCandidates(control)).ids.sort()).toEqual(expectedIds);
      expect((await operations.scanControlCandidates(control, range, 'asc')).ids.sort()).toEqual(expectedIds);
      expect(
        await operations.applyDeliveryControl(createControl(action, 'other'), expectedIds),
      ).toMatchObject({ count: 0 });
      expect(await operations.applyDeliveryControl(control, expectedIds)).toMatchObject({
        count: expectedIds.length,
      });
    }
  });

  test('a cancelled claim that is released is not claimed again, and its successor is', async () => {
    const queue = await driver.register({ settings: '{"ordered":true}' });
    const [first, second] = await driver.enqueue(queue, 2, { phase: 'new' });
    const [claim] = await driver.claim(queue);
    const result = await operations.applyDeliveryControl(createControl('cancel'), [first!]);
    expect(result).toEqual({ count: 1, claimedCount: 1, skippedIds: [] });
    expect(await driver.claim(queue)).toEqual([]);
    await operations.releaseClaims([{ ...claim!, retryInMs: 0 }]);
    await operations.pollQueues(0);
    expect(listIds([...(await driver.claim(queue)), ...(await driver.claim(queue))])).toEqual([second]);
    expect(await operations.findDelivery('acme', first!)).toMatchObject({ state: 'cancelled', phase: null });
  });

  test('expiry skips recent deliveries, other workers’ claims and unregistered endpoints', async () => {
    const [queue, inactive] = [await driver.register(), await driver.register()];
    const [claimed, ready] = await driver.enqueue(queue, 2);
    const [stale] = await driver.enqueue(inactive);
    await driver.claim(queue, 1);
    await operations.deactivateRegistrations('acme', inactive.id);
    await runSql('update webhook_deliveries set queued_at = 1');
    const [recent] = await driver.enqueue(queue);
    expect((await operations.findExpiredDeliveries(HOUR_MS, 'ready', undefined)).ids.sort()).toEqual([
      ready,
      stale,
    ]);
    const ids = [claimed!, ready!, stale!, recent!];
    expect(await operations.expireDeliveries(ids, HOUR_MS, false)).toMatchObject([
      { id: ready, registrationId: queue.id },
    ]);
    expect(listIds(await operations.expireDeliveries(ids, HOUR_MS, true))).toEqual([claimed]);
  });

  test('a replay is found and listed only in its tenant’s scope', async () => {
    await driver.enqueueAndComplete(await driver.register(), 2, DEAD_RESULT);
    const { id } = await driver.replayDeadLetters('acme');
    expect(await operations.findReplay('acme', id)).toMatchObject({ total: 2, pending: 2, dead: 0 });
    expect(await operations.findReplay('other', id)).toBeUndefined();
    expect(listIds(await operations.listReplays(null, undefined, 10))).toEqual([id]);
    expect(await operations.listReplays('other', undefined, 10)).toEqual([]);
  });

  test('concurrent backfills of the same events queue each once', async () => {
    const [first, late] = [await driver.register(), await driver.register()];
    await driver.enqueue(first, 50);
    const summaries = await operations.listStoredEvents('acme', { limit: 100 }, 'asc');
    expect(await operations.listUndeliveredEvents(first, summaries)).toEqual([]);
    const events = summaries.map((summary) => ({ ...summary, isSkipped: false }));
    const runBackfill = async () => {
      const id = generateUuid();
      const fields = { filter: '{}', request: '', idempotencyKey: undefined, upperBound: 0 };
      await operations.createReplay({ id, tenantId: 'acme', kind: 'backfill', ...fields });
      return (await operations.backfillEvents(late, id, { events, bodyChanges: [], position: undefined }))
        .total;
    };
    expect(new Set(await Promise.all([runBackfill(), runBackfill()]))).toEqual(new Set([0, 50]));
  });
}
