import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import {
  DelayedError,
  RateLimitError,
  UnrecoverableError,
  WaitingChildrenError,
  WaitingError,
  type Job,
  type JobsOptions,
  type Queue,
} from 'bullmq';
import { EmitsJobEvents } from '../../src/index.js';
import { waitUntil } from '../support/app.js';
import { redisAvailable, startRedis, type RedisServer } from '../support/redis-server.js';
import { createJobsApp } from './jobs-app.js';

@Processor('reports')
class ReportProcessor extends WorkerHost {
  @EmitsJobEvents({
    tenantId: (job: Job) => job.data.tenantId,
    jobId: (job: Job) => job.id,
    data: ({ type, result }) => (type === 'job.completed' ? { pages: result.pages } : {}),
    isFinal: (error, job: Job) =>
      error instanceof UnrecoverableError || job.attemptsMade + 1 >= (job.opts.attempts ?? 1),
  })
  async process(job: Job) {
    if (job.data.isUnrecoverable) throw new UnrecoverableError('bad input');
    if (job.attemptsMade < job.data.failures) throw new Error('busy');
    return { pages: 12, path: '/private' };
  }
}

class InvalidReportError extends UnrecoverableError {}

type Step = (job: Job, token: string) => unknown;

const throwError = (error: Error) => () => Promise.reject(error);
const throwTransientError = throwError(new Error('busy'));

/** Runs one step for each run of the job, and succeeds when no step remains. */
function createProcessor(steps: Step[]) {
  @Processor('steps', { settings: { backoffStrategy: () => -1 } })
  class StepProcessor extends WorkerHost {
    @EmitsJobEvents({ tenantId: () => 'acme', jobId: (job: Job) => job.id })
    async process(job: Job, token: string) {
      await steps.shift()?.(job, token);
    }
  }
  return StepProcessor;
}

const RUNS: [name: string, steps: Step[], options: JobsOptions, runCount: number, state: string][] = [
  [
    'succeeds on its last attempt',
    [throwTransientError, throwTransientError],
    { attempts: 3 },
    3,
    'completed',
  ],
  ['uses all its attempts', [throwTransientError, throwTransientError], { attempts: 2 }, 2, 'failed'],
  ['has no attempts option', [throwTransientError], {}, 1, 'failed'],
  [
    'throws a subclass of UnrecoverableError',
    [throwError(new InvalidReportError())],
    { attempts: 3 },
    1,
    'failed',
  ],
  [
    'gets -1 from its backoff strategy',
    [throwTransientError],
    { attempts: 3, backoff: { type: 'custom' } },
    1,
    'failed',
  ],
  ['is rate-limited', [throwError(new RateLimitError())], {}, 2, 'completed'],
  [
    'delays itself',
    [(job, token) => job.moveToDelayed(Date.now() + 10, token).then(throwError(new DelayedError('later')))],
    {},
    2,
    'completed',
  ],
  [
    'returns to the wait list',
    [(job, token) => job.moveToWait(token).then(throwError(new WaitingError()))],
    {},
    2,
    'completed',
  ],
];

(redisAvailable ? describe : describe.skip)('a BullMQ processor', () => {
  let redis: RedisServer;
  beforeAll(async () => void (redis = await startRedis()));
  afterAll(() => redis?.stop());

  async function startQueue(steps: Step[]) {
    const testApp = await createJobsApp({
      imports: [
        BullModule.forRoot({ connection: { host: redis.host, port: redis.port } }),
        BullModule.registerQueue({ name: 'steps' }, { name: 'children' }),
      ],
      providers: [createProcessor(steps)],
    });
    const getQueue = (name: string) => testApp.app.get<Queue>(getQueueToken(name));
    return { ...testApp, queue: getQueue('steps'), childQueue: getQueue('children') };
  }

  test.each(RUNS)(
    'without isFinal, emits one final event for a job that %s',
    async (_name, steps, options, runCount, state) => {
      const { queue, listStoredTypes } = await startQueue([...steps]);
      const job = await queue.add('render', {}, options);
      await waitUntil(async () => expect(await job.getState()).toBe(state));
      expect(await listStoredTypes()).toEqual([...Array(runCount).fill('job.started'), `job.${state}`]);
    },
  );

  test('emits no final event for a job that waits for its children', async () => {
    const { queue, childQueue, listStoredTypes } = await startQueue([
      async (job, token) => {
        await childQueue.add('page', {}, { parent: { id: job.id!, queue: job.queueQualifiedName } });
        await job.moveToWaitingChildren(token);
        throw new WaitingChildrenError();
      },
    ]);
    const parent = await queue.add('render', {});
    await waitUntil(async () => expect(await parent.getState()).toBe('waiting-children'));
    // The worker's concurrency is 1, so the first call has returned when this job completes.
    const next = await queue.add('render', {});
    await waitUntil(async () => expect(await next.getState()).toBe('completed'));
    expect(await listStoredTypes()).toEqual(['job.started', 'job.started', 'job.completed']);
  });

  test.each([
    ['fails twice and then succeeds', { failures: 2 }, 3, 'completed', { pages: 12 }],
    ['fails every time', { failures: 3 }, 3, 'failed', {}],
    ['fails with an UnrecoverableError', { isUnrecoverable: true }, 1, 'failed', {}],
  ])('emits one final event for a job that %s', async (_name, data, runCount, finalState, expectedData) => {
    const { app, receiver, listStoredTypes } = await createJobsApp({
      imports: [
        BullModule.forRoot({ connection: { host: redis.host, port: redis.port } }),
        BullModule.registerQueue({ name: 'reports' }),
      ],
      providers: [ReportProcessor],
    });
    const queue = app.get<Queue>(getQueueToken('reports'));
    const job = await queue.add('render', { tenantId: 'acme', ...data }, { attempts: 3 });
    await waitUntil(async () => expect(await job.getState()).toBe(finalState));

    const types = [...Array(runCount).fill('job.started'), `job.${finalState}`];
    expect(await listStoredTypes()).toEqual(types);
    const bodies = (await receiver.waitForRequests(types.length)).map(({ json }) => json);
    expect(bodies.map((body) => [body.job_id, body.event_type])).toEqual(types.map((type) => [job.id, type]));
    expect(bodies.at(-1).data).toEqual(expectedData);
  });
});
