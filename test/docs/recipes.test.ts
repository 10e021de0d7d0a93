// Tests the recipes of docs/recipes.md, each with two processes on one store.
import * as fc from 'fast-check';
import type { RegistrationInput, WebhookModuleOptions } from '../../src/index.js';
import { verifyWebhook } from '../../src/verify.js';
import { startAppProcess } from '../faults/app-process.js';
import {
  acme,
  waitUntil,
  globex,
  createJobEvent,
  createReceiver,
  describeEachStore,
  type TestStore,
} from '../support/app.js';
import { createDeferredResponse } from '../support/deferred-response.js';
import { enqueueEvents } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { range } from '../support/fixtures.js';
import { expectWithinRate, listDeliveryIds, listEventNumbers } from '../support/received-requests.js';
import {
  countRows,
  listTablesContaining,
  waitForDeliveryCount,
  waitUntilNonePending,
} from '../support/store-queries.js';
import type { ReceivedRequest } from '../support/receiver.js';
import { hasValidNextpdfSignature, hasValidStandardSignature } from '../support/signatures.js';

async function startTwoProcesses(
  store: TestStore,
  fields: Partial<RegistrationInput> = {},
  options: WebhookModuleOptions = {},
) {
  const testApp = await createAppWithEndpoint(store, { ...options, registration: fields });
  const remoteApp = await startAppProcess(store, options);
  const managers = [testApp.manager, { enqueue: (...args: unknown[]) => remoteApp.call('enqueue', ...args) }];
  const enqueueInBoth = async (count: number, event = {}, tenant = acme) =>
    (await Promise.all(managers.map((manager) => enqueueEvents(manager, count, event, tenant)))).flat();

  /** Enqueues from both processes until `stop` is called, which resolves with the delivery ids. */
  function startLoad(event: () => object = () => ({}), tenant = acme) {
    const ids: string[] = [];
    let isStopped = false;
    const loadPromise = (async () => {
      do ids.push(...(await enqueueInBoth(4, event(), tenant)));
      while (!isStopped);
    })();
    return { stop: () => ((isStopped = true), loadPromise.then(() => ids)) };
  }
  const waitForMoreRequests = (count: number) =>
    testApp.receiver.waitForRequests(testApp.receiver.requests.length + count);
  return { ...testApp, remoteApp, managers, enqueueInBoth, startLoad, waitForMoreRequests };
}

describeEachStore('an endpoint recovers from a long outage', (createStore) => {
  test('with the circuit breaker, all held events are delivered automatically, within the rate limit', async () => {
    const { manager, delivery, receiver, store, enqueueInBoth } = await startTwoProcesses(
      createStore(),
      { rateLimitPerSecond: 40 },
      {
        circuitBreaker: { failures: 2, probeMs: 50 },
        retryPolicy: { maxAttempts: 4, baseDelayMs: 5, maxDelayMs: 5 },
      },
    );
    receiver.handler = 503;
    const ids = await enqueueInBoth(1);
    // 20 requests exceed the 8 attempts that retryPolicy allows these two deliveries.
    await receiver.waitForRequests(20);
    expect((await manager.registration(acme, 'billing'))!.pauseReason).toBe('failing');
    ids.push(...(await enqueueInBoth(40)));

    const receivedRequests: ReceivedRequest[] = [];
    const recoveredAt = Date.now();
    receiver.handler = (request) => void receivedRequests.push(request);
    await waitUntilNonePending(store);
    expect(listDeliveryIds(receivedRequests).sort()).toEqual(ids.sort());
    // The first few requests may have been in flight before the endpoint recovered.
    expectWithinRate(receivedRequests.slice(5), 40, recoveredAt);
    expect(await delivery.deadLetterSummary(acme)).toEqual([]);
  });

  test('without the circuit breaker, one replayAll delivers the dead letters', async () => {
    const { delivery, receiver, store, remoteApp, enqueueInBoth } = await startTwoProcesses(createStore());
    const since = new Date();
    await receiver.close();
    const ids = await enqueueInBoth(50);
    await waitForDeliveryCount(store, `state = 'dead'`, 100);

    const recoveredReceiver = await createReceiver({ port: receiver.port });
    const outage = { registrationId: 'billing', reason: 'exhausted', since } as const;
    expect(await delivery.replayAll(acme, outage, { dryRun: true })).toBe(100);
    expect(await remoteApp.call('replayAll', acme, outage)).toBe(100);
    await waitUntilNonePending(store);
    expect(listDeliveryIds(recoveredReceiver.requests).sort()).toEqual(ids.sort());
  });
});

