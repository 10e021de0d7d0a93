import { createInvalidInputError } from '../errors.js';
import { Field } from '../field.decorator.js';
import {
  combineDecorators,
  IsKeyword,
  IsNullable,
  IsOptionalNonNull,
  parseDto,
  ValidateWith,
} from '../validation.js';
import { MAX_URL_LENGTH, parseEndpointUrl } from './endpoint-url.js';

const MAX_TEXT_LENGTH = 2048;
const MAX_CLIENT_SECRET_LENGTH = 4096;
const MAX_SCOPES_LENGTH = 4096;
/** RFC 6749, section 3.3. */
const SCOPE_TOKEN = /^[\x21\x23-\x5b\x5d-\x7e]+$/;
const INVISIBLE_CHARACTER = /[\p{Cc}\p{Cf}\p{Cs}]/u;

export class OAuth2Dto {
  @IsKeyword(['oauth2'])
  @Field({ isRequired: true })
  type!: 'oauth2';

  /** The authorization server's token endpoint. The egress gate checks it as it checks `url`. */
  @ValidateWith(Boolean, 'is missing', { type: 'string', format: 'uri', maxLength: MAX_URL_LENGTH })
  @Field({ transform: parseTokenUrl, isRequired: true })
  tokenUrl!: string;

  @IsTrimmedText(MAX_TEXT_LENGTH)
  @Field({ isRequired: true })
  clientId!: string;

  /** Required, except in an `update` that keeps the stored one. It is never returned. */
  @IsOptionalNonNull()
  @IsTrimmedText(MAX_CLIENT_SECRET_LENGTH)
  @Field({
    schema: { format: 'password', writeOnly: true },
    description: 'Required, except in an update that keeps the stored one. It is never returned.',
  })
  clientSecret?: string | undefined;

  @IsNullable()
  @Field({ transform: parseScopes, schema: { type: 'array', items: { type: 'string' } } })
  scopes?: readonly string[] | null | undefined;

  /** Sent as the `audience` parameter, which some authorization servers require. */
  @IsNullable()
  @IsTrimmedText(MAX_TEXT_LENGTH)
  audience?: string | null | undefined;
}

/** A registration's `auth`: the OAuth2 client-credentials grant. */
export interface OAuth2Input extends OAuth2Dto {}

/** A registration's `auth`, without the client secret. */
export interface OAuth2View {
  readonly type: 'oauth2';
  readonly tokenUrl: string;
  readonly clientId: string;
  readonly scopes: readonly string[];
  readonly audience: string | null;
}

export interface OAuth2Settings extends OAuth2View {
  readonly clientSecret: string;
}

export function parseOAuth2Input(value: unknown, subject: string): OAuth2Input {
  return parseDto(OAuth2Dto, value, subject, {
    // A form submits an optional field that was left empty as a blank string.
    audience: (text) => (typeof text === 'string' ? text.trim() || null : text),
  });
}

export function toOAuth2View({ type, tokenUrl, clientId, scopes, audience }: OAuth2Input): OAuth2View {
  return Object.freeze({
    type,
    tokenUrl,
    clientId,
    scopes: Object.freeze([...(scopes ?? [])]),
    audience: audience ?? null,
  });
}

/** Returns the HTTP Basic credentials of RFC 6749, section 2.3.1, which encodes both values before it joins them. */
export function buildClientAuthorization({ clientId, clientSecret }: OAuth2Settings): string {
  const credentials = `${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`;
  return `Basic ${Buffer.from(credentials).toString('base64')}`;
}

function IsTrimmedText(maxLength: number): PropertyDecorator {
  return combineDecorators(
    ValidateWith(
      (value) =>
        typeof value === 'string' &&
        value !== '' &&
        value.length <= maxLength &&
        !INVISIBLE_CHARACTER.test(value),
      `must be a string of 1 to ${maxLength} characters, with no line break or invisible character`,
      { type: 'string', minLength: 1, maxLength },
    ),
    Field({ transform: (value) => (typeof value === 'string' ? value.trim() : value) }),
  );
}

function parseTokenUrl(value: unknown, subject: string): string {
  const { href, authorization } = parseEndpointUrl(value, subject);
  if (authorization === undefined) return href;
  throw createInvalidInputError(
    `${subject} must not contain a user name or password. Pass them as clientId and clientSecret.`,
  );
}

/** Also accepts scopes that are separated by spaces, as the protocol and most consoles write them. */
function parseScopes(value: unknown, subject: string): string[] {
  const entries: unknown[] = Array.isArray(value) ? value : [value];
  const isTextList =
    entries.length <= MAX_SCOPES_LENGTH && entries.every((entry) => typeof entry === 'string');
  if (!isTextList || entries.reduce((sum, entry) => sum + entry.length, 0) > MAX_SCOPES_LENGTH)
    throw createInvalidInputError(
      `${subject} must be an array of strings, of at most ${MAX_SCOPES_LENGTH} characters in total.`,
    );
  const scopes = entries.flatMap((entry) => entry.match(/\S+/g) ?? []);
  if (scopes.every((scope) => SCOPE_TOKEN.test(scope))) return [...new Set(scopes)];
  throw createInvalidInputError(
    `${subject} may contain only printable ASCII, without a double quote or a backslash.`,
  );
}
