import type { TransportResult } from '../model/delivery/transport-result.js';
import type { ClientIdentity } from './client-identity.js';

/** A signed request that is ready to send. */
export interface OutgoingRequest {
  /** Normalized, without a user name or password. It is the same object until the registration changes. */
  readonly url: URL;
  /** Validated headers, without `Host` and `Content-Length`. */
  readonly headers: Readonly<Record<string, string>>;
  /** The body in parts, so that the deliveries of a large event share its data without a copy. */
  readonly body: readonly Uint8Array[];
  /** One timeout for DNS, connect, TLS, request and response. */
  readonly timeoutMs: number;
  readonly identity?: ClientIdentity | undefined;
  /** How much of the response body is kept, up to 64 KiB. Default: `RESPONSE_SNIPPET_BYTES`. */
  readonly maxResponseBytes?: number | undefined;
}

/** Sends webhook requests. An abstract class, so that it can be an injection token. */
export abstract class Transport {
  /** Never rejects: every failure resolves to a `TransportError`. */
  abstract send(request: OutgoingRequest): Promise<TransportResult>;
  /** Closes every connection. */
  abstract close(): Promise<void>;
}
