import { EventEmitter, once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { isIPv6, type AddressInfo, type Socket } from 'node:net';
import { ca, loopbackCertificate, type Certificate } from './certificates.js';

export interface ReceivedRequest {
  readonly method: string;
  /** With the query. */
  readonly path: string;
  readonly headers: Record<string, string>;
  readonly body: Buffer;
  /** The parsed body, or `undefined` if it is not JSON. */
  readonly json: any;
  /** `Date.now()` when the body had arrived. */
  readonly time: number;
}

/** A status, a response, `'hang'` to send no response, or `'reset'` to destroy the connection. */
export type ReceiverResponse =
  | number
  | 'hang'
  | 'reset'
  | { status?: number; headers?: http.OutgoingHttpHeaders; body?: string | Uint8Array };

/** Returns the response. `undefined` means status 200, unless the handler has started to write `response`. */
export type Handler = (
  request: ReceivedRequest,
  response: http.ServerResponse,
) => ReceiverResponse | void | Promise<ReceiverResponse | void>;

export interface ReceiverOptions {
  /** Default: `true`. */
  tls?: boolean;
  /** The response when `respondWith` has none queued. Default: 200. */
  respond?: ReceiverResponse | Handler;
  certificate?: Certificate;
  host?: '127.0.0.1' | '::1';
  port?: number;
}

/** A webhook endpoint on loopback that records its requests. */
export class Receiver {
  readonly ca = ca;
  readonly requests: ReceivedRequest[] = [];
  /** The connections that are open now. */
  readonly sockets = new Set<Socket>();
  readonly server: http.Server;
  /** Such as `https://127.0.0.1:49152/hooks`. Every other path is handled in the same way. */
  url = '';
  port = 0;
  /** The total number of accepted connections. */
  connections = 0;
  /** The response when `respondWith` has none queued. */
  handler: ReceiverResponse | Handler;
  readonly #queuedResponses: (ReceiverResponse | Handler)[] = [];
  readonly #events = new EventEmitter().setMaxListeners(0);

  constructor({ tls = true, respond = 200, certificate = loopbackCertificate }: ReceiverOptions) {
    this.handler = respond;
    this.server = tls ? https.createServer({ ...certificate }) : http.createServer();
    this.server.on('connection', (socket: Socket) => {
      this.connections++;
      this.sockets.add(socket.once('close', () => this.sockets.delete(socket)));
    });
    this.server.on('request', (request, response) => {
      const chunks: Buffer[] = [];
      request.on('data', (chunk: Buffer) => chunks.push(chunk));
      request.on('end', () => void this.#handleRequest(request, Buffer.concat(chunks), response));
    });
  }

  /** The `egress` option that lets a sender reach this receiver. */
  get egress(): { allow: string[]; allowHttp: boolean; ca: string } {
    return { allow: ['localhost', '127.0.0.1', '::1'], allowHttp: true, ca };
  }

  /** Queues one response for each of the next requests. Later requests use `handler`. */
  respondWith(...responses: (ReceiverResponse | Handler)[]): void {
    this.#queuedResponses.push(...responses);
  }

  /** Resolves with the requests once there are `count` or more in all. */
  async waitForRequests(count: number, timeoutMs = 25_000): Promise<ReceivedRequest[]> {
    const signal = AbortSignal.timeout(timeoutMs);
    while (this.requests.length < count) {
      await once(this.#events, 'request', { signal }).catch(() => {
        throw new Error(
          `The receiver has ${this.requests.length} of ${count} requests after ${timeoutMs} ms.`,
        );
      });
    }
    return [...this.requests];
  }

  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.server.close(resolve));
    for (const socket of this.sockets) socket.destroy();
    await closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #handleRequest(
    incoming: http.IncomingMessage,
    body: Buffer,
    response: http.ServerResponse,
  ): Promise<void> {
    const request: ReceivedRequest = {
      method: incoming.method ?? '',
      path: incoming.url ?? '',
      headers: { ...incoming.headers } as Record<string, string>,
      body,
      json: parseJson(body),
      time: Date.now(),
    };
    this.requests.push(request);
    this.#events.emit('request');
    const next = this.#queuedResponses.shift() ?? this.handler;
    const result = (typeof next === 'function' ? await next(request, response) : next) ?? 200;
    if (result === 'hang' || response.headersSent) return;
    if (result === 'reset') return void incoming.socket.destroy();
    const responseInit = typeof result === 'number' ? { status: result } : result;
    response.writeHead(responseInit.status ?? 200, responseInit.headers).end(responseInit.body);
  }
}

export async function startReceiver(options: ReceiverOptions = {}): Promise<Receiver> {
  const { tls = true, host = '127.0.0.1', port = 0 } = options;
  const receiver = new Receiver(options);
  await once(receiver.server.listen({ host, port, backlog: 4096 }), 'listening');
  receiver.port = (receiver.server.address() as AddressInfo).port;
  receiver.url = `${tls ? 'https' : 'http'}://${isIPv6(host) ? `[${host}]` : host}:${receiver.port}/hooks`;
  return receiver;
}

function parseJson(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}
