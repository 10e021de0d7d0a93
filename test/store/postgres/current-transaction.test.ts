import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import {
  EmitsJobEvents,
  JobEvent,
  JobEvents,
  OnJobEvent,
  WebhookManager,
  WebhookPayload,
} from '../../../src/index.js';
import {
  acme,
  createJobEvent,
  createPostgresStore,
  createReceiver,
  createTestApp,
  describePostgres,
  waitUntil,
} from '../../support/app.js';
import { getErrorCode } from '../../support/errors.js';
import { range } from '../../support/fixtures.js';
import { TRANSACTION_LIBRARIES, type TransactionLibrary } from './transaction-libraries.js';

const ROLLBACK = new Error('The request failed.');

@Injectable()
class Reports {
  handledCount = 0;

  constructor(private readonly manager: WebhookManager) {}

  @EmitsJobEvents({ tenantId: () => 'acme', jobId: (jobId: string) => jobId })
  async render(_jobId: string, work = async () => {}) {
    await work();
  }

  @OnJobEvent('report.shared')
  async enqueueFollowUp(event: JobEvent) {
    this.handledCount += 1;
    await this.manager.enqueue(acme, event);
    await this.manager.enqueue(acme, { type: 'report.followed', jobId: event.jobId });
  }
}

describePostgres('getCurrentTransaction', (url) => {
  describe.each(Object.keys(TRANSACTION_LIBRARIES))('with %s', (name) => {
    let library: TransactionLibrary;
    beforeAll(async () => void (library = await TRANSACTION_LIBRARIES[name]!(url())));
    afterAll(() => library.close());

    async function createApp() {
      const store = createPostgresStore(url());
      const receiver = await createReceiver();
      const testApp = await createTestApp(
        { ...store.options, getCurrentTransaction: library.getCurrentTransaction },
        { imports: [EventEmitterModule.forRoot(), ...(library.imports ?? [])], providers: [Reports] },
      );
      const registration = await testApp.manager.register(acme, { url: receiver.url });
      const listStored = async () =>
        (await store.query('select event_type, job_id from webhook_deliveries'))
          .map((row) => `${row.event_type} ${row.job_id}`)
          .sort();
      /** Asserts that exactly these deliveries are stored, and that each is sent once. */
      const expectSent = (...expected: string[]) =>
        waitUntil(async () => {
          expect(await listStored()).toEqual(expected.toSorted());
          expect(receiver.requests.map(({ json }) => `${json.event_type} ${json.job_id}`).sort()).toEqual(
            expected.toSorted(),
          );
        });
      const enqueueJob = (jobId: string, options?) =>
        testApp.manager.enqueue(acme, { type: 'a', jobId }, options);
      const { app } = testApp;
      return {
        ...testApp,
        registration,
        listStored,
        expectSent,
        enqueueJob,
        bus: app.get(JobEvents),
        emitter: app.get(EventEmitter2),
        reports: app.get(Reports),
      };
    }

    const throwAfter = (work: () => Promise<unknown>) => () => work().then(() => Promise.reject(ROLLBACK));
    const expectRollback = (work: () => Promise<unknown>) =>
      expect(library.runTransaction(throwAfter(work))).rejects.toBe(ROLLBACK);

    test('a commit sends once, and a rollback, also to a savepoint, sends nothing', async () => {
      const { manager, enqueueJob, listStored, expectSent } = await createApp();
      await expectRollback(() => enqueueJob('rolled-back'));
      await expectRollback(() => manager.enqueueMany(acme, [createJobEvent()]));
      await library.runTransaction(async () => {
        await enqueueJob('before');
        await expect(library.runSavepoint(throwAfter(() => enqueueJob('savepoint')))).rejects.toBe(ROLLBACK);
        await library.runSavepoint(() => enqueueJob('released'));
        await manager.enqueueMany(acme, [{ type: 'a', jobId: 'after' }]);
        expect(await listStored()).toEqual([]);
      });
      await enqueueJob('outside');
      await expectSent('a before', 'a released', 'a after', 'a outside');
    });

    test('concurrent requests never share a transaction', async () => {
      const { enqueueJob, expectSent } = await createApp();
      const runRequest = async (index: number) => {
        const work = () => sleep(index % 4).then(() => enqueueJob(String(index)));
        await [work, () => library.runTransaction(work), () => expectRollback(work)][index % 3]!();
      };
      await Promise.all(range(24).map(runRequest));
      await expectSent(...range(24).flatMap((index) => (index % 3 === 2 ? [] : `a ${index}`)));
    });

    test('dispatch and deliver are invalid_input, and transaction: null opts any call out', async () => {
      const { manager, delivery, bus, registration, enqueueJob, expectSent } = await createApp();
      const payload = WebhookPayload.fromJobEvent(createJobEvent({ ...acme, type: 'delivered' }));
      await expectRollback(async () => {
        expect(await getErrorCode(manager.dispatch(acme, createJobEvent()))).toBe('invalid_input');
        expect(await getErrorCode(delivery.deliver(registration, payload))).toBe('invalid_input');
        expect(await manager.dispatch(acme, createJobEvent(), { transaction: null })).toBe(1);
        expect(await delivery.deliver(registration, payload, { transaction: null })).toBe(true);
        await enqueueJob('enqueued', { transaction: null });
        await bus.emit(acme, { type: 'a', jobId: 'emitted' }, { transaction: null });
      });
      await expectSent('job.completed job-1', 'delivered job-1', 'a enqueued', 'a emitted');
    });

    test.each(['JobEvents.emit', 'emitAsync'])(
      '%s joins, and a retry after a rollback can emit the same object',
      async (method) => {
        const { bus, emitter, reports, listStored, expectSent } = await createApp();
        const event = new JobEvent({ ...acme, type: 'report.shared', jobId: '1' });
        const emitEvent = () =>
          method === 'emitAsync' ? emitter.emitAsync('shared', event) : bus.emit(acme, event);
        await expectRollback(emitEvent);
        expect(await listStored()).toEqual([]);
        await library.runTransaction(emitEvent);
        await expectSent('report.shared 1', 'report.followed 1');
        expect(reports.handledCount).toBe(2);
      },
    );

    test('a plain emit and its handlers write outside the transaction', async () => {
      const { emitter, expectSent, logs } = await createApp();
      await expectRollback(async () =>
        emitter.emit('shared', new JobEvent({ ...acme, type: 'report.shared', jobId: '1' })),
      );
      await expectSent('report.shared 1', 'report.followed 1');
      expect(logs).toEqual([]);
    });

    test('@EmitsJobEvents writes only job.completed in the transaction', async () => {
      const { reports, expectSent } = await createApp();
      await library.runTransaction(() => reports.render('committed'));
      await expectRollback(() => reports.render('rolled-back'));
      await expectRollback(() => reports.render('failed', () => Promise.reject(ROLLBACK)));
      await expectSent(
        'job.started committed',
        'job.completed committed',
        'job.started rolled-back',
        'job.started failed',
        'job.failed failed',
      );
    });

    test('a job that outlives its caller’s transaction still reports job.completed', async () => {
      const { reports, expectSent } = await createApp();
      const committed = Promise.withResolvers<void>();
      let job: Promise<void> | undefined;
      await library.runTransaction(async () => void (job = reports.render('late', () => committed.promise)));
      committed.resolve();
      await job;
      await expectSent('job.started late', 'job.completed late');
    });

    test('a transaction that has ended is invalid_input, and stores nothing', async () => {
      const { bus, enqueueJob, listStored } = await createApp();
      let transaction;
      await library.runTransaction(() =>
        library.runSavepoint(async () => void (transaction = library.getCurrentTransaction())),
      );
      expect(await getErrorCode(enqueueJob('late', { transaction }))).toBe('invalid_input');
      expect(await getErrorCode(bus.emit(acme, createJobEvent(), { transaction }))).toBe('invalid_input');
      expect(await listStored()).toEqual([]);
    });
  });
});
