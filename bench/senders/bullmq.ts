import { Queue, Worker } from 'bullmq';
import {
  createWebhookJob,
  MAX_ATTEMPTS,
  JobQueueSender,
  QUEUE_NAME,
  type HttpClientName,
  type WebhookJob,
} from './job-queue-sender.ts';
import type { Sender, SenderContext } from './sender.ts';

export async function startBullMq(
  client: HttpClientName,
  { config, receiver }: SenderContext,
  concurrency: number,
): Promise<Sender> {
  const jobQueueSender = new JobQueueSender(client, receiver.ca);
  // Auto-pipelining reduces BullMQ's CPU time by about 10%.
  const connection = { url: config.url, enableAutoPipelining: true };
  const queue = new Queue<WebhookJob>(QUEUE_NAME, {
    connection,
    defaultJobOptions: {
      attempts: MAX_ATTEMPTS,
      backoff: { type: 'exponential', delay: 1000 },
      removeOnComplete: true,
    },
  });
  const worker = new Worker<WebhookJob>(QUEUE_NAME, (job) => jobQueueSender.send(job.data), {
    connection,
    concurrency,
  });
  await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);
  return {
    ...jobQueueSender.createSender((job) => queue.add('deliver', job)),
    enqueueMany: (events) =>
      queue.addBulk(
        events.map((event) => ({ name: 'deliver', data: createWebhookJob(event.tenantId, event) })),
      ),
  };
}
