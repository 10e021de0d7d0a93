import { createEventBatch } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

export function defineFormatTests({ operations, driver }: ConformanceContext) {
  test('the formats of active registrations are listed, as are those registrations without a public key', async () => {
    const withoutKey = await driver.register({ format: 'v1' });
    await driver.register({ format: 'v1', publicKey: 'whpk_a' });
    await driver.register({ format: 'v2' });
    await driver.register({ format: 'removed', active: 0 });
    expect((await operations.listActiveFormats()).sort()).toEqual(['v1', 'v2']);
    expect(await operations.listRegistrationsWithoutPublicKey(['v1', 'removed'], 0)).toEqual([withoutKey]);
    expect(await operations.listRegistrationsWithoutPublicKey(['v1'], withoutKey.key)).toEqual([]);
  });

  test("an event's bodies are replaced only while they equal the expected bytes, and a claim returns them", async () => {
    const queue = await driver.register();
    const batch = createEventBatch([{ to: [queue] }]);
    await operations.insertEvents(batch);
    const { id } = batch.events[0];
    const [first, second] = [Buffer.from([0, 255]), Buffer.from([0, 254])];
    expect(await operations.replaceEventBodies(id, null, first)).toBe(true);
    expect(await operations.replaceEventBodies(id, null, second)).toBe(false);
    expect(await operations.replaceEventBodies(id, second, second)).toBe(false);
    expect(await operations.replaceEventBodies(id, first, second)).toBe(true);
    expect([...(await driver.claimQueues([queue])).events[0].bodies!]).toEqual([...second]);
  });
}
