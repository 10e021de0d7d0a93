import { setTimeout as sleep } from 'node:timers/promises';
import {
  acme,
  registerCleanup,
  createTestApp,
  createJobEvent,
  createPostgresStore,
  createReceiver,
  createSqliteStore,
} from '../support/app.js';
import { pgbouncerAvailable, startPgBouncer } from '../support/pgbouncer.js';
import { postgresAvailable, startPostgres } from '../support/postgres-server.js';
import { IS_LONG_RUN, printMetrics } from './cluster.js';
import { startAppProcess } from './app-process.js';

const EVENT_COUNT = IS_LONG_RUN ? 200 : 5;

async function resolveServerUrl(
  serverPromise: Promise<{ url: string; stop(): Promise<void> }>,
): Promise<string> {
  const server = await serverPromise;
  registerCleanup(() => server.stop());
  return server.url;
}

describe.each([
  ['PostgreSQL', postgresAvailable, async () => createPostgresStore(await resolveServerUrl(startPostgres()))],
  [
    'PgBouncer',
    pgbouncerAvailable,
    async () =>
      createPostgresStore(await resolveServerUrl(startPgBouncer(await resolveServerUrl(startPostgres())))),
  ],
  ['SQLite', true, async () => createSqliteStore()],
])('on %s', (_name, isAvailable, createStore) => {
  (isAvailable ? test : test.skip)(
    'an event that one process enqueues is sent by another',
    async () => {
      const store = await createStore();
      const receiver = await createReceiver();
      const { manager } = await createTestApp({ ...store.options, worker: false });
      await startAppProcess(store);
      await manager.register(acme, { url: receiver.url });
      for (let index = 0; index < EVENT_COUNT; index++) {
        await manager.enqueue(acme, createJobEvent({ data: { calledAt: Date.now() } }));
        // The interval varies, so that the calls do not synchronize with the worker's polling.
        await sleep(50 + ((index * 37) % 100));
      }
      const delays = (await receiver.waitForRequests(EVENT_COUNT))
        .map(({ time, json }) => time - json.data.calledAt)
        .sort((a, b) => a - b);
      printMetrics({
        medianMs: delays[EVENT_COUNT >> 1],
        p99Ms: delays[Math.ceil(EVENT_COUNT * 0.99) - 1],
        maxMs: delays.at(-1),
      });
      expect(delays).toHaveLength(EVENT_COUNT);
    },
    120_000,
  );
});
