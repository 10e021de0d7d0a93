import { IsBoolean } from 'class-validator';
import { RetryPolicyDto, toRetryPolicy, type RetryPolicyInit } from '../delivery/retry-policy.js';
import { createInvalidInputError, WebhookError } from '../errors.js';
import { serializeData } from '../event/event-data.js';
import { parsePatterns } from '../event/event-patterns.js';
import { buildDtoSchema, Field } from '../field.decorator.js';
import { IsEventFilter, type EventFilter } from '../filter/event-filter.js';
import {
  IDENTIFIER_SCHEMA,
  IsDuration,
  IsIdentifier,
  IsKeyword,
  IsNullable,
  IsOptionalNonNull,
  isRecord,
  ValidateWith,
} from '../validation.js';
import { parseHeaderChanges, parseHeaders, type HeaderChanges } from './custom-headers.js';
import { MAX_URL_LENGTH, parseEndpointUrl } from './endpoint-url.js';
import { OAuth2Dto, parseOAuth2Input, type OAuth2Input } from './oauth2-settings.js';
import { REGISTRATION_MODES, type RegistrationMode } from './pull-mode.js';
import { IsSecret } from './secret.js';
import { parseTlsInput, TlsDto, type TlsInput } from './tls-settings.js';

const MAX_DESCRIPTION_LENGTH = 2048;
const MAX_METADATA_BYTES = 65_536;
const MIN_RATE_LIMIT = 0.001;
const MAX_RATE_LIMIT = 1_000_000;

export class RegistrationChangesDto {
  /** With `pull`, a consumer receives the deliveries, and there is no `url`. It cannot change later. Default: `push`. */
  @IsOptionalNonNull()
  @IsKeyword(REGISTRATION_MODES)
  @Field({ description: 'push needs a url, and pull has none. It cannot change later. Default: push.' })
  mode?: RegistrationMode | undefined;

  /** A user name and password in the URL become an `Authorization` header. */
  @IsOptionalNonNull()
  @ValidateWith(Boolean, 'cannot be null', { type: 'string', format: 'uri', maxLength: MAX_URL_LENGTH })
  @Field({ transform: (value, subject) => parseEndpointUrl(value, subject) && value })
  url?: string | undefined;

  @IsSecret()
  secret?: string | undefined;

  /** The name of a built-in format or of one in the `formats` option. Default: the module's `defaultFormat`. */
  @IsNullable()
  @IsIdentifier()
  @Field({ description: 'The name of a format that GET /formats lists. Default: the default format.' })
  format?: string | null | undefined;

  /** Exact types, or prefixes that end in `*`. An empty list means all types. */
  @IsNullable()
  @Field({
    transform: parsePatterns,
    schema: { type: 'array', items: IDENTIFIER_SCHEMA },
    description: 'Exact types, or prefixes that end in *. An empty list means all types.',
  })
  events?: readonly string[] | null | undefined;

  /** A MongoDB-style query over `{ type, jobId, data }`. An event that does not match makes no delivery. */
  @IsNullable()
  @IsEventFilter()
  filter?: EventFilter | null | undefined;

  @IsNullable()
  @ValidateWith(
    (value) => typeof value === 'string' && value.length <= MAX_DESCRIPTION_LENGTH,
    `must be a string of at most ${MAX_DESCRIPTION_LENGTH} characters`,
    { type: 'string', maxLength: MAX_DESCRIPTION_LENGTH },
  )
  description?: string | null | undefined;

  /** Arbitrary JSON for the application or the tenant. It is never sent to the endpoint. */
  @IsNullable()
  @Field({ transform: parseMetadata, schema: { type: 'object', additionalProperties: true } })
  metadata?: Readonly<Record<string, unknown>> | null | undefined;

  /** Sent with each request. The values are treated as secrets. */
  @IsNullable()
  @Field({
    transform: parseHeaders,
    schema: { type: 'object', additionalProperties: { type: 'string' } },
    description: 'Sent with each request. The values are never returned.',
  })
  headers?: Readonly<Record<string, string>> | null | undefined;

  /** Sends an OAuth2 access token with each request, from the client-credentials grant. */
  @IsNullable()
  @Field({
    transform: parseOAuth2Input,
    schema: buildDtoSchema(OAuth2Dto),
    description: 'Sends an OAuth2 access token with each request, from the client-credentials grant.',
  })
  auth?: OAuth2Input | null | undefined;

