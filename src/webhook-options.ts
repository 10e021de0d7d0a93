import { resolve } from 'node:path';
import { Logger } from '@nestjs/common';
import { IsBoolean, IsString } from 'class-validator';
import { PACKAGE_NAME, PACKAGE_VERSION } from './generated/package-info.js';
import type { PrincipalResolver } from './model/access/principal.js';
import { toRetryPolicy, WebhookRetryPolicy, type RetryPolicyInit } from './model/delivery/retry-policy.js';
import { createInvalidInputError } from './model/errors.js';
import { EventTypes, type EventCatalogue } from './model/event/event-catalogue.js';
import { MAX_PAYLOAD_LIMIT_BYTES } from './model/event/payload.js';
import { FormatRegistry } from './model/format/format-registry.js';
import { DEFAULT_FORMAT } from './model/format/default-format.js';
import type { WebhookFormat } from './model/format/format.js';
import type { CurrentTransactionGetter } from './model/host-transaction.js';
import type {
  CircuitBreakerOptions,
  Concurrency,
  HttpConfigurer,
  RegistrationValidator,
  Retention,
  ResolvedWebhookOptions,
  EgressOptions,
} from './model/resolved-options.js';
import {
  IsDuration,
  isRecord,
  IsIntInRange,
  IsOptionalNonNull,
  parseNumericOptions,
  parseOptions,
  ValidateWith,
  coerceBoolean,
  coerceInteger,
  normalizeKeyword,
  type Transformer,
} from './model/validation.js';
import { DEFAULT_HEADER_PREFIX } from './signing/schemes/nextpdf.js';
import { DEFAULT_FORMAT_SCHEMES, type SignatureScheme } from './signing/schemes/scheme.js';
import { Keyring } from './store/keyring.js';
import { validateStore } from './store/open-store.js';
import { sqliteStore } from './store/sqlite/sqlite-store.js';
import type { WebhookStore } from './store/store.js';
import { readOpenFileLimit } from './transport/open-file-limit.js';

/** The options of `WebhookModule`. Each has a default. */
export interface WebhookModuleOptions {
  /** Default: `WebhookRetryPolicy.default()`. Use `persistent()` in production. */
  retryPolicy?: WebhookRetryPolicy | RetryPolicyInit | undefined;
  /** Required unless `NODE_ENV` is unset, `development` or `test`. Default there: `sqliteStore({ path: 'webhooks.db' })`. */
  store?: WebhookStore | undefined;
  /** Base64 32-byte keys for secrets and header values: the first encrypts, all decrypt. Required with PostgreSQL. */
  encryptionKeys?: readonly string[] | undefined;
  /** The timeout of one whole attempt, from DNS to the response. Default: 15,000. */
  timeoutMs?: number | undefined;
  /** Where requests may be sent. Default: public HTTPS endpoints only. */
  egress?: EgressOptions | undefined;
  /** The application's own request formats, by name. */
  formats?: Readonly<Record<string, WebhookFormat>> | undefined;
  /** The format of a new registration that names none. Default: `default`. */
  defaultFormat?: string | undefined;
  /** The `User-Agent` of every request. Default: this package's name and version. */
  userAgent?: string | undefined;
  /** The signatures of the `default` format. Default: `nextpdf` and `standard`. */
  signatureSchemes?: readonly SignatureScheme[] | undefined;
  /** Default: `X-NextPDF`. */
  headerPrefix?: string | undefined;
  /** Requests in flight in this process. Default: 1,024 in total, 128 for each tenant and 32 for each registration. */
  concurrency?: Partial<Concurrency> | undefined;
  /** `false` stores events for other processes to send. */
  worker?: boolean | undefined;
  /** The maximum size of an event's `data` as JSON. Default: 1 MiB. */
  maxPayloadBytes?: number | undefined;
  /** Default: history is kept for 30 days, and dead letters until they are replayed or cleared. */
  retention?: Partial<Retention> | undefined;
  /** Default: disabled. */
  circuitBreaker?: CircuitBreakerOptions | undefined;
  /** The catalogue of event types, from `defineEvents`. Without one, any type is allowed. */
  events?: EventCatalogue | undefined;
  /** The maximum number of active registrations of one tenant. Default and maximum: 1,000. */
  maxRegistrationsPerTenant?: number | undefined;
  /** Runs before each create or update, for example to apply a plan's limit. An error that it throws rejects the change. */
  validateRegistration?: RegistrationValidator | undefined;
  /** Receives the module's private `HttpService` at boot, to add axios interceptors that every request passes through. */
  configureHttp?: HttpConfigurer | undefined;
  /** Returns the caller's open transaction, if any. It is read at each `enqueue`, `enqueueMany` and `JobEvents.emit`. */
  getCurrentTransaction?: CurrentTransactionGetter | undefined;
  /** Returns the authenticated user of an HTTP request. Without it, every request is rejected. */
  resolvePrincipal?: PrincipalResolver | undefined;
}

