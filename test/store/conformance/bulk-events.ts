import { generateUuid } from '../../../src/model/uuid.js';
import { SEQUENCE_BLOCK_SIZE } from '../../../src/store/database.js';
import { range } from '../../support/fixtures.js';
import { createEventBatch, listBatchDeliveryIds, listIds } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

export function defineBulkEventTests({ operations, driver, runSql }: ConformanceContext): void {
  test('batches are inserted in one transaction', async () => {
    const to = [await driver.register()];
    const batch = createEventBatch([{ to }]);
    await expect(operations.insertEventBatches([batch, batch])).rejects.toThrow();
    expect(await operations.countRows('deliveries')).toBe(0);
  });

  test('a write with more ordered deliveries than one block of sequence numbers precedes the next write', async () => {
    const queue = await driver.register({ settings: '{"ordered":true}' });
    const ids = [
      ...(await driver.enqueue(queue, SEQUENCE_BLOCK_SIZE + 2, { phase: 'new' })),
      ...(await driver.enqueue(queue, 1, { phase: 'new' })),
    ];
    expect(listIds(await runSql('select id from webhook_deliveries order by sequence_number'))).toEqual(ids);
  });

  test('a staged batch is invisible until it is inserted, and is inserted once', async () => {
    const batch = createEventBatch([{ to: [await driver.register()], key: 'k' }]);
    const callId = generateUuid();
    await operations.stageEventBatch(callId, 0, 1, batch);
    expect(await operations.countRows('deliveries')).toBe(0);
    expect(await operations.insertStagedBatch(callId, 0)).toBeDefined();
    expect(await operations.insertStagedBatch(callId, 0)).toBeUndefined();
    const { duplicates } = await operations.readInsertResult(batch);
    expect([...duplicates.values()]).toMatchObject([{ deliveryIds: listBatchDeliveryIds(batch) }]);
    expect(await operations.countRows('deliveries')).toBe(1);
  });

  test('a call cannot commit after a worker has abandoned it', async () => {
    const to = [await driver.register()];
    const callId = generateUuid();
    const stageBatch = (index: number) =>
      operations.stageEventBatch(callId, index, 3, createEventBatch([{ to }]));
    await stageBatch(0);
    await stageBatch(1);
    await runSql('update webhook_staged_calls set resume_at = 0');
    await operations.pollQueues(0);
    await expect(stageBatch(2)).rejects.toThrow('none of its events were stored');
    await operations.pollQueues(0);
    for (const table of ['staged_calls', 'staged_batches', 'deliveries'] as const)
      expect(await operations.countRows(table)).toBe(0);
  });

  test('tenants with an active registration are listed once, in order', async () => {
    for (const tenantId of ['c', 'a', 'a', 'b']) await driver.register({ tenantId });
    await driver.register({ tenantId: 'aa', active: 0 });
    expect(await operations.listActiveTenantIds('', 2)).toEqual(['a', 'b']);
    expect(await operations.listActiveTenantIds('b', 2)).toEqual(['c']);
  });

  test('stored events are listed oldest first from a cursor, whether or not they are retained', async () => {
    const to = [await driver.register(), await driver.register()];
    const batch = createEventBatch(range(6).map((n) => ({ to: n === 2 ? [] : to, isRetained: n % 2 === 0 })));
    await operations.insertEvents(batch);
    const ids = listIds(batch.events);
    const first = await operations.listStoredEvents('acme', { limit: 1 }, 'asc');
    expect(listIds(first)).toEqual(ids.slice(0, 2));
    const rest = await operations.listStoredEvents('acme', { limit: 10, cursor: first[1]!.position }, 'asc');
    expect(listIds(rest)).toEqual(ids.slice(2));
  });
}
