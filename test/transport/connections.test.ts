import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { createReceiver, LOOPBACK_EGRESS, waitUntil } from '../support/app.js';
import { createCertificate } from '../support/certificates.js';
import {
  connectLoopback,
  createErrorWithCode,
  matchTransportError,
  hangUntilAborted,
  startRawServer,
  createRequest,
  createStubConnector,
  runConcurrently,
  createTransport,
} from './harness.js';

describe('a stale keep-alive connection', () => {
  it.each([7, 500_000])(
    'causes a request of %i bytes to be resent immediately on a new connection',
    async (length) => {
      const receiver = await createReceiver();
      const transport = createTransport();
      const request = createRequest(receiver.url, {
        body: [Buffer.alloc(length, 'a')],
        headers: { id: 'same' },
      });
      receiver.respondWith(200, 'reset', 202);
      await transport.send(request);

      expect(await transport.send(request)).toMatchObject({ status: 202 });
      expect(receiver.requests[2].headers).toEqual(receiver.requests[1].headers);
      expect(receiver.requests[2].body).toHaveLength(length);
      expect(receiver.connections).toBe(2);
    },
  );

  it('fails no request when every connection is reset on its second request', async () => {
    const usedSockets = new WeakSet();
    const receiver = await createReceiver({
      respond: (_request, { socket }) => (usedSockets.has(socket) ? 'reset' : void usedSockets.add(socket)),
    });
    const transport = createTransport();
    const results = await runConcurrently(60, () => transport.send(createRequest(receiver.url)));
    expect(new Set(results.map((result) => result.status))).toEqual(new Set([200]));
  });

  it('causes only one resend', async () => {
    const receiver = await createReceiver({ respond: 'reset' });
    const transport = createTransport();
    receiver.respondWith(200);
    await transport.send(createRequest(receiver.url));
    expect(await transport.send(createRequest(receiver.url))).toEqual(matchTransportError('connection'));
    expect(receiver.requests).toHaveLength(3);
  });

  it('is not assumed when a new connection is reset', async () => {
    const receiver = await createReceiver({ respond: 'reset' });
    expect(await createTransport().send(createRequest(receiver.url))).toEqual(
      matchTransportError('connection'),
    );
    expect(receiver.requests).toHaveLength(1);
  });

  it('is not assumed after response bytes have arrived', async () => {
    const receiver = await createReceiver();
    const transport = createTransport();
    receiver.respondWith(200, (_request, response) => (response.socket.end('HTTP/1.1 2'), 'hang'));
    await transport.send(createRequest(receiver.url));
    expect(await transport.send(createRequest(receiver.url))).toEqual(matchTransportError('connection'));
    expect(receiver.requests).toHaveLength(2);
  });

  it('does not return a 408 on an idle connection as the next response', async () => {
    const receiver = await createReceiver({ tls: false });
    const transport = createTransport();
    await transport.send(createRequest(receiver.url));
    for (const socket of receiver.sockets) socket.write('HTTP/1.1 408 Idle\r\ncontent-length: 0\r\n\r\n');
    await waitUntil(() => expect(transport.originCount).toBe(0));
    expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status: 200 });
  });

  it('does not return a 408 on an unused connection as a response', async () => {
    const receiver = await createReceiver({ tls: false });
    const idle = await startRawServer((socket) =>
      socket.write('HTTP/1.1 408 Idle\r\ncontent-length: 0\r\n\r\n'),
    );
    const unusedSocket = await connectLoopback('127.0.0.1', idle.port, new AbortController().signal);
    const delayedConnection = Promise.withResolvers<typeof unusedSocket>();
    let dialCount = 0;
    const transport = createTransport({
      connect: (...args) => (++dialCount === 2 ? delayedConnection.promise : connectLoopback(...args)),
    });
    await runConcurrently(2, () => transport.send(createRequest(receiver.url)));
    delayedConnection.resolve(unusedSocket);
    await waitUntil(() =>
      expect(unusedSocket.bytesRead > 0 && unusedSocket.listenerCount('close') > 0).toBe(true),
    );

    expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status: 200 });
    expect(unusedSocket.destroyed).toBe(true);
  });
});

