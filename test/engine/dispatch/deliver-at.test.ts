import { JobEvent } from '../../../src/index.js';
import { acme, createTestApp, describeEachStore, globex, waitUntil } from '../../support/app.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { HOUR_MS, range } from '../../support/fixtures.js';
import { listEventNumbers } from '../../support/received-requests.js';
import { countRows, waitForDeliveryCount } from '../../support/store-queries.js';

const type = 'trial.ended';
const DAY_MS = 24 * HOUR_MS;

describeEachStore('deliverAt', (createStore) => {
  test('another process makes the first attempt at that time or later', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), { worker: false });
    await createTestApp(store.options);
    const deliverAt = Date.now() + 400;
    await manager.enqueue(acme, { type, deliverAt });
    const [request] = await receiver.waitForRequests(1);
    expect(request!.time).toBeGreaterThanOrEqual(deliverAt);
  });

  test('dispatch waits only for a time in the past, and a scheduled delivery is no backlog', async () => {
    const { manager, history, receiver, store } = await createAppWithEndpoint(createStore());
    expect(await manager.dispatch(acme, { type, deliverAt: '2020-01-01' })).toBe(1);
    const deliverAt = new Date(Date.now() + HOUR_MS);
    expect(await manager.dispatch(acme, { type, deliverAt }, { until: 'settled' })).toBe(0);
    expect(receiver.requests).toHaveLength(1);
    expect((await history.list(acme, { state: 'pending' })).items).toMatchObject([
      { nextAttemptAt: deliverAt },
    ]);
    expect(await history.stats(acme)).toMatchObject([{ backlog: 0 }]);

    await manager.unregister(acme, 'billing');
    await waitForDeliveryCount(store, `state = 'cancelled'`, 1);
  });

  test('an ordered delivery blocks nothing until it is due, and then waits behind the earlier ones', async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), {
      registration: { ordered: true },
    });
    await manager.enqueue(acme, { type, data: { n: 3 }, deliverAt: Date.now() + HOUR_MS });
    expect(await manager.dispatch(acme, { type, data: { n: 1 } })).toBe(1);
    await manager.pause(acme, 'billing');
    await manager.enqueue(acme, { type, data: { n: 2 } });
    await store.query(`update webhook_deliveries set due_at = 1 where phase = 'scheduled'`);
    await waitForDeliveryCount(store, `phase = 'scheduled'`, 0);
    await manager.enqueue(acme, { type, data: { n: 4 } });
    await manager.resume(acme, 'billing');
    expect(listEventNumbers(await receiver.waitForRequests(4))).toEqual([1, 2, 3, 4]);
  });

  test('ordered deliveries with one deliverAt keep their order across polls and workers', async () => {
    const { manager, store } = await createAppWithEndpoint(createStore(), {
      registration: { ordered: true },
    });
    await createTestApp(store.options);
    await manager.pause(acme, 'billing');
    const deliverAt = Date.now() + HOUR_MS;
    const results = await manager.enqueueMany(
      acme,
      range(900).map(() => ({ type, deliverAt })),
    );
    await store.query(`update webhook_deliveries set due_at = 1`);
    await waitForDeliveryCount(store, `phase = 'scheduled'`, 0);
    const rows = await store.query('select id from webhook_deliveries order by sequence_number');
    expect(rows.map(({ id }) => id)).toEqual(results.flatMap(({ deliveryIds }) => deliveryIds));
  });

  test("one tenant's due deliveries do not delay the release of another's", async () => {
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), { worker: false });
    await manager.register(globex, { url: receiver.url });
    const deliverAt = Date.now() + HOUR_MS;
    await manager.enqueueMany(
      acme,
      range(900).map(() => ({ type, deliverAt })),
    );
    await manager.enqueue(globex, { type, deliverAt });
    await store.query(`update webhook_deliveries set due_at = 1`);
    const opened = await store.options.store.open();
    await opened.operations.pollQueues(0).finally(() => opened.close());
    await waitUntil(async () =>
      expect(await countRows(store, 'deliveries', `tenant_id = 'globex' and phase = 'ready'`)).toBe(1),
    );
    expect(await countRows(store, 'deliveries', `phase = 'scheduled'`)).toBeGreaterThan(0);
  });
});

test.each([
  '2020-03-05T08:00:00Z',
  ' 2020/3/5 09:00 +01:00 ',
  'Thu, 05 Mar 2020 08:00:00 GMT',
  1_583_395_200_000,
])('deliverAt %p is read as the same time', (deliverAt) =>
  expect(new JobEvent({ type, deliverAt }).deliverAt).toEqual(new Date('2020-03-05T08:00:00Z')),
);

test.each([
  ['tomorrow', 'unambiguous time'],
  ['05/03/2027', 'unambiguous time'],
  ['2027-03-05 08:00', 'time zone'],
  [new Date(NaN), 'unambiguous time'],
  [1_800_000_000, 'Unix seconds'],
  [60_000, 'looks like a delay'],
  [Date.now() + 367 * DAY_MS, 'more than a year ahead'],
])('deliverAt %p is rejected', (deliverAt, message) => {
  expect(() => new JobEvent({ type, deliverAt })).toThrow(message);
});
