import type { BuiltInSignature } from '../../signing/schemes/built-in-schemes.js';
import type { CustomScheme, HeaderValues } from '../../signing/schemes/custom.js';
import type { SchemeDefinition } from '../../signing/schemes/scheme.js';
import { getErrorMessage, quoteText } from '../errors.js';
import type { StoredEvent } from '../event/payload.js';
import type { JsonSchema } from '../field.decorator.js';

export const JSON_CONTENT_TYPE = 'application/json';

/** The event that `buildBody` receives. */
export interface FormatEvent<Data = any> {
  readonly id: string;
  readonly tenantId: string;
  readonly type: string;
  readonly jobId: string | null;
  readonly occurredAt: Date;
  /** A copy that is parsed from the stored JSON, so a date is a string. */
  readonly data: Data;
}

/** The input of `buildHeaders`. */
export interface HeaderContext {
  readonly eventId: string;
  readonly eventType: string;
  readonly tenantId: string;
  readonly deliveryId: string;
  /** Starts at 1, and continues across replays and probes. */
  readonly attempt: number;
}

/** Defines a request's body, headers and signatures. Its functions must be synchronous. */
export interface WebhookFormat {
  /** Shown to tenants. */
  description?: string | undefined;
  /** Returns a JSON value, a string or bytes to send unchanged, or `undefined` for no delivery. */
  buildBody(event: FormatEvent): unknown;
  /** Default: `application/json`. */
  contentType?: string | undefined;
  /** Runs for each attempt. */
  buildHeaders?: ((context: HeaderContext) => HeaderValues | undefined) | undefined;
  /** Default: `[{ scheme: 'standard' }]`. */
  signatures?: readonly (BuiltInSignature | CustomScheme)[] | undefined;
}

/** A header that a format sends. `description` is Markdown. */
export interface HeaderDescription {
  name: string;
  description: string;
  /** Whether every request is known to have it. */
  isRequired: boolean;
}

/** A validated format, built-in or custom. */
export interface ResolvedFormat {
  readonly name: string;
  readonly description: string | null;
  readonly contentType: string;
  readonly schemes: readonly SchemeDefinition[];
  readonly customSchemes: readonly CustomScheme[];
  /** The lower-case names of the headers that the built-in schemes, and the default format itself, always set. */
  readonly fixedHeaderNames: ReadonlySet<string>;
  /** Absent in the default format. It returns `undefined` for no delivery, and may throw. */
  readonly buildBody?: (event: StoredEvent) => Uint8Array | undefined;
  /** The application's function, whose result must be validated. */
  readonly buildHeaders?: WebhookFormat['buildHeaders'];
  /** Returns the JSON Schema of a body, given those of the event's type and data. Absent in a custom format. */
  readonly buildBodySchema?: (eventType: JsonSchema, data: JsonSchema) => JsonSchema;
}

/** A format could not build a request. The delivery becomes a dead letter with the reason `format_error`. */
export class FormatError extends Error {
  /** `message` is shown to the tenant. `logMessage` may also contain the text of the application's exception. */
  constructor(
    message: string,
    readonly logMessage = message,
  ) {
    super(message);
  }
}

/** Wraps an exception from one of the application's format functions, whose text a tenant must not read. */
class FormatFunctionError extends Error {}

/** Converts an error from calling `functionName`, or from validating its result. */
export function createFormatError(formatName: string, functionName: string, error: unknown): FormatError {
  const summary = `The format ${quoteText(formatName)} failed in ${functionName}`;
  const logMessage = `${summary}: ${getErrorMessage(error)}`;
  return new FormatError(
    error instanceof FormatFunctionError
      ? `${summary}: it threw an exception, which the sender has logged.`
      : logMessage,
    logMessage,
  );
}

export function describeMissingFormat(name: string): string {
  return `The format ${quoteText(name)} is not in the formats option.`;
}

/** Calls one of the application's format functions, and rejects an asynchronous result. */
export function callSynchronously<Result>(functionName: string, call: () => Result): Result {
  let result: Result;
  try {
    result = call();
  } catch (error) {
    throw new FormatFunctionError(getErrorMessage(error));
  }
  if (typeof (result as PromiseLike<unknown> | null | undefined)?.then !== 'function') return result;
  // Nothing awaits the promise, so its rejection would end the process.
  Promise.resolve(result).catch(() => undefined);
  throw new TypeError(`${functionName} returned a promise, but must be synchronous.`);
}

export function usesScheme(format: ResolvedFormat, name: SchemeDefinition['name']): boolean {
  return format.schemes.some((scheme) => scheme.name === name);
}

export function listSchemeHeaderNames({
  idHeader,
  timestampHeader,
  signatureHeader,
}: SchemeDefinition): string[] {
  return [idHeader, timestampHeader, signatureHeader].filter((name) => name !== undefined);
}

/** Returns the `schemes` and `fixedHeaderNames` of a format. */
export function resolveSchemes(
  schemes: readonly SchemeDefinition[],
  otherHeaderNames: readonly string[] = [],
): Pick<ResolvedFormat, 'schemes' | 'fixedHeaderNames'> {
  const names = [...otherHeaderNames, ...schemes.flatMap(listSchemeHeaderNames)];
  return { schemes, fixedHeaderNames: new Set(names.map((name) => name.toLowerCase())) };
}
