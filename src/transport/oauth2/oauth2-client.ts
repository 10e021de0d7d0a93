import { hash } from 'node:crypto';
import { buildClientAuthorization, type OAuth2Settings } from '../../model/registration/oauth2-settings.js';
import type { RegistrationFields } from '../../model/registration/registration-fields.js';
import type { OutgoingRequest } from '../transport.js';
import { MAX_TOKEN_RESPONSE_BYTES } from './token-response.js';

/** One registration's client credentials. */
export class OAuth2Client {
  /** Differs for another registration, and after a change of its `auth`, its `tls` or the origin of its `url`. */
  readonly cacheKey: string;
  readonly tokenUrl: URL;
  // JSON.stringify, util.inspect and loggers cannot read private fields.
  readonly #settings: OAuth2Settings;

  constructor({ tenantId, id, url, tls }: RegistrationFields, settings: OAuth2Settings) {
    this.cacheKey = hash(
      'sha256',
      JSON.stringify([tenantId, id, new URL(url).origin, settings, tls]),
      'base64',
    );
    this.tokenUrl = new URL(settings.tokenUrl);
    this.#settings = settings;
  }

  /** Builds the request of RFC 6749, section 4.4.2, with the timeout, client identity and user agent of `webhook`. */
  buildTokenRequest(webhook: OutgoingRequest): OutgoingRequest {
    const { scopes, audience } = this.#settings;
    const form = new URLSearchParams({ grant_type: 'client_credentials' });
    if (scopes.length > 0) form.set('scope', scopes.join(' '));
    if (audience !== null) form.set('audience', audience);
    const userAgent = webhook.headers['User-Agent'];
    return {
      url: this.tokenUrl,
      headers: {
        Accept: 'application/json',
        Authorization: buildClientAuthorization(this.#settings),
        'Content-Type': 'application/x-www-form-urlencoded',
        ...(userAgent !== undefined && { 'User-Agent': userAgent }),
      },
      body: [Buffer.from(form.toString())],
      timeoutMs: webhook.timeoutMs,
      identity: webhook.identity,
      maxResponseBytes: MAX_TOKEN_RESPONSE_BYTES,
    };
  }
}
