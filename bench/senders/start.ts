import type { Implementation } from '../harness/implementations.ts';
import { startProduct } from './product.ts';
import type { Sender, SenderContext } from './sender.ts';

// The job queue libraries are imported lazily, so that they do not count towards the product's memory usage.
const SENDER_FACTORIES: Record<
  Implementation,
  (context: SenderContext, concurrency: number) => Promise<Sender>
> = {
  sqlite: (context) => startProduct(context),
  postgres: (context) => startProduct(context),
  'sqlite-baseline': (context) => startProduct(context),
  'postgres-baseline': (context) => startProduct(context),
  'bullmq-http': async (...args) => (await import('./bullmq.ts')).startBullMq('httpService', ...args),
  'bullmq-undici': async (...args) => (await import('./bullmq.ts')).startBullMq('undici', ...args),
  'pg-boss': async (context) => (await import('./pg-boss.ts')).startPgBoss(context),
  graphile: async (...args) => (await import('./graphile.ts')).startGraphile(...args),
};

/** `peerConcurrency` is the number of requests in flight for BullMQ and Graphile Worker. The product uses its defaults. */
export function startSender(context: SenderContext, peerConcurrency = 256): Promise<Sender> {
  return SENDER_FACTORIES[context.config.implementation](context, peerConcurrency);
}
