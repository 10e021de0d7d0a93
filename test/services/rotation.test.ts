import { randomBytes } from 'node:crypto';
import {
  acme,
  createTestApp,
  waitUntil,
  globex,
  createJobEvent,
  describeEachStore,
  type TestStore,
} from '../support/app.js';
import { createDeferredResponse } from '../support/deferred-response.js';
import { enqueueEvents } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { HOUR_MS } from '../support/fixtures.js';
import { countRows, listTablesContaining } from '../support/store-queries.js';
import { hasValidNextpdfSignature, hasValidStandardSignature } from '../support/signatures.js';

const [SECRET_A, SECRET_B, SECRET_C] = [0, 1, 2].map(() => `whsec_${randomBytes(32).toString('base64')}`) as [
  string,
  string,
  string,
];

async function createAppWithSecretA(store: TestStore) {
  const testApp = await createAppWithEndpoint(store, { registration: { secret: SECRET_A } });
  /** Dispatches an event and returns the secrets that verify its request, by signature scheme. */
  async function probeSigningSecrets() {
    await testApp.manager.dispatch(acme, createJobEvent());
    return listSigningSecrets(testApp.receiver.requests.at(-1)!);
  }
  return { ...testApp, probeSigningSecrets };
}

const listSigningSecrets = (request) => ({
  nextpdf: [SECRET_A, SECRET_B, SECRET_C].filter((secret) => hasValidNextpdfSignature(request, secret)),
  standard: [SECRET_A, SECRET_B, SECRET_C].filter((secret) => hasValidStandardSignature(request, secret)),
});
const matchSingleSecret = (secret: string) => ({ nextpdf: [secret], standard: [secret] });
const OVERLAP_OF_A_AND_B = { nextpdf: [SECRET_A], standard: [SECRET_A, SECRET_B] };

describeEachStore('rotating a secret', (createStore) => {
  test('generates a new secret, with a default overlap of 24 hours', async () => {
    const { manager } = await createAppWithSecretA(createStore());
    const startedAt = Date.now();
    const rotated = await manager.rotateSecret(acme, 'billing');
    expect(rotated.secret).toMatch(/^whsec_[A-Za-z\d+/]{43}=$/);
    expect(rotated.secret).not.toBe(SECRET_A);
    expect(JSON.stringify(rotated)).not.toContain('whsec_');
    expect(rotated.overlapEndsAt!.getTime()).toBeGreaterThanOrEqual(startedAt + 24 * HOUR_MS);
    expect(rotated.overlapEndsAt!.getTime()).toBeLessThanOrEqual(Date.now() + 24 * HOUR_MS);
    expect((await manager.registration(acme, 'billing'))!.secret).toBe(rotated.secret);
  });

  test('signs with both secrets until finishRotation, which deletes the old secret', async () => {
    const { manager, store, probeSigningSecrets } = await createAppWithSecretA(createStore());
    await manager.rotateSecret(acme, 'billing', { secret: SECRET_B });
    expect(await probeSigningSecrets()).toEqual(OVERLAP_OF_A_AND_B);
    expect((await manager.finishRotation(acme, 'billing')).overlapEndsAt).toBeNull();
    expect(await probeSigningSecrets()).toEqual(matchSingleSecret(SECRET_B));
    expect(await listTablesContaining(store, SECRET_A)).toEqual([]);
    await manager.finishRotation(acme, 'billing');
    expect(await probeSigningSecrets()).toEqual(matchSingleSecret(SECRET_B));
  });

  test('the overlap expires, after which another rotation can start', async () => {
    const { manager, probeSigningSecrets } = await createAppWithSecretA(createStore());
    await manager.rotateSecret(acme, 'billing', { secret: SECRET_B, overlapMs: 200 });
    await probeSigningSecrets();
    await waitUntil(async () =>
      expect((await manager.registration(acme, 'billing'))!.overlapEndsAt).toBeNull(),
    );
    expect(await probeSigningSecrets()).toEqual(matchSingleSecret(SECRET_B));
    await manager.rotateSecret(acme, 'billing', { secret: SECRET_C });
    expect(await probeSigningSecrets()).toEqual({ nextpdf: [SECRET_B], standard: [SECRET_B, SECRET_C] });
  });

  test('during an overlap, overlapMs 0 revokes both earlier secrets', async () => {
    const { manager, probeSigningSecrets } = await createAppWithSecretA(createStore());
    await manager.rotateSecret(acme, 'billing', { secret: SECRET_B });
    expect(await probeSigningSecrets()).toEqual(OVERLAP_OF_A_AND_B);
    await manager.rotateSecret(acme, 'billing', { secret: SECRET_C, overlapMs: 0 });
    expect(await probeSigningSecrets()).toEqual(matchSingleSecret(SECRET_C));
  });

  test('concurrent rotations keep the old secret in its overlap, and a concurrent update is kept', async () => {
    const { manager, store, probeSigningSecrets } = await createAppWithSecretA(createStore());
    const otherApp = await createTestApp(store.options);
    const [rotations] = await Promise.all([
      Promise.all(
        [manager, otherApp.manager, manager].map((instanceManager) =>
          instanceManager.rotateSecret(acme, 'billing'),
        ),
      ),
      otherApp.manager.update(acme, 'billing', { description: 'kept' }),
    ]);
    const stored = (await manager.registration(acme, 'billing'))!;
    expect(rotations.map(({ secret }) => secret)).toContain(stored.secret);
    expect(stored.description).toBe('kept');
    expect(await probeSigningSecrets()).toEqual(matchSingleSecret(SECRET_A));
  });

  test('a retry has the same body, signed with the secret that another instance rotated to', async () => {
    const { manager, receiver, store } = await createAppWithSecretA(createStore());
    const response = createDeferredResponse();
    receiver.respondWith(response.handler);
    await enqueueEvents(manager, 1);
    await receiver.waitForRequests(1);
    const otherApp = await createTestApp({ ...store.options, worker: false });
    await otherApp.manager.rotateSecret(acme, 'billing', { secret: SECRET_B, overlapMs: 0 });
    response.release(500);
    const requests = await receiver.waitForRequests(2);
    expect(requests.map(listSigningSecrets)).toEqual([
      matchSingleSecret(SECRET_A),
      matchSingleSecret(SECRET_B),
    ]);
    expect(requests[1]!.body).toEqual(requests[0]!.body);
  });

  test('registering at each startup does not revert it, but a different secret replaces the current one', async () => {
    const { manager, receiver, probeSigningSecrets } = await createAppWithSecretA(createStore());
    const register = (secret?: string) =>
      manager.register(acme, { id: 'billing', url: receiver.url, secret });
    await manager.rotateSecret(acme, 'billing', { secret: SECRET_B });
    await register(SECRET_A);
    await register();
    expect(await probeSigningSecrets()).toEqual(OVERLAP_OF_A_AND_B);
    await register(SECRET_C);
    expect(await probeSigningSecrets()).toEqual(matchSingleSecret(SECRET_C));
  });

  test.each([{ overlapMs: -1 }, { secret: 'whsec_QQ==' }, { secret: '' }, { overlap: 5 }])(
    'rejects %j and changes nothing',
    async (options) => {
      const { manager, probeSigningSecrets } = await createAppWithSecretA(createStore());
      await expect(manager.rotateSecret(acme, 'billing', options)).rejects.toMatchObject({
        code: 'invalid_input',
      });
      expect(await probeSigningSecrets()).toEqual(matchSingleSecret(SECRET_A));
    },
  );

  test("another tenant's id is not_found", async () => {
    const { manager } = await createAppWithSecretA(createStore());
    for (const method of ['rotateSecret', 'finishRotation', 'sendTest'] as const)
      await expect(manager[method](globex, 'billing')).rejects.toMatchObject({ code: 'not_found' });
  });
});

