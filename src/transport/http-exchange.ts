import type { TransportResult, TransportError } from '../model/delivery/transport-result.js';
import { IoTimeout } from '../util/io-timeout.js';
import type { ConnectionRequest, ConnectionPool } from './connection/connection-pool.js';
import type { Connection } from './connection/connection.js';
import type { Destination } from './destination.js';
import { getErrorCode, toTransportError } from './transport-errors.js';
import { ResponseParser } from './connection/response-parser.js';
import type { OutgoingRequest } from './transport.js';

const CONNECTION_LOST_CODES = new Set(['ECONNRESET', 'EPIPE', 'ERR_CONNECTION_CLOSED']);

/** One request and its response, with one timeout for both. It calls `onResult` exactly once. */
export class HttpExchange implements ConnectionRequest {
  addresses: readonly string[] = [];
  needsNewConnection = false;
  readonly timeoutMs: number;
  #request: OutgoingRequest | undefined;
  readonly #pool: ConnectionPool;
  readonly #timeout: IoTimeout;
  #onResult: ((result: TransportResult) => void) | undefined;
  #connection: Connection | undefined;
  #parser: ResponseParser | undefined;

  constructor(
    request: OutgoingRequest,
    readonly destination: Destination,
    pool: ConnectionPool,
    onResult: (result: TransportResult) => void,
  ) {
    this.#request = request;
    this.timeoutMs = request.timeoutMs;
    this.#pool = pool;
    this.#onResult = onResult;
    this.#timeout = new IoTimeout(request.timeoutMs, () => this.#handleTimeout());
  }

  /** Sends the request to one of `addresses`, which the egress gate has approved. */
  start(addresses: readonly string[]): void {
    this.addresses = addresses;
    if (this.#onResult) this.#pool.acquire(this);
  }

  useConnection(connection: Connection): void {
    this.#connection = connection;
    const parser = (this.#parser = new ResponseParser(this.#request!.maxResponseBytes));
    connection.sendRequest(this.destination, this.#request!, parser, (error) =>
      this.#handleEnd(connection, parser, error),
    );
  }

  /** Aborts the request and destroys its connection. If a status has been received, the result is that response. */
  fail(failure: TransportError): void {
    if (!this.#onResult) return;
    this.#pool.cancel(this);
    this.#connection?.destroy();
    this.#complete(this.#parser?.getResponse() ?? failure);
  }

  #handleEnd(connection: Connection, parser: ResponseParser, error: unknown): void {
    const isStale =
      connection.isReused &&
      (parser.status === 408 ||
        (!parser.hasReceivedBytes && CONNECTION_LOST_CODES.has(getErrorCode(error) ?? '')));
    if (isStale) {
      // The receiver closed a keep-alive connection while the request was in transit. Resend it on a new connection.
      connection.destroy();
      this.#connection = undefined;
      this.#parser = undefined;
      this.needsNewConnection = true;
      return this.#pool.acquire(this);
    }
    this.#complete(
      parser.getResponse() ??
        toTransportError('connection', `The request to ${this.destination.host} failed`, error),
    );
    this.#pool.release(this, connection);
  }

  #handleTimeout(): void {
    const waitingFor = this.#connection
      ? 'a response from'
      : this.addresses.length > 0
        ? 'a connection to'
        : 'DNS to resolve';
    this.fail({
      failure: 'timeout',
      message: `Timed out after ${this.timeoutMs} ms, waiting for ${waitingFor} ${this.destination.host}.`,
    });
  }

  #complete(result: TransportResult): void {
    this.#timeout.clear();
    const onResult = this.#onResult;
    this.#onResult = undefined;
    this.#connection = undefined;
    this.#request = undefined;
    this.#parser = undefined;
    onResult?.(result);
  }
}
