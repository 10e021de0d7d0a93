import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { getMonotonicMs } from './statistics.ts';

const DEFAULT_CONCURRENCY = 128;
export const TENANT_IDS = createTenantIds('tenant', 50);

export interface BenchEvent {
  readonly type: string;
  readonly jobId: string;
  readonly data: object;
  readonly idempotencyKey?: string;
}

export function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

export function createTenantIds(prefix: string, count: number): string[] {
  return range(count).map((index) => `${prefix}-${index}`);
}

export function getTenantId(index: number): string {
  return TENANT_IDS[index % TENANT_IDS.length]!;
}

/** Creates event data whose JSON is exactly `bytes` long. Its text is random, so a store cannot compress it. */
export function createEventData(bytes: number): object {
  const pages = range(Math.floor(bytes / 110)).map((page) => ({
    page,
    done: true,
    text: randomBytes(48).toString('base64url'),
  }));
  const paddingBytes = bytes - JSON.stringify({ pages, note: '' }).length;
  return { pages, note: randomBytes(paddingBytes).toString('base64url').slice(0, paddingBytes) };
}

const DEFAULT_EVENT_DATA = createEventData(1024);

export function createEvent(index: number, data = DEFAULT_EVENT_DATA): BenchEvent {
  return { type: 'job.completed', jobId: `job-${index}`, data };
}

/** Creates an event with a `sentAt` timestamp, from which the receiver computes the latency. */
export function createTimedEvent(index: number): BenchEvent {
  return createEvent(index, { sentAt: getMonotonicMs(), ...DEFAULT_EVENT_DATA });
}

/** Invokes `call` `count` times, with at most `concurrency` calls in progress. */
export async function runConcurrently(
  count: number,
  call: (index: number) => Promise<unknown>,
  concurrency = DEFAULT_CONCURRENCY,
): Promise<void> {
  let nextIndex = 0;
  await Promise.all(
    range(concurrency).map(async () => {
      while (nextIndex < count) await call(nextIndex++);
    }),
  );
}

/**
 * Starts `perSecond` calls per second, regardless of their duration, until `stopSignal` settles. Resolves with the
 * number of calls.
 */
export async function runAtRate(
  perSecond: number,
  stopSignal: Promise<unknown>,
  call: (index: number) => Promise<unknown>,
): Promise<number> {
  const state = { ended: false };
  const stopped = stopSignal.finally(() => (state.ended = true));
  const pendingCalls = new Set<Promise<unknown>>();
  const startedAt = getMonotonicMs();
  let startedCount = 0;
  while (!state.ended) {
    const untilNextMs = startedAt + (startedCount * 1000) / perSecond - getMonotonicMs();
    if (untilNextMs > 0) await sleep(Math.ceil(untilNextMs));
    const dueCount = ((getMonotonicMs() - startedAt) * perSecond) / 1000;
    while (startedCount <= dueCount) {
      // Rejections are deliberately unhandled, so that the first error terminates the run.
      const pending: Promise<unknown> = call(startedCount++).then(() => pendingCalls.delete(pending));
      pendingCalls.add(pending);
    }
  }
  await Promise.all([stopped, ...pendingCalls]);
  return startedCount;
}
