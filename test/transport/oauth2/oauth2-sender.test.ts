import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { Resolver } from '../../../src/transport/dns/resolver.js';
import {
  acme,
  createJobEvent,
  createReceiver,
  createSqliteStore,
  createTestApp,
  describeEachStore,
  globex,
  LOOPBACK_EGRESS,
  registerCleanup,
  waitUntil,
} from '../../support/app.js';
import { enqueueDelivery, enqueueEvents, expectDelivery } from '../../support/deliveries.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { expectWebhookError } from '../../support/errors.js';
import {
  CLIENT_SECRET,
  createAuth,
  createStubTokenServer,
  createTokenResponse,
  startOidcProvider,
} from '../../support/token-servers.js';

async function createAppWithTokenServer(options = {}, authFields = {}) {
  const tokenServer = await createStubTokenServer();
  const registration = { auth: createAuth(tokenServer.url, authFields) };
  const app = await createAppWithEndpoint(createSqliteStore(), { ...options, registration });
  const listSentTokens = () => app.receiver.requests.map(({ headers }) => headers.authorization.slice(7));
  return { ...app, tokenServer, listSentTokens, sendTest: () => app.manager.sendTest(acme, 'billing') };
}

describeEachStore('OAuth2 with oidc-provider', (createStore) => {
  test('a worker requests one token for each tenant, and sends each tenant only its own', async () => {
    const clientSecrets = { acme: 'a+b/c=d:e%f& g', globex: CLIENT_SECRET };
    const provider = await startOidcProvider(clientSecrets);
    const receiver = await createReceiver();
    const store = createStore();
    const { manager } = await createTestApp({ ...store.options, worker: false });
    for (const [tenantId, clientSecret] of Object.entries(clientSecrets)) {
      const auth = createAuth(provider.tokenUrl, {
        clientId: tenantId,
        clientSecret,
        scopes: ['hooks:write'],
      });
      await manager.register({ tenantId }, { id: 'hook', url: `${receiver.url}/${tenantId}`, auth });
      await enqueueEvents(manager, 20, {}, { tenantId });
    }
    await createTestApp(store.options);
    for (const { path, headers } of await receiver.waitForRequests(40)) {
      const token = await provider.findToken(headers.authorization);
      expect(token).toMatchObject({ clientId: path.split('/').at(-1), scope: 'hooks:write' });
    }
    expect(provider.getGrantCount()).toBe(2);
  });

  test('concurrent attempts share one refresh of a revoked token, and record one attempt each', async () => {
    const provider = await startOidcProvider({ sender: CLIENT_SECRET });
    const { sender, manager, receiver } = await createAppWithEndpoint(createStore(), {
      registration: { auth: createAuth(provider.tokenUrl) },
    });
    receiver.handler = async ({ headers }) => ((await provider.findToken(headers.authorization)) ? 200 : 401);
    expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
    await (await provider.findToken(receiver.requests[0].headers.authorization)).destroy();
    for (const id of await enqueueEvents(manager, 10))
      await expectDelivery(sender, id, { state: 'succeeded', attempts: [{ httpStatus: 200 }] });
    expect(provider.getGrantCount()).toBe(2);
  });

  test('a wrong client secret is a retryable failure, and the delivery succeeds after the correction', async () => {
    const provider = await startOidcProvider({ sender: CLIENT_SECRET });
    const { sender, manager, delivery, receiver } = await createAppWithEndpoint(createStore(), {
      registration: { auth: createAuth(provider.tokenUrl, { clientSecret: 'wrong-secret' }) },
    });
    const id = await enqueueDelivery(sender);
    const error =
      'The OAuth2 token request failed. The token server returned 401 (invalid_client). Check clientId and clientSecret.';
    await expectDelivery(sender, id, { state: 'dead', attempts: Array(3).fill({ httpStatus: null, error }) });
    expect(receiver.requests).toEqual([]);
    await manager.update(acme, 'billing', { auth: createAuth(provider.tokenUrl) });
    await delivery.replayAll(acme);
    await expectDelivery(sender, id, { state: 'succeeded' });
  });
});

test('the token request has the form of RFC 6749, and none of the custom or signature headers', async () => {
  const { manager, tokenServer, sendTest } = await createAppWithTokenServer(
    {},
    { scopes: ['a:b', 'c'], audience: 'https://api.example.com/?a&b' },
  );
  await manager.update(acme, 'billing', { headers: { 'X-Api-Key': 'header-marker' } });
  await sendTest();
  const [{ method, headers, body }] = tokenServer.requests;
  expect([method, Object.fromEntries(new URLSearchParams(body.toString()))]).toEqual([
    'POST',
    { grant_type: 'client_credentials', scope: 'a:b c', audience: 'https://api.example.com/?a&b' },
  ]);
  expect(headers).toEqual({
    host: `127.0.0.1:${tokenServer.port}`,
    connection: 'keep-alive',
    accept: 'application/json',
    authorization: `Basic ${btoa(`sender:${CLIENT_SECRET}`)}`,
    'content-type': 'application/x-www-form-urlencoded',
    'content-length': String(body.length),
    'user-agent': expect.stringContaining('nestjs-tenant-webhooks'),
  });
});

