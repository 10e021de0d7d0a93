import { IDLE_AFTER_MS } from '../../../src/model/delivery/endpoint-health.js';
import { REORDER_WINDOW_MS } from '../../../src/model/delivery/health-log.js';
import { generateUuid, getFirstUuidAt } from '../../../src/model/uuid.js';
import { HOUR_MS } from '../../support/fixtures.js';
import { createHealthSamples } from '../../support/health-samples.js';
import { DEAD_RESULT } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

export function defineHealthTests({ operations, driver, runSql }: ConformanceContext): void {
  const now = Date.now();
  const later = now + 10 * REORDER_WINDOW_MS;
  const recordOutcomes = ({ key }: { key: number }, outcomes: string, at = now, id = generateUuid()) =>
    operations.recordHealthSamples(
      { id, endpoints: [{ key, samples: createHealthSamples(outcomes, at) }] },
      at,
    );
  const listHealth = (tenantId: string | null = null, query = {}, at = now) =>
    operations.listEndpointHealth(tenantId, { limit: 50, ...query }, at);
  const claimAlerts = async (request = {}) =>
    (
      await operations.claimAlerts({
        kinds: ['failing', 'recovered'],
        limit: 10,
        leaseMs: HOUR_MS,
        now: later,
        ...request,
      })
    ).alerts;

  test('lists active endpoints worst first, for one tenant or all, with their counts', async () => {
    await driver.register({ id: 'unused' });
    await recordOutcomes(await driver.register({ id: 'stale' }), 'FFFFF', now - IDLE_AFTER_MS - HOUR_MS);
    await recordOutcomes(await driver.register({ id: 'healthy' }), 'SFS');
    await recordOutcomes(await driver.register({ id: 'degraded', tenantId: 'globex' }), 'FSF');
    await recordOutcomes(await driver.register({ id: 'paused' }), 'FFFFF');
    await operations.setPaused('acme', 'paused', true);
    await recordOutcomes(await driver.register({ id: 'removed' }), 'F');
    await operations.deactivateRegistrations('acme', 'removed');
    await recordOutcomes(await driver.register({ id: 'new-failure' }), 'F');
    const oldFailure = await driver.register({ id: 'old-failure' });
    await recordOutcomes(oldFailure, 'SFFFFF', now - HOUR_MS);
    await driver.enqueueAndComplete(oldFailure, 2, DEAD_RESULT);
    await driver.enqueue(oldFailure, 3);

    const rows = await listHealth();
    expect(rows.map(({ id, health }) => `${id} ${health}`)).toEqual([
      'old-failure failing',
      'new-failure failing',
      'paused paused',
      'degraded degraded',
      'healthy healthy',
      'unused idle',
      'stale idle',
    ]);
    expect(rows[0]).toMatchObject({ failingSince: now - HOUR_MS + 1, backlog: 3, deadLetters: 2 });
    expect(await listHealth('acme')).toEqual(rows.filter(({ tenantId }) => tenantId === 'acme'));
    expect(await listHealth('globex', { health: 'failing' })).toEqual([]);
    expect(await operations.countUnhealthyEndpoints(now)).toEqual({ failing: 2, paused: 1, degraded: 1 });
    for (const [index, { health, failingSince, key }] of rows.entries())
      expect(await listHealth(null, { cursor: [health, failingSince, key] })).toEqual(rows.slice(index + 1));
  });

  test('an endpoint is stable only with a recent attempt and no failure in its window', async () => {
    const [stable, failed, stale, unused] = [
      await driver.register(),
      await driver.register(),
      await driver.register(),
      await driver.register(),
    ];
    await recordOutcomes(stable, `F${'S'.repeat(20)}`);
    await recordOutcomes(failed, `F${'S'.repeat(19)}`);
    await recordOutcomes(stale, 'S', now - HOUR_MS);
    const keys = [stable, failed, stale, unused].map(({ key }) => key);
    expect(await operations.listStableEndpointKeys(keys, now)).toEqual([stable.key]);
  });

  test('a retried batch is counted once, even after the batch of another process', async () => {
    const endpoint = await driver.register();
    await recordOutcomes(endpoint, 'SF', now, 'first');
    await recordOutcomes(endpoint, 'S', now + 10, 'second');
    await recordOutcomes(endpoint, 'SF', now, 'first');
    expect(await listHealth()).toMatchObject([{ health: 'healthy' }]);
  });

  test('concurrent batches lose no sample and store one alert', async () => {
    const endpoint = await driver.register();
    await Promise.all([0, 1, 2, 3, 4].map((index) => recordOutcomes(endpoint, 'F', now + index)));
    expect(await claimAlerts({ now })).toEqual([]);
    const claims = await Promise.all([claimAlerts(), claimAlerts(), claimAlerts()]);
    expect(claims.flat()).toMatchObject([{ kind: 'failing', tenantId: 'acme', registrationId: endpoint.id }]);
  });

  test('the alerts of a registration are claimed in order, and an outdated claim cannot delay one', async () => {
    await recordOutcomes(await driver.register(), 'FFFFFSSS');
    const [expired] = await claimAlerts({ leaseMs: 0 });
    const [current, ...others] = await claimAlerts();
    expect([current, others]).toEqual([{ ...expired, kind: 'failing', claimCount: 2 }, []]);
    await operations.completeAlerts([], [{ ...expired!, delayMs: 0 }]);
    expect(await claimAlerts()).toEqual([]);
    await operations.completeAlerts([current!.id], []);
    expect(await claimAlerts()).toMatchObject([{ kind: 'recovered' }]);
  });

  test('an alert of a kind that the caller does not handle is left, and blocks no other', async () => {
    await recordOutcomes(await driver.register(), 'FFFFFSSS');
    expect(await claimAlerts({ kinds: ['recovered'] })).toMatchObject([{ kind: 'recovered' }]);
    expect(await claimAlerts({ kinds: ['failing'] })).toMatchObject([{ kind: 'failing', claimCount: 1 }]);
  });

  test('erasure deletes health and alerts, and a late batch does not restore them', async () => {
    const endpoint = await driver.register();
    await recordOutcomes(endpoint, 'FFFFF');
    expect(await claimAlerts()).toHaveLength(1);
    while ((await operations.eraseTenant('acme')) !== 'done');
    await recordOutcomes(endpoint, 'FFFFF');
    expect(await runSql('select * from webhook_endpoint_health')).toEqual([]);
    expect(await runSql('select * from webhook_alerts')).toEqual([]);
  });

  test('retention deletes an alert after 7 days, whatever historyMs is', async () => {
    await recordOutcomes(await driver.register(), 'FFFFFSSS');
    await claimAlerts();
    const expiredId = getFirstUuidAt(now - 8 * 24 * HOUR_MS);
    await runSql(`update webhook_alerts set id = '${expiredId}' where kind = 'failing'`);
    await operations.deleteExpiredRows({ historyMs: 0, deadLettersMs: undefined } as never);
    expect(await runSql('select kind from webhook_alerts')).toEqual([{ kind: 'recovered' }]);
  });
}
