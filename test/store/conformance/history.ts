import type { HistoryQueryDto } from '../../../src/model/query/filters.js';
import { getFirstUuidAt, generateUuid } from '../../../src/model/uuid.js';
import { HOUR_MS } from '../../support/fixtures.js';
import { DEAD_RESULT, listIds, RETRY_RESULT } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

export function defineHistoryTests({ operations, driver }: ConformanceContext) {
  test('each filter narrows the deliveries, newest first, with one row past the limit', async () => {
    const [a, b] = [await driver.register({ id: 'a' }), await driver.register({ id: 'b' })];
    const other = await driver.register({ id: 'a', tenantId: 'other' });
    const ids = [1000, 2000, 3000, 4000].map((ms) =>
      getFirstUuidAt(ms).replace('-0000-0000-', '-7000-8000-'),
    );
    await driver.enqueueAndComplete(a, 1, {}, { deliveryId: ids[0]!, jobId: 'j' });
    await driver.enqueueAndComplete(b, 1, DEAD_RESULT, { deliveryId: ids[1]!, type: 'job.failed' });
    await driver.enqueue(a, 1, { deliveryId: ids[2]! });
    await driver.enqueue(other, 1, { deliveryId: ids[3]!, jobId: 'j' });
    const listIndexes = async (tenantId: string | null, criteria: Partial<HistoryQueryDto> = {}) =>
      (await operations.listDeliveries(tenantId, { limit: 10, ...criteria })).map(({ id }) =>
        ids.indexOf(id),
      );

    expect(await listIndexes('acme')).toEqual([2, 1, 0]);
    expect(await listIndexes(null)).toEqual([3, 2, 1, 0]);
    expect(await listIndexes('acme', { limit: 1 })).toEqual([2, 1]);
    expect(await listIndexes('acme', { cursor: ids[1]! })).toEqual([0]);
    expect(await listIndexes('acme', { state: 'dead' })).toEqual([1]);
    expect(await listIndexes('acme', { eventType: 'job.failed' })).toEqual([1]);
    expect(await listIndexes('acme', { registrationId: 'a' })).toEqual([2, 0]);
    expect(await listIndexes(null, { registrationId: 'a' })).toEqual([3, 2, 0]);
    expect(await listIndexes('acme', { jobId: 'j' })).toEqual([0]);
    expect(await listIndexes(null, { jobId: 'j' })).toEqual([3, 0]);
    expect(await listIndexes('acme', { since: 2000, until: 2000 })).toEqual([1]);
    expect(await listIndexes('acme', { until: Number.MAX_SAFE_INTEGER })).toEqual([2, 1, 0]);
    expect(await listIndexes('acme', { since: Number.MAX_SAFE_INTEGER })).toEqual([]);
    expect(await operations.findDelivery('other', ids[0]!)).toBeUndefined();
  });

  test('attempts are listed oldest first, up to the requested number', async () => {
    const queue = await driver.register();
    const [id] = await driver.enqueueAndComplete(queue, 1, { ...RETRY_RESULT, response: '123' });
    await operations.pollQueues(0);
    await driver.completeAttempts(await driver.claim(queue), { response: '' });
    expect(await operations.listAttempts(id!, 2)).toMatchObject([
      { number: 1, status: 500, error: RETRY_RESULT.error, response: '123' },
      { number: 2, status: 200, error: null, response: '' },
    ]);
    expect(await operations.listAttempts(id!, 1)).toHaveLength(1);
  });

  test('readStats sums hourly stats, backlog and dead letters for one tenant or all tenants', async () => {
    const [queue, other] = [await driver.register({ id: 'a' }), await driver.register({ tenantId: 'other' })];
    await driver.enqueueAndComplete(queue, 2, DEAD_RESULT);
    await driver.enqueue(queue, 3);
    await driver.enqueue(other, 4);
    const hour = Math.floor(Date.now() / HOUR_MS) * HOUR_MS;
    const registrationKey = queue.key;
    const hourlyStats = { registrationKey, hour, bucket: 5, succeeded: 2, failed: 1 };
    await operations.upsertHourlyStats([
      hourlyStats,
      { ...hourlyStats, hour: hour - 30 * HOUR_MS },
      { ...hourlyStats, registrationKey: 999 },
    ]);
    await operations.upsertHourlyStats([
      hourlyStats,
      { ...hourlyStats, bucket: 6 },
      { ...hourlyStats, registrationKey: other.key },
    ]);

    expect(await operations.readStats('acme')).toEqual({
      registrations: [{ key: queue.key, tenantId: 'acme', id: 'a', active: 1 }],
      backlogs: [{ registrationKey, backlog: 3, oldestMs: expect.any(Number) }],
      deadLetters: [{ registrationKey, count: 2 }],
      hours: [{ registrationKey, hour, succeeded: 6, failed: 3 }],
      buckets: [
        { registrationKey, bucket: 5, succeeded: 4, failed: 2 },
        { registrationKey, bucket: 6, succeeded: 2, failed: 1 },
      ],
    });
    expect(await operations.readStats(null)).toMatchObject({ backlogs: { length: 2 }, hours: { length: 2 } });
    expect(Object.values(await operations.readStats('nobody')).flat()).toEqual([]);
    expect(await operations.readTotals()).toEqual({
      backlog: 7,
      oldestMs: expect.any(Number),
      deadLetters: 2,
    });
  });

  test('an empty store’s totals are zero', async () => {
    expect(await operations.readTotals()).toEqual({ backlog: 0, oldestMs: null, deadLetters: 0 });
  });

  test('the audit log is paginated newest first, by tenant', async () => {
    const rows = ['acme', 'other', null, 'acme'].map((tenantId) => ({
      id: generateUuid(),
      tenantId,
      entry: '{}',
    }));
    for (const row of rows) await operations.addAuditEntry(row);
    expect(await operations.listAuditEntries('acme', undefined, 10)).toEqual([rows[3], rows[0]]);
    expect(await operations.listAuditEntries(null, rows[3]!.id, 2)).toEqual([rows[2], rows[1]]);
  });

  test('an audit entry is not stored if its tenant has been erased', async () => {
    await driver.register();
    const rows = ['acme', 'erased'].map((tenantId) => ({ id: generateUuid(), tenantId, entry: '{}' }));
    for (const row of rows) await operations.addAuditEntry(row, true);
    expect(await operations.listAuditEntries(null, undefined, 10)).toEqual([rows[0]]);
  });

  test('an audited operation stores its entry only if it changes something, and saving the entry again adds its count', async () => {
    await driver.register({ id: 'billing' });
    const entry = { id: generateUuid(), tenantId: 'acme', content: { count: 2 }, unlessErased: true };
    const listEntries = async () =>
      (await operations.listAuditEntries('acme', null, 10)).map((row) => JSON.parse(row.entry));
    await operations.runAudited('setPaused', ['acme', 'unknown', true], entry);
    expect(await listEntries()).toEqual([]);
    await operations.runAudited('setPaused', ['acme', 'billing', true], entry);
    expect(await listEntries()).toEqual([{ count: 2 }]);
    await operations.saveAuditEntry(entry, { count: 3 });
    expect(await listEntries()).toEqual([{ count: 5 }]);
  });

  test('exportRows reads a table in key order, in bounded pages', async () => {
    const queue = await driver.register();
    const ids = await driver.enqueueAndComplete(queue, 501);
    const firstPage = await operations.exportRows('attempts', undefined);
    const secondPage = await operations.exportRows('attempts', [firstPage.at(-1)!['deliveryId'], 1]);
    expect([firstPage.length, secondPage.length]).toEqual([500, 1]);
    expect([...firstPage, ...secondPage].map((row) => row['deliveryId'])).toEqual(ids);

    const lastSmallEventId = (await driver.getDelivery(ids.at(-1))).eventId;
    await driver.enqueue(queue, 10, { data: Buffer.alloc(2 ** 20) });
    expect(listIds((await operations.exportRows('events', [lastSmallEventId])) as never)).toHaveLength(8);
    expect(await operations.readCopySource()).toBeNull();
  });
}