/** The value provided as `ResolvedWebhookOptions`. Only the module's wiring reads `store` and `keyring` from it. */
export interface OptionsWithStore extends ResolvedWebhookOptions {
  readonly store: WebhookStore;
  readonly keyring: Keyring;
}

const SUBJECT = 'WebhookModule options';
const DEFAULT_STORE_ENVIRONMENTS = ['', 'development', 'test'];
const MAX_SLOTS = 1_000_000;

/** An idle TLS connection uses about 100 KB of memory. */
const MAX_DEFAULT_CONNECTIONS = 8192;
const MAX_REGISTRATIONS_PER_TENANT = 1000;
let openFileLimit: number | undefined;

/** Leaves half of the process's file descriptors to the application. */
function getDefaultMaxConnections(): number {
  openFileLimit ??= readOpenFileLimit();
  return Math.min(Math.floor(openFileLimit / 2), MAX_DEFAULT_CONNECTIONS);
}

class ConcurrencyDto {
  @IsIntInRange(1, MAX_SLOTS) total: number = 1024;
  @IsIntInRange(1, MAX_SLOTS) perTenant: number = 128;
  @IsIntInRange(1, MAX_SLOTS) perRegistration: number = 32;
  @IsIntInRange(1, MAX_SLOTS) maxConnections: number = getDefaultMaxConnections();
}

const CENTURY_MS = 36_525 * 24 * 3_600_000;

class RetentionDto {
  @IsDuration(1, CENTURY_MS) historyMs: number = 30 * 24 * 3_600_000;
  @IsOptionalNonNull() @IsDuration(1, CENTURY_MS) deadLettersMs?: number;
  @IsOptionalNonNull() @IsDuration(1, CENTURY_MS) pendingMs?: number;
  @IsOptionalNonNull() @IsDuration(0, CENTURY_MS) eventsMs?: number;
}

class CircuitBreakerDto {
  @IsIntInRange(1, 1_000_000) failures!: number;
  @IsDuration(1) probeMs!: number;
}

const IsObject = (): PropertyDecorator => ValidateWith(isRecord, 'must be an object');

