import type { TransportResult } from '../model/delivery/transport-result.js';
import type { WebhookBody } from '../model/event/payload.js';
import { Transport, type OutgoingRequest } from '../transport/transport.js';

/** A recorded request, as its receiver would have received it. */
export interface SentRequest<Body = WebhookBody> {
  readonly method: 'POST';
  readonly url: string;
  /** The header names are in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  /** The body, decoded as UTF-8. */
  readonly body: string;
  /** The bytes that were signed. It is not enumerable, so that snapshots and failure messages stay readable. */
  readonly rawBody: Buffer;
  /** The body, parsed, or `undefined` if the format does not send JSON. */
  readonly payload: Body;
}

/** Records each request instead of sending it. Returns the next of `queuedResults`, or status 200 if there is none. */
export class StubTransport extends Transport {
  readonly requests: SentRequest[] = [];
  readonly queuedResults: TransportResult[] = [];

  async send({ url, headers, body: parts }: OutgoingRequest): Promise<TransportResult> {
    const bytes = Buffer.concat(parts);
    const body = bytes.toString();
    const request: SentRequest = {
      method: 'POST',
      url: url.href,
      headers: { ...Object.fromEntries(new Headers(headers)), 'content-length': String(bytes.length) },
      body,
      rawBody: bytes,
      payload: parseJson(body) as WebhookBody,
    };
    this.requests.push(Object.defineProperty(request, 'rawBody', { enumerable: false }));
    return this.queuedResults.shift() ?? { status: 200, body: new Uint8Array() };
  }

  async close(): Promise<void> {}
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
