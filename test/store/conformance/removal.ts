import { getFirstUuidAt, generateUuid } from '../../../src/model/uuid.js';
import { PRIMARY_KEYS } from '../../../src/store/operations/purge.js';
import { HOUR_MS } from '../../support/fixtures.js';
import { createEventBatch, DEAD_RESULT, listIds } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

const DAY_MS = 24 * HOUR_MS;

export function defineRemovalTests({ operations, driver, runSql }: ConformanceContext) {
  const countRowsByTable = async () => {
    // The staging tables have rows only during an enqueueMany, whose own tests cover their erasure.
    const tables = Object.keys(PRIMARY_KEYS).filter(
      (name) => !name.startsWith('staged_'),
    ) as (keyof typeof PRIMARY_KEYS)[];
    return Object.fromEntries(
      await Promise.all(tables.map(async (name) => [name, await operations.countRows(name)])),
    );
  };
  const backdateDeliveries = (durationMs: number) =>
    runSql(`update webhook_deliveries
      set closed_at = closed_at - ${durationMs}, failed_at = failed_at - ${durationMs}, queued_at = queued_at - ${durationMs}`);
  const populateTenant = async (tenantId: string, deliveryCount: number) => {
    const queue = await driver.register({ tenantId });
    await operations.insertDataKeys([
      { id: tenantId, tenantId, isPrimary: 1, wrappedKey: 'w', encryptionKeyId: 'k1' },
    ]);
    await driver.replayDeadLetters(tenantId);
    await driver.enqueueAndComplete(queue, deliveryCount, DEAD_RESULT);
    await driver.enqueue(queue, 1, { key: 'k' });
    await operations.upsertHourlyStats([
      { registrationKey: queue.key, hour: Date.now(), bucket: 1, succeeded: 1, failed: 0 },
    ]);
    await runSql(`insert into webhook_endpoint_health (registration_key) values (${queue.key})`);
    await runSql(`insert into webhook_alerts (id, registration_key, kind, sample, due_at)
      values ('${generateUuid()}', ${queue.key}, 'failing', '{}', ${Date.now()})`);
    await operations.addAuditEntry({ id: generateUuid(), tenantId, entry: '{}' });
    await operations.addPortalLink({
      tokenDigest: tenantId,
      tenantId,
      role: 'viewer',
      actor: 'a',
      expiresAt: 9e12,
    });
  };

  test('retention deletes old finished deliveries in batches, and keeps pending, recent and dead ones', async () => {
    const queue = await driver.register();
    await driver.enqueueAndComplete(queue, 600);
    const [dead, marked] = await driver.enqueueAndComplete(queue, 2, DEAD_RESULT);
    await operations.markReplayed('acme', marked!);
    const [pending] = await driver.enqueue(await driver.register());
    await backdateDeliveries(31 * DAY_MS);
    const [recent] = await driver.enqueueAndComplete(queue, 1);

    const deleteBatch = () => operations.deleteExpiredRows({ historyMs: 30 * DAY_MS });
    const batchSizes = [await deleteBatch(), await deleteBatch(), await deleteBatch()];
    // SQLite deletes 500 rows in a batch, and PostgreSQL 4,000.
    expect([
      [500, 101, 0],
      [601, 0, 0],
    ]).toContainEqual(batchSizes);
    expect(listIds(await operations.listDeliveries('acme', { limit: 10 }))).toEqual([recent, pending, dead]);
    expect(await countRowsByTable()).toMatchObject({ events: 3, attempts: 2 });
    expect(await operations.deleteExpiredRows({ historyMs: 30 * DAY_MS, deadLettersMs: 32 * DAY_MS })).toBe(
      0,
    );
    expect(await operations.deleteExpiredRows({ historyMs: 30 * DAY_MS, deadLettersMs: 30 * DAY_MS })).toBe(
      1,
    );
  });

  test('an event is deleted with its last delivery', async () => {
    const to = [await driver.register(), await driver.register()];
    await operations.insertEvents(createEventBatch([{ to }]));
    for (const [index, queue] of to.entries()) {
      await driver.completeAttempts(await driver.claim(queue));
      await backdateDeliveries(2 * HOUR_MS);
      await operations.deleteExpiredRows({ historyMs: HOUR_MS });
      expect(await operations.countRows('events')).toBe(1 - index);
    }
  });

  test('retention deletes expired idempotency keys, hourly stats, audit entries and portal links', async () => {
    await populateTenant('acme', 1);
    expect(await operations.deleteExpiredRows({ historyMs: DAY_MS })).toBe(0);
    await runSql(`update webhook_idempotency_keys set created_at = 1`);
    await runSql(`update webhook_hourly_stats set hour = 1`);
    await runSql(`update webhook_audit_log set id = '${getFirstUuidAt(1)}'`);
    await runSql(`update webhook_portal_links set expires_at = 1`);
    expect(await operations.deleteExpiredRows({ historyMs: DAY_MS })).toBe(4);
  });

  test('erasing a job keeps other jobs and tenants, and a later completion writes nothing', async () => {
    const [queue, other] = [await driver.register(), await driver.register({ tenantId: 'other' })];
    await driver.enqueue(other, 1, { jobId: 'j', key: 'k' });
    await driver.enqueueAndComplete(queue, 1, {}, { jobId: 'kept', key: 'kept' });
    const before = await countRowsByTable();
    await driver.enqueueAndComplete(queue, 600, {}, { jobId: 'j' });
    await driver.enqueue(queue, 1, { jobId: 'j', key: 'k', phase: 'new' });
    const inFlight = await driver.claim(queue);

    while ((await operations.eraseJob('acme', 'j')) !== 'done');
    expect((await driver.completeAttempts(inFlight)).states).toEqual([null]);
    expect(await countRowsByTable()).toEqual(before);
  });

  test('erasing a tenant deletes its rows from every table, and no other tenant’s rows', async () => {
    await populateTenant('other', 1);
    const before = await countRowsByTable();
    expect(Object.values(before)).not.toContain(0);
    await populateTenant('acme', 600);
    while ((await operations.eraseTenant('acme')) !== 'done');
    expect(await countRowsByTable()).toEqual(before);
    expect(await operations.listActiveEndpoints(['acme', 'other'])).toMatchObject([{ tenantId: 'other' }]);
  });
}
