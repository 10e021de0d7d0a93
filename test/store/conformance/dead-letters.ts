import type { DeadLetterFilterDto, DeadLetterPosition } from '../../../src/model/query/filters.js';
import type { BatchResult } from '../../../src/store/types.js';
import { DEAD_RESULT, listIds } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

const UNREPLAYED = { replayed: false };

async function sumBatchCounts(
  runBatch: (after: DeadLetterPosition | undefined) => Promise<BatchResult>,
): Promise<number> {
  let total = 0;
  let after: DeadLetterPosition | undefined;
  do {
    const { count, position } = await runBatch(after);
    total += count;
    after = position;
  } while (after);
  return total;
}

export function defineDeadLetterTests({ operations, driver, runSql }: ConformanceContext) {
  const listDeadLetterIds = async (tenantId: string | null, criteria: Partial<DeadLetterFilterDto> = {}) =>
    listIds(await operations.listDeadLetters(tenantId, { ...UNREPLAYED, ...criteria }, undefined, 100));

  test('each filter narrows the list, newest first', async () => {
    const [a, b] = [await driver.register({ id: 'a' }), await driver.register({ id: 'b' })];
    const other = await driver.register({ id: 'a', tenantId: 'other' });
    const ids = [
      ...(await driver.enqueueAndComplete(a, 1, DEAD_RESULT, { jobId: 'j' })),
      ...(await driver.enqueueAndComplete(
        b,
        1,
        { ...DEAD_RESULT, reason: 'exhausted', status: null },
        { type: 'job.failed' },
      )),
      ...(await driver.enqueueAndComplete(other, 1, DEAD_RESULT, { jobId: 'j' })),
    ];
    await driver.enqueueAndComplete(a, 1);
    for (const [index, id] of ids.entries())
      await runSql(`update webhook_deliveries set failed_at = ${2e12 + index} where id = '${id}'`);
    const [first, second, third] = ids;

    expect(await listDeadLetterIds('acme')).toEqual([second, first]);
    expect(await listDeadLetterIds(null)).toEqual([third, second, first]);
    expect(await listDeadLetterIds('acme', { registrationId: 'a' })).toEqual([first]);
    expect(await listDeadLetterIds(null, { registrationId: 'a' })).toEqual([third, first]);
    expect(await listDeadLetterIds('acme', { registrationId: 'none' })).toEqual([]);
    expect(await listDeadLetterIds('acme', { jobId: 'j' })).toEqual([first]);
    expect(await listDeadLetterIds(null, { jobId: 'j' })).toEqual([third, first]);
    expect(await listDeadLetterIds('acme', { eventType: 'job.failed' })).toEqual([second]);
    expect(await listDeadLetterIds('acme', { reason: 'rejected' })).toEqual([first]);
    expect(await listDeadLetterIds('acme', { httpStatus: 404 })).toEqual([first]);
    expect(await listDeadLetterIds('acme', { httpStatus: null })).toEqual([second]);
    expect(await listDeadLetterIds(null, { since: 2e12 + 1, until: 2e12 + 1 })).toEqual([second]);
    expect(await listDeadLetterIds('acme', { replayed: true })).toEqual([]);
  });

  test('pagination returns each of five dead letters with the same timestamp once', async () => {
    const ids = await driver.enqueueAndComplete(await driver.register(), 5, DEAD_RESULT);
    await runSql('update webhook_deliveries set failed_at = 5');
    const pages = [];
    for (let before: DeadLetterPosition | undefined; ;) {
      const rows = await operations.listDeadLetters('acme', UNREPLAYED, before, 2);
      if (rows.length === 0) break;
      pages.push(listIds(rows));
      before = [rows.at(-1)!.failedAt!, rows.at(-1)!.id];
    }
    expect(pages).toEqual([[ids[4], ids[3]], [ids[2], ids[1]], [ids[0]]]);
  });

  test('the summary counts by registration, reason and status', async () => {
    const queue = await driver.register({ id: 'a' });
    await driver.enqueueAndComplete(queue, 1, { ...DEAD_RESULT, status: 410 }, { jobId: 'j' });
    await driver.enqueueAndComplete(queue, 3, DEAD_RESULT);
    await driver.enqueueAndComplete(await driver.register({ tenantId: 'other' }), 2, DEAD_RESULT);
    const times = { firstAt: expect.any(Number), lastAt: expect.any(Number) };
    const group = { tenantId: 'acme', registrationId: 'a', active: 1, reason: 'rejected', ...times };
    expect(await operations.summarizeDeadLetters('acme', UNREPLAYED)).toEqual([
      { ...group, deadStatus: 404, count: 3 },
      { ...group, deadStatus: 410, count: 1 },
    ]);
    const listGroupCounts = async (tenantId: string | null, criteria = {}) =>
      (await operations.summarizeDeadLetters(tenantId, { ...UNREPLAYED, ...criteria })).map(
        ({ count }) => count,
      );
    expect(await listGroupCounts(null, { since: 1, until: 9e12 })).toEqual([3, 2, 1]);
    expect(await listGroupCounts('acme', { jobId: 'j', registrationId: 'a' })).toEqual([1]);
    expect(await listGroupCounts('acme', { until: 1 })).toEqual([]);
  });

  test('a replay resets the attempt count, and becomes an unreplayed dead letter if it fails again', async () => {
    const queue = await driver.register();
    const [id] = await driver.enqueueAndComplete(queue, 1, DEAD_RESULT);
    expect(await operations.replayDelivery('other', id!)).toBe('missing');
    expect(await operations.replayDelivery('acme', id!)).toBe('queued');
    expect(await operations.replayDelivery('acme', id!)).toBe('pending');
    expect([await listDeadLetterIds('acme'), await listDeadLetterIds('acme', { replayed: true })]).toEqual([
      [],
      [id],
    ]);

    const rows = await driver.claim(queue);
    expect(rows).toMatchObject([{ id, attempts: 0, totalAttemptCount: 1 }]);
    await driver.completeAttempts(rows, { ...DEAD_RESULT, status: 400 });
    expect(await driver.getDelivery(id)).toMatchObject({
      replayed: 0,
      deadStatus: 400,
      deadAttempts: 1,
      totalAttemptCount: 2,
    });
    await operations.deactivateRegistrations('acme');
    expect(await operations.replayDelivery('acme', id!)).toBe('inactive');
  });

  test('concurrent bulk replays queue each dead letter of an active registration once', async () => {
    const [active, inactive] = [await driver.register(), await driver.register()];
    await driver.enqueueAndComplete(inactive, 520, DEAD_RESULT);
    await driver.enqueueAndComplete(active, 600, DEAD_RESULT);
    await operations.deactivateRegistrations('acme', inactive.id);
    const [first, second] = await Promise.all(
      ['acme', null].map(async (scope) => (await driver.replayDeadLetters(scope)).total),
    );
    expect(first! + second!).toBe(600);
    expect(await operations.readTotals()).toMatchObject({ backlog: 600, deadLetters: 520 });
  });

  test('markReplayed queues nothing, and applies only to the tenant’s own dead letters', async () => {
    const queue = await driver.register();
    const [[dead], [succeeded]] = [
      await driver.enqueueAndComplete(queue, 1, DEAD_RESULT),
      await driver.enqueueAndComplete(queue, 1),
    ];
    expect(await operations.markReplayed('other', dead!)).toBeUndefined();
    expect(await listDeadLetterIds('acme')).toEqual([dead]);
    expect(await operations.markReplayed('acme', dead!)).toMatchObject({ state: 'dead', replayed: 1 });
    expect(await operations.markReplayed('acme', succeeded!)).toMatchObject({ replayed: 0 });
    expect(await driver.listReadyQueueKeys()).toEqual([]);
  });

  test('clearDeadLetters deletes matching deliveries that are still dead, with their attempts and events', async () => {
    const queue = await driver.register();
    const [replayed] = await driver.enqueueAndComplete(queue, 601, DEAD_RESULT);
    await driver.enqueueAndComplete(await driver.register({ tenantId: 'other' }), 1, DEAD_RESULT);
    await operations.replayDelivery('acme', replayed!);
    expect(
      await sumBatchCounts((after) => operations.clearDeadLetters('acme', { replayed: true }, after)),
    ).toBe(0);
    expect(await sumBatchCounts((after) => operations.clearDeadLetters('acme', UNREPLAYED, after))).toBe(600);
    for (const table of ['deliveries', 'attempts', 'events'] as const)
      expect(await operations.countRows(table)).toBe(2);
  });
}
