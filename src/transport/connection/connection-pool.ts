// Imported from Node's modules, because an application's fake timers replace the globals.
import { setImmediate } from 'node:timers';
import type { TransportError } from '../../model/delivery/transport-result.js';
import { IoTimeout } from '../../util/io-timeout.js';
import { Connection } from './connection.js';
import type { Destination } from '../destination.js';
import type { Dialer } from './dialer.js';
import { toTransportError } from '../transport-errors.js';
import type { ConnectedSocket } from './happy-eyeballs.js';

/** A request for a connection to one destination. */
export interface ConnectionRequest {
  readonly destination: Destination;
  /** The IP addresses that the egress gate approved for this request. */
  readonly addresses: readonly string[];
  readonly timeoutMs: number;
  /** Set after the request failed on a stale keep-alive connection. */
  readonly needsNewConnection: boolean;
  useConnection(connection: Connection): void;
  fail(failure: TransportError): void;
}

interface OriginPool {
  readonly key: string;
  readonly connections: Set<Connection>;
  /** A stack: the most recently used connection is reused first, so that surplus connections reach their idle timeout. */
  readonly idleConnections: Connection[];
  readonly queuedRequests: Set<ConnectionRequest>;
  readonly pendingDials: Set<AbortController>;
  dialCountInTick: number;
}

const MIN_PARALLEL_DIALS = 4;
/** A TLS handshake blocks the event loop for about 1 ms, so an origin starts only a few in each tick. */
const MAX_DIALS_PER_TICK = 4;

/**
 * Keep-alive connections, grouped by origin and client identity. A request that finds no idle connection takes the first one that is
 * released or established, so a burst to a fast receiver needs few handshakes and a hanging request blocks no other
 * request. At `maxConnections`, a new connection replaces the least recently used idle one or waits for a free socket.
 */
export class ConnectionPool {
  readonly #dialer: Dialer;
  readonly #origins = new Map<string, OriginPool>();
  /** The idle connections of all origins, least recently used first. */
  readonly #idleConnections = new Map<Connection, OriginPool>();
  /** The origins that need another connection while the pool is at `maxConnections`, in order of arrival. */
  readonly #waitingOrigins = new Set<OriginPool>();
  readonly #maxConnections: number;
  /** Connections and pending dials, of all origins. */
  #socketCount = 0;

  constructor(dialer: Dialer, maxConnections: number) {
    this.#dialer = dialer;
    this.#maxConnections = maxConnections;
  }

  /** The number of origins that have a connection or a connection attempt. */
  get size(): number {
    return this.#origins.size;
  }

  acquire(request: ConnectionRequest): void {
    const origin = this.#origins.getOrInsertComputed(request.destination.connectionKey, createOriginPool);
    while (!request.needsNewConnection) {
      const connection = origin.idleConnections.pop();
      if (!connection) break;
      this.#idleConnections.delete(connection);
      if (connection.isOpen && request.addresses.includes(connection.address))
        return request.useConnection(connection);
      // The connection is closed, or the hostname no longer resolves to its address.
      connection.destroy();
    }
    origin.queuedRequests.add(request);
    this.#adjustDials(origin);
  }

  /** Returns `connection` to the pool after its response has been read completely. */
  release({ destination }: ConnectionRequest, connection: Connection): void {
    const origin = this.#origins.get(destination.connectionKey);
    connection.isReused = true;
    if (origin && connection.isOpen) this.#assignConnection(origin, connection);
  }

  /** Removes `request` from the queue. Aborts the origin's connection attempts if no other request is queued. */
  cancel(request: ConnectionRequest): void {
    const origin = this.#origins.get(request.destination.connectionKey);
    if (!origin?.queuedRequests.delete(request) || origin.queuedRequests.size > 0) return;
    for (const dial of origin.pendingDials) dial.abort();
    this.#deleteOriginIfUnused(origin);
  }

  close(): void {
    for (const origin of this.#origins.values()) {
      origin.queuedRequests.clear();
      for (const dial of origin.pendingDials) dial.abort();
      for (const connection of origin.connections) connection.destroy();
    }
  }

