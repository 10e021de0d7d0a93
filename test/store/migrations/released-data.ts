import {
  acme,
  createJobEvent,
  createReceiver,
  globex,
  waitUntil,
  type TestStore,
} from '../../support/app.js';
import { HOUR_MS } from '../../support/fixtures.js';
import { hasValidNextpdfSignature, hasValidStandardSignature } from '../../support/signatures.js';
import { startApplication, type Application } from './released-version.js';

const WORKER_OPTIONS = {
  retryPolicy: { maxAttempts: 5, baseDelayMs: HOUR_MS, maxDelayMs: HOUR_MS },
  circuitBreaker: { failures: 2, probeMs: HOUR_MS },
  timeoutMs: 120_000,
};
/** The receiver's responses by registration id. It returns 200 for the other registrations. */
const INITIAL_RESPONSES: Record<string, number | 'hang'> = {
  retrying: 503,
  ordered: 503,
  failing: 500,
  exhausted: 500,
  rejected: 404,
  gone: 410,
  claimed: 'hang',
};
const REGISTRATION_FIELDS: Record<string, object> = {
  healthy: {
    headers: { 'X-Api-Key': 'header-secret' },
    description: 'Zoë’s 请求',
    metadata: { plan: 'pro' },
  },
  retrying: {},
  ordered: { ordered: true },
  failing: {},
  exhausted: { retryPolicy: { maxAttempts: 1, baseDelayMs: 1, maxDelayMs: 1 } },
  rejected: {},
  gone: {},
  claimed: {},
  paused: {},
  inactive: {},
  limited: { rateLimitPerSecond: 20 },
  rotated: {},
};

export type ReleasedData = Awaited<ReturnType<typeof writeReleasedData>>;

/** Each registration subscribes to one event type, which is named after it. */
function enqueueEvent({ manager }: Application, registrationId: string, n: number, fields = {}) {
  return manager.enqueue(acme, createJobEvent({ type: `job.${registrationId}`, data: { n }, ...fields }));
}

async function countByStatus(store: TestStore) {
  const rows = await store.query(
    'select coalesce(phase, state) as status, count(*) as row_count from webhook_deliveries group by 1',
  );
  return Object.fromEntries(rows.map((row) => [row.status, Number(row.row_count)]));
}

/** Reads everything that the public API exposes, except for ages, which depend on the time of the call. */
export async function readSnapshot(application: Application, portalUrl: string) {
  const { manager, history, delivery, requestJson } = application;
  const readTenant = async (tenant: object) => {
    const { items } = await history.list(tenant, { limit: 100 });
    return {
      registrations: await manager.registrations(tenant),
      records: items,
      details: await Promise.all(items.map(({ deliveryId }: any) => history.get(tenant, deliveryId))),
      deadLetters: await delivery.deadLetterPage(tenant),
      replayedDeadLetters: await delivery.deadLetterPage(tenant, { replayed: true }),
      deadLetterSummary: await delivery.deadLetterSummary(tenant),
      stats: (await history.stats(tenant)).map((entry: any) => ({
        ...entry,
        oldestWaitingMs: typeof entry.oldestWaitingMs,
      })),
    };
  };
  const [portalPath, token] = portalUrl.split('#token=');
  return {
    acme: await readTenant(acme),
    globex: await readTenant(globex),
    audit: await requestJson('GET', '/webhooks/audit'),
    portalSession: await requestJson('GET', `${portalPath}api/session`, { authorization: `Bearer ${token}` }),
  };
}

