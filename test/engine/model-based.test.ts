// For a longer run: FUZZ_RUNS=300 npm test -- engine/model-based. FUZZ_SEED selects other step sequences.
import * as fc from 'fast-check';
import { ALL_TENANTS } from '../../src/index.js';
import {
  createTestApp,
  waitUntil,
  createReceiver,
  describeEachStore,
  type TestApp,
  type TestStore,
} from '../support/app.js';
import type { Receiver } from '../support/receiver.js';
import { hasValidNextpdfSignature } from '../support/signatures.js';
import { ReferenceModel, type Endpoint } from './reference-model.js';

const RUN_COUNT = Number(process.env.FUZZ_RUNS ?? 6);
const SEED = Number(process.env.FUZZ_SEED ?? 4);

const getPath = ({ tenantId, id }: Endpoint) => `/hooks/${tenantId}/${id}`;
const getSecret = (endpoint: Endpoint) => `the secret of ${getPath(endpoint)}`;
const getResultCode = (call: Promise<unknown>) =>
  call.then(
    () => 'ok',
    ({ code }) => code,
  );

/** One generated step. Each action reads only the fields that it needs. */
const stepArbitrary = fc.record({
  action: fc.constantFrom(
    ...([
      'register',
      'register',
      'unregister',
      'pause',
      'resume',
      'setResponseStatus',
      'setResponseStatus',
      'restart',
    ] as const),
    ...([
      'sendEvents',
      'sendEvents',
      'sendEvents',
      'sendEvents',
      'replay',
      'replay',
      'replayAll',
      'compareWithModel',
    ] as const),
  ),
  instance: fc.nat(1),
  endpoint: fc.nat(3),
  randomInteger: fc.nat(999),
  status: fc.constantFrom(200, 404, 500),
  type: fc.constantFrom('job.started', 'job.completed'),
  shouldWait: fc.boolean(),
  fields: fc.record({
    events: fc.constantFrom([], [], ['job.completed']),
    ordered: fc.boolean(),
    rateLimitPerSecond: fc.constantFrom(null, null, 500),
  }),
});
type Step = typeof stepArbitrary extends fc.Arbitrary<infer Value> ? Value : never;

/** Executes each step on the reference model and on two application instances that share a store. */
class ModelRun {
  readonly model = new ReferenceModel();
  readonly instances: TestApp[] = [];
  private readonly succeededDeliveryIds: string[] = [];
  private eventCount = 0;

  constructor(
    private readonly store: TestStore,
    private readonly receiver: Receiver,
  ) {
    receiver.handler = ({ path, json }) => {
      const { status } = this.model.endpoints.find((endpoint) => getPath(endpoint) === path)!;
      if (status === 200) this.succeededDeliveryIds.push(json.delivery_id);
      return status;
    };
  }

  async executeStep(step: Step): Promise<void> {
    const endpoint = this.model.endpoints[step.endpoint]!;
    await this[step.action](this.instances[step.instance]!, endpoint, step);
    this.model.advanceTime();
  }

  async register({ manager }: TestApp, endpoint: Endpoint, { fields }: Step) {
    const url = new URL(getPath(endpoint), this.receiver.url).href;
    await manager.register(endpoint, { id: endpoint.id, url, secret: getSecret(endpoint), ...fields });
    Object.assign(endpoint, { active: true, exists: true, events: fields.events });
  }

  async unregister({ manager }: TestApp, endpoint: Endpoint) {
    expect(await manager.unregister(endpoint, endpoint.id)).toBe(endpoint.active);
    this.model.unregister(endpoint);
  }

  async pause({ manager }: TestApp, endpoint: Endpoint) {
    expect(await getResultCode(manager.pause(endpoint, endpoint.id))).toBe(
      endpoint.exists ? 'ok' : 'not_found',
    );
    endpoint.paused = endpoint.exists;
  }

  async resume({ manager }: TestApp, endpoint: Endpoint) {
    expect(await getResultCode(manager.resume(endpoint, endpoint.id))).toBe(
      endpoint.exists ? 'ok' : 'not_found',
    );
    endpoint.paused = false;
  }

  async setResponseStatus(_: TestApp, endpoint: Endpoint, { status }: Step) {
    endpoint.status = status;
  }

  async restart({ close }: TestApp, _: Endpoint, { instance }: Step) {
    await close();
    this.instances[instance] = await createTestApp(this.store.options);
  }

  async sendEvents(
    { manager, history }: TestApp,
    { tenantId }: Endpoint,
    { randomInteger, type, shouldWait }: Step,
  ) {
    const subscribedEndpoints = this.model.listSubscribedEndpoints(tenantId, type);
    for (
      let remainingCount = shouldWait ? 1 : 1 + (randomInteger % 5);
      remainingCount > 0;
      remainingCount--
    ) {
      const event = {
        type,
        jobId: `job-${randomInteger % 3}`,
        data: ++this.eventCount,
        idempotencyKey: `${this.eventCount}`,
      };
      if (shouldWait) {
        const healthyEndpoints = subscribedEndpoints.filter(
          ({ paused, status }) => !paused && status === 200,
        );
        expect(await manager.dispatch({ tenantId }, event, { until: 'settled' })).toBe(
          healthyEndpoints.length,
        );
      }
      // After a dispatch, the idempotency key makes this call return the existing delivery ids.
      const { deliveryIds } = await manager.enqueue(
        { tenantId },
        shouldWait ? event : { ...event, idempotencyKey: undefined },
      );
      const storedDeliveries = await Promise.all(deliveryIds.map((id) => history.get({ tenantId }, id)));
      expect(storedDeliveries.map(({ registrationId }) => registrationId).sort()).toEqual(
        subscribedEndpoints.map(({ id }) => id),
      );
      for (const { deliveryId: id, registrationId } of storedDeliveries)
        this.model.addDelivery({
          id,
          endpoint: subscribedEndpoints.find((candidate) => candidate.id === registrationId)!,
          ...event,
        });
    }
  }