  #assignConnection(origin: OriginPool, connection: Connection): void {
    for (const request of origin.queuedRequests) {
      if (connection.isReused && request.needsNewConnection) continue;
      if (!request.addresses.includes(connection.address)) continue;
      origin.queuedRequests.delete(request);
      return request.useConnection(connection);
    }
    connection.isReused = true;
    origin.idleConnections.push(connection);
    this.#idleConnections.set(connection, origin);
    this.#resumeWaitingOrigins();
  }

  /** At `maxConnections`, closes the least recently used idle connection. Returns false if none is idle. */
  #tryEnsureCapacity(): boolean {
    if (this.#socketCount < this.#maxConnections) return true;
    const [oldest] = this.#idleConnections;
    if (oldest) this.#removeConnection(...oldest);
    return oldest !== undefined;
  }

  #resumeWaitingOrigins(): void {
    for (const origin of this.#waitingOrigins) {
      if (this.#socketCount >= this.#maxConnections && this.#idleConnections.size === 0) return;
      this.#waitingOrigins.delete(origin);
      this.#adjustDials(origin);
    }
  }

  #adjustDials(origin: OriginPool): void {
    // The limit grows with the number of connections, so a slow, high-latency receiver gets many in a few round trips.
    const targetDialCount = Math.min(
      origin.queuedRequests.size,
      Math.max(MIN_PARALLEL_DIALS, origin.connections.size),
    );
    if (origin.pendingDials.size < targetDialCount) {
      for (const request of origin.queuedRequests
        .values()
        .drop(origin.pendingDials.size)
        .take(targetDialCount - origin.pendingDials.size)) {
        if (origin.dialCountInTick >= MAX_DIALS_PER_TICK) break;
        if (!this.#tryEnsureCapacity()) {
          this.#waitingOrigins.add(origin);
          break;
        }
        if (origin.dialCountInTick++ === 0) setImmediate(() => this.#resetDialCount(origin));
        void this.#openConnection(origin, request);
      }
    }
    this.#deleteOriginIfUnused(origin);
  }

  #resetDialCount(origin: OriginPool): void {
    origin.dialCountInTick = 0;
    if (origin.queuedRequests.size > 0) this.#adjustDials(origin);
  }

  #deleteOriginIfUnused(origin: OriginPool): void {
    if (origin.connections.size + origin.pendingDials.size + origin.queuedRequests.size > 0) return;
    this.#origins.delete(origin.key);
    this.#waitingOrigins.delete(origin);
  }

  async #openConnection(
    origin: OriginPool,
    { destination, addresses, timeoutMs }: ConnectionRequest,
  ): Promise<void> {
    const dial = new AbortController();
    const timer = new IoTimeout(timeoutMs, () => dial.abort());
    origin.pendingDials.add(dial);
    this.#socketCount += 1;
    try {
      const connectedSocket = await this.#dialer.dial(destination, addresses, dial.signal);
      if (dial.signal.aborted) connectedSocket.socket.destroy();
      else this.#addConnection(origin, connectedSocket);
    } catch (error) {
      // A failed dial fails one queued request, and only if there are fewer remaining dials than queued requests.
      const failedRequest = origin.queuedRequests
        .values()
        .find((request) => request.addresses.every((address) => addresses.includes(address)));
      if (failedRequest && !dial.signal.aborted && origin.queuedRequests.size >= origin.pendingDials.size) {
        origin.queuedRequests.delete(failedRequest);
        failedRequest.fail(toTransportError('connection', `Could not connect to ${destination.host}`, error));
      }
    }
    timer.clear();
    origin.pendingDials.delete(dial);
    this.#socketCount -= 1;
    this.#resumeWaitingOrigins();
    this.#adjustDials(origin);
  }

  #addConnection(origin: OriginPool, connectedSocket: ConnectedSocket): void {
    const connection = new Connection(connectedSocket);
    origin.connections.add(connection);
    this.#socketCount += 1;
    const handleClose = (): void => {
      if (!origin.connections.has(connection)) return;
      this.#removeConnection(connection, origin);
      this.#resumeWaitingOrigins();
      if (origin.queuedRequests.size > 0) this.#adjustDials(origin);
    };
    if (connection.isOpen) connectedSocket.socket.once('close', handleClose);
    else queueMicrotask(handleClose);
    this.#assignConnection(origin, connection);
  }

  #removeConnection(connection: Connection, origin: OriginPool): void {
    connection.destroy();
    origin.connections.delete(connection);
    this.#socketCount -= 1;
    this.#idleConnections.delete(connection);
    const index = origin.idleConnections.indexOf(connection);
    if (index >= 0) origin.idleConnections.splice(index, 1);
    this.#deleteOriginIfUnused(origin);
  }
}

function createOriginPool(key: string): OriginPool {
  return {
    key,
    connections: new Set(),
    idleConnections: [],
    queuedRequests: new Set(),
    pendingDials: new Set(),
    dialCountInTick: 0,
  };
}
