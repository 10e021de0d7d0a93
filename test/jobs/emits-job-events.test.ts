import { Injectable, Scope, SetMetadata } from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import {
  concatWith,
  finalize,
  firstValueFrom,
  interval,
  lastValueFrom,
  NEVER,
  of,
  range,
  throwError,
  timer,
  toArray,
} from 'rxjs';
import { EmitsJobEvents } from '../../src/index.js';
import { waitUntil } from '../support/app.js';
import { createJobsApp } from './jobs-app.js';

interface Job {
  id?: number;
  run?: () => unknown;
  isLastAttempt?: boolean;
}

const IDS = { tenantId: () => 'acme', jobId: (job: Job) => job.id };
const failure = new Error('private detail');
const fail = () => Promise.reject(failure);

@Injectable()
class Jobs {
  readonly self = 'mine';

  @SetMetadata('outer', 1)
  @EmitsJobEvents(IDS)
  @SetMetadata('inner', 2)
  async runWithDefaults(job: Job, extra?: string) {
    return [this.self, extra, await job.run?.()];
  }

  @EmitsJobEvents<[Job]>({
    tenantId: async () => 'acme',
    jobId: (job) => job.id,
    data: async ({ type, args: [job], result, error }) => ({
      type,
      id: job.id,
      result,
      error: error?.message,
    }),
    isFinal: (_error, job) => job.isLastAttempt === true,
  })
  async runWithCallbacks(job: Job) {
    return job.run?.();
  }

  @EmitsJobEvents(IDS)
  throwSynchronously(_job: Job): unknown {
    throw failure;
  }
}

async function createAppWithJobs() {
  const testApp = await createJobsApp({ providers: [Jobs] });
  return { ...testApp, jobs: testApp.app.get(Jobs) };
}

test('emits job.started before the job and job.completed after it, with no data by default', async () => {
  const { jobs, listStoredTypes, receiver } = await createAppWithJobs();
  expect(await jobs.runWithDefaults({ id: 7, run: listStoredTypes }, 'extra')).toEqual([
    'mine',
    'extra',
    ['job.started'],
  ]);
  expect(
    (await receiver.waitForRequests(2)).map(({ json }) => [json.event_type, json.job_id, json.data]),
  ).toEqual([
    ['job.started', '7', {}],
    ['job.completed', '7', {}],
  ]);
});

test('emits job.failed and rethrows the error without sending it', async () => {
  const { jobs, handledEvents } = await createAppWithJobs();
  await expect(jobs.runWithDefaults({ id: 1, run: fail })).rejects.toBe(failure);
  await expect(jobs.throwSynchronously({ id: 2 })).rejects.toBe(failure);
  const run = [
    ['job.started', {}],
    ['job.failed', {}],
  ];
  expect(handledEvents.map(({ type, data }) => [type, data])).toEqual([...run, ...run]);
});

test('sends what data returns, and job.failed only for a final failure', async () => {
  const { jobs, handledEvents } = await createAppWithJobs();
  await jobs.runWithCallbacks({ id: 1, run: () => 12 });
  for (const isLastAttempt of [false, true])
    await expect(jobs.runWithCallbacks({ id: 2, run: fail, isLastAttempt })).rejects.toBe(failure);
  expect(handledEvents.map(({ data }) => data)).toEqual([
    { type: 'job.started', id: 1 },
    { type: 'job.completed', id: 1, result: 12 },
    { type: 'job.started', id: 2 },
    { type: 'job.started', id: 2 },
    { type: 'job.failed', id: 2, error: 'private detail' },
  ]);
});

test('does not run a job if job.started cannot be stored', async () => {
  const { jobs, closeStore } = await createAppWithJobs();
  await expect(jobs.runWithDefaults({ run: fail })).rejects.toThrow(/jobId/);
  await closeStore();
  await expect(jobs.runWithDefaults({ id: 1, run: fail })).rejects.toMatchObject({
    code: 'store_unavailable',
  });
});

test('rejects if job.completed cannot be stored, and does not emit job.failed', async () => {
  const { jobs, listStoredTypes } = await createAppWithJobs();
  const run = () => 'x'.repeat(2 ** 20);
  await expect(jobs.runWithCallbacks({ id: 1, run, isLastAttempt: true })).rejects.toMatchObject({
    code: 'payload_too_large',
  });
  expect(await listStoredTypes()).toEqual(['job.started']);
});

test('rejects with the job’s error if job.failed cannot be stored, and logs the store error', async () => {
  const { jobs, close, logs } = await createAppWithJobs();
  await expect(jobs.runWithDefaults({ id: 1, run: () => close().then(fail) })).rejects.toBe(failure);
  expect(logs).toContainEqual(
    expect.stringMatching(/job\.failed of job "1" of tenant "acme" was not stored/),
  );
});

test('keeps the method’s name, length and metadata', () => {
  const method = Reflect.get(Jobs.prototype, 'runWithDefaults');
  expect([method.name, method.length]).toEqual(['runWithDefaults', 2]);
  expect(['outer', 'inner'].map((key) => new Reflector().get(key, method))).toEqual([1, 2]);
  expect(Reflect.getMetadata('design:paramtypes', Jobs.prototype, 'runWithDefaults')).toEqual([
    Object,
    String,
  ]);
});