describeEachStore('a secret is replaced', (createStore) => {
  test('after a leak no event is lost, and the leaked secret signs no further request', async () => {
    const { manager, receiver, registration, store, remoteApp, startLoad, waitForMoreRequests } =
      await startTwoProcesses(createStore());
    const leakedSecret = registration.secret;
    let installedSecret: string | undefined = leakedSecret;
    const acceptedRequests: ReceivedRequest[] = [];
    receiver.handler = (request) => {
      if (!installedSecret || !hasValidStandardSignature(request, installedSecret)) return 401;
      acceptedRequests.push(request);
      return 200;
    };
    const load = startLoad();
    await waitForMoreRequests(30);
    // The customer revokes the secret before reporting the leak.
    installedSecret = undefined;
    await waitForMoreRequests(30);

    await remoteApp.call('pause', acme, 'billing');
    const { secret } = await manager.rotateSecret(acme, 'billing', { overlapMs: 0 });
    const ids = await load.stop();
    ids.push(...(await enqueueEvents(manager, 10)));
    await waitForDeliveryCount(store, `phase in ('claimed', 'ready')`, 0);
    const initialRequestCount = receiver.requests.length;
    installedSecret = secret;
    expect(await remoteApp.call('sendTest', acme, 'billing')).toMatchObject({ succeeded: true });
    await manager.resume(acme, 'billing');
    expect(
      await remoteApp.call('replayAll', acme, { registrationId: 'billing', httpStatus: 401 }),
    ).toBeGreaterThan(0);

    await waitUntilNonePending(store);
    expect(
      listDeliveryIds(acceptedRequests.filter(({ json }) => json.event_type !== 'webhook.test')).sort(),
    ).toEqual(ids.sort());
    const laterRequests = receiver.requests.slice(initialRequestCount);
    expect(
      laterRequests.filter(
        (request) =>
          hasValidStandardSignature(request, leakedSecret) || hasValidNextpdfSignature(request, leakedSecret),
      ),
    ).toEqual([]);
  });

  test('a planned rotation fails no request, whichever header the receiver checks', async () => {
    const { manager, receiver, registration, store, remoteApp, startLoad, waitForMoreRequests } =
      await startTwoProcesses(createStore());
    let secrets = [registration.secret];
    receiver.handler = (request) => {
      const verificationResults = [
        secrets.some((secret) => hasValidStandardSignature(request, secret)),
        secrets.some((secret) => hasValidNextpdfSignature(request, secret)),
        verifyWebhook({ body: request.body, headers: request.headers, secret: secrets }),
      ];
      return verificationResults.every(Boolean) ? 200 : 401;
    };
    const load = startLoad();
    await waitForMoreRequests(40);
    const { secret } = await manager.rotateSecret(acme, 'billing');
    await waitForMoreRequests(80);
    secrets = [...secrets, secret];
    await waitForMoreRequests(40);
    await remoteApp.call('finishRotation', acme, 'billing');
    await waitForMoreRequests(40);
    const ids = await load.stop();
    await waitUntilNonePending(store);
    secrets = [secret];
    expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
    expect(await remoteApp.call('dispatch', acme, createJobEvent())).toBe(1);
    expect(await countRows(store, 'attempts', 'status = 200')).toBe(ids.length + 2);
    expect(receiver.requests).toHaveLength(ids.length + 2);
  });
});

describeEachStore('support investigates a job', (createStore) => {
  test('with one call by job id and one by delivery id, in a process that sent nothing', async () => {
    const { history, receiver, store } = await createAppWithEndpoint(createStore(), { worker: false });
    const remoteApp = await startAppProcess(store);
    await remoteApp.call('dispatch', acme, createJobEvent({ jobId: 4710 }));
    receiver.respondWith({ status: 503, body: 'Deploying' }, { status: 422, body: 'Unknown order' });
    await remoteApp.call('dispatch', acme, createJobEvent({ jobId: 4711 }), { until: 'settled' });
    await remoteApp.terminate();

    const { items } = await history.list(acme, { jobId: '4711' });
    expect(items).toMatchObject([{ registrationId: 'billing', state: 'dead', lastHttpStatus: 422 }]);
    const { attempts, payload } = await history.get(acme, items[0]!.deliveryId);
    expect(payload.toJson()).toBe(receiver.requests[1]!.body.toString());
    expect(attempts).toMatchObject([
      { httpStatus: 503, responseBody: 'Deploying' },
      { httpStatus: 422, responseBody: 'Unknown order' },
    ]);
  });
});