  async replay({ delivery }: TestApp, { tenantId }: Endpoint, { randomInteger }: Step) {
    const selectedDelivery = this.model.deliveries[randomInteger % this.model.deliveries.length];
    if (!selectedDelivery) return;
    const { endpoint, possibleStates, mayBeInFlight } = selectedDelivery;
    const allowedCodes =
      endpoint.tenantId !== tenantId
        ? ['not_found']
        : [
            (!endpoint.active || mayBeInFlight || possibleStates.has('pending')) && 'conflict',
            endpoint.active && possibleStates.values().some((state) => state !== 'pending') && 'ok',
          ];
    const code = await getResultCode(delivery.replay({ tenantId }, selectedDelivery.id));
    expect(allowedCodes).toContain(code);
    if (code === 'ok') this.model.requeue(selectedDelivery);
  }

  async replayAll(instance: TestApp, { tenantId }: Endpoint) {
    await this.compareWithModel(instance);
    const deadDeliveries = this.model.deliveries.filter(
      ({ endpoint, possibleStates }) =>
        endpoint.tenantId === tenantId && endpoint.active && possibleStates.has('dead'),
    );
    expect(await instance.delivery.replayAll({ tenantId })).toBe(deadDeliveries.length);
    for (const delivery of deadDeliveries) this.model.requeue(delivery);
  }

  /** Waits until every pending delivery is held or blocked, then compares each delivery with the model. */
  async compareWithModel({ history }: TestApp) {
    const { deliveries } = this.model;
    const states = await waitUntil(async () => {
      const rows = await this.store.query('select id, state, phase from webhook_deliveries');
      expect(rows.filter(({ phase }) => ![null, 'held', 'blocked'].includes(phase))).toEqual([]);
      const statesById = new Map(rows.map(({ id, state }) => [id, state]));
      expect(
        deliveries.filter(
          (candidate) => !this.model.listQuiescentStates(candidate).includes(statesById.get(candidate.id)),
        ),
      ).toEqual([]);
      expect(statesById.size).toBe(deliveries.length);
      return statesById;
    });
    for (const delivery of deliveries) this.model.recordObservedState(delivery, states.get(delivery.id));
    for (const { tenantId, registrationId, backlog } of await history.stats(ALL_TENANTS)) {
      const pendingDeliveries = deliveries.filter(
        ({ endpoint, possibleStates }) =>
          endpoint.tenantId === tenantId && endpoint.id === registrationId && possibleStates.has('pending'),
      );
      expect(backlog).toBe(pendingDeliveries.length);
    }
  }

  /** Restores every endpoint, then asserts that no request was lost, misrouted or duplicated. */
  async drainAndVerify(step: Step) {
    for (const action of ['setResponseStatus', 'resume', 'replayAll'] as const)
      for (const endpoint of this.model.endpoints.keys())
        await this.executeStep({ ...step, action, endpoint, status: 200 });
    await this.compareWithModel(this.instances[0]!);
    const requests = Map.groupBy(this.receiver.requests, ({ json }) => json.delivery_id);
    for (const { id, endpoint, jobId, data, possibleStates, enqueueCount } of this.model.deliveries) {
      const successCount = this.succeededDeliveryIds.filter((candidate) => candidate === id).length;
      expect(successCount).toBeGreaterThanOrEqual(possibleStates.has('succeeded') ? 1 : 0);
      expect(successCount).toBeLessThanOrEqual(enqueueCount);
      for (const request of requests.get(id) ?? []) {
        expect(request).toMatchObject({
          path: getPath(endpoint),
          json: { tenant_id: endpoint.tenantId, job_id: jobId, data },
        });
        expect(hasValidNextpdfSignature(request, getSecret(endpoint))).toBe(true);
      }
      requests.delete(id);
    }
    expect([...requests.keys()]).toEqual([]);
  }
}

describeEachStore('the engine compared with a reference model', (createStore) => {
  test(
    'never loses a delivery, stalls one or sends one to another tenant',
    () =>
      fc.assert(
        fc.asyncProperty(
          fc.array(fc.noBias(stepArbitrary), { minLength: 40, maxLength: 70 }),
          async (steps) => {
            const store = createStore();
            await using receiver = await createReceiver();
            const run = new ModelRun(store, receiver);
            try {
              run.instances.push(await createTestApp(store.options), await createTestApp(store.options));
              for (const action of ['register', 'setResponseStatus'] as const)
                for (const [endpoint, step] of steps.slice(0, 4).entries())
                  await run.executeStep({ ...step, action, endpoint });
              for (const step of steps) await run.executeStep(step);
              await run.drainAndVerify(steps[0]!);
            } finally {
              await Promise.all(run.instances.map(({ close }) => close()));
            }
          },
        ),
        // Shrinking is disabled: it rarely reproduces a race, and each run with a stalled delivery waits for a timeout.
        { numRuns: RUN_COUNT, seed: SEED, endOnFailure: true },
      ),
    RUN_COUNT * 30_000,
  );
});
