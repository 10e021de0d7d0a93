import { STANDARD_SECRET_PREFIX, decodeStandardKey } from '../../signing/schemes/standard.js';
import type { WebhookRetryPolicy } from '../delivery/retry-policy.js';
import { matchesAnyPattern } from '../event/event-patterns.js';
import type { EventFilter } from '../filter/event-filter.js';
import { toOAuth2View, type OAuth2View } from './oauth2-settings.js';
import type { RegistrationMode } from './pull-mode.js';
import { parseRegistration, type RegistrationFields } from './registration-fields.js';
import type { PullRegistrationInit, RegistrationInit } from './registration.dto.js';
import { toTlsView, type TlsView } from './tls-settings.js';

/** Why a registration is paused: manually, by the circuit breaker, or because the endpoint returned 410. */
export type PauseReason = 'manual' | 'failing' | 'gone';

/** The fields that only a stored registration has. Times are Unix milliseconds. */
export interface RegistrationStatus {
  readonly pauseReason: PauseReason | null;
  readonly overlapEndsAt: number | undefined;
  readonly createdAt: number;
  readonly updatedAt: number;
  /** Set only in the result of the call that generated it. */
  readonly pullToken?: string | undefined;
}

/** The JSON form of a registration. It omits the secrets and the header values. */
export interface RegistrationView {
  id: string;
  tenantId: string;
  mode: RegistrationMode;
  /** Empty if `mode` is `pull`. */
  url: string;
  events: readonly string[];
  filter: EventFilter | null;
  active: boolean;
  paused: boolean;
  pauseReason: PauseReason | null;
  ordered: boolean;
  format: string | null;
  publicKey: string | null;
  headerNames: string[];
  auth: OAuth2View | null;
  tls: TlsView | null;
  description: string | null;
  metadata: Readonly<Record<string, unknown>> | null;
  retryPolicy: WebhookRetryPolicy | null;
  timeoutMs: number | null;
  rateLimitPerSecond: number | null;
  overlapEndsAt: Date | null;
  createdAt: Date | null;
  updatedAt: Date | null;
}

/** Passes already validated fields to the constructor, so that a stored registration loads even if validation has become stricter. */
class ValidatedFields {
  constructor(
    readonly fields: RegistrationFields,
    readonly status?: RegistrationStatus,
  ) {}
}

/** One endpoint of one tenant, as an immutable value. */
export class WebhookRegistration {
  readonly id: string;
  readonly tenantId: string;
  readonly mode: RegistrationMode;
  /** Empty if `mode` is `pull`. */
  readonly url: string;
  readonly events: readonly string[];
  readonly filter: EventFilter | undefined;
  readonly active: boolean;
  readonly ordered: boolean;
  /** The name of its format. It is `undefined` only before a registration that names none is stored. */
  readonly format: string | undefined;
  /** The `whpk_` key that verifies its `ed25519` signatures, or `null` if its format has none. */
  readonly publicKey: string | null;
  readonly description: string | undefined;
  readonly metadata: Readonly<Record<string, unknown>> | undefined;
  readonly retryPolicy: WebhookRetryPolicy | undefined;
  readonly timeoutMs: number | undefined;
  readonly rateLimitPerSecond: number | undefined;
  /** The OAuth2 settings, without the client secret. */
  readonly auth: OAuth2View | undefined;
  /** The client certificate and its expiry, without the private key. */
  readonly tls: TlsView | undefined;
  // JSON.stringify, util.inspect and loggers cannot read private fields.
  readonly #fields: RegistrationFields;
  readonly #status: RegistrationStatus | undefined;

