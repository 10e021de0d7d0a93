import { Logger, run } from 'graphile-worker';
import { MAX_ATTEMPTS, JobQueueSender, QUEUE_NAME, type WebhookJob } from './job-queue-sender.ts';
import type { Sender, SenderContext } from './sender.ts';

export async function startGraphile(
  { config, receiver }: SenderContext,
  concurrentJobs: number,
): Promise<Sender> {
  const jobQueueSender = new JobQueueSender('undici', receiver.ca);
  const runner = await run({
    noHandleSignals: true,
    // The default logger writes one line per job.
    logger: new Logger(() => (level, message) => {
      if (level === 'error') console.error(message);
    }),
    taskList: { [QUEUE_NAME]: (job) => jobQueueSender.send(job as WebhookJob) },
    parsedCronItems: [],
    preset: {
      worker: {
        connectionString: config.url,
        maxPoolSize: 32,
        concurrentJobs,
        localQueue: { size: 500 },
        completeJobBatchDelay: 50,
        failJobBatchDelay: 50,
      },
    },
  });
  return jobQueueSender.createSender((job, transaction) =>
    transaction
      ? transaction.query('select 1 from graphile_worker.add_job($1, $2, max_attempts => $3)', [
          QUEUE_NAME,
          JSON.stringify(job),
          MAX_ATTEMPTS,
        ])
      : runner.addJob(QUEUE_NAME, job, { maxAttempts: MAX_ATTEMPTS }),
  );
}
