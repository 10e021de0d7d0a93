import { Test } from '@nestjs/testing';
import { WebhookHistory, WebhookManager } from '../../src/index.js';
import { WebhookTester, WebhookTestingModule } from '../../src/testing.js';
import { acme, createJobEvent, registerCleanup } from '../support/app.js';
import { loopbackCertificate } from '../support/certificates.js';
import { createAuth } from '../support/token-servers.js';

const tokenUrl = 'https://login.example.test/token';

async function createTestingApp() {
  const app = await Test.createTestingModule({ imports: [WebhookTestingModule.forRoot()] }).compile();
  registerCleanup(() => app.close());
  const manager = app.get(WebhookManager);
  await manager.register(acme, {
    url: 'https://customer.example.test/hooks',
    auth: createAuth(tokenUrl, { scopes: ['write'] }),
    tls: loopbackCertificate,
  });
  return { manager, tester: app.get(WebhookTester), history: app.get(WebhookHistory) };
}

test('token requests are stubbed and recorded separately, and use no response of respondWith', async () => {
  const { manager, tester } = await createTestingApp();
  tester.respondWith(401);
  expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
  expect(tester.requests.map(({ headers }) => headers.authorization)).toEqual([
    'Bearer test-token-1',
    'Bearer test-token-2',
  ]);
  const tokenRequest = { url: tokenUrl, parameters: { grant_type: 'client_credentials', scope: 'write' } };
  expect(tester.tokenRequests).toEqual([tokenRequest, tokenRequest]);
});

test('respondToTokenRequestsWith sets the responses of the token server', async () => {
  const { manager, tester, history } = await createTestingApp();
  const token = 'x'.repeat(5000);
  tester.respondToTokenRequestsWith(503, { body: { access_token: token } });
  const { deliveryIds } = await manager.enqueue(acme, createJobEvent());
  await tester.drain();
  expect(await history.get(acme, deliveryIds[0])).toMatchObject({
    state: 'succeeded',
    attempts: [{ error: expect.stringContaining('The token server returned 503') }, { httpStatus: 200 }],
  });
  expect(tester.requests).toMatchObject([{ headers: { authorization: `Bearer ${token}` } }]);
});