describeEachStore("a job's events arrive in order", (createStore) => {
  test('despite random failures, and a blocked job does not delay other jobs', async () => {
    const [jobCount, eventCount] = [12, 12];
    const { receiver, store, managers } = await startTwoProcesses(
      createStore(),
      { ordered: true },
      { retryPolicy: { maxAttempts: 50, baseDelayMs: 2, maxDelayMs: 10 } },
    );
    const responses = await fc.sample(fc.constantFrom(200, 200, 200, 200, 500, 429, 'reset' as const), {
      seed: 4,
      numRuns: 1000,
    });
    const blockedResponse = createDeferredResponse();
    const acceptedRequests: ReceivedRequest[] = [];
    const inFlightJobIds = new Set<string>();
    let overlapCount = 0;
    receiver.handler = async (request) => {
      const job = request.json.job_id;
      if (inFlightJobIds.has(job)) overlapCount += 1;
      inFlightJobIds.add(job);
      await (job === '0' ? blockedResponse.handler() : new Promise((resolve) => setTimeout(resolve, 2)));
      inFlightJobIds.delete(job);
      const response = responses.pop();
      if (response === 200) acceptedRequests.push(request);
      return response;
    };
    await Promise.all(
      range(jobCount).map(async (jobId) => {
        for (const n of range(eventCount))
          await managers[(jobId + n) % 2]!.enqueue(acme, createJobEvent({ jobId, data: { n } }));
      }),
    );

    await waitForDeliveryCount(store, `state = 'pending'`, eventCount);
    expect(acceptedRequests.filter(({ json }) => json.job_id === '0')).toEqual([]);
    blockedResponse.release(200);
    await waitUntilNonePending(store);
    const requestsByJob = Object.values(Object.groupBy(acceptedRequests, ({ json }) => json.job_id));
    expect(requestsByJob.map((requests) => listEventNumbers(requests!))).toEqual(
      Array(jobCount).fill(range(eventCount)),
    );
    expect(overlapCount).toBe(0);
    expect(receiver.requests.length).toBeGreaterThan(acceptedRequests.length + 20);
  });
});

describeEachStore('a tenant is erased under load', (createStore) => {
  test('no row in any table contains its id, and another tenant loses no delivery', async () => {
    const { manager, receiver, store, remoteApp, close, logs, startLoad, waitForMoreRequests } =
      await startTwoProcesses(createStore());
    const otherReceiver = await createReceiver();
    await manager.register(globex, { url: otherReceiver.url });
    await manager.register(acme, { id: 'ordered', url: receiver.url, ordered: true });
    await manager.register(acme, { id: 'limited', url: receiver.url, rateLimitPerSecond: 20 });
    await manager.register(acme, { id: 'paused', url: receiver.url });
    await manager.pause(acme, 'paused');
    receiver.handler = () => ({ status: [200, 404, 500][receiver.requests.length % 3], body: 'From acme' });
    let callCount = 0;
    const loads = [
      startLoad(() => ({
        data: 'Of acme',
        idempotencyKey: ++callCount % 2 ? `acme-${callCount}` : undefined,
      })),
      startLoad(undefined, globex),
    ];
    await waitForMoreRequests(200);
    await waitUntil(async () => expect(await countRows(store, 'hourly_stats')).toBeGreaterThan(0));
    expect(await listTablesContaining(store, 'acme')).toHaveLength(4);

    await remoteApp.call('eraseTenant', acme);
    expect(await listTablesContaining(store, 'acme')).toEqual([]);
    await otherReceiver.waitForRequests(otherReceiver.requests.length + 40);
    const [, globexDeliveryIds] = await Promise.all(loads.map((load) => load.stop()));
    await waitUntilNonePending(store);
    await Promise.all([close(), remoteApp.terminate('SIGTERM')]);

    expect(await listTablesContaining(store, 'acme')).toEqual([]);
    expect(listDeliveryIds(otherReceiver.requests).sort()).toEqual(globexDeliveryIds!.sort());
    for (const table of ['deliveries', 'events', 'attempts'])
      expect([table, await countRows(store, table)]).toEqual([table, globexDeliveryIds!.length]);
    const orphaned = 'registration_key not in (select key from webhook_registrations)';
    expect(await countRows(store, 'hourly_stats', orphaned)).toBe(0);
    expect([remoteApp.log, ...logs.filter((line) => line.includes('Could not'))]).toEqual(['']);
  }, 60_000);
});
