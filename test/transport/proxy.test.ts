import { createReceiver, LOOPBACK_EGRESS, waitUntil } from '../support/app.js';
import { createCertificate } from '../support/certificates.js';
import { startProxy, type ProxyOptions } from '../support/proxy.js';
import {
  closeAfterTest,
  matchTransportError,
  startRawServer,
  createRequest,
  createTransport,
} from './harness.js';

const createProxy = async (options?: ProxyOptions) => closeAfterTest(await startProxy(options));
const createProxiedTransport = (proxy: string, resolve?) =>
  createTransport({ egress: { ...LOOPBACK_EGRESS, proxy }, resolve });
const certificate = await createCertificate(['hook.test']);

it.each([
  ['http', 'https'],
  ['https', 'https'],
  ['http', 'http'],
  ['https', 'http'],
])(
  'tunnels through an %s proxy to the approved address of an %s URL, and keeps the tunnel until close()',
  async (proxyScheme, scheme) => {
    const proxy = await createProxy({ tls: proxyScheme === 'https' });
    const receiver = await createReceiver({ tls: scheme === 'https', certificate });
    const transport = createProxiedTransport(proxy.url);
    const url = `${scheme}://hook.test:${receiver.port}/hooks`;
    expect(await transport.send(createRequest(url))).toMatchObject({ status: 200 });
    expect(await transport.send(createRequest(url, { body: [Buffer.alloc(500_000)] }))).toMatchObject({
      status: 200,
    });

    expect(proxy.requests).toMatchObject([{ method: 'CONNECT', target: `127.0.0.1:${receiver.port}` }]);
    expect(receiver.requests[0].headers.host).toBe(`hook.test:${receiver.port}`);
    await transport.close();
    await waitUntil(() => expect(proxy.sockets.size).toBe(0));
  },
);

it.each([false, true])(
  'validates the certificate against the hostname (TLS to the proxy: %s)',
  async (tls) => {
    const [proxy, receiver] = [await createProxy({ tls }), await createReceiver()];
    const result = await createProxiedTransport(proxy.url).send(
      createRequest(`https://hook.test:${receiver.port}/`),
    );
    expect(result).toEqual(matchTransportError('tls', 'another hostname'));
    await waitUntil(() => expect(proxy.sockets.size).toBe(0));
  },
);

it("validates the proxy's certificate before sending credentials", async () => {
  const [proxy, receiver] = [await createProxy({ tls: true }), await createReceiver()];
  const transport = createTransport({
    egress: { allow: ['127.0.0.1'], proxy: proxy.url.replace('//', '//u:p@') },
  });
  expect(await transport.send(createRequest(receiver.url))).toEqual(
    matchTransportError('connection', 'egress proxy'),
  );
  expect(proxy.requests).toEqual([]);
});

it('sends the proxy credentials only to the proxy', async () => {
  const [proxy, receiver] = [await createProxy({ credentials: 'us er:p@ss:wörd' }), await createReceiver()];
  const transport = createProxiedTransport(
    ` ${proxy.url.replace('http://', 'HTTP://us%20er:p%40ss:wörd@')}/\n`,
  );
  expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status: 200 });
  expect(Object.keys(receiver.requests[0].headers).join()).not.toContain('authorization');
});

it("reports the proxy's 407 as a transport error, not as the receiver's status", async () => {
  const [proxy, receiver] = [await createProxy({ credentials: 'a:b' }), await createReceiver()];
  expect(
    await createProxiedTransport(proxy.url.replace('//', '//a:wrong@')).send(createRequest(receiver.url)),
  ).toEqual({
    failure: 'connection',
    message: 'The egress proxy returned 407 and did not open a tunnel.',
  });
});

it('does not contact the proxy for a rejected destination', async () => {
  const [proxy, receiver] = [await createProxy(), await createReceiver()];
  const transport = createTransport({ egress: { proxy: proxy.url } });
  expect(await transport.send(createRequest(receiver.url))).toEqual(matchTransportError('egress_refused'));
  expect(await transport.send(createRequest(`https://hook.test:${receiver.port}/`))).toEqual(
    matchTransportError('egress_refused'),
  );
  expect(proxy.requests).toEqual([]);
});

it('tries the next address when the proxy cannot reach the first', async () => {
  const [proxy, receiver] = [await createProxy(), await createReceiver({ certificate })];
  const result = await createProxiedTransport(proxy.url, async () => ['::1', '127.0.0.1']).send(
    createRequest(`https://hook.test:${receiver.port}/`),
  );
  expect(result).toMatchObject({ status: 200 });
  expect(proxy.requests.map(({ target }) => target)).toEqual([
    `[::1]:${receiver.port}`,
    `127.0.0.1:${receiver.port}`,
  ]);
});

it.each([
  ['closes', (socket) => socket.destroy(), 'connection', 20_000],
  ['sends invalid HTTP', (socket) => socket.resume().write('nonsense\r\n\r\n'), 'connection', 20_000],
  ['hangs', (socket) => socket.resume(), 'timeout', 200],
])('never bypasses a proxy that %s', async (_name, onSocket, kind, timeoutMs) => {
  const [proxy, receiver] = [await startRawServer(onSocket), await createReceiver()];
  const transport = createProxiedTransport(proxy.url);
  expect(await transport.send(createRequest(receiver.url, { timeoutMs }))).toEqual(matchTransportError(kind));
  await waitUntil(() => expect(proxy.sockets.size + transport.originCount).toBe(0));
  expect(receiver.connections).toBe(0);
});