describe('the connection pool', () => {
  it('uses a separate connection for each hanging request, so other requests to the origin are not blocked', async () => {
    const receiver = await createReceiver({ respond: ({ path }) => (path === '/slow' ? 'hang' : 200) });
    const transport = createTransport();
    void runConcurrently(100, () =>
      transport.send(createRequest(new URL('/slow', receiver.url), { timeoutMs: 600_000 })),
    );
    expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status: 200 });
    expect(await receiver.waitForRequests(101)).toHaveLength(101);
  });

  it('starts four dials for a burst and serves it from the first established connection', async () => {
    const receiver = await createReceiver();
    let dialCount = 0;
    const transport = createTransport({
      connect: (...args) => (++dialCount === 1 ? connectLoopback(...args) : hangUntilAborted(...args)),
    });
    const sent = runConcurrently(50, () => transport.send(createRequest(receiver.url)));
    await waitUntil(() => expect(dialCount > 0).toBe(true));
    expect(dialCount).toBeLessThanOrEqual(5);
    expect((await sent).filter((result) => result.status === 200)).toHaveLength(50);
    expect(dialCount).toBe(5);
  });

  it('sends each request once to a receiver that closes the connection after each response', async () => {
    const receiver = await createReceiver({ respond: { headers: { connection: 'close' } } });
    const transport = createTransport();
    const results = await runConcurrently(40, () => transport.send(createRequest(receiver.url)));
    expect(results.filter((result) => result.status === 200)).toHaveLength(40);
    expect(receiver.requests).toHaveLength(40);
  });

  it('fails each queued request with its own ECONNREFUSED', async () => {
    const { dialedAddresses, connect } = createStubConnector();
    const transport = createTransport({ connect });
    const results = await runConcurrently(20, () => transport.send(createRequest('https://hook.test/')));
    expect(results).toEqual(
      Array(20).fill(
        matchTransportError(
          'connection',
          'Could not connect to hook.test: the connection was refused (ECONNREFUSED).',
        ),
      ),
    );
    expect(dialedAddresses).toHaveLength(20);
    await waitUntil(() => expect(transport.originCount).toBe(0));
  });

  it("does not fail a queued request when another request's shorter timeout expires", async () => {
    const receiver = await createReceiver();
    let dialCount = 0;
    const transport = createTransport({
      connect: (...args) => (++dialCount <= 4 ? hangUntilAborted(...args) : connectLoopback(...args)),
    });
    const shortTimeoutResults = runConcurrently(4, () =>
      transport.send(createRequest(receiver.url, { timeoutMs: 30 })),
    );
    expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status: 200 });
    expect(await shortTimeoutResults).toEqual(
      Array(4).fill(matchTransportError('timeout', 'a connection to')),
    );
  });

  it('replaces the least recently used idle connection at maxConnections', async () => {
    const receiver = await createReceiver({ tls: false });
    receiver.server.keepAliveTimeout = 0;
    const transport = createTransport({ maxConnections: 3 });
    for (const index of [0, 1, 2, 0, 3, 0, 2])
      await transport.send(createRequest(`http://host-${index}.test:${receiver.port}/`));
    expect([transport.originCount, receiver.connections]).toEqual([3, 4]);
  });

  it('never exceeds maxConnections, and serves the requests that wait for a socket', async () => {
    const receiver = await createReceiver({ tls: false });
    const sockets: Socket[] = [];
    let peakSocketCount = 0;
    const transport = createTransport({
      maxConnections: 8,
      async connect(...args) {
        const socket = await connectLoopback(...args);
        sockets.push(socket);
        peakSocketCount = Math.max(peakSocketCount, sockets.filter(({ destroyed }) => !destroyed).length);
        return socket;
      },
    });
    const results = await runConcurrently(300, (index) =>
      transport.send(createRequest(`http://host-${index % 50}.test:${receiver.port}/`)),
    );
    expect(results).toMatchObject(Array(300).fill({ status: 200 }));
    expect(peakSocketCount).toBe(8);
  });

  it('releases 200 origins once they are idle', async () => {
    const receiver = await createReceiver({
      tls: false,
      respond: { headers: { connection: 'keep-alive', 'keep-alive': 'timeout=2' } },
    });
    receiver.server.keepAliveTimeout = 0;
    const transport = createTransport();
    await runConcurrently(200, (index) =>
      transport.send(createRequest(`http://host-${index}.test:${receiver.port}/`)),
    );
    expect(receiver.connections).toBe(200);
    await waitUntil(() => expect(transport.originCount === 0 && receiver.sockets.size === 0).toBe(true));
  });
});

