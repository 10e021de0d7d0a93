import { on, once } from 'node:events';
import { connect, isIPv6, type Socket } from 'node:net';
import { connect as connectTls, type SecureContext } from 'node:tls';
import { LRUCache } from 'lru-cache';
import { KeyedThrottle } from '../../util/keyed-throttle.js';
import { createContextWithRoots, type ClientIdentity } from '../client-identity.js';
import { parseDestination, type Destination } from '../destination.js';
import { stripTrailingDot } from '../egress/address.js';
import type { ResolvedEgressOptions, EgressProxy } from '../egress/egress-options.js';
import { createConnectionClosedError, TransportException, toTransportError } from '../transport-errors.js';
import { connectHappyEyeballs, type ConnectedSocket } from './happy-eyeballs.js';
import { ResponseParser } from './response-parser.js';

/** Opens a TCP connection, or rejects when `signal` aborts. All sockets are created through it, so tests can replace it. */
export type Connector = (host: string, port: number, signal: AbortSignal) => Promise<Socket>;

const SESSION_CACHE_BYTES = 16 * 1024 * 1024;
const MAX_CACHED_CONTEXTS = 1000;

export const connectTcp: Connector = async (host, port, signal) => {
  const socket = connect({ host, port, noDelay: true });
  await awaitSocket(socket, once(socket, 'connect', { signal }));
  return socket;
};

/** Opens a socket that is ready for HTTP, including the proxy tunnel and TLS. It connects only to the given `addresses`. */
export class Dialer {
  readonly #connect: Connector;
  readonly #proxy: EgressProxy | undefined;
  readonly #sharedRoots: readonly string[];
  readonly #defaultContext: SecureContext;
  readonly #contextsByIdentity = new LRUCache<string, SecureContext>({ max: MAX_CACHED_CONTEXTS });
  /** Loading a client certificate and signing with its key block the event loop, so each tenant's handshakes are throttled. */
  readonly #handshakeThrottle = new KeyedThrottle();
  /** TLS sessions by `connectionKey`, because a resumed session skips the verification of both sides' certificates. */
  readonly #sessions = new LRUCache<string, Buffer>({
    maxSize: SESSION_CACHE_BYTES,
    sizeCalculation: (session) => session.length,
  });

  constructor({ certificates, proxy }: ResolvedEgressOptions, connector: Connector) {
    this.#connect = connector;
    this.#proxy = proxy;
    this.#sharedRoots = certificates;
    this.#defaultContext = createContextWithRoots(certificates);
  }

  async dial(
    destination: Destination,
    addresses: readonly string[],
    signal: AbortSignal,
  ): Promise<ConnectedSocket> {
    const proxy = this.#proxy;
    const { identity } = destination;
    const secureContext =
      identity && destination.isSecure ? await this.#acquireContext(identity, signal) : this.#defaultContext;
    const { socket, address } = await connectHappyEyeballs(
      addresses,
      (candidate, attemptSignal) =>
        proxy
          ? this.#openTunnel(proxy, candidate, destination.port, attemptSignal)
          : this.#connect(candidate, destination.port, attemptSignal),
      signal,
    );
    try {
      return {
        socket: destination.isSecure
          ? await this.#startTls(socket, destination, secureContext, signal)
          : socket,
        address,
      };
    } catch (error) {
      throw new TransportException(
        toTransportError('tls', `The TLS handshake with ${destination.host} failed`, error),
      );
    }
  }

  /** Resolves when the tenant may start another handshake. */
  #acquireContext(identity: ClientIdentity, signal: AbortSignal): Promise<SecureContext> {
    const getOrCreateContext = (): SecureContext => {
      const context =
        this.#contextsByIdentity.get(identity.digest) ?? identity.createSecureContext(this.#sharedRoots);
      this.#contextsByIdentity.set(identity.digest, context);
      return context;
    };
    return this.#handshakeThrottle.run(
      identity.tenantId,
      identity.handshakeIntervalMs,
      getOrCreateContext,
      signal,
    );
  }

  async #startTls(
    rawSocket: Socket,
    destination: Destination,
    secureContext: SecureContext,
    signal: AbortSignal,
  ): Promise<Socket> {
    try {
      const socket = connectTls({
        socket: rawSocket,
        host: destination.host,
        servername: destination.literalAddresses ? undefined : stripTrailingDot(destination.host),
        secureContext,
        session: this.#sessions.get(destination.connectionKey),
        ALPNProtocols: ['http/1.1'],
        // Set explicitly, so that NODE_TLS_REJECT_UNAUTHORIZED cannot disable certificate validation.
        rejectUnauthorized: true,
      });
      socket.on('session', (session: Buffer) => this.#sessions.set(destination.connectionKey, session));
      await awaitSocket(socket, once(socket, 'secureConnect', { signal }));
      return socket;
    } catch (error) {
      rawSocket.destroy();
      this.#sessions.delete(destination.connectionKey);
      throw error;
    }
  }

  async #openTunnel(
    { url, authorization }: EgressProxy,
    address: string,
    port: number,
    signal: AbortSignal,
  ): Promise<Socket> {
    const proxy = parseDestination(url);
    try {
      const rawSocket = await this.#connect(proxy.host, proxy.port, signal);
      const socket = proxy.isSecure
        ? await this.#startTls(rawSocket, proxy, this.#defaultContext, signal)
        : rawSocket;
      const target = `${isIPv6(address) ? `[${address}]` : address}:${port}`;
      const credentials = authorization ? `proxy-authorization: ${authorization}\r\n` : '';
      socket.write(`CONNECT ${target} HTTP/1.1\r\nhost: ${target}\r\n${credentials}\r\n`);
      const statusCode = await awaitSocket(socket, readProxyStatus(socket, signal));
      if (statusCode >= 200 && statusCode < 300) return socket;
      socket.destroy();
      throw new TransportException({
        failure: 'connection',
        message: `The egress proxy returned ${statusCode} and did not open a tunnel.`,
      });
    } catch (error) {
      throw new TransportException(
        toTransportError('connection', 'The egress proxy could not be reached', error),
      );
    }
  }
}

/** Reads the head of the response to a CONNECT request and returns its status code. */
async function readProxyStatus(socket: Socket, signal: AbortSignal): Promise<number> {
  const parser = new ResponseParser();
  for await (const [chunk] of on(socket, 'data', { signal, close: ['close'] })) {
    const error = parser.parseChunk(chunk as Buffer);
    if (parser.isHeadComplete) return parser.status!;
    if (error) throw error;
  }
  throw createConnectionClosedError();
}

/** Awaits a step in setting up `socket`, and destroys the socket if the step fails. */
async function awaitSocket<Result>(socket: Socket, step: Promise<Result>): Promise<Result> {
  // Without a listener, an error between two steps or on an unused connection would be an uncaught exception.
  socket.on('error', ignoreError);
  try {
    return await step;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

function ignoreError(): void {}
