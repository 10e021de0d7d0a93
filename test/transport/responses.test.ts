import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { RESPONSE_SNIPPET_BYTES } from '../../src/model/delivery/transport-result.js';
import { createReceiver, waitUntil } from '../support/app.js';
import {
  matchTransportError,
  startRawServer,
  createRequest,
  runConcurrently,
  createTransport,
} from './harness.js';

const OK = 'HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok';

/** Sends one request to a server that writes each of `chunks` as a separate packet and then closes the connection. */
async function sendWithRawResponse(...chunks: string[]) {
  async function respond(socket) {
    for (const chunk of chunks) await sleep(10, socket.write(chunk, 'latin1'));
    socket.end();
  }
  const server = await startRawServer((socket) => socket.once('data', () => void respond(socket)));
  return createTransport().send(createRequest(server.url));
}

it('returns every status unchanged', async () => {
  const receiver = await createReceiver();
  const transport = createTransport();
  for (const status of [200, 201, 202, 204, 205, 299, 304, 400, 401, 407, 410, 421, 429, 500, 599, 999]) {
    receiver.respondWith(status);
    expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status });
  }
  expect(receiver.requests).toHaveLength(16);
});

it.each([301, 302, 303, 307, 308])('reports a %i and does not follow it', async (status) => {
  const other = await createReceiver();
  const receiver = await createReceiver({ respond: { status, headers: { location: other.url } } });
  expect(await createTransport().send(createRequest(receiver.url))).toMatchObject({
    status,
    location: other.url,
  });
  expect(other.connections).toBe(0);
});

it('uses the first of duplicate Retry-After headers', async () => {
  const result = await sendWithRawResponse('HTTP/1.1 429 Slow\r\nRETRY-AFTER: 90\r\nRetry-After: 5\r\n\r\n');
  expect(result).toMatchObject({ status: 429, retryAfter: '90' });
});

it('keeps the first bytes of the body unchanged, including NUL', async () => {
  const result = await sendWithRawResponse('HTTP/1.0 200 OK\r\n\r\no\0k', 'x'.repeat(5000));
  expect(Buffer.from(result.body).toString()).toBe('o\0k'.padEnd(RESPONSE_SNIPPET_BYTES, 'x'));
});

it('does not decompress the body', async () => {
  const body = gzipSync(Buffer.alloc(20_000_000));
  const receiver = await createReceiver({ respond: { headers: { 'content-encoding': 'gzip' }, body } });
  expect(await createTransport().send(createRequest(receiver.url))).toEqual({
    status: 200,
    body: body.subarray(0, RESPONSE_SNIPPET_BYTES),
    isTruncated: true,
  });
});

it.each([
  [65_535, 1],
  [65_536, 1],
  [65_537, 2],
  [1_000_000, 2],
])('reads two responses of %i bytes over %i connection(s)', async (length, connections) => {
  const receiver = await createReceiver({ respond: { status: 500, body: Buffer.alloc(length) } });
  const transport = createTransport();
  expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status: 500 });
  expect(await transport.send(createRequest(receiver.url))).toMatchObject({ status: 500 });
  expect(receiver.connections).toBe(connections);
});

it('stops reading an infinite body and closes the connection', async () => {
  const infiniteBody = new Readable({ read: () => void infiniteBody.push(Buffer.alloc(8192)) });
  const receiver = await createReceiver({
    respond: (_request, response) => void infiniteBody.pipe(response.writeHead(200)),
  });
  const result = await createTransport().send(createRequest(receiver.url, { timeoutMs: 600_000 }));
  expect(result).toEqual({ status: 200, body: Buffer.alloc(RESPONSE_SNIPPET_BYTES), isTruncated: true });
  await waitUntil(() => expect(receiver.sockets.size).toBe(0));
});

it('leaks no socket after many large responses', async () => {
  const receiver = await createReceiver();
  const statuses = Array.from({ length: 50 }, (_, index) => [200, 302, 500][index % 3]);
  receiver.respondWith(...statuses.map((status) => ({ status, body: Buffer.alloc(262_144) })));
  const transport = createTransport();
  const statusesBySender = await runConcurrently(2, async () => {
    const receivedStatuses = [];
    while (receivedStatuses.length < 25)
      receivedStatuses.push((await transport.send(createRequest(receiver.url))).status);
    return receivedStatuses;
  });
  expect(statusesBySender.flat().sort((a, b) => a - b)).toEqual(statuses.toSorted((a, b) => a - b));
  await waitUntil(() => expect(receiver.sockets.size === 0 && transport.originCount === 0).toBe(true));
});

