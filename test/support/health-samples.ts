import type { HealthSample } from '../../src/model/delivery/endpoint-health.js';
import { acme, createJobEvent, type TestApp } from './app.js';
import type { Receiver } from './receiver.js';

/** Creates one sample for each letter of `outcomes`, `S` or `F`, one millisecond apart. */
export function createHealthSamples(outcomes: string, firstAt = 1): HealthSample[] {
  return Array.from(outcomes, (outcome, index) => ({
    recordedAt: firstAt + index,
    startedAt: firstAt + index,
    deliveryId: `delivery-${index}`,
    eventType: 'job.completed',
    httpStatus: outcome === 'S' ? 200 : 500,
    error: outcome === 'S' ? null : `Error ${index}`,
  }));
}

/** Makes one attempt of acme for each letter of `outcomes`, in order. The senders are used round-robin. */
export async function dispatchOutcomes(
  senders: Pick<TestApp, 'manager'>[],
  receiver: Receiver,
  outcomes: string,
): Promise<void> {
  for (const [index, outcome] of Array.from(outcomes).entries()) {
    receiver.respondWith(outcome === 'S' ? 200 : 404);
    await senders[index % senders.length]!.manager.dispatch(acme, createJobEvent());
  }
}
