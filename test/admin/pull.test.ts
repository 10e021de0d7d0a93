import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { SetMetadata } from '@nestjs/common';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { Store } from '../../src/store/store.js';
import { createJobEvent, waitUntil } from '../support/app.js';
import { expectErrorResponse, PLATFORMS, startHttpApp, type HttpApp } from '../support/http-app.js';

async function createConsumer(server: HttpApp, basePath?: (tenantId: string) => string) {
  const { context, tenantId } = server.createTenant();
  const api = server.createClientAs({ tenantId, role: 'manager' }, basePath?.(tenantId));
  const { pullToken } = (await api.post('/registrations', { id: 'inbox', mode: 'pull' })).body;
  const createClient = (token: string, path = basePath?.(tenantId)) =>
    server.createClient({ authorization: `Bearer ${token}` }, path);
  const enqueue = async () => (await server.manager.enqueue(context, createJobEvent())).deliveryIds[0]!;
  return { api, pullToken, enqueue, createClient, consumer: createClient(pullToken) };
}

/** Resolves when the server has read the queue of a consumer that started to wait in `startRequest`. */
async function startWaiting<Result>(server: HttpApp, startRequest: () => Promise<Result>) {
  using spy = jest.spyOn(server.app.get(Store).operations, 'listLeasableQueueKeys');
  const response = startRequest();
  await waitUntil(() => expect(spy).toHaveBeenCalled());
  return { response };
}

describe.each(PLATFORMS)('the pull routes on %s', (platform) => {
  const startServer = () => startHttpApp(platform, { admin: { pull: true } });

  test('lease and acknowledge deliveries with the token of the creating response', async () => {
    await using server = await startServer();
    const { api, consumer, enqueue, pullToken } = await createConsumer(server);
    const deliveryId = await enqueue();
    expect(await consumer.post('/pull/receive', { limit: '10' })).toMatchObject({
      status: 200,
      headers: { 'cache-control': 'no-store' },
      body: { items: [{ deliveryId }] },
    });
    expect((await consumer.post('/pull/acknowledge', { deliveryIds: [deliveryId] })).body).toEqual({
      count: 1,
    });
    for (const path of ['/registrations', '/registrations/inbox', '/audit'])
      expect((await api.get(path)).text).not.toContain(pullToken);

    expectErrorResponse(
      await consumer.post('/pull/receive', { signal: 1 }),
      400,
      'invalid_input',
      /limit, waitMs, leaseMs\./,
    );
    expectErrorResponse(await consumer.post('/pull/acknowledge'), 400, 'invalid_input', /deliveryIds/);
    const jsonHeaders = { 'content-type': 'application/json' };
    expectErrorResponse(
      await consumer.sendRawRequest('POST', '/pull/receive', jsonHeaders, '{'),
      400,
      'invalid_input',
    );
  });

  test('accept only a current pull token, which no other route accepts', async () => {
    await using server = await startServer();
    const { api, consumer, createClient, enqueue, pullToken } = await createConsumer(server);
    expectErrorResponse(await api.post('/pull/receive'), 401, 'unauthorized', /no pull token/);
    expectErrorResponse(await consumer.get('/registrations'), 401, 'unauthorized');

    const { response } = await startWaiting(server, () => consumer.post('/pull/receive', { waitMs: 15_000 }));
    const rotatedToken = (await api.post('/registrations/inbox/rotate-secret')).body.pullToken;
    const deliveryId = await enqueue();
    expect((await response).body).toEqual({ items: [] });
    const rejected = await consumer.post('/pull/receive');
    expectErrorResponse(rejected, 401, 'unauthorized', /not valid/);
    expect([rejected.headers['www-authenticate'], rejected.text.includes(pullToken)]).toEqual([
      'Bearer',
      false,
    ]);
    expect(
      (await createClient(rotatedToken).post('/pull/receive', { waitMs: 15_000 })).body.items,
    ).toMatchObject([{ deliveryId }]);

    const updatedToken = (await api.patch('/registrations/inbox', { secret: 'a-secret-of-enough-length' }))
      .body.pullToken;
    expect((await createClient(updatedToken).post('/pull/receive')).status).toBe(200);
    await api.delete('/registrations/inbox');
    expect((await createClient(updatedToken).post('/pull/receive')).status).toBe(401);
  });

  test('lease nothing to a consumer that has disconnected, and end waits at shutdown', async () => {
    const server = await startServer();
    const { consumer, enqueue, pullToken } = await createConsumer(server);
    const controller = new AbortController();
    const aborted = await startWaiting(server, () =>
      fetch(`http://127.0.0.1:${server.port}/webhooks/pull/receive`, {
        method: 'POST',
        headers: { authorization: `Bearer ${pullToken}`, 'content-type': 'application/json' },
        body: '{"waitMs":20000}',
        signal: controller.signal,
      }),
    );
    controller.abort();
    await expect(aborted.response).rejects.toThrow(/aborted/);
    await sleep(200);
    const deliveryId = await enqueue();
    await sleep(200);
    expect((await consumer.post('/pull/receive')).body.items).toMatchObject([{ deliveryId }]);

    const { response } = await startWaiting(server, () => consumer.post('/pull/receive', { waitMs: 20_000 }));
    await server.close();
    expect(await response).toMatchObject({ status: 200, body: { items: [] } });
  }, 15_000);
});

test('concurrent invalid tokens share their lookups', async () => {
  await using server = await startHttpApp('express', { admin: { pull: true } });
  const { operations } = server.app.get(Store);
  const { findPullQueues } = operations;
  using spy = jest
    .spyOn(operations, 'findPullQueues')
    .mockImplementation((digests) => sleep(500).then(() => findPullQueues(digests)));
  const responses = await Promise.all(
    Array.from({ length: 30 }, (_, index) =>
      server.createClient({ authorization: `Bearer wrong${index}` }).post('/pull/receive'),
    ),
  );
  expect(new Set(responses.map(({ status }) => status))).toEqual(new Set([401]));
  expect(spy.mock.calls.length).toBeLessThan(10);
});

test("decorators exempt the routes from a global guard, and the path's tenant must match the token", async () => {
  await using server = await startHttpApp('express', {
    admin: { path: 'tenants/:tenantId', pull: { decorators: [SetMetadata('isPublic', true)] } },
    configure: (app) =>
      app.useGlobalGuards({
        canActivate: (context) =>
          Reflect.getMetadata('isPublic', context.getHandler()) ??
          'x-principal' in context.switchToHttp().getRequest().headers,
      }),
  });
  const { consumer, createClient, pullToken } = await createConsumer(
    server,
    (tenantId) => `/tenants/${tenantId}`,
  );
  expect((await consumer.post('/pull/receive')).status).toBe(200);
  expectErrorResponse(
    await createClient(pullToken, '/tenants/other').post('/pull/receive'),
    403,
    'tenant_mismatch',
  );
});

test.each([true, false])(
  'with pull: %s, the routes and their OpenAPI operations exist together',
  async (pull) => {
    await using server = await startHttpApp('express', { admin: { pull } });
    const { paths } = SwaggerModule.createDocument(server.app, new DocumentBuilder().build());
    const operations = ['receive', 'acknowledge'].flatMap(
      (name) => paths[`/webhooks/pull/${name}`]?.post ?? [],
    );
    const expected = {
      description: expect.stringContaining('Bearer'),
      parameters: [],
      responses: { 200: {}, 401: {} },
    };
    expect(operations).toMatchObject(pull ? [expected, expected] : []);
    expect((await server.createClient({}).post('/pull/receive')).status).toBe(pull ? 401 : 404);
  },
);