describe('the timeout', () => {
  async function sendWithSlowResponse(head: string, repeatedChunk: string) {
    const server = await startRawServer((socket) =>
      socket.once('data', () => {
        socket.write(head);
        const timer = setInterval(() => socket.write(repeatedChunk), 20);
        socket.on('close', () => clearInterval(timer));
      }),
    );
    const result = await createTransport().send(createRequest(server.url, { timeoutMs: 700 }));
    await waitUntil(() => expect(server.sockets.size).toBe(0));
    return result;
  }

  it('aborts a slow body and keeps the status', async () => {
    expect(await sendWithSlowResponse('HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n', 'x')).toMatchObject({
      status: 200,
    });
  });

  it('keeps the status if the headers never end', async () => {
    expect(await sendWithSlowResponse('HTTP/1.1 200 OK\r\nx: ', 'x')).toMatchObject({ status: 200 });
  });

  it.each([
    ['no response', '', ''],
    ['an unterminated status line', 'HTTP/1.1 200 OK', 'x'],
    ['infinite interim responses', '', 'HTTP/1.1 100 Continue\r\n\r\n'],
  ])('reports %s as a timeout', async (_name, head, repeatedChunk) => {
    expect(await sendWithSlowResponse(head, repeatedChunk)).toEqual({
      failure: 'timeout',
      message: 'Timed out after 700 ms, waiting for a response from 127.0.0.1.',
    });
  });

  it('aborts an upload that the receiver does not read', async () => {
    const server = await startRawServer((socket) => socket.pause());
    const request = createRequest(server.url, { body: [Buffer.alloc(30_000_000)], timeoutMs: 200 });
    expect(await createTransport().send(request)).toEqual(matchTransportError('timeout'));
  });
});

it('accepts a response that arrives before the upload has finished', async () => {
  const server = await startRawServer((socket) =>
    socket.once('data', () => socket.pause().write('HTTP/1.1 413 Too large\r\ncontent-length: 0\r\n\r\n')),
  );
  const request = createRequest(server.url, { body: [Buffer.alloc(30_000_000)] });
  expect(await createTransport().send(request)).toMatchObject({ status: 413 });
});

it.each([
  ['an unsolicited 100 Continue', ['HTTP/1.1 100 Continue\r\n\r\n', OK]],
  [
    'interim responses in the same packet',
    [`HTTP/1.1 103 Hints\r\nlink: <a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n${OK}`],
  ],
  ['large headers', [OK.replace('OK', `OK\r\nset-cookie: ${'x'.repeat(40_000)}`)]],
  ['no reason phrase', [OK.replace(' OK', '')]],
  ['a truncated body', [OK.replace('length: 2', 'length: 50')]],
  ['a body longer than stated', [`${OK}and more`]],
  ['a malformed chunk', ['HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\nzz\r\n']],
  ['a second response', [OK + OK.replace('200', '500')]],
])('reads a 200 with %s', async (_name, chunks) => {
  expect(await sendWithRawResponse(...chunks)).toMatchObject({ status: 200, body: Buffer.from('ok') });
});

it.each([
  ['a control character in a header', 'set-cookie: a=\x01\r\ncontent-length: 0\r\n\r\n'],
  ['a bare carriage return', 'x: a\rb\r\n\r\n'],
  ['an invalid header name', 'a b: c\r\n\r\n'],
  ['conflicting lengths', 'content-length: 1\r\ncontent-length: 2\r\n\r\n'],
  ['oversized headers', `x: ${'x'.repeat(300_000)}\r\n\r\n`],
  ['a long whitespace line', `${' '.repeat(79_000)}\r\n\r\n`],
  ['the end of the connection', ''],
])('keeps a final status that is followed by %s', async (_name, remainder) => {
  expect(await sendWithRawResponse(`HTTP/1.1 200 OK\r\n${remainder}`)).toMatchObject({ status: 200 });
});

it('skips a 100 Continue that is split between packets', async () => {
  expect(await sendWithRawResponse('HTTP/1.1 1', '00 Continue\r\n\r\n', OK)).toMatchObject({ status: 200 });
});

it('does not interpret a body that looks like a 100 Continue', async () => {
  const body = 'HTTP/1.1 100 Continue\r\n\r\n';
  expect(await sendWithRawResponse('HTTP/1.0 200 OK\r\n\r\n', body)).toEqual({
    status: 200,
    body: Buffer.from(body),
  });
});

it.each([
  ['nothing', '', 'ended without a valid response'],
  ['another protocol', 'SSH-2.0-OpenSSH\r\n', 'not valid HTTP/1.1'],
  ['an interim response alone', 'HTTP/1.1 103 Hints\r\n\r\n', 'ended without a valid response'],
  ['an upgrade', 'HTTP/1.1 101 Switch\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n', 'not valid HTTP/1.1'],
  ['a status under 100', 'HTTP/1.1 099 Odd\r\n\r\n', 'not valid HTTP/1.1'],
])('fails if the response is %s', async (_name, bytes, message) => {
  expect(await sendWithRawResponse(bytes)).toEqual(matchTransportError('connection', message));
});
