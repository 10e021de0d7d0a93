import { createEvent, runConcurrently, range } from '../harness/load.ts';
import { JobEvents, WebhookDelivery, WebhookPayload } from '../senders/build.ts';
import { registerTenants, type ScalingScenario } from './scaling.ts';

function createDispatchSetUp(concurrency: number): ScalingScenario['setUp'] {
  return async (step) => {
    const getTenant = await registerTenants(step, Math.min(concurrency, 50));
    const call = (index: number): Promise<unknown> =>
      step.product.manager.dispatch(getTenant(index), createEvent(index));
    return { deliveryCount: step.size, run: () => runConcurrently(step.size, call, concurrency) };
  };
}

export const ENTRY_POINTS: ScalingScenario[] = [
  {
    name: 'dispatch-one',
    description: 'dispatch, one call at a time',
    unit: 'events',
    sizes: [50, 500],
    setUp: createDispatchSetUp(1),
  },
  {
    name: 'dispatch-many',
    description: 'dispatch, from 128 concurrent callers',
    unit: 'events',
    sizes: [500, 5000],
    setUp: createDispatchSetUp(128),
  },
  {
    name: 'emit',
    description: 'JobEvents.emit, from 128 concurrent callers',
    unit: 'events',
    sizes: [500, 5000],
    async setUp(step) {
      const getTenant = await registerTenants(step, 50);
      const jobEvents = step.product.app.get(JobEvents);
      return {
        deliveryCount: step.size,
        run: () =>
          runConcurrently(step.size, (index) => jobEvents.emit(getTenant(index), createEvent(index))),
      };
    },
  },
  {
    name: 'deliver',
    description: 'WebhookDelivery.deliver, from 128 concurrent callers',
    unit: 'events',
    sizes: [500, 5000],
    async setUp(step) {
      const { app, manager } = step.product;
      const getTenant = await registerTenants(step, 50);
      const registrations = await Promise.all(
        range(50).map((index) => manager.registration(getTenant(index), 'main')),
      );
      const delivery = app.get(WebhookDelivery);
      const call = (index: number): Promise<unknown> =>
        delivery.deliver(
          registrations[index % 50]!,
          WebhookPayload.fromJobEvent({ ...createEvent(index), ...getTenant(index) }),
        );
      return { deliveryCount: step.size, run: () => runConcurrently(step.size, call) };
    },
  },
  {
    name: 'replay-all',
    description: "replayAll of one endpoint's dead letters",
    unit: 'dead letters',
    sizes: [400, 4000],
    async setUp(step) {
      const { benchmark, product, channel, size } = step;
      const tenant = (await registerTenants(step, 1))(0);
      await benchmark.receiver.setResponseMode(channel, 'reject');
      await benchmark.measure(channel, size, () =>
        runConcurrently(size, (index) => product.manager.dispatch(tenant, createEvent(index))),
      );
      await benchmark.receiver.setResponseMode(channel, 'ok');
      return { deliveryCount: size, run: () => product.app.get(WebhookDelivery).replayAll(tenant) };
    },
  },
];