/** Writes every kind of record to `store` with the released version, and kills its worker with a request in flight. */
export async function writeReleasedData(store: TestStore) {
  const receiver = await createReceiver({
    respond: ({ path }) => INITIAL_RESPONSES[path.split('/').at(-1)!] ?? { body: 'accepted' },
  });
  const worker = await startApplication('released', store, WORKER_OPTIONS);
  const { manager, delivery } = worker;
  const secrets: Record<string, string> = {};
  for (const [id, fields] of Object.entries(REGISTRATION_FIELDS)) {
    const registration = { id, url: `${receiver.url}/${id}`, events: [`job.${id}`], ...fields };
    secrets[id] = (await manager.register(acme, registration)).secret;
  }
  const rotatedSecret: string = (await manager.rotateSecret(acme, 'rotated')).secret;
  await manager.register(globex, { id: 'healthy', url: receiver.url });
  await manager.dispatch(globex, createJobEvent());
  // Only the HTTP API writes audit entries.
  for (const id of ['paused', 'inactive'])
    await worker.requestJson('POST', `/webhooks/registrations/${id}/pause`);
  const { url: portalUrl } = await worker.portal.createLink({ ...acme, role: 'viewer', actor: 'vic' });
  const idempotentResult = await enqueueEvent(worker, 'healthy', 0, { idempotencyKey: 'key-1' });
  const eventCounts = {
    retrying: 1,
    ordered: 3,
    failing: 2,
    exhausted: 1,
    rejected: 3,
    gone: 1,
    claimed: 1,
    paused: 2,
    inactive: 1,
    limited: 2,
  };
  for (const [id, count] of Object.entries(eventCounts))
    for (let n = 0; n < count; n++) await enqueueEvent(worker, id, n);
  await manager.unregister(acme, 'inactive');
  await waitUntil(async () => expect(await countByStatus(store)).toMatchObject({ dead: 5, waiting: 4 }));

  const [replayed, marked] = (await delivery.deadLetterPage(acme, { registrationId: 'rejected' })).items;
  await manager.update(acme, 'rejected', { url: `${receiver.url}/fixed` });
  await delivery.replay(acme, replayed.deliveryId);
  await delivery.markReplayed(acme, marked.deliveryId);
  await enqueueEvent(worker, 'failing', 2);
  const workerCounts = { succeeded: 5, dead: 4, cancelled: 1, waiting: 4, blocked: 2, held: 3, claimed: 1 };
  await waitUntil(async () => {
    expect(await countByStatus(store)).toEqual(workerCounts);
    const [stats] = await store.query('select sum(succeeded + failed) as attempt_count from webhook_tallies');
    expect(Number(stats.attempt_count)).toBe(14);
  });
  await worker.kill();

  const producer = await startApplication('released', store, { worker: false });
  for (const [id, n] of Object.entries({ healthy: 1, ordered: 3, limited: 2, rotated: 0 }))
    await enqueueEvent(producer, id, n);
  expect(await countByStatus(store)).toEqual({ ...workerCounts, ready: 3, new: 1 });
  const snapshot = await readSnapshot(producer, portalUrl);
  await producer.kill();
  expect(snapshot.audit.items).toHaveLength(2);
  expect(snapshot.acme.replayedDeadLetters.items).toHaveLength(2);
  expect(snapshot.acme.registrations.flatMap(({ pauseReason }: any) => pauseReason ?? [])).toEqual(
    expect.arrayContaining(['failing', 'gone', 'manual']),
  );
  return { receiver, secrets, rotatedSecret, portalUrl, idempotentResult, snapshot };
}

/** Checks that the current version reads what the released version read, and then delivers the pending work. */
export async function expectCompleteUpgrade(store: TestStore, data: ReleasedData): Promise<void> {
  const { receiver, secrets, snapshot } = data;
  const producer = await startApplication('current', store, { worker: false });
  // Later versions may add fields.
  expect(await readSnapshot(producer, data.portalUrl)).toMatchObject(snapshot);
  expect(await enqueueEvent(producer, 'healthy', 0, { idempotencyKey: 'key-1' })).toMatchObject({
    deliveryIds: data.idempotentResult.deliveryIds,
  });
  // Its sequence number must follow those that the released version assigned.
  await enqueueEvent(producer, 'ordered', 4);
  await producer.manager.resume(acme, 'paused');
  await producer.kill();

  // Expires the retry delays, the lease and the probe interval.
  await store.query(`update webhook_deliveries set due_at = 0 where phase in ('waiting', 'claimed')`);
  await store.query('update webhook_registrations set next_check_at = 0 where next_check_at is not null');
  const releasedRequests = receiver.requests.splice(0);
  receiver.handler = 200;
  const worker = await startApplication('current', store, WORKER_OPTIONS);
  await waitUntil(async () =>
    expect(await countByStatus(store)).toEqual({ succeeded: 20, dead: 4, cancelled: 1 }),
  );

  const requests = Object.groupBy(receiver.requests, ({ path }) => path.split('/').at(-1)!);
  const eventNumbers = Object.entries(requests).map(([id, received]) => {
    const numbers = received!.map(({ json }) => json.data.n);
    return [id, id === 'ordered' ? numbers : numbers.toSorted((a, b) => a - b)];
  });
  expect(Object.fromEntries(eventNumbers)).toEqual({
    healthy: [1],
    retrying: [0],
    ordered: [0, 1, 2, 3, 4],
    failing: [0, 1, 2],
    claimed: [0],
    paused: [0, 1],
    limited: [2],
    rotated: [0],
  });
  for (const [id, received] of Object.entries(requests)) {
    for (const request of received!) {
      expect(hasValidNextpdfSignature(request, secrets[id]!)).toBe(true);
      expect(hasValidStandardSignature(request, secrets[id]!)).toBe(true);
    }
  }
  expect(hasValidStandardSignature(requests.rotated![0]!, data.rotatedSecret)).toBe(true);
  expect(requests.healthy![0]!.headers['x-api-key']).toBe('header-secret');
  for (const id of ['retrying', 'claimed']) {
    const firstRequest = releasedRequests.find(({ path }) => path.endsWith(id))!;
    expect(requests[id]![0]!.body.toString()).toBe(firstRequest.body.toString());
  }
  const { attempts } = await worker.history.get(acme, requests.retrying![0]!.json.delivery_id);
  expect(attempts).toMatchObject([{ httpStatus: 503 }, { httpStatus: 200 }]);
}
