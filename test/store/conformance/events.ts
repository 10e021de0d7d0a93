import { randomBytes } from 'node:crypto';
import { generateUuid } from '../../../src/model/uuid.js';
import { createEventBatch, listBatchDeliveryIds, listIds } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

export function defineEventTests({ operations, driver, runSql }: ConformanceContext) {
  test('each event’s bytes are stored once and unchanged', async () => {
    const to = [await driver.register(), await driver.register()];
    const bodies = [Buffer.from('{"z":1,"s":"a\\u0000ü"}'), Buffer.from([0, 255, 0]), randomBytes(2 ** 20)];
    const batch = createEventBatch(bodies.map((data) => ({ to, data, trace: '00-ab' })));
    expect(await operations.insertEvents(batch)).toEqual({
      duplicates: new Map(),
      partialInserts: new Map(),
    });
    for (const [index, { id }] of batch.events.entries()) {
      const [row] = await operations.readEvents([id, id]);
      expect(row).toMatchObject({ id, trace: '00-ab', occurredAt: 1_800_000_000_000 });
      expect(bodies[index]!.equals(row!.data)).toBe(true);
    }
    expect([await operations.countRows('events'), await operations.countRows('deliveries')]).toEqual([3, 6]);
  });

  test.each(['007', '1e3', 'null', 'NULL', '{"a":[1]}', `it's \\ "so"`, '注文😀', ' x '])(
    'the job id %j is stored as the same text',
    async (jobId) => {
      const [id] = await driver.enqueue(await driver.register(), 1, { jobId });
      expect((await driver.getDelivery(id)).jobId).toBe(jobId);
    },
  );

  test('an event with no delivery stores nothing', async () => {
    await operations.insertEvents(createEventBatch([{ to: [] }]));
    await operations.insertEvents(createEventBatch([{ to: [] }, { to: [await driver.register()] }]));
    expect(await operations.countRows('events')).toBe(1);
  });

  test('nothing is stored for a registration that was erased after it was read', async () => {
    const existing = await driver.register();
    const erased = { ...existing, key: existing.key + 1 };
    const batch = createEventBatch([{ to: [erased, existing] }, { to: [erased] }]);
    const [first, second] = batch.events;
    expect((await operations.insertEvents(batch)).partialInserts).toEqual(
      new Map([
        [first!.id, [first!.deliveries[1]!.id]],
        [second!.id, []],
      ]),
    );
    expect(await operations.countRows('events')).toBe(1);
  });

  test('a caller-supplied delivery id that already exists skips only its own event', async () => {
    const to = [await driver.register()];
    const [existingId] = await driver.enqueue(to[0]!);
    const duplicateId = generateUuid();
    const eventOverrides = [existingId!, duplicateId, duplicateId].map((deliveryId) => ({ to, deliveryId }));
    const batch = createEventBatch(eventOverrides, { mayContainExistingIds: true });
    const { partialInserts } = await operations.insertEvents(batch);
    expect(batch.events.map(({ id }) => partialInserts.get(id))).toEqual([[], [duplicateId], []]);
    expect(await operations.countRows('events')).toBe(2);
  });

  test('a failed batch stores nothing, including its idempotency keys', async () => {
    const to = [await driver.register()];
    const [deliveryId] = await driver.enqueue(to[0]!);
    await expect(
      operations.insertEvents(
        createEventBatch([
          { to, key: 'k' },
          { to, deliveryId: deliveryId! },
        ]),
      ),
    ).rejects.toMatchObject({
      code: 'store_unavailable',
    });
    expect([
      await operations.countRows('deliveries'),
      await operations.countRows('idempotency_keys'),
    ]).toEqual([1, 0]);
  });

  test('a duplicate idempotency key returns the original delivery ids, within a batch and across batches', async () => {
    const to = [await driver.register(), await driver.register()];
    const first = createEventBatch([{ to, key: 'k' }, { to, key: 'k' }, { to }]);
    const original = { eventId: first.events[0]!.id, deliveryIds: listIds(first.events[0]!.deliveries) };
    expect((await operations.insertEvents(first)).duplicates).toEqual(
      new Map([[first.events[1]!.id, original]]),
    );

    const other = await driver.register({ tenantId: 'other' });
    const second = createEventBatch([
      { to, key: 'k' },
      { to, key: 'k', type: 'job.failed' },
      { to: [other], key: 'k' },
    ]);
    expect((await operations.insertEvents(second)).duplicates).toEqual(
      new Map([[second.events[0]!.id, original]]),
    );
    expect(await operations.countRows('deliveries')).toBe(7);
  });

  test('an expired idempotency key can be reused, and the TTL may be years', async () => {
    const to = [await driver.register()];
    await operations.insertEvents(createEventBatch([{ to, key: 'k' }]));
    await runSql('update webhook_idempotency_keys set created_at = created_at - 7200000');
    expect(
      (await operations.insertEvents(createEventBatch([{ to, key: 'k' }], { idempotencyTtlMs: 3e11 })))
        .duplicates.size,
    ).toBe(1);
    const reusedKeyBatch = createEventBatch([{ to, key: 'k' }]);
    expect((await operations.insertEvents(reusedKeyBatch)).duplicates.size).toBe(0);
    const { duplicates } = await operations.insertEvents(createEventBatch([{ to, key: 'k' }]));
    expect([...duplicates.values()]).toEqual([
      { eventId: reusedKeyBatch.events[0]!.id, deliveryIds: listBatchDeliveryIds(reusedKeyBatch) },
    ]);
  });

  test('concurrent inserts with one idempotency key store one event', async () => {
    const to = [await driver.register()];
    await Promise.all(
      Array.from({ length: 8 }, () =>
        operations.insertEvents(createEventBatch([{ to, key: 'k' }], { mayWaitForLocks: true })),
      ),
    );
    expect(await operations.countRows('deliveries')).toBe(1);
  });

  test('notifyWorkers succeeds without a listener', async () => {
    await expect(operations.notifyWorkers('someone')).resolves.toBeUndefined();
  });
}