test("the token replaces a format's Authorization header, in any letter case", async () => {
  const format = {
    buildBody: () => ({}),
    buildHeaders: () => ({ authorization: 'Bearer format' }),
    signatures: [{ scheme: 'github' }],
  };
  const { sendTest, listSentTokens } = await createAppWithTokenServer({
    formats: { custom: format },
    defaultFormat: 'custom',
  });
  await sendTest();
  expect(listSentTokens()).toEqual(['access-token-1']);
});

test('a token is reused until a minute before it expires', async () => {
  const { sendTest, listSentTokens } = await createAppWithTokenServer();
  const startedAt = Date.now();
  const clock = jest.spyOn(Date, 'now');
  registerCleanup(() => clock.mockRestore());
  for (const elapsedSeconds of [0, 3539, 3541]) {
    clock.mockReturnValue(startedAt + elapsedSeconds * 1000);
    await sendTest();
  }
  expect(listSentTokens()).toEqual(['access-token-1', 'access-token-1', 'access-token-2']);
});

test('a token is not used for another registration, changed credentials or another origin', async () => {
  const { manager, receiver, tokenServer, sendTest, listSentTokens } = await createAppWithTokenServer();
  const auth = createAuth(tokenServer.url);
  await sendTest();
  await manager.update(acme, 'billing', { description: 'An unrelated change' });
  await sendTest();
  for (const [tenant, id] of [
    [acme, 'other'],
    [globex, 'billing'],
  ] as const) {
    await manager.register(tenant, { id, url: receiver.url, auth });
    await manager.sendTest(tenant, id);
  }
  for (const changes of [
    { auth: { ...auth, clientSecret: 'another-secret' } },
    { auth: { ...auth, scopes: ['more'] } },
    { auth, url: receiver.url.replace('127.0.0.1', 'localhost') },
  ]) {
    await manager.update(acme, 'billing', changes);
    await sendTest();
  }
  expect(listSentTokens()).toEqual([1, 1, 2, 3, 4, 5, 6].map((number) => `access-token-${number}`));
});

test('a second 401 is a dead letter, with the tokens and the client secret redacted', async () => {
  const { sender, receiver, listSentTokens, logs } = await createAppWithTokenServer();
  receiver.handler = () => ({ status: 401, body: `${listSentTokens().join(' ')} ${CLIENT_SECRET}` });
  await expectDelivery(sender, await enqueueDelivery(sender), {
    state: 'dead',
    attempts: [{ httpStatus: 401, responseBody: '[hidden] [hidden] [hidden]' }],
  });
  expect(listSentTokens()).toEqual(['access-token-1', 'access-token-2']);
  expect(logs.join()).not.toMatch(/access-token|marker/);
});

test('a token that is longer than the stored part of a response is sent whole and redacted', async () => {
  const { receiver, tokenServer, sendTest, listSentTokens } = await createAppWithTokenServer();
  const token = 'eyJ0eXAiOiJKV1Qi.'.repeat(400);
  tokenServer.handler = createTokenResponse(token);
  receiver.handler = ({ headers }) => ({ body: `token:${headers.authorization}` });
  expect(await sendTest()).toMatchObject({ succeeded: true, responseBody: 'token:Bearer ' });
  expect(listSentTokens()).toEqual([token]);
});

test.each([
  ['is not JSON', { body: '<html>secret-marker' }, 'The response is not a JSON object. Check tokenUrl.'],
  [
    'is too large',
    createTokenResponse('marker', { padding: 'x'.repeat(1e6) }),
    'over the limit of 65536 bytes',
  ],
  ['is an error', { status: 400, body: `{"error":"${CLIENT_SECRET}"}` }, 'The token server returned 400.'],
  ['is a redirect', { status: 307, headers: { location: '/marker' } }, 'a redirect that was not followed'],
  ['is a connection reset', 'reset' as const, 'the connection'],
])('a token response that %s fails one attempt, with its cause', async (_, response, cause) => {
  const { sender, tokenServer, receiver } = await createAppWithTokenServer();
  tokenServer.respondWith(response);
  const { attempts } = await expectDelivery(sender, await enqueueDelivery(sender), { state: 'succeeded' });
  expect(attempts.map(({ httpStatus }) => httpStatus)).toEqual([null, 200]);
  expect(attempts[0].error).toMatch(/^The OAuth2 token request failed\. /);
  expect(attempts[0].error).toContain(cause);
  expect(JSON.stringify(attempts)).not.toContain('marker');
  expect(tokenServer.requests.map(({ path }) => path)).toEqual(['/hooks', '/hooks']);
  expect(receiver.requests).toHaveLength(1);
});

