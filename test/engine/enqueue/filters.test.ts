import { jest } from '@jest/globals';
import { SubscriptionMatcher } from '../../../src/engine/enqueue/subscription-matcher.js';
import { WebhookPayload } from '../../../src/index.js';
import {
  acme,
  createJobEvent,
  createReceiver,
  createTestApp,
  describeEachStore,
  globex,
  waitUntil,
} from '../../support/app.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { expectWebhookError, getErrorCode } from '../../support/errors.js';
import { range } from '../../support/fixtures.js';
import { listEventNumbers } from '../../support/received-requests.js';

const EU_FILTER = { 'data.region': 'eu', 'data.total': { $gte: 100 } };
const LONG_ARRAY = range(100_000);
/** Scans the whole of `data.numbers` once for each clause, and matches an event whose `data.n` is not negative. */
const createCostlyFilter = (clauseCount: number, seed = 0) => ({
  $or: [
    ...range(clauseCount).map((index) => ({ 'data.numbers': -1 - index - seed })),
    { 'data.n': { $gte: 0 } },
  ],
});

describeEachStore('a registration’s filter', (createStore) => {
  test('decides which events make a delivery, also after a change in another process', async () => {
    const { manager, receiver, store, registration } = await createAppWithEndpoint(createStore(), {
      registration: { filter: EU_FILTER },
    });
    const dispatchData = (data) => manager.dispatch(acme, createJobEvent({ data }));
    expect(registration.toJSON().filter).toEqual(EU_FILTER);
    expect(await dispatchData({ n: 0, region: 'eu', total: 100 })).toBe(1);
    expect(await dispatchData({ n: 1, region: 'eu', total: 99 })).toBe(0);

    const other = await createTestApp(store.options);
    expect((await other.manager.update(acme, 'billing', { description: 'x' })).filter).toEqual(EU_FILTER);
    await other.manager.update(acme, 'billing', { filter: { 'data.region': 'us' } });
    expect(await dispatchData({ n: 2, region: 'eu', total: 100 })).toBe(0);
    expect(await dispatchData({ n: 3, region: 'us' })).toBe(1);
    await other.manager.update(acme, 'billing', { filter: null });
    expect(await dispatchData({ n: 4 })).toBe(1);
    expect(listEventNumbers(receiver.requests)).toEqual([0, 3, 4]);
    expect(await store.query('select id from webhook_deliveries')).toHaveLength(3);
  });

  test('sees the data as it is serialized, and applies together with events', async () => {
    const { manager } = await createAppWithEndpoint(createStore(), {
      registration: {
        events: ['job.completed'],
        filter: { jobId: '7', 'data.tags': 'a', 'data.at': { $gte: '2027' } },
      },
    });
    const event = {
      type: 'job.completed',
      jobId: 7,
      data: { tags: new Set(['a']), at: new Date('2027-02-01Z') },
    };
    expect(await manager.dispatch(acme, event)).toBe(1);
    expect(await manager.dispatch(acme, { ...event, type: 'job.failed' })).toBe(0);
  });

  test('applies to each event of enqueueMany, whether it is cheap or costly', async () => {
    const { manager } = await createAppWithEndpoint(createStore(), {
      worker: false,
      registration: { filter: createCostlyFilter(2) },
    });
    const events = [
      { n: 0 },
      { n: -1 },
      { n: -1, numbers: LONG_ARRAY },
      { n: 1, numbers: LONG_ARRAY },
      { n: 2 },
    ].map((data) => createJobEvent({ data }));
    expect((await manager.enqueueMany(acme, events)).map(({ deliveryIds }) => deliveryIds.length)).toEqual([
      1, 0, 0, 1, 1,
    ]);
  });

  test('does not apply to deliver or sendTest', async () => {
    const { manager, delivery, registration } = await createAppWithEndpoint(createStore(), {
      registration: { filter: EU_FILTER },
    });
    expect(await delivery.deliver(registration, WebhookPayload.fromJobEvent(createJobEvent(acme)))).toBe(
      true,
    );
    expect(await manager.sendTest(acme, 'billing')).toMatchObject({ succeeded: true });
  });

  test('that is invalid is rejected, and the stored one stays', async () => {
    const { manager } = await createAppWithEndpoint(createStore(), { registration: { filter: EU_FILTER } });
    const error = await expectWebhookError(manager.update(acme, 'billing', { filter: { $where: '1' } }));
    expect(error).toMatchObject({ code: 'invalid_input', message: expect.stringContaining('$where') });
    expect((await manager.registration(acme, 'billing'))!.filter).toEqual(EU_FILTER);
  });

  test('that is costly delays only its own tenant, whose events keep their order', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore(), {
      registration: { ordered: true, filter: createCostlyFilter(100) },
    });
    await manager.register(globex, { url: (await createReceiver()).url, filter: { 'data.pages': 12 } });
    await manager.enqueue(globex, createJobEvent());
    let storedCount = 0;
    const results = [{ n: 0, numbers: LONG_ARRAY }, { n: 1 }, { n: -1, numbers: LONG_ARRAY }, { n: 2 }].map(
      (data) => manager.enqueue(acme, createJobEvent({ data })).finally(() => storedCount++),
    );
    expect((await manager.enqueue(globex, createJobEvent())).deliveryIds).toHaveLength(1);
    expect(storedCount).toBe(0);
    expect((await Promise.all(results)).map(({ deliveryIds }) => deliveryIds.length)).toEqual([1, 1, 0, 1]);
    await waitUntil(() => expect(listEventNumbers(receiver.requests)).toEqual([0, 1, 2]));
  });

  test('shares one parse of an event’s data with the tenant’s other filters', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore(), { worker: false });
    for (const index of range(5))
      await manager.register(acme, { url: receiver.url, filter: createCostlyFilter(1, index) });
    const parse = jest.spyOn(JSON, 'parse');
    const { deliveryIds } = await manager.enqueue(
      acme,
      createJobEvent({ data: { n: 0, numbers: LONG_ARRAY } }),
    );
    const parseCount = parse.mock.calls.filter(([text]) => text.length > LONG_ARRAY.length).length;
    parse.mockRestore();
    expect({ deliveryCount: deliveryIds.length, parseCount }).toEqual({ deliveryCount: 6, parseCount: 1 });
  });
});

test('filters that take minutes hold at most 128 MiB of events, and do not prevent a shutdown', async () => {
  const { app, manager, receiver, close } = await createAppWithEndpoint(undefined, { worker: false });
  for (const index of range(200))
    await manager.register(acme, { url: receiver.url, filter: createCostlyFilter(150, index) });
  const results = [
    getErrorCode(manager.enqueue(acme, createJobEvent({ data: { numbers: range(400_000).fill(1) } }))),
  ];
  await waitUntil(() => expect(app.get(SubscriptionMatcher).router.isEvaluating('acme')).toBe(true));
  const largeEvent = createJobEvent({ data: 'x'.repeat(2 ** 20 - 1024) });
  results.push(...range(130).map(() => getErrorCode(manager.enqueue(acme, largeEvent))));
  await Promise.all(range(3).map(() => manager.enqueue(globex, largeEvent)));
  await close();
  expect(await Promise.all(results)).toEqual([
    ...range(129).map(() => 'store_unavailable'),
    'overloaded',
    'overloaded',
  ]);
}, 60_000);
