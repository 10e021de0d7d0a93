import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import { Dispatcher } from '../../../src/engine/dispatch/dispatcher.js';
import { MAX_BUFFER_AGE_MS, PrefetchBuffer } from '../../../src/engine/dispatch/prefetch-buffer.js';
import {
  acme,
  createReceiver,
  createTestApp,
  describeEachStore,
  registerCleanup,
  waitUntil,
} from '../../support/app.js';
import { createDeferredResponse } from '../../support/deferred-response.js';
import { enqueueEvents } from '../../support/deliveries.js';
import { expectProperty } from '../../support/properties.js';
import { countRows, waitForDeliveryCount, waitUntilNonePending } from '../../support/store-queries.js';

const EVENT_COUNT = 400;
const RESPONSE_COUNT = 100;
const SLOT_COUNT = 4;
const SENT_COUNT = RESPONSE_COUNT + SLOT_COUNT;

test('every delivery leaves the buffer once, and each queue keeps its order', () => {
  const step = fc.record({
    action: fc.constantFrom('reserve', 'reserve', 'fill', 'fill', 'release', 'take', 'discard'),
    key: fc.nat(2),
  });
  return expectProperty(
    fc.property(fc.array(step, { maxLength: 200, size: 'max' }), (steps) => {
      const removed: any[] = [];
      const buffer = new PrefetchBuffer((delivery) => removed.push(delivery));
      const reservations: any[][] = [[], [], []];
      const filled: any[] = [];
      const takenIdsByKey: number[][] = [[], [], []];
      for (const { action, key } of steps) {
        if (action === 'reserve') {
          const reservation = buffer.tryReserve({ key, tenantId: 'acme', responsiveness: 'fast' }, 5, 1);
          if (reservation) reservations[key].push(reservation);
        } else if (action === 'fill' && reservations[key].length > 0) {
          filled.push({ id: filled.length, event: { data: Buffer.alloc(3) } });
          reservations[key].shift().fill(filled.at(-1));
        } else if (action === 'release') reservations[key].shift()?.release();
        else if (action === 'discard') buffer.discardWhere((queue) => queue.key === key);
        else if (action === 'take' && buffer.peekNext(key)) {
          removed.push(buffer.peekNext(key));
          buffer.takeNext(key);
          takenIdsByKey[key].push(removed.at(-1).id);
        }
      }
      for (const ids of takenIdsByKey) expect(ids).toEqual(ids.toSorted((first, second) => first - second));
      for (const reservation of reservations.flat()) reservation.release();
      for (const key of [0, 1, 2]) {
        for (; buffer.peekNext(key); buffer.takeNext(key)) removed.push(buffer.peekNext(key));
      }
      expect([removed.toSorted((first, second) => first.id - second.id), buffer.isEmpty]).toEqual([
        filled,
        true,
      ]);
    }),
  );
});

describeEachStore('a busy endpoint with prefetched deliveries', (createStore) => {
  /** Resolves when the endpoint has stopped responding, with every slot in use and more deliveries claimed. */
  async function createAppWithFullBuffer() {
    const store = createStore();
    const { handler, release } = createDeferredResponse();
    let requestCount = 0;
    const receiver = await createReceiver({
      tls: false,
      respond: () => (++requestCount <= RESPONSE_COUNT ? 200 : handler()),
    });
    const sender = await createTestApp({ ...store.options, concurrency: { perRegistration: SLOT_COUNT } });
    registerCleanup(() => release(200));
    await sender.manager.register(acme, { id: 'busy', url: receiver.url });
    await enqueueEvents(sender.manager, EVENT_COUNT);
    await receiver.waitForRequests(SENT_COUNT);
    await waitUntil(() => expect(sender.app.get(Dispatcher).dispatchedCount).toBeGreaterThan(SENT_COUNT));
    return { ...sender, store, receiver, release: () => release(200) };
  }

  test('sends to the new URL once update resolves, and uses one attempt for each delivery', async () => {
    const { manager, store, receiver, release } = await createAppWithFullBuffer();
    await manager.update(acme, 'busy', { url: `${receiver.url}/new` });
    release();
    await waitUntilNonePending(store);
    expect(receiver.requests.findIndex(({ path }) => path.endsWith('/new'))).toBe(SENT_COUNT);
    expect(receiver.requests.filter(({ path }) => path.endsWith('/new'))).toHaveLength(
      EVENT_COUNT - SENT_COUNT,
    );
    expect(await countRows(store, 'attempts')).toBe(EVENT_COUNT);
  });

  test.each([
    ['pause', `phase = 'held'`],
    ['unregister', `state = 'cancelled'`],
  ])('starts no request once %s resolves', async (method, condition) => {
    const { manager, store, receiver, release } = await createAppWithFullBuffer();
    await manager[method](acme, 'busy');
    release();
    await waitForDeliveryCount(store, condition, EVENT_COUNT - SENT_COUNT);
    expect(receiver.requests).toHaveLength(SENT_COUNT);
  });

  test('starts no request once eraseTenant resolves', async () => {
    const { manager, close, receiver, release } = await createAppWithFullBuffer();
    await manager.eraseTenant(acme);
    release();
    await sleep(100);
    await close();
    expect(receiver.requests).toHaveLength(SENT_COUNT);
  });

  test("applies another process's pause when the buffered deliveries expire", async () => {
    const { store, receiver, release } = await createAppWithFullBuffer();
    const other = await createTestApp({ ...store.options, worker: false });
    await other.manager.pause(acme, 'busy');
    await sleep(MAX_BUFFER_AGE_MS + 10);
    release();
    await waitForDeliveryCount(store, `phase = 'held'`, EVENT_COUNT - SENT_COUNT);
    expect(receiver.requests).toHaveLength(SENT_COUNT);
  });

  test('releases its claims at shutdown without using an attempt', async () => {
    const { close, store, release } = await createAppWithFullBuffer();
    const closePromise = close();
    await sleep(50);
    release();
    await closePromise;
    expect(await countRows(store, 'deliveries', `phase in ('ready', 'waiting') and attempts = 0`)).toBe(
      EVENT_COUNT - SENT_COUNT,
    );
  });
});
