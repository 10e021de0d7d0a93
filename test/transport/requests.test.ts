import { randomBytes } from 'node:crypto';
import { getDefaultAutoSelectFamily, setDefaultAutoSelectFamily } from 'node:net';
import { jest } from '@jest/globals';
import { parseEndpointUrl } from '../../src/model/registration/endpoint-url.js';
import { EgressGate } from '../../src/transport/egress/egress-gate.js';
import { HttpTransport } from '../../src/transport/http-transport.js';
import { createReceiver } from '../support/app.js';
import {
  closeAfterTest,
  createErrorWithCode,
  matchTransportError,
  itWithIpv6,
  createRequest,
  createTransport,
} from './harness.js';

it.each([true, false])(
  'delivers to localhost with the real resolver and connector (TLS: %s)',
  async (tls) => {
    const receiver = await createReceiver({ tls });
    const transport = closeAfterTest(new HttpTransport(new EgressGate(receiver.egress), receiver.egress, 8));
    receiver.respondWith(500, { status: 201, body: 'thanks' });
    const request = createRequest(receiver.url.replace('127.0.0.1', 'localhost'));

    expect(await transport.send(request)).toMatchObject({ status: 500 });
    expect(await transport.send(request)).toMatchObject({ status: 201, body: Buffer.from('thanks') });
    expect(await receiver.waitForRequests(2)).toMatchObject([{ json: { n: 1 } }, { json: { n: 1 } }]);
    expect(receiver.connections).toBe(1);
  },
);

it('posts the given headers, with only Host, Connection and Content-Length added', async () => {
  const receiver = await createReceiver();
  const headers = { 'User-Agent': 'sender/1.0', 'X-Empty': '', post: 'a', common: 'b', constructor: 'c' };
  await createTransport().send(createRequest(`${receiver.url}/ü?a=b c#fragment`, { headers }));

  expect(receiver.requests[0]).toMatchObject({ method: 'POST', path: '/hooks/%C3%BC?a=b%20c' });
  expect(Object.entries(receiver.requests[0].headers)).toEqual([
    ['host', `127.0.0.1:${receiver.port}`],
    ['connection', 'keep-alive'],
    ...Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]),
    ['content-length', '7'],
  ]);
});

it('keeps a path that starts with two slashes on the same host', async () => {
  const receiver = await createReceiver();
  await createTransport().send(createRequest(`https://127.0.0.1:${receiver.port}//other.test/x`));
  expect(receiver.requests[0].path).toBe('//other.test/x');
});

it.each([0, 1, 65_535, 65_536, 65_537, 3_000_000])(
  'sends a body of %i bytes completely, with Content-Length and without chunking',
  async (length) => {
    const receiver = await createReceiver();
    const transport = createTransport();
    const bytes = randomBytes(length);
    const body = [bytes.subarray(0, 10), new Uint8Array(), new Uint8Array(bytes.subarray(10))];
    await transport.send(createRequest(receiver.url, { body }));
    await transport.send(createRequest(receiver.url, { body }));

    expect(receiver.requests.map((request) => request.body.equals(bytes))).toEqual([true, true]);
    expect(receiver.requests[1].headers['content-length']).toBe(`${length}`);
    expect(receiver.requests[1].headers).not.toHaveProperty('transfer-encoding');
    expect(receiver.connections).toBe(1);
  },
);

it.each([
  ['my_app.example.test', 'my_app.example.test'],
  ['bücher.test', 'xn--bcher-kva.test'],
  ['HOOK.Test.', 'hook.test.'],
])(
  'normalizes the hostname %s to %s for the resolver and the Host header',
  async (inputHostname, expectedHostname) => {
    const receiver = await createReceiver({ tls: false });
    const resolve = jest.fn(async (_name: string) => ['127.0.0.1']);
    await createTransport({ resolve }).send(createRequest(`http://${inputHostname}:${receiver.port}/h`));

    expect(resolve.mock.calls).toEqual([[expectedHostname]]);
    expect(receiver.requests[0].headers.host).toBe(`${expectedHostname}:${receiver.port}`);
  },
);

it.each([true, false])(
  "delivers to a name with the process's autoSelectFamily set to %s",
  async (isEnabled) => {
    const before = getDefaultAutoSelectFamily();
    using restore = new DisposableStack();
    restore.defer(() => setDefaultAutoSelectFamily(before));
    setDefaultAutoSelectFamily(isEnabled);
    const receiver = await createReceiver({ tls: false });
    const result = await createTransport().send(createRequest(`http://hook.test:${receiver.port}/h`));
    expect(result).toMatchObject({ status: 200 });
  },
);

it('delivers to a URL typed with stray spaces and a password', async () => {
  const receiver = await createReceiver();
  const { href, authorization } = parseEndpointUrl(` ${receiver.url.replace('//', '//u:p%40w@')} \n`, 'url');
  await createTransport().send(createRequest(href, { headers: { authorization } }));
  expect(receiver.requests[0]).toMatchObject({
    path: '/hooks',
    headers: { authorization: `Basic ${btoa('u:p@w')}` },
  });
});

itWithIpv6('delivers to an IPv6 literal with no DNS query', async () => {
  const receiver = await createReceiver({ host: '::1' });
  const resolve = jest.fn(async () => []);
  expect(await createTransport({ resolve }).send(createRequest(receiver.url))).toMatchObject({ status: 200 });
  expect(receiver.requests[0].headers.host).toBe(`[::1]:${receiver.port}`);
  expect(resolve).not.toHaveBeenCalled();
});

it('fails for a header with a line break and sends nothing', async () => {
  const receiver = await createReceiver();
  const result = await createTransport().send(createRequest(receiver.url, { headers: { a: 'b\r\nc: d' } }));
  expect(result).toEqual(matchTransportError('connection', 'ERR_INVALID_CHAR'));
  expect(receiver.requests).toEqual([]);
});

it('omits the path, headers, body and address from every error message', async () => {
  const receiver = await createReceiver({ tls: false, respond: 'reset' });
  const hanging = await createReceiver({ tls: false, respond: 'hang' });
  const rejectWithMarker = async () => Promise.reject(createErrorWithCode('marker', 'marker 127.0.0.1'));
  const createMarkedRequest = (origin: string, timeoutMs = 20_000) =>
    createRequest(`${origin}/marker?marker`, {
      headers: { marker: 'marker' },
      body: [Buffer.from('marker')],
      timeoutMs,
    });

  const results = [
    await createTransport().send(createMarkedRequest(`http://hook.test:${receiver.port}`)),
    await createTransport().send(createMarkedRequest(`https://hook.test:${receiver.port}`)),
    await createTransport().send(createMarkedRequest(`http://hook.test:${hanging.port}`, 50)),
    await createTransport({ egress: {} }).send(createMarkedRequest(`https://hook.test:${receiver.port}`)),
    await createTransport({ resolve: rejectWithMarker }).send(createMarkedRequest('https://hook.test')),
    await createTransport({ connect: rejectWithMarker }).send(createMarkedRequest('https://hook.test')),
  ];
  expect(results.map((result) => result.failure)).toEqual([
    'connection',
    'tls',
    'timeout',
    'egress_refused',
    'dns',
    'connection',
  ]);
  expect(JSON.stringify(results)).not.toMatch(/marker|127\.0/);
});