  constructor(init: RegistrationInit | PullRegistrationInit) {
    const { fields, status }: ValidatedFields =
      init instanceof ValidatedFields ? init : new ValidatedFields(parseRegistration(init));
    this.#fields = fields;
    this.#status = status;
    this.id = fields.id;
    this.tenantId = fields.tenantId;
    this.mode = fields.mode;
    this.url = fields.url;
    this.events = Object.freeze(fields.events);
    this.filter = Object.freeze(fields.filter);
    this.active = fields.active;
    this.ordered = fields.ordered;
    this.format = fields.format;
    this.publicKey = fields.publicKey ?? null;
    this.description = fields.description;
    this.metadata = Object.freeze(fields.metadata);
    this.retryPolicy = fields.retryPolicy;
    this.timeoutMs = fields.timeoutMs;
    this.rateLimitPerSecond = fields.rateLimitPerSecond;
    this.auth = fields.auth && toOAuth2View(fields.auth);
    this.tls = fields.tls && toTlsView(fields.tls);
    Object.freeze(this);
  }

  /** @internal */
  static restore(fields: RegistrationFields, status?: RegistrationStatus): WebhookRegistration {
    return new WebhookRegistration(new ValidatedFields(fields, status) as unknown as RegistrationInit);
  }

  /** @internal */
  static getFields(registration: WebhookRegistration): RegistrationFields {
    return registration.#fields;
  }

  /** The signing secret. */
  get secret(): string {
    return this.#fields.secret;
  }

  /** The secret in the format of the Standard Webhooks libraries. */
  get standardSecret(): string {
    return STANDARD_SECRET_PREFIX + decodeStandardKey(this.secret).toString('base64');
  }

  /**
   * The bearer token of a pull registration. Only its digest is stored, so it is set only in the result of the call
   * that created the registration or replaced its secret.
   */
  get pullToken(): string | undefined {
    return this.#status?.pullToken;
  }

  /** The custom headers, with their values. */
  get headers(): Readonly<Record<string, string>> {
    return Object.freeze(this.#fields.headers);
  }

  /** Whether its deliveries are paused. */
  get paused(): boolean {
    return this.pauseReason !== null;
  }

  /** Why its deliveries are paused, or `null`. */
  get pauseReason(): PauseReason | null {
    return this.#status ? this.#status.pauseReason : this.#fields.paused ? 'manual' : null;
  }

  /** When the previous secret stops being used, or `null` if no rotation overlap is in progress. */
  get overlapEndsAt(): Date | null {
    const endsAt = this.#status?.overlapEndsAt ?? 0;
    return endsAt > Date.now() ? new Date(endsAt) : null;
  }

  /** When it was first stored, or `null` if it never was. */
  get createdAt(): Date | null {
    return this.#status ? new Date(this.#status.createdAt) : null;
  }

  /** When its fields last changed, or `null` if it was never stored. */
  get updatedAt(): Date | null {
    return this.#status ? new Date(this.#status.updatedAt) : null;
  }

  /** Whether `events` covers this type. */
  subscribesTo(type: string): boolean {
    return matchesAnyPattern(this.events, type);
  }

  /** Returns an inactive copy. Nothing is stored until that copy is passed to `register`. */
  deactivate(): WebhookRegistration {
    return WebhookRegistration.restore({ ...this.#fields, active: false }, this.#status);
  }

  /** Returns all fields except the secrets and the header values. */
  toJSON(): RegistrationView {
    return {
      id: this.id,
      tenantId: this.tenantId,
      mode: this.mode,
      url: this.url,
      events: this.events,
      filter: this.filter ?? null,
      active: this.active,
      paused: this.paused,
      pauseReason: this.pauseReason,
      ordered: this.ordered,
      format: this.format ?? null,
      publicKey: this.publicKey,
      headerNames: Object.keys(this.headers),
      auth: this.auth ?? null,
      tls: this.tls ?? null,
      description: this.description ?? null,
      metadata: this.metadata ?? null,
      retryPolicy: this.retryPolicy ?? null,
      timeoutMs: this.timeoutMs ?? null,
      rateLimitPerSecond: this.rateLimitPerSecond ?? null,
      overlapEndsAt: this.overlapEndsAt,
      createdAt: this.createdAt,
      updatedAt: this.updatedAt,
    };
  }
}
