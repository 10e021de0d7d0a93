import { setTimeout as sleep } from 'node:timers/promises';
import { Resolver, SystemResolver } from '../../../src/transport/dns/resolver.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  globex,
  createJobEvent,
  createReceiver,
  describeEachStore,
  waitUntil,
} from '../../support/app.js';
import { createBlockingReceiver } from '../../support/deferred-response.js';
import { enqueueDelivery } from '../../support/deliveries.js';
import { range, SETTLED } from '../../support/fixtures.js';
import { startNameServer } from '../../transport/dns/name-server.js';

/** Longer than any test, so a request that arrives cannot have waited for a hanging attempt to time out. */
const timeoutMs = 600_000;

describeEachStore('fairness', (createStore) => {
  async function createAppWithHangingReceiver(concurrency = {}) {
    const [hangingReceiver, healthyReceiver] = [
      await createBlockingReceiver({ tls: false }),
      await createReceiver({ tls: false }),
    ];
    const sender = await createTestApp({ ...createStore().options, concurrency, timeoutMs });
    registerCleanup(() => hangingReceiver.release(200));
    return { hangingReceiver, healthyReceiver, sender, manager: sender.manager };
  }

  test.each([
    { total: 1, perTenant: 1, perRegistration: 1 },
    { total: 5, perTenant: 128, perRegistration: 32 },
    { total: 1024, perTenant: 5, perRegistration: 32 },
    { total: 1024, perTenant: 128, perRegistration: 3 },
    { total: 16, perTenant: 7, perRegistration: 2 },
  ])('first attempts and retries stay within %j, and all are delivered', async (concurrency) => {
    const inFlight = new Map<string, number>();
    const peakConcurrency = { total: 0, perTenant: 0, perRegistration: 0 };
    const seenDeliveryIds = new Set();
    const receiver = await createReceiver({
      tls: false,
      async respond({ path, json }) {
        const keys = Object.entries({ total: '', perTenant: json.tenant_id, perRegistration: path });
        for (const [limit, key] of keys) {
          inFlight.set(key, (inFlight.get(key) ?? 0) + 1);
          peakConcurrency[limit] = Math.max(peakConcurrency[limit], inFlight.get(key));
        }
        await sleep(3);
        for (const [, key] of keys) inFlight.set(key, inFlight.get(key) - 1);
        return json.job_id % 3 === 0 && seenDeliveryIds.size < seenDeliveryIds.add(json.delivery_id).size
          ? 503
          : 200;
      },
    });
    const { manager } = await createTestApp({ ...createStore().options, concurrency });
    const tenants = range(3).map((index) => ({ tenantId: `tenant-${index}` }));
    for (const tenant of tenants)
      for (const index of range(3))
        await manager.register(tenant, { url: `${receiver.url}/${tenant.tenantId}/${index}` });
    const counts = await Promise.all(
      tenants.flatMap((tenant) =>
        range(9).map((jobId) => manager.dispatch(tenant, createJobEvent({ jobId }), SETTLED)),
      ),
    );
    expect(new Set(counts)).toEqual(new Set([3]));
    expect(receiver.requests).toHaveLength(9 * 12);
    for (const [limit, value] of Object.entries(concurrency))
      expect(peakConcurrency[limit]).toBeLessThanOrEqual(value);
  });

  test.each([
    ['one registration', 1, 32],
    ['one tenant', 200, 128],
  ])(
    '%s reaches its default concurrency limit and does not exceed it',
    async (_, registrationCount, limit) => {
      const { hangingReceiver, sender, manager } = await createAppWithHangingReceiver();
      await Promise.all(
        range(registrationCount).map(() => manager.register(acme, { url: hangingReceiver.url })),
      );
      await Promise.all(range(200 / registrationCount).map(() => enqueueDelivery(sender)));
      await hangingReceiver.waitForRequests(limit);
      await sleep(100);
      expect(hangingReceiver.requests).toHaveLength(limit);
      hangingReceiver.release(200);
      await hangingReceiver.waitForRequests(200);
    },
  );

  test.each([2, 4, 1024])(
    'a hanging endpoint does not block another endpoint of its tenant, with total %i',
    async (total) => {
      const { hangingReceiver, healthyReceiver, sender, manager } = await createAppWithHangingReceiver({
        total,
      });
      await manager.register(acme, { url: hangingReceiver.url, events: ['job.completed'] });
      await manager.register(acme, { url: healthyReceiver.url, events: ['job.started'] });
      await Promise.all(range(100).map(() => enqueueDelivery(sender)));
      await hangingReceiver.waitForRequests(1);
      await Promise.all(range(20).map(() => enqueueDelivery(sender, acme, { type: 'job.started' })));
      expect(await healthyReceiver.waitForRequests(20)).toHaveLength(20);
    },
  );

  test.each([
    { total: 2, tenants: 1, endpointCount: 1, events: 100, bytes: 10 },
    { total: 4, tenants: 1, endpointCount: 1, events: 100, bytes: 10 },
    { total: 4, tenants: 1, endpointCount: 10, events: 10, bytes: 10 },
    { total: 16, tenants: 2, endpointCount: 10, events: 5, bytes: 10 },
    { total: 64, tenants: 4, endpointCount: 10, events: 5, bytes: 10 },
    { total: 1024, tenants: 10, endpointCount: 10, events: 40, bytes: 10 },
    { total: 1024, tenants: 4, endpointCount: 25, events: 3, bytes: 1_000_000 },
  ])(
    'hanging endpoints do not block another tenant: %j',
    async ({ total, tenants, endpointCount, events, bytes }) => {
      const { hangingReceiver, healthyReceiver, sender, manager } = await createAppWithHangingReceiver({
        total,
      });
      const data = 'x'.repeat(bytes);
      await manager.register(globex, { url: healthyReceiver.url });
      for (const index of range(tenants)) {
        const tenant = { tenantId: `hanging-${index}` };
        await Promise.all(
          range(endpointCount).map(() => manager.register(tenant, { url: hangingReceiver.url })),
        );
        await Promise.all(range(events).map(() => enqueueDelivery(sender, tenant, { data })));
      }
      await hangingReceiver.waitForRequests(1);
      await Promise.all(range(5).map(() => enqueueDelivery(sender, globex, { data })));
      expect(await healthyReceiver.waitForRequests(5)).toHaveLength(5);
    },
  );

  test('hostnames whose name server is silent do not block another tenant', async () => {
    const zone = Object.fromEntries(
      range(1100).map((index) => [`silent-${index}.test`, { A: 'hang', AAAA: 'hang' } as const]),
    );
    const nameServer = await startNameServer({ ...zone, 'healthy.test': { A: ['127.0.0.1'] } });
    const receiver = await createReceiver({ tls: false });
    const sender = await createTestApp({ ...createStore().options, timeoutMs: 5000 }, {}, (builder) =>
      builder.overrideProvider(Resolver).useValue(new SystemResolver({ servers: [nameServer.address] })),
    );
    await Promise.all(
      Object.keys(zone).map(async (hostname) => {
        await sender.manager.register(
          { tenantId: hostname },
          { url: `http://${hostname}:${receiver.port}/` },
        );
      }),
    );
    await sender.manager.register(globex, { url: `http://healthy.test:${receiver.port}/` });
    await Promise.all(Object.keys(zone).map((tenantId) => enqueueDelivery(sender, { tenantId })));
    await waitUntil(() => expect(new Set(nameServer.queriedNames).size).toBeGreaterThan(500));
    expect(await sender.manager.dispatch(globex, createJobEvent())).toBe(1);
  });

  test.each([1, 4, 1024])(
    "a low-volume tenant's event overtakes another tenant's burst, with total %i",
    async (total) => {
      const receiver = await createReceiver({ tls: false });
      const sender = await createTestApp({ ...createStore().options, concurrency: { total } });
      for (const tenant of [acme, globex]) await sender.manager.register(tenant, { url: receiver.url });
      let storedCount = 0;
      const burst = Promise.all(range(5000).map(() => enqueueDelivery(sender).then(() => storedCount++)));
      await enqueueDelivery(sender, globex);
      expect(storedCount).toBeLessThan(2500);
      await burst;
      const initialRequestCount = receiver.requests.length;
      expect(await sender.manager.dispatch(globex, createJobEvent({ jobId: 'low-volume' }))).toBe(1);
      expect(
        receiver.requests.findIndex(({ json }) => json.job_id === 'low-volume') - initialRequestCount,
      ).toBeLessThan(500);
    },
  );
});
