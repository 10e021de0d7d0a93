import { generateUuid } from '../../../src/model/uuid.js';
import type { StoredEventData } from '../../../src/store/types.js';
import type { ConformanceContext } from './context.js';

export function defineEncryptionTests({ operations, driver }: ConformanceContext) {
  test('the tenant of a registration, delivery or event is found, also if its ids are from different times', async () => {
    const queue = await driver.register({ tenantId: 'globex', dataKeyId: null });
    const [oldEventId, eventId] = ['00000000-0001-7000-8000-000000000000', generateUuid()];
    const [deliveryId] = await driver.enqueue(queue, 1, { id: eventId });
    await driver.enqueue(queue, 1, { id: oldEventId });
    expect(await operations.readRegistrationOwners([queue.key, queue.key + 1])).toEqual([
      { key: queue.key, tenantId: 'globex', dataKeyId: null },
    ]);
    expect(await operations.readDeliveryTenants([deliveryId!])).toEqual([
      { id: deliveryId, tenantId: 'globex' },
    ]);
    for (const id of [oldEventId, eventId])
      expect(await operations.readEventTenants([id])).toEqual([{ id, tenantId: 'globex' }]);
  });

  test('binary columns are replaced row by row, and an encrypted event is not listed again', async () => {
    const queue = await driver.register();
    await driver.enqueue(queue, 3);
    const { rows } = await operations.listRowsToEncrypt('events', undefined, 'k1');
    const ids = rows.map(({ id }) => id as string);
    await operations.replaceEventBodies(ids[1]!, null, Buffer.from('built'));
    await operations.replaceEventBodies(ids[2]!, null, Buffer.from('built later'));
    const replacements = ids.map((id, index) => ({
      previous: { id, bodies: index === 1 ? Buffer.from('built') : null },
      changes: { data: Buffer.of(0xff, index), dataSize: 1, bodies: index === 1 ? Buffer.of(0xff, 9) : null },
    }));
    expect(await operations.replaceRows('events', replacements)).toBe(2);
    const events = (await operations.exportRows('events', undefined)) as unknown as StoredEventData[];
    expect(events.slice(0, 2).map(({ data, bodies }) => [[...data], bodies && [...bodies]])).toEqual([
      [[0xff, 0], null],
      [
        [0xff, 1],
        [0xff, 9],
      ],
    ]);
    expect((await operations.listRowsToEncrypt('events', undefined, 'k1')).rows).toMatchObject([
      { id: ids[2] },
    ]);
    expect(await operations.discardOldPages()).toBe(true);
  });
}