test('a hanging token server is classified as a hanging endpoint, and does not block another tenant', async () => {
  const { sender, manager, store, receiver, tokenServer } = await createAppWithTokenServer();
  await manager.update(acme, 'billing', { timeoutMs: 300 });
  tokenServer.handler = ({ path }) => (path === '/hooks' ? 'hang' : createTokenResponse('globex-token'));
  await manager.register(globex, { url: receiver.url, auth: createAuth(`${tokenServer.url}/globex`) });
  const id = await enqueueDelivery(sender);
  expect(await manager.dispatch(globex, createJobEvent())).toBe(1);
  await expectDelivery(sender, id, {
    state: 'dead',
    lastError: expect.stringMatching(/^The OAuth2 token request failed\. Timed out after \d+ ms/),
  });
  await waitUntil(async () =>
    expect(
      await store.query("select responsiveness from webhook_registrations where id = 'billing'"),
    ).toEqual([{ responsiveness: 'timed_out' }]),
  );
});

test('an attempt that joins a hanging token request late does not fail with it', async () => {
  const { tokenServer, sendTest } = await createAppWithTokenServer({ timeoutMs: 3000 });
  tokenServer.respondWith('hang');
  const firstAttempt = sendTest();
  await tokenServer.waitForRequests(1);
  await sleep(2500);
  expect([(await sendTest()).succeeded, (await firstAttempt).succeeded]).toEqual([true, false]);
});

test('the webhook gets only the part of timeoutMs that the token request has left', async () => {
  const { receiver, tokenServer, sendTest } = await createAppWithTokenServer({ timeoutMs: 3000 });
  tokenServer.handler = () => sleep(1000, createTokenResponse('slow-token'));
  receiver.handler = 'hang';
  const { error } = await sendTest();
  const timeoutMs = Number(/^Timed out after (\d+) ms, waiting for a response/.exec(error!)![1]);
  // A stall of the event loop does not count, so the bound is not 2000.
  expect(timeoutMs).toBeLessThan(2900);
});

test('a refresh after a 401 ends with the timeout of its attempt', async () => {
  const { receiver, tokenServer, sendTest } = await createAppWithTokenServer({ timeoutMs: 2000 });
  await sendTest();
  receiver.handler = () => sleep(1000, 401);
  tokenServer.handler = 'hang';
  expect((await sendTest()).error).toContain('Timed out after 2000 ms, waiting for a token from 127.0.0.1.');
  // The shared token request has its own timeout, so it is still in progress.
  expect(tokenServer.sockets.size).toBe(1);
});

test('the egress gate checks tokenUrl at registration, and its addresses before each token request', async () => {
  const [receiver, tokenServer] = [await createReceiver(), await createStubTokenServer()];
  const resolver = { resolve: async () => ['127.0.0.1'] };
  const sender = await createTestApp(
    { egress: { ...LOOPBACK_EGRESS, allow: ['localhost'] } },
    {},
    (builder) => builder.overrideProvider(Resolver).useValue(resolver),
  );
  const url = receiver.url.replace('127.0.0.1', 'localhost');
  const error = await expectWebhookError(
    sender.manager.register(acme, { url, auth: createAuth(tokenServer.url) }),
  );
  expect(error).toMatchObject({ code: 'egress_refused', message: expect.stringContaining('auth: tokenUrl') });

  await sender.manager.register(acme, { url, auth: createAuth(`https://tokens.test:${tokenServer.port}/`) });
  await expectDelivery(sender, await enqueueDelivery(sender), {
    state: 'dead',
    attempts: [
      { error: expect.stringMatching(/token request failed\. tokens\.test resolves to an address/) },
    ],
  });
  expect([receiver.connections, tokenServer.connections]).toEqual([0, 0]);
});

test('the interceptors of configureHttp receive the token request and the webhook', async () => {
  const urls: string[] = [];
  const { receiver, tokenServer, sendTest, listSentTokens } = await createAppWithTokenServer({
    configureHttp: ({ axiosRef }) =>
      axiosRef.interceptors.request.use((config) => {
        urls.push(config.url);
        return config;
      }),
  });
  tokenServer.handler = createTokenResponse('intercepted-token', { padding: 'x'.repeat(10_000) });
  await sendTest();
  expect([urls, listSentTokens()]).toEqual([[tokenServer.url, receiver.url], ['intercepted-token']]);
});
