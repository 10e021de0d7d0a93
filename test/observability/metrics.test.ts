import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { Store } from '../../src/store/store.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  waitUntil,
  globex,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../support/app.js';

class PullReader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

/** Registers a real SDK. Returns a function that collects each series, keyed by its name and labels. */
function startMetrics() {
  const reader = new PullReader();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  registerCleanup(() => metrics.disable());
  return async () => {
    const { resourceMetrics, errors } = await reader.collect();
    const series: Record<string, any> = {};
    for (const { descriptor, dataPoints } of resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics)) {
      for (const { attributes, value } of dataPoints)
        series[[descriptor.name, ...Object.entries(attributes).flat()].join(' ')] = value;
    }
    return { series, errors };
  };
}

describeEachStore('metrics', (newStore) => {
  test('count attempts and dead letters and report the backlog, without tenant-controlled labels', async () => {
    const collect = startMetrics();
    const [{ manager, delivery }, receiver] = [
      await createTestApp(newStore().options),
      await createReceiver(),
    ];
    for (const tenant of [acme, globex]) await manager.register(tenant, { id: 'billing', url: receiver.url });
    receiver.respondWith(500, 200, 404, 200);
    for (const tenant of [acme, acme, globex])
      await manager.dispatch(tenant, createJobEvent(), { until: 'settled' });
    await manager.pause(globex, 'billing');
    const queuedAt = Date.now();
    for (const jobId of [1, 2]) await manager.enqueue(globex, createJobEvent({ jobId }));

    const matchHistogramCount = (count: number) => expect.objectContaining({ count });
    const { series } = await waitUntil(async () => {
      const collected = await collect();
      expect(collected.series['webhook.backlog.age']).toBeGreaterThan(0.05);
      return collected;
    });
    expect(series).toEqual({
      'webhook.attempts webhook.outcome succeeded': 2,
      'webhook.attempts webhook.outcome retryable': 1,
      'webhook.attempts webhook.outcome rejected': 1,
      'webhook.attempt.duration webhook.outcome succeeded': matchHistogramCount(2),
      'webhook.attempt.duration webhook.outcome retryable': matchHistogramCount(1),
      'webhook.attempt.duration webhook.outcome rejected': matchHistogramCount(1),
      'webhook.given_up webhook.reason rejected': 1,
      'webhook.backlog': 2,
      'webhook.backlog.age': expect.any(Number),
      'webhook.dead_letters': 1,
    });
    expect(series['webhook.backlog.age']).toBeLessThan((Date.now() - queuedAt) / 1000 + 1);

    await manager.resume(globex, 'billing');
    await delivery.replayAll(acme);
    const drained = { 'webhook.backlog': 0, 'webhook.backlog.age': 0, 'webhook.dead_letters': 0 };
    await waitUntil(async () => expect((await collect()).series).toMatchObject(drained));
  });
});

test('records durations in seconds', async () => {
  const collect = startMetrics();
  const [{ manager }, receiver] = [await createTestApp(), await createReceiver()];
  await manager.register(acme, { id: 'billing', url: receiver.url });
  const { durationMs } = await manager.sendTest(acme, 'billing');
  const { series } = await collect();
  expect(series['webhook.attempt.duration webhook.outcome succeeded'].sum).toBe(durationMs / 1000);
});

test('reports counters while the store is unavailable, and does not query the store after shutdown', async () => {
  const collect = startMetrics();
  const [{ app, manager, close }, receiver] = [await createTestApp(), await createReceiver()];
  await manager.register(acme, { url: receiver.url });
  await manager.dispatch(acme, createJobEvent());
  await app.get(Store).close();
  expect(await collect()).toMatchObject({
    series: { 'webhook.attempts webhook.outcome succeeded': 1 },
    errors: [{ code: 'store_unavailable' }],
  });
  await close();
  expect((await collect()).errors).toEqual([]);
});