class ModuleOptionsDto {
  @IsObject() retryPolicy: WebhookRetryPolicy = WebhookRetryPolicy.default();
  store?: unknown;
  encryptionKeys?: unknown;
  @IsDuration(1, 3_600_000) timeoutMs: number = 15_000;
  @IsObject() egress: EgressOptions = {};
  @ValidateWith(
    (value) =>
      Array.isArray(value) &&
      value.length > 0 &&
      value.every((scheme) => DEFAULT_FORMAT_SCHEMES.includes(scheme)),
    "must be an array of one or more of 'nextpdf', 'standard' and 'ed25519'",
  )
  signatureSchemes: SignatureScheme[] = ['nextpdf', 'standard'];
  @ValidateWith(
    // Webhook-Signature is the standard scheme's own header.
    (value) => typeof value === 'string' && /^(?!webhook$)[a-z\d](?:[a-z\d-]{0,62}[a-z\d])?$/i.test(value),
    "must be letters, digits and inner dashes, like 'X-Acme', and not 'Webhook'",
  )
  headerPrefix: string = DEFAULT_HEADER_PREFIX;
  @IsObject() formats: Record<string, unknown> = {};
  @IsString() defaultFormat: string = DEFAULT_FORMAT;
  @ValidateWith(
    (value) => typeof value === 'string' && /^[ -~]{1,255}$/.test(value),
    "must be at most 255 printable ASCII characters, like 'Acme-Webhooks/1.0'",
  )
  userAgent: string = `${PACKAGE_NAME}/${PACKAGE_VERSION}`;
  @IsObject() concurrency: Required<Concurrency> = new ConcurrencyDto();
  @IsBoolean() worker: boolean = true;
  @IsIntInRange(2, MAX_PAYLOAD_LIMIT_BYTES) maxPayloadBytes: number = 2 ** 20;
  @IsObject() retention: Retention = new RetentionDto();
  @IsOptionalNonNull() @IsObject() circuitBreaker?: CircuitBreakerOptions;
  @IsOptionalNonNull() @IsObject() events?: EventCatalogue;
  @IsOptionalNonNull()
  @ValidateWith((value) => typeof value === 'function', 'must be a function of the request')
  resolvePrincipal?: PrincipalResolver;
  @IsIntInRange(1, MAX_REGISTRATIONS_PER_TENANT) maxRegistrationsPerTenant: number =
    MAX_REGISTRATIONS_PER_TENANT;
  @IsOptionalNonNull()
  @ValidateWith((value) => typeof value === 'function', 'must be a function of the registration')
  validateRegistration?: RegistrationValidator;
  @IsOptionalNonNull()
  @ValidateWith((value) => typeof value === 'function', 'must be a function of the HttpService')
  configureHttp?: HttpConfigurer;
  @IsOptionalNonNull()
  @ValidateWith(
    (value) => typeof value === 'function',
    'must be a function that returns the open transaction or undefined',
  )
  getCurrentTransaction?: CurrentTransactionGetter;
}

const trimText: Transformer = (value) => (typeof value === 'string' ? value.trim() : value);

function createNumericParser(dtoClass: new () => object): Transformer {
  return (value, subject) => parseNumericOptions(dtoClass, value, subject);
}

/** @internal */
export function resolveOptions(options: WebhookModuleOptions): OptionsWithStore {
  const {
    store,
    encryptionKeys,
    events,
    circuitBreaker,
    resolvePrincipal,
    validateRegistration,
    configureHttp,
    concurrency,
    formats,
    defaultFormat,
    ...rest
  } = parseOptions(
    ModuleOptionsDto,
    options,
    SUBJECT,
    {
      retryPolicy: toRetryPolicy,
      timeoutMs: coerceInteger,
      signatureSchemes: (value, subject) =>
        Array.isArray(value) ? value.map((scheme) => normalizeKeyword(scheme, subject)) : value,
      headerPrefix: trimText,
      userAgent: trimText,
      concurrency: createNumericParser(ConcurrencyDto),
      worker: coerceBoolean,
      maxPayloadBytes: coerceInteger,
      maxRegistrationsPerTenant: coerceInteger,
      retention: createNumericParser(RetentionDto),
      circuitBreaker: createNumericParser(CircuitBreakerDto),
    },
    // An empty environment variable must not select the default store or turn encryption off.
    ['store', 'encryptionKeys'],
  );
  return {
    ...rest,
    // Each request in flight needs its own connection.
    concurrency: { ...concurrency, total: Math.min(concurrency.total, concurrency.maxConnections) },
    validateRegistration,
    configureHttp,
    circuitBreaker,
    resolvePrincipal,
    eventTypes: new EventTypes(events),
    formats: new FormatRegistry({ ...rest, formats, defaultFormat }, SUBJECT),
    store: store === undefined ? createDefaultStore() : validateStore(store, `${SUBJECT}: store`),
    keyring: new Keyring(encryptionKeys),
  };
}

function createDefaultStore(): WebhookStore {
  const environment = process.env.NODE_ENV?.trim() ?? '';
  if (!DEFAULT_STORE_ENVIRONMENTS.includes(environment.toLowerCase())) {
    throw createInvalidInputError(
      `${SUBJECT}: store must be given where NODE_ENV is ${environment}. The default store is for development and test only. ` +
        'Pass postgresStore({ connectionString }), or sqliteStore({ path }) with a path on a persistent volume.',
    );
  }
  const path = resolve('webhooks.db');
  new Logger('WebhookModule').log(`The store option is not set. Using the SQLite file ${path}`);
  return sqliteStore({ path });
}
