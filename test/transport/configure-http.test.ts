import { jest } from '@jest/globals';
import axios from 'axios';
import { acme, createJobEvent, createReceiver, createSqliteStore, createTestApp } from '../support/app.js';
import { enqueueDelivery, expectDelivery } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';

function createAppWithInterceptor(interceptor, options = {}) {
  return createAppWithEndpoint(createSqliteStore(), {
    ...options,
    configureHttp: ({ axiosRef }) => axiosRef.interceptors.request.use(interceptor),
  });
}

test('a request interceptor receives the real URL, headers and body, and can change them', async () => {
  const seen: any[] = [];
  const { manager, receiver } = await createAppWithInterceptor(
    async (config) => {
      seen.push({ url: config.url, id: config.headers.get('webhook-id'), body: config.data.toString() });
      config.headers.set('X-Gateway', 'signed').set('Content-Length', '1');
      return { ...config, params: { via: 'gateway' } };
    },
    { registration: { headers: { post: 'a', common: 'b' } } },
  );
  expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
  const [{ path, headers, body }] = receiver.requests;
  expect(seen).toEqual([{ url: receiver.url, id: headers['webhook-id'], body: body.toString() }]);
  expect(path).toBe('/hooks?via=gateway');
  expect(headers).toMatchObject({
    'x-gateway': 'signed',
    post: 'a',
    common: 'b',
    'content-type': expect.stringContaining('application/json'),
  });
});

test('the egress gate checks the URL that an interceptor sets', async () => {
  const plainReceiver = await createReceiver({ tls: false });
  const receiver = await createReceiver();
  const sender = await createTestApp({
    egress: { ...receiver.egress, allowHttp: false },
    configureHttp: ({ axiosRef }) =>
      axiosRef.interceptors.request.use((config) => ({ ...config, url: plainReceiver.url })),
  });
  await sender.manager.register(acme, { url: receiver.url });
  await expectDelivery(sender, await enqueueDelivery(sender), {
    state: 'dead',
    lastError: expect.stringContaining('HTTPS'),
  });
  expect([receiver.connections, plainReceiver.connections]).toEqual([0, 0]);
});

test.each([
  ['throws', () => Promise.reject(new Error('no gateway credentials')), 'no gateway credentials'],
  ['never resolves', () => new Promise(() => {}), 'did not finish within 1000 ms'],
  ['sets an object as the body', (config) => ({ ...config, data: {} }), 'config.data must be'],
])('an interceptor that %s is logged and uses no attempt', async (_, fail, message) => {
  const interceptor = jest.fn((config) => config).mockImplementationOnce(fail);
  const { sender, logs } = await createAppWithInterceptor(interceptor, { timeoutMs: 2000 });
  await expectDelivery(sender, await enqueueDelivery(sender), {
    state: 'succeeded',
    attempts: [{ httpStatus: 200 }],
  });
  expect(logs.join()).toContain(message);
});

test('a response interceptor sees the response, and its error causes no second request', async () => {
  const statuses: number[] = [];
  const { manager, receiver } = await createAppWithEndpoint(createSqliteStore(), {
    configureHttp: ({ axiosRef }) =>
      axiosRef.interceptors.response.use(({ status }) => {
        statuses.push(status);
        throw new Error('interceptor bug');
      }),
  });
  expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
  expect([statuses, receiver.requests.length]).toEqual([[200], 1]);
});

test.each([undefined, () => undefined])(
  "the application's axios is neither read nor modified, with configureHttp %p",
  async (configureHttp) => {
    const interceptor = jest.fn((config) => config);
    const id = axios.interceptors.request.use(interceptor);
    axios.defaults.headers.common.Authorization = 'Bearer marker';
    const before = { ...axios.defaults };
    try {
      const { manager, receiver } = await createAppWithEndpoint(createSqliteStore(), { configureHttp });
      await manager.dispatch(acme, createJobEvent());
      expect(receiver.requests[0].headers).not.toHaveProperty('authorization');
      expect(interceptor).not.toHaveBeenCalled();
      expect({ ...axios.defaults }).toEqual(before);
    } finally {
      delete axios.defaults.headers.common.Authorization;
      axios.interceptors.request.eject(id);
    }
  },
);