  /** A client certificate, and extra roots for this endpoint. */
  @IsNullable()
  @Field({
    transform: parseTlsInput,
    schema: buildDtoSchema(TlsDto),
    description: 'A client certificate, and extra roots for this endpoint.',
  })
  tls?: TlsInput | null | undefined;

  /** Replaces the module's policy for this registration. */
  @IsNullable()
  @Field({
    transform: toRetryPolicy,
    schema: buildDtoSchema(RetryPolicyDto),
    description: 'Replaces the default policy.',
  })
  retryPolicy?: RetryPolicyInit | null | undefined;

  /** At most the module's `timeoutMs`. */
  @IsNullable()
  @IsDuration(1)
  timeoutMs?: number | null | undefined;

  /** Applies across all processes. */
  @IsNullable()
  @ValidateWith(
    (value) => typeof value === 'number' && value >= MIN_RATE_LIMIT && value <= MAX_RATE_LIMIT,
    `must be a number from ${MIN_RATE_LIMIT} to ${MAX_RATE_LIMIT}`,
    { type: 'number', minimum: MIN_RATE_LIMIT, maximum: MAX_RATE_LIMIT },
  )
  rateLimitPerSecond?: number | null | undefined;

  /** Sends each job's events one at a time, in order. */
  @IsNullable()
  @IsBoolean()
  @Field({ schema: { type: 'boolean' }, description: "Sends each job's events one at a time, in order." })
  ordered?: boolean | null | undefined;
}

export class RegistrationUpdateDto extends RegistrationChangesDto {
  /** Sets the named headers, or removes those whose value is `null`, and keeps the others. */
  @IsOptionalNonNull()
  @ValidateWith(Boolean, 'cannot be null', {
    type: 'object',
    additionalProperties: { type: 'string', nullable: true },
  })
  @Field({
    transform: parseHeaderChanges,
    description: 'Sets the named headers, or removes those whose value is null, and keeps the others.',
  })
  headerChanges?: HeaderChanges | undefined;
}

export class RegistrationDto extends RegistrationChangesDto {
  @IsIdentifier()
  id!: string;

  // Over HTTP, the tenant comes from the principal.
  @IsIdentifier()
  @Field({ isHidden: true })
  tenantId!: string;

  @IsBoolean()
  @Field({ schema: { type: 'boolean' } })
  active: boolean = true;

  @IsOptionalNonNull()
  @IsBoolean()
  @Field({ schema: { type: 'boolean' }, description: 'Holds its deliveries until it is resumed.' })
  paused?: boolean | undefined;
}

/** The fields that `update` can change. `null` resets an optional field to its default. */
export interface RegistrationChanges extends RegistrationUpdateDto {}

/** The input of `register`, which generates `id` and `secret` if they are omitted. */
export interface RegistrationInput extends RegistrationChangesDto {
  url: string;
  id?: string | undefined;
  tenantId?: string | undefined;
  active?: boolean | undefined;
  /** `true` pauses it and `false` resumes it. Default: a new registration is not paused, and an existing one is unchanged. */
  paused?: boolean | undefined;
}

/** The input of the `WebhookRegistration` constructor. */
export interface RegistrationInit extends RegistrationInput {
  id: string;
  tenantId: string;
  secret: string;
}

/** The input of `register` for a registration whose deliveries a consumer pulls. */
export interface PullRegistrationInput extends Omit<RegistrationInput, 'url' | 'auth' | 'tls'> {
  mode: 'pull';
  url?: undefined;
  auth?: undefined;
  tls?: undefined;
}

/** The input of the `WebhookRegistration` constructor for mode `pull`. */
export type PullRegistrationInit = PullRegistrationInput &
  Pick<RegistrationInit, 'id' | 'tenantId' | 'secret'>;

function parseMetadata(value: unknown, subject: string): unknown {
  try {
    const copy: unknown = JSON.parse(serializeData(value, MAX_METADATA_BYTES, subject).toString());
    if (isRecord(value) && isRecord(copy)) return copy;
  } catch (error) {
    if (!(error instanceof WebhookError)) throw error;
    // Metadata can come from an HTTP client, so an oversized or too deeply nested value is the client's error.
    if (error.code !== 'payload_too_large') throw createInvalidInputError(error.message);
  }
  throw createInvalidInputError(
    `${subject} must be an object of at most ${MAX_METADATA_BYTES} bytes as JSON.`,
  );
}
