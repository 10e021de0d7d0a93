import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { connect, type AddressInfo, type Socket } from 'node:net';
import { loopbackCertificate } from './certificates.js';

export interface ProxyOptions {
  /** Whether the proxy itself is reached over TLS. */
  tls?: boolean;
  /** The required `user:password`. */
  credentials?: string;
}

export interface TestProxy extends AsyncDisposable {
  /** With no credentials. */
  readonly url: string;
  /** Every received request. The target of a CONNECT has the form `127.0.0.1:49152`. */
  readonly requests: { method: string; target: string; headers: http.IncomingHttpHeaders }[];
  /** The connections to it that are open now. */
  readonly sockets: Set<Socket>;
  close(): Promise<void>;
}

/** A CONNECT proxy on loopback. It tunnels to 127.0.0.1 and ::1, and returns 403 for any other target. */
export async function startProxy({ tls = false, credentials }: ProxyOptions = {}): Promise<TestProxy> {
  const server: http.Server = tls ? https.createServer({ ...loopbackCertificate }) : http.createServer();
  const requests: TestProxy['requests'] = [];
  const sockets = new Set<Socket>();
  const recordRequest = ({ method = '', url = '', headers }: http.IncomingMessage) =>
    requests.push({ method, target: url, headers });

  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  server.on('request', (request, response) => {
    recordRequest(request);
    response.writeHead(405).end();
  });
  server.on('connect', (request, client) => {
    recordRequest(request);
    client.on('error', () => client.destroy());
    const rejectTunnel = (status: number) => void client.resume().end(`HTTP/1.1 ${status} No\r\n\r\n`);
    if (
      credentials &&
      request.headers['proxy-authorization'] !== `Basic ${Buffer.from(credentials).toString('base64')}`
    )
      return rejectTunnel(407);
    const [, ipv4, ipv6, port] = /^(?:(127\.0\.0\.1)|\[(::1)\]):(\d+)$/.exec(request.url ?? '') ?? [];
    if (!port) return rejectTunnel(403);
    const upstream = connect({ host: ipv4 ?? ipv6, port: Number(port), noDelay: true });
    let isTunnelOpen = false;
    upstream.on('error', () => (isTunnelOpen ? client.destroy() : rejectTunnel(502)));
    client.on('close', () => upstream.destroy());
    upstream.on('connect', () => {
      isTunnelOpen = true;
      client.write('HTTP/1.1 200 Connection established\r\n\r\n');
      client.pipe(upstream).pipe(client);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  async function close(): Promise<void> {
    const closed = new Promise((resolve) => server.close(resolve));
    for (const socket of sockets) socket.destroy();
    await closed;
  }
  const url = `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, requests, sockets, close, [Symbol.asyncDispose]: close };
}
