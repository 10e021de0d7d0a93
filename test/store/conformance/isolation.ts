import { createEventBatch, DEAD_RESULT, RETRY_RESULT } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

export function defineIsolationTests({ operations, driver }: ConformanceContext) {
  test("a poll promotes another tenant's due retry although one tenant has more due than a poll promotes", async () => {
    const [busy, other] = [await driver.register(), await driver.register({ tenantId: 'other' })];
    await driver.enqueueAndComplete(busy, 900, RETRY_RESULT);
    await driver.enqueueAndComplete(busy, 900, RETRY_RESULT);
    await driver.enqueueAndComplete(other, 1, RETRY_RESULT);
    expect((await operations.pollQueues(0)).queues.map(({ key }) => key)).toEqual([busy.key, other.key]);
    expect((await driver.claim(busy, 2000)).length).toBeLessThan(1800);
  });

  test('a stored responsiveness is returned with each ready queue', async () => {
    const queue = await driver.register();
    await driver.enqueue(queue);
    await operations.saveResponsiveness([{ key: queue.key, responsiveness: 'timed_out' }]);
    expect((await operations.pollQueues(0)).queues).toMatchObject([{ responsiveness: 'timed_out' }]);
  });

  test('a short filter is listed with its endpoint, and a long one is read separately', async () => {
    const longFilter = JSON.stringify({ 'data.name': 'x'.repeat(512) });
    await driver.register({ id: 'short', eventFilter: '{"type":"a"}' });
    const { key } = await driver.register({ id: 'long', eventFilter: longFilter });
    expect(await operations.listActiveEndpoints(['acme'])).toMatchObject([
      { inlineEventPatterns: '[]', inlineEventFilter: '{"type":"a"}' },
      { inlineEventPatterns: null, inlineEventFilter: null },
    ]);
    expect(await operations.readEventPatterns([key])).toMatchObject([{ eventFilter: longFilter }]);
  });

  test('a long pattern list is read separately, and each change gives its tenant a new version', async () => {
    const eventPatterns = JSON.stringify(['x'.repeat(255), 'y'.repeat(255), 'z']);
    const { key } = await driver.register({ id: 'long', eventPatterns });
    expect(await operations.listActiveEndpoints(['acme'])).toMatchObject([{ inlineEventPatterns: null }]);
    expect(await operations.readEventPatterns([key])).toMatchObject([
      { key, eventPatterns, eventFilter: null },
    ]);

    const versions = new Set<string | undefined>();
    for (const change of [
      () => driver.register(),
      () => operations.setPaused('acme', 'long', true),
      () => operations.deactivateRegistrations('acme', 'long'),
    ]) {
      await change();
      versions.add((await operations.readSubscriptionVersions(['acme']))[0]?.version);
    }
    expect(versions.size).toBe(3);
  });

  test('replayable dead letters are those of active registrations', async () => {
    await driver.enqueueAndComplete(await driver.register(), 2, DEAD_RESULT);
    await driver.enqueueAndComplete(await driver.register({ id: 'removed' }), 3, DEAD_RESULT);
    await operations.deactivateRegistrations('acme', 'removed');
    expect(await operations.countReplayableDeadLetters(null, { replayed: false })).toBe(2);
  });

  test('an insert stores nothing unless every expected subscription version is current', async () => {
    const queue = await driver.register();
    const [version] = await operations.readSubscriptionVersions(['acme']);
    const insertEvent = (otherVersion: string) =>
      operations.insertEvents(
        createEventBatch([{ to: [queue] }], {
          expectedVersions: [version!, { tenantId: 'other', version: otherVersion }],
        }),
      );
    await insertEvent('');
    await driver.register({ tenantId: 'other' });
    expect([...(await insertEvent('')).partialInserts.values()]).toEqual([[]]);
    expect(await driver.claim(queue)).toHaveLength(1);
  });
}
