import { WebhookRegistration } from '../../src/index.js';
import { acme, createJobEvent, createReceiver, createTestApp, describeEachStore } from '../support/app.js';
import { hasValidNextpdfSignature, hasValidStandardSignature } from '../support/signatures.js';

const BASIC = `Basic ${Buffer.from('svc:pw').toString('base64')}`;
const FIRST_SECRET = 'the-first-secret-0123456789';
const INVALID_INPUT = { code: 'invalid_input' };
const addCredentials = (url: string) => url.replace('://', '://svc:pw@');

describeEachStore('credentials and secrets', (createStore) => {
  async function createSender(getFields = (_url: string) => ({})) {
    const store = createStore();
    const receiver = await createReceiver();
    const { manager } = await createTestApp(store.options);
    const input = { id: 'hook', url: receiver.url, ...getFields(receiver.url) };
    const registration = await manager.register(acme, input);
    async function sendEvent(to = receiver) {
      await manager.dispatch(acme, createJobEvent());
      return to.requests.at(-1)!;
    }
    return { store, manager, receiver, input, registration, sendEvent };
  }

  test.each([
    ['credentials', (url) => ({ url: addCredentials(url) })],
    ['headers', () => ({ headers: { 'X-Token': 'token-value' } })],
  ])('stored %s do not follow a URL to another origin', async (_, getFields) => {
    const { manager, receiver, sendEvent } = await createSender(getFields);
    const other = await createReceiver();
    await expect(manager.update(acme, 'hook', { url: other.url })).rejects.toMatchObject(INVALID_INPUT);
    expect((await manager.registration(acme, 'hook'))!.url).toBe(receiver.url);

    await manager.update(acme, 'hook', { url: other.url, headers: null });
    const { headers } = await sendEvent(other);
    expect([headers.authorization, headers['x-token']]).toEqual([undefined, undefined]);
  });

  test('a new origin gets the credentials that the same call passes again', async () => {
    const { manager, sendEvent } = await createSender((url) => ({ url: addCredentials(url) }));
    const other = await createReceiver();
    await manager.update(acme, 'hook', { url: addCredentials(other.url) });
    expect((await sendEvent(other)).headers.authorization).toBe(BASIC);
  });

  test('credentials from the URL survive a change of headers or path, until the URL and headers are both reset', async () => {
    const { manager, receiver, sendEvent } = await createSender((url) => ({ url: addCredentials(url) }));
    for (const changes of [
      { headers: { 'X-Team': 'billing' } },
      { headers: null },
      { url: `${receiver.url}/v2` },
    ]) {
      await manager.update(acme, 'hook', changes);
      expect((await sendEvent()).headers.authorization).toBe(BASIC);
    }
    await manager.update(acme, 'hook', { url: receiver.url, headers: null });
    expect((await sendEvent()).headers.authorization).toBeUndefined();
  });

  test('an Authorization header that was passed as a header is replaced with the other headers', async () => {
    const { manager, sendEvent } = await createSender(() => ({ headers: { Authorization: BASIC } }));
    await manager.update(acme, 'hook', { headers: { 'X-Team': 'billing' } });
    expect((await sendEvent()).headers.authorization).toBeUndefined();
  });

  test('register never restores a secret that a rotation replaced', async () => {
    const { manager, input, registration, sendEvent } = await createSender(() => ({ secret: FIRST_SECRET }));
    const intermediate = await manager.rotateSecret(acme, 'hook', { overlapMs: 0 });
    const current = await manager.rotateSecret(acme, 'hook', { overlapMs: 0 });
    await manager.register(acme, current.deactivate());
    for (const staleInput of [input, registration, intermediate, { ...input, secret: intermediate.secret }])
      expect((await manager.register(acme, staleInput)).secret).toBe(current.secret);
    expect(hasValidNextpdfSignature(await sendEvent(), current.secret)).toBe(true);

    const newSecret = 'a-deliberately-new-secret';
    expect((await manager.register(acme, { ...input, secret: newSecret })).secret).toBe(newSecret);
    expect((await manager.register(acme, input)).secret).toBe(newSecret);
  });

  test('a second rotation replaces the lost new secret, and the old secret keeps its overlap', async () => {
    const { manager, registration, sendEvent } = await createSender();
    const lost = await manager.rotateSecret(acme, 'hook');
    const replacement = await manager.rotateSecret(acme, 'hook');
    expect(replacement.overlapEndsAt).toEqual(lost.overlapEndsAt);
    const request = await sendEvent();
    expect(
      [registration, lost, replacement].map(({ secret }) => hasValidStandardSignature(request, secret)),
    ).toEqual([true, false, true]);
  });

  test.each([
    [`${FIRST_SECRET}\n`, /line break/],
    [`\u200b${FIRST_SECRET}`, /invisible character/],
    [`whsec_${Buffer.alloc(32, 7).toString('base64').replace(/=+$/, '')}`, /padding/],
  ])('the new secret %j is rejected, but keeps working if it is already stored', async (secret, cause) => {
    const { store, manager, input, sendEvent } = await createSender();
    const expectedError = { ...INVALID_INPUT, message: expect.stringMatching(cause) };
    await expect(manager.register(acme, { ...input, id: 'other', secret })).rejects.toMatchObject(
      expectedError,
    );
    await expect(manager.update(acme, 'hook', { secret })).rejects.toMatchObject(expectedError);
    await expect(manager.rotateSecret(acme, 'hook', { secret })).rejects.toMatchObject(expectedError);

    const plaintext = JSON.stringify({ secret, headers: {}, registeredDigest: '' });
    await store.query(
      `update webhook_registrations set url = '${input.url}', secrets = '${plaintext}', details = '{}', data_key_id = null, revision = revision + 1`,
    );
    await manager.register(acme, { ...input, secret });
    await manager.register(acme, new WebhookRegistration({ ...acme, ...input, secret }));
    expect(hasValidNextpdfSignature(await sendEvent(), secret)).toBe(true);
  });
});
