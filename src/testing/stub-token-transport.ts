import type { TransportResult } from '../model/delivery/transport-result.js';
import { Transport, type OutgoingRequest } from '../transport/transport.js';

/** A recorded OAuth2 token request, without the client's credentials. */
export interface SentTokenRequest {
  readonly url: string;
  /** The form parameters: `grant_type`, and any `scope` and `audience`. */
  readonly parameters: Readonly<Record<string, string>>;
}

/** Records each token request instead of sending it. Returns the next of `queuedResults`, or a new token if there is none. */
export class StubTokenTransport extends Transport {
  readonly requests: SentTokenRequest[] = [];
  readonly queuedResults: TransportResult[] = [];

  async send({ url, body }: OutgoingRequest): Promise<TransportResult> {
    const parameters = Object.fromEntries(new URLSearchParams(Buffer.concat(body).toString()));
    const requestCount = this.requests.push({ url: url.href, parameters });
    const token = { access_token: `test-token-${requestCount}`, token_type: 'Bearer', expires_in: 3600 };
    return this.queuedResults.shift() ?? { status: 200, body: Buffer.from(JSON.stringify(token)) };
  }

  async close(): Promise<void> {}
}
