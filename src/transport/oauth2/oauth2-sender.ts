import { LRUCache } from 'lru-cache';
import type { TransportError, TransportResult } from '../../model/delivery/transport-result.js';
import { omitHeaders } from '../../model/registration/custom-headers.js';
import { IoTimeout } from '../../util/io-timeout.js';
import type { OutgoingRequest, Transport } from '../transport.js';
import type { OAuth2Client } from './oauth2-client.js';
import { createTokenError, parseTokenResponse, type AccessToken } from './token-response.js';

/** The injection token of the `Transport` for token requests. */
export const TOKEN_TRANSPORT = Symbol('TokenTransport');

const TOKEN_CACHE_BYTES = 32 * 2 ** 20;
const CACHE_ENTRY_BYTES = 256;

type TokenResult = AccessToken | TransportError;

export interface AuthorizedResult {
  readonly transportResult: TransportResult;
  /** The access tokens that were sent, for redaction. */
  readonly accessTokens: readonly string[];
}

/** Sends webhooks with an OAuth2 access token. Tokens are cached only in this process's memory. */
export class OAuth2Sender {
  readonly #webhookTransport: Transport;
  readonly #tokenTransport: Transport;
  readonly #tokens = new LRUCache<string, AccessToken>({
    maxSize: TOKEN_CACHE_BYTES,
    sizeCalculation: ({ value }) => CACHE_ENTRY_BYTES + value.length,
  });
  readonly #pendingTokens = new Map<string, Promise<TokenResult>>();

  constructor(webhookTransport: Transport, tokenTransport: Transport) {
    this.#webhookTransport = webhookTransport;
    this.#tokenTransport = tokenTransport;
  }

  /**
   * Sends `request`, and after a 401 sends it once more with a new token. `request.timeoutMs` limits all of these
   * steps together, so that the attempt does not outlast its lease. Never rejects.
   */
  async send(request: OutgoingRequest, client: OAuth2Client): Promise<AuthorizedResult> {
    const timedOut = Promise.withResolvers<undefined>();
    const timeout = new IoTimeout(request.timeoutMs, () => timedOut.resolve(undefined));
    const accessTokens: string[] = [];
    const waitForToken = async (): Promise<TokenResult | undefined> => {
      const result = await Promise.race([this.#requestSharedToken(client, request), timedOut.promise]);
      const isTimeout = result !== undefined && 'failure' in result && result.failure === 'timeout';
      // An attempt that joined a hanging request shortly before its timeout makes a new one.
      return isTimeout && timeout.getRemainingMs() > request.timeoutMs / 2 ? waitForToken() : result;
    };
    const sendWithToken = async (): Promise<TransportResult> => {
      const token = this.#getCachedToken(client) ?? (await waitForToken());
      if (token && 'failure' in token) return token;
      const timeoutMs = Math.ceil(timeout.getRemainingMs());
      if (!token || timeoutMs <= 0)
        return createTokenError(
          `Timed out after ${request.timeoutMs} ms, waiting for a token from ${client.tokenUrl.hostname}.`,
          'timeout',
        );
      accessTokens.push(token.value);
      const headers = {
        ...omitHeaders(request.headers, ['authorization']),
        Authorization: `Bearer ${token.value}`,
      };
      const result = await this.#webhookTransport.send({ ...request, headers, timeoutMs });
      // A concurrent attempt may have replaced the rejected token already.
      if (isUnauthorized(result) && this.#tokens.peek(client.cacheKey) === token)
        this.#tokens.delete(client.cacheKey);
      return result;
    };
    try {
      const result = await sendWithToken();
      return { transportResult: isUnauthorized(result) ? await sendWithToken() : result, accessTokens };
    } finally {
      timeout.clear();
    }
  }

  #getCachedToken({ cacheKey }: OAuth2Client): AccessToken | undefined {
    const token = this.#tokens.get(cacheKey);
    return token && Date.now() < token.refreshAt ? token : undefined;
  }

  /** The request has the whole `timeoutMs`, because attempts that start later than this one also wait for it. */
  #requestSharedToken(client: OAuth2Client, webhook: OutgoingRequest): Promise<TokenResult> {
    return this.#pendingTokens.getOrInsertComputed(client.cacheKey, async (cacheKey) => {
      const requestedAt = Date.now();
      const response = await this.#tokenTransport.send(client.buildTokenRequest(webhook));
      this.#pendingTokens.delete(cacheKey);
      const result = parseTokenResponse(response, requestedAt);
      if ('value' in result) this.#tokens.set(cacheKey, result);
      return result;
    });
  }
}

function isUnauthorized(result: TransportResult): boolean {
  return 'status' in result && result.status === 401;
}