test('emits to its own application if two run in one process', async () => {
  const [first, second] = [await createAppWithJobs(), await createAppWithJobs()];
  await first.jobs.runWithDefaults({ id: 1 });
  await first.close();
  await second.jobs.runWithDefaults({ id: 2 });
  expect([first, second].map(({ handledEvents }) => handledEvents.map(({ jobId }) => jobId))).toEqual([
    ['1', '1'],
    ['2', '2'],
  ]);
});

test.each([Scope.REQUEST, Scope.TRANSIENT])('works on a subclass of scope %d', async (scope) => {
  @Injectable({ scope })
  class Scoped extends Jobs {}
  const { app, listStoredTypes } = await createJobsApp({ providers: [Scoped] });
  await (await app.resolve(Scoped)).runWithDefaults({ id: 1 });
  expect(await listStoredTypes()).toEqual(['job.started', 'job.completed']);
});

test('works on useFactory and useValue providers', async () => {
  const { app, listStoredTypes } = await createJobsApp({
    providers: [
      { provide: 'factory', useFactory: () => new Jobs() },
      { provide: 'value', useValue: new Jobs() },
    ],
  });
  for (const token of ['factory', 'value']) await app.get<Jobs>(token).runWithDefaults({ id: 1 });
  expect(await listStoredTypes()).toHaveLength(4);
});

test('rejects with an explanation on an instance that Nest does not provide', async () => {
  await expect(new Jobs().runWithDefaults({ id: 1 })).rejects.toThrow(
    /Jobs\.runWithDefaults needs an instance that Nest provides/,
  );
});

test.each([
  [undefined, /must be an object/],
  [{ ...IDS, tenantId: 'acme' }, /tenantId must be a function/],
  [{ tenantId: IDS.tenantId }, /jobId must be a function/],
  [{ ...IDS, final: () => true }, /"final" is not known/],
])('rejects the options %j when the decorator is created', (options, message) => {
  expect(() => EmitsJobEvents(options as never)).toThrow(message);
});

test('emits the final event when a returned Observable ends, and forwards its values and error', async () => {
  const { jobs, listStoredTypes, receiver } = await createAppWithJobs();
  const pages = await jobs.runWithCallbacks({ id: 1, run: () => of('first', 'last') });
  expect(await listStoredTypes()).toEqual(['job.started']);
  expect(await lastValueFrom(pages.pipe(toArray()))).toEqual(['first', 'last']);

  const run = () => of('first').pipe(concatWith(throwError(() => failure)));
  await expect(lastValueFrom(await jobs.runWithCallbacks({ id: 2, run, isLastAttempt: true }))).rejects.toBe(
    failure,
  );
  const finalEvents = (await receiver.waitForRequests(4))
    .map(({ json }) => json.data)
    .filter(({ type }) => type !== 'job.started');
  expect(finalEvents.toSorted((a, b) => a.id - b.id)).toEqual([
    { type: 'job.completed', id: 1, result: 'last' },
    { type: 'job.failed', id: 2, error: 'private detail' },
  ]);
});

test('emits job.cancelled and unsubscribes from the source when the caller unsubscribes', async () => {
  const { jobs, listStoredTypes, handledEvents } = await createAppWithJobs();
  let teardownCount = 0;
  const run = () =>
    of('first').pipe(
      concatWith(NEVER),
      finalize(() => teardownCount++),
    );
  expect(await firstValueFrom(await jobs.runWithCallbacks({ id: 1, run }))).toBe('first');
  (await jobs.runWithCallbacks({ id: 2, run })).subscribe().unsubscribe();
  await waitUntil(() => expect(handledEvents).toHaveLength(4), 5000);
  expect(handledEvents.filter(({ type }) => type === 'job.cancelled').map(({ data }) => data)).toEqual([
    { type: 'job.cancelled', id: 1 },
    { type: 'job.cancelled', id: 2 },
  ]);
  expect([teardownCount, (await listStoredTypes()).length]).toEqual([2, 4]);
});

test.each([
  ['a synchronous single value', () => of(1), 'job.completed'],
  ['an asynchronous single value', () => timer(1), 'job.completed'],
  ['an infinite synchronous source', () => range(0, Infinity), 'job.cancelled'],
  ['an infinite asynchronous source', () => interval(1), 'job.cancelled'],
])('emits one final event when firstValueFrom reads %s', async (_name, run, expectedType) => {
  const { jobs, listStoredTypes } = await createAppWithJobs();
  await firstValueFrom(await jobs.runWithCallbacks({ id: 1, run }));
  await waitUntil(async () => expect(await listStoredTypes()).toEqual(['job.started', expectedType]), 5000);
});

test('emits job.failed without data if its data is invalid', async () => {
  const { jobs, handledEvents, logs } = await createAppWithJobs();
  const error = new Error('x'.repeat(2 ** 20));
  await expect(
    jobs.runWithCallbacks({ id: 1, run: () => Promise.reject(error), isLastAttempt: true }),
  ).rejects.toBe(error);
  await waitUntil(() => expect(handledEvents.at(-1)).toMatchObject({ type: 'job.failed' }), 5000);
  expect(handledEvents.at(-1)!.data).toEqual({});
  expect(logs).toEqual([expect.stringMatching(/stored without its data.*maxPayloadBytes/)]);
});
