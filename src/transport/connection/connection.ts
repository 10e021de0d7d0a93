import type { Socket } from 'node:net';
import type { OutgoingRequest } from '../transport.js';
import type { Destination } from '../destination.js';
import { createConnectionClosedError } from '../transport-errors.js';
import type { ConnectedSocket } from './happy-eyeballs.js';
import { serializeRequestHead } from './request-head.js';
import type { ResponseParser } from './response-parser.js';

/** The idle timeout of a connection, unless the receiver's `Keep-Alive` header specifies a shorter one. */
const IDLE_TIMEOUT_MS = 60_000;
/** Subtracted from the receiver's `Keep-Alive` timeout, so that this side closes first. */
const KEEP_ALIVE_MARGIN_MS = 1000;
const BODY_SLICE_BYTES = 65_536;

interface ActiveRequest {
  readonly parser: ResponseParser;
  readonly onEnd: (error?: unknown) => void;
}

/** HTTP/1.1 over one socket, one request at a time. It does not reconnect after the socket closes. */
export class Connection {
  readonly address: string;
  /** Whether it has been idle or has completed a request, in which case the receiver may have closed it. */
  isReused = false;
  readonly #socket: Socket;
  #activeRequest: ActiveRequest | undefined;
  #unwrittenSlices: Iterator<Uint8Array> | undefined;

  constructor({ socket, address }: ConnectedSocket) {
    this.address = address;
    this.#socket = socket;
    socket
      .on('data', (chunk: Buffer) => this.#handleData(chunk))
      .on('drain', () => this.#writeSlices())
      .on('error', (error) => this.#abortRequest(error))
      .on('end', () => {
        this.#activeRequest?.parser.finishParsing();
        this.#abortRequest();
      })
      .on('close', () => this.#abortRequest())
      .on('timeout', () => socket.destroy());
    socket.setTimeout(IDLE_TIMEOUT_MS).unref();
  }

  get isOpen(): boolean {
    return !this.#socket.destroyed;
  }

  /** Writes the request, passes the response bytes to `parser`, and calls `onEnd` once, unless `destroy` is called first. */
  sendRequest(
    destination: Destination,
    { headers, body }: OutgoingRequest,
    parser: ResponseParser,
    onEnd: ActiveRequest['onEnd'],
  ): void {
    this.#activeRequest = { parser, onEnd };
    const socket = this.#socket.setTimeout(0).ref();
    try {
      if (!this.isOpen) throw createConnectionClosedError();
      const contentLength = body.reduce((sum, part) => sum + part.length, 0);
      const head = serializeRequestHead(destination, headers, contentLength);
      socket.cork();
      socket.write(head, 'latin1');
      if (contentLength <= BODY_SLICE_BYTES) for (const part of body) socket.write(part);
      else this.#unwrittenSlices = sliceBody(body);
      this.#writeSlices();
      socket.uncork();
    } catch (error) {
      this.#abortRequest(error);
    }
  }

  destroy(): void {
    this.#activeRequest = undefined;
    this.#unwrittenSlices = undefined;
    this.#socket.destroy();
  }

  /** TLS copies each buffer that it is given, so a large body is written one slice at a time, as the socket drains. */
  #writeSlices(): void {
    while (this.#unwrittenSlices) {
      const slice = this.#unwrittenSlices.next();
      if (slice.done) this.#unwrittenSlices = undefined;
      else if (!this.#socket.write(slice.value)) return;
    }
  }

  #handleData(chunk: Buffer): void {
    const request = this.#activeRequest;
    // Bytes on an idle connection, such as a 408, belong to no request.
    if (!request) return this.destroy();
    const { parser, onEnd } = request;
    const error = parser.parseChunk(chunk);
    if (error) return this.#abortRequest(error);
    if (!parser.isComplete) return;
    this.#activeRequest = undefined;
    const idleTimeoutMs = getIdleTimeoutMs(parser.getHeader('keep-alive'));
    if (parser.isReusable && !this.#unwrittenSlices && idleTimeoutMs > 0)
      this.#socket.setTimeout(idleTimeoutMs).unref();
    else this.destroy();
    onEnd();
  }

  #abortRequest(error?: unknown): void {
    const request = this.#activeRequest;
    this.destroy();
    request?.onEnd(error ?? createConnectionClosedError());
  }
}

function getIdleTimeoutMs(keepAliveHeader = ''): number {
  const seconds = /timeout=(\d+)/i.exec(keepAliveHeader)?.[1];
  return seconds === undefined
    ? IDLE_TIMEOUT_MS
    : Math.min(IDLE_TIMEOUT_MS, Number(seconds) * 1000 - KEEP_ALIVE_MARGIN_MS);
}

function* sliceBody(parts: readonly Uint8Array[]): Generator<Uint8Array> {
  for (const part of parts) {
    for (let offset = 0; offset < part.length; offset += BODY_SLICE_BYTES)
      yield part.subarray(offset, offset + BODY_SLICE_BYTES);
  }
}