describeEachStore('sendTest', (createStore) => {
  test('sends one signed request despite worker: false, a pause and the event subscriptions', async () => {
    const { manager, receiver } = await createAppWithEndpoint(createStore(), {
      worker: false,
      registration: { secret: SECRET_A, events: ['job.failed'] },
    });
    await manager.pause(acme, 'billing');
    receiver.respondWith({ status: 202, body: 'thanks' });
    const attempt = await manager.sendTest(acme, 'billing');
    expect(attempt).toMatchObject({ succeeded: true, httpStatus: 202, error: null, responseBody: 'thanks' });
    expect(receiver.requests).toMatchObject([
      { json: { event_type: 'webhook.test', tenant_id: 'acme', delivery_id: attempt.deliveryId } },
    ]);
    expect(listSigningSecrets(receiver.requests[0])).toEqual(matchSingleSecret(SECRET_A));
  });

  test('a failure is reported, with no retry, dead letter or pause', async () => {
    const circuitBreaker = { failures: 1, probeMs: HOUR_MS };
    const { manager, receiver, store } = await createAppWithEndpoint(createStore(), { circuitBreaker });
    for (const status of [500, 410]) {
      receiver.respondWith(status);
      expect(await manager.sendTest(acme, 'billing')).toMatchObject({ succeeded: false, httpStatus: status });
    }
    await receiver.close();
    expect(await manager.sendTest(acme, 'billing')).toMatchObject({
      succeeded: false,
      httpStatus: null,
      error: expect.any(String),
    });
    expect(receiver.requests).toHaveLength(2);
    expect(await countRows(store, 'deliveries')).toBe(0);
    expect((await manager.registration(acme, 'billing'))!.paused).toBe(false);
  });

  test('an inactive registration is a conflict', async () => {
    const { manager } = await createAppWithEndpoint(createStore());
    await manager.unregister(acme, 'billing');
    await expect(manager.sendTest(acme, 'billing')).rejects.toMatchObject({ code: 'conflict' });
  });
});
