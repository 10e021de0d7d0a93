import { PgBoss } from 'pg-boss';
import { MAX_ATTEMPTS, JobQueueSender, QUEUE_NAME, type WebhookJob } from './job-queue-sender.ts';
import type { Sender, SenderContext } from './sender.ts';

export async function startPgBoss({ config, receiver }: SenderContext): Promise<Sender> {
  const jobQueueSender = new JobQueueSender('undici', receiver.ca);
  const boss = new PgBoss({
    connectionString: config.url,
    max: 16,
    useListenNotify: true,
    schedule: false,
  });
  boss.on('error', console.error);
  await boss.start();
  // NOTIFY for each job reduces latency but slows commits, so only the latency scenario enables it.
  await boss.createQueue(QUEUE_NAME, {
    notify: config.scenario === 'latency',
    retryLimit: MAX_ATTEMPTS - 1,
    retryBackoff: true,
  });
  await boss.work<WebhookJob>(
    QUEUE_NAME,
    {
      batchSize: 250,
      localConcurrency: 2,
      burstWhenBatchFull: true,
      pollingIntervalSeconds: 0.5,
      notifyPollingIntervalSeconds: 0.5,
    },
    (jobs) => Promise.all(jobs.map((job) => jobQueueSender.send(job.data))).then(() => undefined),
  );
  return jobQueueSender.createSender((job, transaction) =>
    boss.send(
      QUEUE_NAME,
      job,
      transaction && { db: { executeSql: (text, values) => transaction.query(text, values) } },
    ),
  );
}
