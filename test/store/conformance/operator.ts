import { generateUuid } from '../../../src/model/uuid.js';
import { HOUR_MS, range } from '../../support/fixtures.js';
import type { ConformanceContext } from './context.js';

export function defineOperatorTests({ operations, driver }: ConformanceContext): void {
  const searchIds = async (text: string, limit = 10) =>
    (await operations.searchIds(text, limit)).map(({ kind, tenantId }) => `${kind} ${tenantId}`);

  test('finds a delivery and a generated event id, in either letter case', async () => {
    const eventId = generateUuid();
    const [deliveryId] = await driver.enqueue(await driver.register({ tenantId: 'globex' }), 1, {
      id: eventId,
    });
    expect(await searchIds(deliveryId!.toUpperCase())).toEqual(['delivery globex']);
    expect(await searchIds(eventId)).toEqual(['event globex']);
    expect(await searchIds(generateUuid())).toEqual([]);
  });

  test('lists each tenant once for a job id or a tenant prefix, up to the limit', async () => {
    for (const tenantId of ['a', 'a b', 'a%', 'ab', 'b']) {
      await driver.register({ tenantId });
      await driver.enqueue(await driver.register({ tenantId }), 3, {
        jobId: tenantId === 'ab' ? 'job-10' : 'job-1',
      });
    }
    expect(await searchIds('job-1')).toEqual(['job a', 'job a b', 'job a%', 'job b']);
    expect(await searchIds('job-1', 2)).toEqual(['job a', 'job a b']);
    expect(await searchIds('job')).toEqual([]);
    expect(await searchIds('A')).toEqual(['tenant a', 'tenant a b', 'tenant a%', 'tenant ab']);
    expect(await searchIds('a%')).toEqual(['tenant a%']);
  });

  test('reads the hourly counts of the given registrations only', async () => {
    const endpoints = [await driver.register(), await driver.register()];
    const hour = Date.now() - (Date.now() % HOUR_MS);
    await operations.upsertHourlyStats(
      endpoints.flatMap(({ key }) =>
        range(2).map((bucket) => ({ registrationKey: key, hour, bucket, succeeded: 1, failed: 2 })),
      ),
    );
    expect(await operations.readHourlyCounts([endpoints[1]!])).toEqual([
      { registrationKey: endpoints[1]!.key, hour, succeeded: 2, failed: 4 },
    ]);
    expect(await operations.readHourlyCounts([])).toEqual([]);
  });

  test('deletes the unexpired portal links of a tenant or an actor', async () => {
    const now = Date.now();
    const links = [
      ['acme', 'user-1', now + HOUR_MS],
      ['acme', 'user-2', now + HOUR_MS],
      ['acme', 'user-1', now],
      ['globex', 'user-1', now + HOUR_MS],
    ] as const;
    for (const [index, [tenantId, actor, expiresAt]] of links.entries())
      await operations.addPortalLink({ tokenDigest: `${index}`, tenantId, role: 'viewer', actor, expiresAt });
    expect(await operations.deletePortalLinks('acme', 'user-1', now)).toBe(1);
    expect(await operations.deletePortalLinks('acme', undefined, now)).toBe(1);
    expect(await operations.deletePortalLinks(null, 'user-2', now)).toBe(0);
    expect(await operations.deletePortalLinks(null, undefined, now)).toBe(1);
  });
}