describe('a hostname with several addresses', () => {
  const egress = { ...LOOPBACK_EGRESS, allow: ['hook.test'] };

  it('is reached at a slow first address although the second is unreachable', async () => {
    const receiver = await createReceiver({ tls: false });
    const transport = createTransport({
      egress,
      resolve: async () => ['127.0.0.1', '2001:db8::1'],
      connect: async (host, port, signal) => {
        if (host !== '127.0.0.1') throw createErrorWithCode('ENETUNREACH');
        await sleep(600, undefined, { signal });
        return connectLoopback(host, port, signal);
      },
    });
    expect(await transport.send(createRequest(`http://hook.test:${receiver.port}/`))).toMatchObject({
      status: 200,
    });
  });

  it('is reached at the other address family when the first hangs, and the hanging attempt is aborted', async () => {
    const receiver = await createReceiver({ tls: false });
    const hangingSignals: AbortSignal[] = [];
    const transport = createTransport({
      egress,
      resolve: async () => [
        ...Array.from({ length: 9 }, (_, index) => `2001:db8::${index + 1}`),
        '127.0.0.1',
      ],
      connect: (host, port, signal) => {
        if (host === '127.0.0.1') return connectLoopback(host, port, signal);
        hangingSignals.push(signal);
        return hangUntilAborted(host, port, signal);
      },
    });
    expect(await transport.send(createRequest(`http://hook.test:${receiver.port}/`))).toMatchObject({
      status: 200,
    });
    expect(hangingSignals[0].aborted).toBe(true);
  });

  it('causes at most six connection attempts', async () => {
    const { dialedAddresses, connect } = createStubConnector();
    const resolve = async () => Array.from({ length: 200 }, (_, index) => `192.0.2.${index}`);
    expect(
      await createTransport({ egress, resolve, connect }).send(createRequest('https://hook.test/')),
    ).toEqual(matchTransportError('connection'));
    expect(dialedAddresses).toHaveLength(6);
  });

  it('does not reuse a keep-alive connection after its address changes', async () => {
    const [before, after] = [await createReceiver({ tls: false }), await createReceiver({ tls: false })];
    const dnsResults = [['192.0.2.1'], ['192.0.2.2']];
    const transport = createTransport({
      egress,
      resolve: async () => dnsResults.shift(),
      connect: (host, _port, signal) =>
        connectLoopback('127.0.0.1', (host === '192.0.2.1' ? before : after).port, signal),
    });
    await transport.send(createRequest('http://hook.test/'));
    await transport.send(createRequest('http://hook.test/'));
    expect([before.requests.length, after.requests.length]).toEqual([1, 1]);
  });
});

describe('TLS', () => {
  it.each(['hook.test', 'hook.test.'])(
    'uses the hostname %s for SNI, the Host header and certificate validation',
    async (host) => {
      const receiver = await createReceiver({
        certificate: await createCertificate(['hook.test']),
        respond: (_request, response) => ({ body: response.socket.servername }),
      });
      const result = await createTransport().send(createRequest(`https://${host}:${receiver.port}/`));
      expect(result).toEqual({ status: 200, body: Buffer.from('hook.test') });
      expect(receiver.requests[0].headers.host).toBe(`${host}:${receiver.port}`);
    },
  );

  it.each(['other.test', '127.0.0.1'])(
    'fails for %s at an address where another hostname has a connection and a TLS session',
    async (host) => {
      const receiver = await createReceiver({ certificate: await createCertificate(['hook.test']) });
      const transport = createTransport();
      await transport.send(createRequest(`https://hook.test:${receiver.port}/`));
      for (let attempt = 0; attempt < 2; attempt++)
        expect(await transport.send(createRequest(`https://${host}:${receiver.port}/`))).toEqual(
          matchTransportError('tls', 'the certificate is for another hostname'),
        );
      expect(receiver.requests).toHaveLength(1);
    },
  );

  it('rejects a certificate for the IP address when the URL has a hostname', async () => {
    const receiver = await createReceiver();
    expect(await createTransport().send(createRequest(`https://hook.test:${receiver.port}/`))).toEqual(
      matchTransportError('tls', 'another hostname'),
    );
  });

  it('rejects an untrusted authority and an expired certificate', async () => {
    const receiver = await createReceiver({
      certificate: await createCertificate(['127.0.0.1'], { expired: true }),
    });
    const valid = await createReceiver();
    expect(await createTransport().send(createRequest(receiver.url))).toEqual(
      matchTransportError('tls', 'has expired'),
    );
    expect(
      await createTransport({ egress: { allow: ['127.0.0.1'] } }).send(createRequest(valid.url)),
    ).toEqual(matchTransportError('tls', 'not trusted'));
  });

  it('reports that a plain HTTP port does not use TLS', async () => {
    const receiver = await createReceiver({ tls: false });
    expect(await createTransport().send(createRequest(receiver.url.replace('http', 'https')))).toEqual(
      matchTransportError('tls', 'does not use TLS'),
    );
  });

  it('times out a hanging handshake and closes its socket', async () => {
    const server = await startRawServer((socket) => socket.resume());
    const transport = createTransport();
    const result = await transport.send(
      createRequest(server.url.replace('http', 'https'), { timeoutMs: 200 }),
    );
    expect(result).toEqual(matchTransportError('timeout', 'a connection to'));
    await waitUntil(() => expect(server.sockets.size === 0 && transport.originCount === 0).toBe(true));
  });

  it('resumes the session on a later connection', async () => {
    const receiver = await createReceiver({
      respond: (_request, response) => ({
        status: response.socket.isSessionReused() ? 202 : 201,
        headers: { connection: 'close' },
      }),
    });
    const transport = createTransport();
    expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status: 201 });
    expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status: 202 });
  });
});

