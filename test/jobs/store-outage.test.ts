import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { EmitsJobEvents, JobEvent } from '../../src/index.js';
import {
  acme,
  registerCleanup,
  waitUntil,
  createJobEvent,
  createPostgresStore,
  createSqliteStore,
} from '../support/app.js';
import { ownPostgresAvailable, startPostgres } from '../support/postgres-server.js';
import { createJobsApp } from './jobs-app.js';

@Injectable()
class Jobs {
  @EmitsJobEvents({ tenantId: () => 'acme', jobId: (jobId) => jobId })
  async runJob(_jobId: string, work: () => Promise<unknown>) {
    return work();
  }
}

/** In the outage, every insert of a delivery fails inside SQLite. */
async function createSqliteOutage() {
  const store = createSqliteStore();
  return {
    store,
    startOutage: () =>
      store.query(
        "create trigger outage before insert on webhook_deliveries begin select raise(abort, 'disk I/O error'); end",
      ),
    endOutage: () => store.query('drop trigger outage'),
  };
}

/** In the outage, the server is stopped. */
async function createPostgresOutage() {
  const server = await startPostgres({ own: true, fsync: false });
  registerCleanup(() => server.stop());
  return {
    store: createPostgresStore(server.url),
    startOutage: () => server.halt(),
    endOutage: () => server.resume(),
  };
}

for (const [storeName, createOutage, isAvailable] of [
  ['SQLite', createSqliteOutage, true],
  ['PostgreSQL', createPostgresOutage, ownPostgresAvailable],
] as const) {
  (isAvailable ? describe : describe.skip)(`during an outage of ${storeName}`, () => {
    async function createAppWithOutage() {
      const outage = await createOutage();
      const testApp = await createJobsApp(
        { imports: [EventEmitterModule.forRoot()], providers: [Jobs] },
        outage.store.options,
      );
      const emitter = testApp.app.get(EventEmitter2);
      return { ...outage, ...testApp, emitter, jobs: testApp.app.get(Jobs) };
    }

    test('plain emits and the final events of jobs are stored once when it ends', async () => {
      const { emitter, jobs, startOutage, endOutage, listStoredTypes, handledEvents } =
        await createAppWithOutage();
      const outageStarted = Promise.withResolvers<void>();
      const jobError = new Error('render failed');
      const failedJob = jobs.runJob('1', () => outageStarted.promise.then(() => Promise.reject(jobError)));
      const completedJob = jobs.runJob('2', () => outageStarted.promise.then(() => 'result')).catch(String);
      await waitUntil(() => expect(handledEvents).toHaveLength(2));

      await startOutage();
      outageStarted.resolve();
      emitter.emit('name', new JobEvent(createJobEvent({ ...acme, type: 'plain' })));
      emitter.emit('name', new JobEvent(createJobEvent({ ...acme, type: 'keyed', idempotencyKey: 'key' })));
      await expect(failedJob).rejects.toBe(jobError);
      await expect(emitter.emitAsync('name', new JobEvent(createJobEvent(acme)))).rejects.toMatchObject({
        code: 'store_unavailable',
      });
      expect(handledEvents).toHaveLength(2);

      await endOutage();
      expect(await completedJob).toBe('result');
      const expectedTypes = ['job.completed', 'job.failed', 'job.started', 'job.started', 'keyed', 'plain'];
      await waitUntil(() => expect(handledEvents.map(({ type }) => type).toSorted()).toEqual(expectedTypes));
      expect((await listStoredTypes()).toSorted()).toEqual(expectedTypes);
    }, 120_000);

    test('shutdown stores the events that are still in memory', async () => {
      const { emitter, startOutage, endOutage, close, store } = await createAppWithOutage();
      await startOutage();
      for (const jobId of ['1', '2']) emitter.emit('name', new JobEvent(createJobEvent({ ...acme, jobId })));
      const closed = close();
      await sleep(500);
      await endOutage();
      await closed;
      expect(await store.query('select id from webhook_deliveries')).toHaveLength(2);
    }, 120_000);
  });
}
