import { Inject, Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import type { WebhookBodyOf } from '../model/event/catalogue-types.js';
import type { EventCatalogue } from '../model/event/event-catalogue.js';
import { TOKEN_TRANSPORT } from '../transport/oauth2/oauth2-sender.js';
import { MAX_TOKEN_RESPONSE_BYTES } from '../transport/oauth2/token-response.js';
import { Transport } from '../transport/transport.js';
import { toTransportResult, type StubAnswer } from './stub-response.js';
import { StubTokenTransport, type SentTokenRequest } from './stub-token-transport.js';
import { StubTransport, type SentRequest } from './stub-transport.js';

/** Records the requests that the module sends in a test, and stubs their responses. `WebhookTester<typeof events>` types the payloads. */
@Injectable()
export class WebhookTester<Catalogue extends EventCatalogue = EventCatalogue> {
  /** The recorded requests, oldest first. */
  readonly requests: SentRequest<WebhookBodyOf<Catalogue>>[];
  /** The recorded OAuth2 token requests, oldest first. They are not in `requests`. */
  readonly tokenRequests: SentTokenRequest[];

  /** @internal */
  constructor(
    @Inject(Transport) private readonly transport: StubTransport,
    @Inject(TOKEN_TRANSPORT) private readonly tokenTransport: StubTokenTransport,
    private readonly engine: DeliveryEngine,
  ) {
    this.requests = transport.requests as SentRequest<WebhookBodyOf<Catalogue>>[];
    this.tokenRequests = tokenTransport.requests;
  }

  /** Queues one response for each of the next requests. Later requests get status 200. */
  respondWith(...responses: StubAnswer[]): void {
    this.transport.queuedResults.push(...responses.map((response) => toTransportResult(response)));
  }

  /** Queues one response for each of the next OAuth2 token requests. Later requests get a new token. */
  respondToTokenRequestsWith(...responses: StubAnswer[]): void {
    this.tokenTransport.queuedResults.push(
      ...responses.map((response) => toTransportResult(response, MAX_TOKEN_RESPONSE_BYTES)),
    );
  }

  /** Runs all pending deliveries to completion, skipping the delays of retries, probes and rate limits. */
  drain(): Promise<void> {
    return this.engine.runUntilIdle();
  }
}
