import { setTimeout as sleep } from 'node:timers/promises';
import { ALL_TENANTS } from '../../src/index.js';
import { describeWithHistory, startApplication } from '../store/migrations/released-version.js';
import {
  acme,
  createJobEvent,
  createReceiver,
  createTestApp,
  describeEachStore,
  globex,
  waitUntil,
  type TestApp,
} from '../support/app.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { NO_RETRY, range } from '../support/fixtures.js';
import { dispatchOutcomes } from '../support/health-samples.js';
import { interceptStoreCalls } from '../support/overrides.js';

const getHealth = async ({ history }: Pick<TestApp, 'history'>) =>
  (await history.listEndpointHealth(acme)).items[0]!;

describeEachStore('endpoint health', (createStore) => {
  test('follows the latest attempts, and another process sees it', async () => {
    const { sender, store, receiver } = await createAppWithEndpoint(createStore());
    const observer = await createTestApp({ ...store.options, worker: false });
    expect(await getHealth(observer)).toEqual({
      tenantId: 'acme',
      registrationId: 'billing',
      health: 'idle',
      failingSince: null,
      lastError: null,
      backlog: 0,
      deadLetters: 0,
    });
    await dispatchOutcomes([sender], receiver, 'S'.repeat(30));
    const startedAt = Date.now();
    await dispatchOutcomes([sender], receiver, 'FFFFF');
    await waitUntil(async () =>
      expect(await getHealth(observer)).toMatchObject({
        health: 'failing',
        lastError: 'The endpoint returned 404.',
        deadLetters: 5,
      }),
    );
    expect((await getHealth(observer)).failingSince!.getTime()).toBeGreaterThanOrEqual(startedAt);
    await dispatchOutcomes([sender], receiver, 'S');
    expect(await getHealth(sender)).toMatchObject({ health: 'degraded', failingSince: null });
    await dispatchOutcomes([sender], receiver, 'S'.repeat(18));
    await waitUntil(async () => expect(await getHealth(observer)).toMatchObject({ health: 'healthy' }));
    await sender.manager.pause(acme, 'billing');
    expect(await getHealth(observer)).toMatchObject({ health: 'paused' });
  });

  test('the successes of a stable endpoint are not written, and a failed write is retried', async () => {
    const { sender, receiver } = await createAppWithEndpoint(createStore());
    await dispatchOutcomes([sender], receiver, 'S');
    expect(await getHealth(sender)).toMatchObject({ health: 'healthy' });
    let writeCount = 0;
    interceptStoreCalls(sender, (operation) => {
      if (operation === 'recordHealthSamples' && ++writeCount === 1)
        throw new Error('The connection was lost.');
    });
    await dispatchOutcomes([sender], receiver, 'S'.repeat(30));
    await getHealth(sender);
    expect(writeCount).toBe(0);
    await dispatchOutcomes([sender], receiver, 'FF');
    await waitUntil(async () => expect(await getHealth(sender)).toMatchObject({ health: 'degraded' }));
  });

  test('pages through all tenants, and validates its query', async () => {
    const { sender, manager, history, receiver } = await createAppWithEndpoint(createStore());
    for (const index of range(4)) await manager.register(globex, { id: `idle-${index}`, url: receiver.url });
    await dispatchOutcomes([sender], receiver, 'F');
    const ids: string[] = [];
    for (let cursor: string | null | undefined; cursor !== null;) {
      const page = await history.listEndpointHealth(ALL_TENANTS, { cursor, limit: 2 });
      ids.push(...page.items.map((item) => item.registrationId));
      cursor = page.nextCursor;
    }
    expect(ids).toEqual(['billing', 'idle-0', 'idle-1', 'idle-2', 'idle-3']);
    expect(
      (await history.listEndpointHealth(ALL_TENANTS, { health: ' Failing' as never })).items,
    ).toHaveLength(1);
    expect((await history.listEndpointHealth(globex, { health: 'failing' })).items).toEqual([]);
    for (const query of [{ health: 'bad' }, { cursor: 'MQ' }, { limit: 251 }, { state: 'failing' }])
      await expect(history.listEndpointHealth(acme, query as never)).rejects.toMatchObject({
        code: 'invalid_input',
      });
  });

  describeWithHistory('after the upgrade from the released version', () => {
    test.each(['attempts', 'statistics'])(
      'is computed from the stored %s',
      async (source) => {
        const [store, receiver] = [createStore(), await createReceiver()];
        const released = await startApplication('released', store, { retryPolicy: NO_RETRY });
        const outcomesById = {
          unused: '',
          healthy: 'SSS',
          broken: 'FF',
          unstable: 'SFSFS',
          ...(source === 'attempts' && {
            regressed: `${'S'.repeat(25)}FFFFF`,
            fixed: `FFFFF${'S'.repeat(20)}`,
          }),
        };
        for (const [id, outcomes] of Object.entries(outcomesById)) {
          await released.manager.register(acme, { id, url: receiver.url, events: [id] });
          for (const outcome of outcomes) {
            receiver.respondWith(outcome === 'S' ? 200 : 500);
            await released.manager.dispatch(acme, createJobEvent({ type: id }));
            // Attempts are ordered by their start in milliseconds.
            await sleep(1);
          }
        }
        await released.history.stats(acme);
        await released.kill();
        if (source === 'statistics') await store.query('delete from webhook_attempts');

        const { history, manager } = await createTestApp(store.options);
        const listHealth = async () =>
          Object.fromEntries(
            (await history.listEndpointHealth(acme)).items.map((item) => [item.registrationId, item]),
          );
        expect(await listHealth()).toMatchObject({
          unused: { health: 'idle' },
          healthy: { health: 'healthy', lastError: null },
          broken: { health: 'failing', failingSince: expect.any(Date) },
          unstable: { health: 'degraded', failingSince: null },
          ...(source === 'attempts' && {
            regressed: { health: 'failing', lastError: 'The endpoint answered 500.' },
            fixed: { health: 'healthy', lastError: null },
          }),
        });
        await manager.dispatch(acme, createJobEvent({ type: 'broken' }));
        expect((await listHealth()).broken).toMatchObject({ health: 'degraded' });
      },
      120_000,
    );
  });
});
