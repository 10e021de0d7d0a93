import { hash } from 'node:crypto';
import type { OAuth2Input } from '../../dist/index.js';

/** The channel of the token endpoint, which supports the response modes `ok` and `hang`. */
export const TOKEN_CHANNEL = 'token';

/**
 * `slow` responds with 200 after 100 ms, `distant` after 200 ms and `very-slow` after 10 s. `slow-body` sends its status and never ends the body.
 * `fail` responds with 503 and `reject` with 404. `hang` never responds.
 */
export type ResponseMode = 'ok' | 'slow' | 'distant' | 'very-slow' | 'slow-body' | 'fail' | 'reject' | 'hang';

/** The deliveries that arrived on a channel since the previous `collectArrivals` call. */
export interface Arrivals {
  /** The number of distinct delivery ids. */
  readonly count: number;
  readonly lastArrivalAt: number;
  /** The latency of each event whose data starts with `sentAt`. */
  readonly latenciesMs: number[];
}

/** The IPC commands of the receiver process. A channel is the first segment of a request's URL path. */
export interface ReceiverCommands {
  /** Serves HTTPS on these loopback addresses. With `clientCa`, it requires a client certificate of that CA. */
  listen(addresses: string[], clientCa?: string): Promise<{ ca: string; origins: string[] }>;
  /** Runs in the receiver's process, so that it does not use the sender's event loop. */
  startDelayProxy(url: string, roundTripMs: number): Promise<string>;
  setResponseMode(channel: string, responseMode: ResponseMode): Promise<void>;
  getArrivalCount(channel: string): Promise<number>;
  /** Returns the total number of accepted connections, including closed ones. */
  getConnectionCount(): Promise<number>;
  getTokenRequestCount(): Promise<number>;
  /**
   * Waits for `count` distinct delivery ids, then resets the channel. Rejects if a signature is invalid or
   * deliveries stop arriving.
   */
  collectArrivals(channel: string, count: number): Promise<Arrivals>;
}

export function deriveSecret(tenantId: string): string {
  return `whsec_${hash('sha256', tenantId, 'base64')}`;
}

/** Returns a registration's `auth` for the token endpoint of the receiver at `origin`. */
export function createAuth(origin: string): OAuth2Input {
  return {
    type: 'oauth2',
    tokenUrl: `${origin}/${TOKEN_CHANNEL}`,
    clientId: 'sender',
    clientSecret: 'client-secret',
  };
}
