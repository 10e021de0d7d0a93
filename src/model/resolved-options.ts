import type { SignatureScheme } from '../signing/schemes/scheme.js';
import type { PrincipalResolver } from './access/principal.js';
import type { WebhookRetryPolicy } from './delivery/retry-policy.js';
import type { EventTypes } from './event/event-catalogue.js';
import type { FormatRegistry } from './format/format-registry.js';
import type { CurrentTransactionGetter } from './host-transaction.js';
import type { HttpService } from '@nestjs/axios';
import type { WebhookRegistration } from './registration/registration.js';

/** The destinations to which requests may be sent. Default: public HTTPS endpoints only. */
export interface EgressOptions {
  /** CIDRs, IP addresses and hostnames that are allowed although they are not public. Applies to every tenant. */
  allow?: readonly string[] | undefined;
  /** Permits `http:` URLs, only for the hosts in `allow`. */
  allowHttp?: boolean | undefined;
  /** PEM certificates to trust in addition to the default root certificates. */
  ca?: string | Buffer | readonly (string | Buffer)[] | undefined;
  /** The URL of an HTTP proxy. Requests are tunnelled with CONNECT to an IP address that the egress gate approved. */
  proxy?: string | undefined;
}

/** The maximum number of requests in flight in one process. */
export interface Concurrency {
  readonly total: number;
  readonly perTenant: number;
  readonly perRegistration: number;
  /** The maximum number of open sockets, busy or idle. `total` is reduced to this value if it is greater. */
  readonly maxConnections?: number;
}

/** When a failing registration is paused, and how often it is then probed. */
export interface CircuitBreakerOptions {
  /** The number of consecutive retryable failures that pauses a registration. */
  readonly failures: number;
  /** The interval between probes of a paused registration. */
  readonly probeMs: number;
}

/** How long finished deliveries are kept. */
export interface Retention {
  /** Applies to succeeded, cancelled and replayed deliveries, idempotency keys and the audit log. */
  readonly historyMs: number;
  /** Applies to dead letters. By default they are kept until they are replayed or cleared. */
  readonly deadLettersMs?: number | undefined;
  /** A delivery that has been due this long becomes a dead letter with the reason `expired`. Default: never. */
  readonly pendingMs?: number | undefined;
  /** Keeps every event this long, with or without a subscriber. Default: 0, which stores an event only with its deliveries. */
  readonly eventsMs?: number | undefined;
}

/** Adds axios interceptors to the module's private `HttpService`. It runs once at boot, and may be async. */
export type HttpConfigurer = (httpService: HttpService) => unknown;

/** Runs before a registration is created or updated, and may be async. An error that it throws rejects the change. */
export type RegistrationValidator = (registration: WebhookRegistration) => unknown;

/** The module's validated options, with defaults applied. The class is also their injection token. */
export abstract class ResolvedWebhookOptions {
  abstract readonly retryPolicy: WebhookRetryPolicy;
  abstract readonly timeoutMs: number;
  abstract readonly egress: EgressOptions;
  abstract readonly signatureSchemes: readonly SignatureScheme[];
  abstract readonly headerPrefix: string;
  abstract readonly formats: FormatRegistry;
  abstract readonly userAgent: string;
  abstract readonly concurrency: Required<Concurrency>;
  abstract readonly worker: boolean;
  abstract readonly maxPayloadBytes: number;
  abstract readonly retention: Retention;
  abstract readonly circuitBreaker: CircuitBreakerOptions | undefined;
  abstract readonly eventTypes: EventTypes;
  abstract readonly configureHttp: HttpConfigurer | undefined;
  abstract readonly maxRegistrationsPerTenant: number;
  abstract readonly validateRegistration: RegistrationValidator | undefined;
  abstract readonly getCurrentTransaction?: CurrentTransactionGetter | undefined;
  abstract readonly resolvePrincipal: PrincipalResolver | undefined;
}
