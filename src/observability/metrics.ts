import type { BatchObservableCallback, Meter } from '@opentelemetry/api';
import type { EngineEvents } from '../engine/engine-events.js';
import type { Store } from '../store/store.js';

const DURATION_BUCKETS_S = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 30];

// No label contains a tenant, registration, event type or status. Tenants control those values, so the number of
// series would be unbounded.

/** Records this process's attempts, their durations and its dead letters. */
export function countAttempts(meter: Meter, events: EngineEvents): void {
  const attemptCounter = meter.createCounter('webhook.attempts', {
    description: 'Requests that this process made.',
    unit: '{attempt}',
  });
  const durationHistogram = meter.createHistogram('webhook.attempt.duration', {
    description: 'How long requests took, from DNS to the response.',
    unit: 's',
    advice: { explicitBucketBoundaries: DURATION_BUCKETS_S },
  });
  const deadLetterCounter = meter.createCounter('webhook.given_up', {
    description: 'Deliveries that became dead letters in this process.',
    unit: '{delivery}',
  });
  events.on('attemptFinished', ({ responseClass, attempt }) => {
    const labels = { 'webhook.outcome': responseClass };
    attemptCounter.add(1, labels);
    durationHistogram.record(attempt.durationMs / 1000, labels);
  });
  events.on('alert', ({ kind, cause }) => {
    if (kind === 'dead-letter') deadLetterCounter.add(1, { 'webhook.reason': cause });
  });
}

/** Registers gauges for the store's totals, which are read only when an SDK collects. Returns a function that unregisters them. */
export function observeTotals(meter: Meter, store: Store): () => void {
  const backlog = meter.createObservableGauge('webhook.backlog', {
    description: 'Pending deliveries in the store.',
    unit: '{delivery}',
  });
  const backlogAge = meter.createObservableGauge('webhook.backlog.age', {
    description: 'The age of the oldest pending delivery, or 0 with none.',
    unit: 's',
  });
  const deadLetters = meter.createObservableGauge('webhook.dead_letters', {
    description: 'Dead letters in the store that are not replayed.',
    unit: '{delivery}',
  });
  const gauges = [backlog, backlogAge, deadLetters];
  const observe: BatchObservableCallback = async (result) => {
    const totals = await store.operations.readTotals();
    result.observe(backlog, totals.backlog);
    result.observe(backlogAge, (totals.oldestMs ?? 0) / 1000);
    result.observe(deadLetters, totals.deadLetters);
  };
  meter.addBatchObservableCallback(observe, gauges);
  return () => meter.removeBatchObservableCallback(observe, gauges);
}