it('close() fails every request, closes every socket and prevents further requests', async () => {
  const [idle, hanging] = [await createReceiver(), await createReceiver({ respond: 'hang' })];
  const handshaking = await startRawServer((socket) => socket.resume());
  const transport = createTransport({ resolve: () => new Promise(() => {}) });
  await transport.send(createRequest(idle.url));
  const sends = [hanging.url, handshaking.url.replace('http', 'https'), 'https://resolving.test/'].map(
    (url) => transport.send(createRequest(url)),
  );
  await waitUntil(() => expect(hanging.requests.length === 1 && handshaking.sockets.size === 1).toBe(true));
  await transport.close();

  expect(await Promise.all([...sends, transport.send(createRequest(idle.url))])).toEqual(
    Array(4).fill(matchTransportError('connection', 'shut down')),
  );
  await waitUntil(() =>
    expect(idle.sockets.size + hanging.sockets.size + handshaking.sockets.size + transport.originCount).toBe(
      0,
    ),
  );
  expect(idle.requests).toHaveLength(1);
});

it.each([200, 408])(
  'resends once after a 408 on a keep-alive connection, and returns the next status, %i',
  async (status) => {
    const receiver = await createReceiver();
    const transport = createTransport();
    receiver.respondWith(200, { status: 408, headers: { connection: 'close' } }, status);
    await transport.send(createRequest(receiver.url));
    expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status });
    expect([receiver.requests.length, receiver.connections]).toEqual([3, 2]);
  },
);

it('returns the status after a stall of the event loop that exceeds timeoutMs', async () => {
  const receiver = await createReceiver({ tls: false });
  const response = createTransport().send(createRequest(receiver.url, { timeoutMs: 1000 }));
  await sleep(0);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
  expect(await response).toMatchObject({ status: 200 });
});

it.each([
  ['ENOBUFS', '127.0.0.1', 443, 'local'],
  ['EADDRNOTAVAIL', '127.0.0.1', 443, 'local'],
  ['EADDRNOTAVAIL', '127.0.0.1', undefined, 'connection'],
  ['EADDRNOTAVAIL', '::1', 443, 'connection'],
])('classifies %s for %s port %s as a %s failure', async (code, address, port, expectedKind) => {
  const connect = () => Promise.reject(Object.assign(createErrorWithCode(code), { address, port }));
  expect(await createTransport({ connect }).send(createRequest('https://hook.test/'))).toEqual(
    matchTransportError(expectedKind, code),
  );
});

it('treats empty egress options as unset', async () => {
  const receiver = await createReceiver();
  const egress = { allow: ['127.0.0.1', ''], allowHttp: '', proxy: ' ', ca: ['', LOOPBACK_EGRESS.ca] };
  expect(await createTransport({ egress }).send(createRequest(receiver.url))).toMatchObject({ status: 200 });
  const transport = createTransport({ egress: { allow: '', ca: '', proxy: '' } });
  expect(await transport.send(createRequest(receiver.url))).toEqual(matchTransportError('egress_refused'));
});
