import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import type { TransportError } from '../../src/model/delivery/transport-result.js';
import type { EgressOptions } from '../../src/model/resolved-options.js';
import type { OutgoingRequest } from '../../src/transport/transport.js';
import { connectTcp, type Connector } from '../../src/transport/connection/dialer.js';
import type { Resolver } from '../../src/transport/dns/resolver.js';
import { EgressGate } from '../../src/transport/egress/egress-gate.js';
import { HttpTransport } from '../../src/transport/http-transport.js';
import { LOOPBACK_EGRESS, registerCleanup } from '../support/app.js';
import { startReceiver } from '../support/receiver.js';

export function closeAfterTest<Resource extends { close(): unknown }>(resource: Resource): Resource {
  registerCleanup(() => resource.close());
  return resource;
}

/** Rejects every non-loopback address, so that no test can connect to one even if the egress gate has a bug. */
export const connectLoopback: Connector = (host, port, signal) =>
  host === '127.0.0.1' || host === '::1'
    ? connectTcp(host, port, signal)
    : Promise.reject(new Error(`${host} is not loopback.`));

export function createTransport({
  egress = LOOPBACK_EGRESS,
  resolve = async () => ['127.0.0.1'],
  connect = connectLoopback,
  maxConnections = 8192,
}: {
  egress?: EgressOptions;
  resolve?: Resolver['resolve'];
  connect?: Connector;
  maxConnections?: number;
} = {}) {
  return closeAfterTest(
    new HttpTransport(new EgressGate(egress), egress, maxConnections, { resolve }, connect),
  );
}

/** Returns a connector that records each address and rejects with ECONNREFUSED, without opening a socket. */
export function createStubConnector() {
  const dialedAddresses: string[] = [];
  const connect: Connector = async (host) => {
    dialedAddresses.push(host);
    throw createErrorWithCode('ECONNREFUSED');
  };
  return { dialedAddresses, connect };
}

export function createErrorWithCode(code: string, message = code) {
  return Object.assign(new Error(message), { code });
}

export function createRequest(url: string | URL, overrides: Partial<OutgoingRequest> = {}): OutgoingRequest {
  return {
    url: typeof url === 'string' ? new URL(url) : url,
    headers: { 'content-type': 'application/json' },
    body: [Buffer.from('{"n":'), Buffer.from('1}')],
    timeoutMs: 20_000,
    ...overrides,
  };
}

/** Starts a TCP server on loopback, for responses that an HTTP server cannot produce. */
export async function startRawServer(onSocket: (socket: Socket) => void) {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    onSocket(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  return closeAfterTest({
    port,
    sockets,
    url: `http://127.0.0.1:${port}/`,
    close() {
      for (const socket of sockets) socket.destroy();
      return new Promise((resolve) => server.close(resolve));
    },
  });
}

export function runConcurrently<Result>(
  count: number,
  runTask: (index: number) => Promise<Result>,
): Promise<Result[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => runTask(index)));
}

/** Some containers have no IPv6, not even on loopback. */
export const itWithIpv6 = await startReceiver({ tls: false, host: '::1' }).then(
  (receiver) => receiver.close().then(() => it),
  () => it.skip,
);

/** A connector that hangs until its signal aborts. */
export const hangUntilAborted: Connector = async (_host, _port, signal) => {
  await once(signal, 'abort');
  throw signal.reason;
};

export function matchTransportError(kind: TransportError['failure'], message = '') {
  return { failure: kind, message: expect.stringContaining(message) };
}
