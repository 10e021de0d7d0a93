import { HttpException, Logger } from '@nestjs/common';

const MAX_ERROR_LENGTH = 500;

const HTTP_STATUS = {
  tenant_mismatch: 403,
  invalid_input: 400,
  not_found: 404,
  conflict: 409,
  payload_too_large: 413,
  egress_refused: 422,
  store_unavailable: 503,
  overloaded: 503,
} as const;

/** Why a call was rejected. Codes are stable across releases; messages are not. */
export type WebhookErrorCode = keyof typeof HTTP_STATUS;

/** The optional parts of a `WebhookError`. */
export interface WebhookErrorOptions extends ErrorOptions {
  /** Replaces `message` in an HTTP response, where `message` has details for the application's developer only. */
  responseMessage?: string | undefined;
}

/** The input field that an error is about, and its problem without option names or ids. */
export interface FieldProblem {
  field: string;
  /** A sentence, or a predicate that starts with a space and follows the field's label. */
  message: string;
}

const fieldProblems = new WeakMap<object, FieldProblem>();

/** Records that `error` is about `field`, so that the portal shows `message` beside that field. Returns `error`. */
export function setFieldProblem<Thrown>(error: Thrown, field: string, message: string): Thrown {
  if (error instanceof WebhookError) fieldProblems.set(error, { field, message });
  return error;
}

export function getFieldProblem(error: object): FieldProblem | undefined {
  return fieldProblems.get(error);
}

/** Runs `validate`, and attributes what it throws to `field`. `subject` is the start of the message that names the field. */
export function validateField<Result>(field: string, subject: string, validate: () => Result): Result {
  try {
    return validate();
  } catch (error) {
    const message = getErrorMessage(error);
    const rule = message.startsWith(subject) ? message.slice(subject.length) : undefined;
    throw setFieldProblem(error, field, rule?.replace(/^: /, '') ?? message);
  }
}

/** An error with a stable `code`. Uncaught in a controller, it becomes an HTTP error response. */
export class WebhookError extends HttpException {
  readonly code: WebhookErrorCode;

  constructor(code: WebhookErrorCode, message: string, { responseMessage, cause }: WebhookErrorOptions = {}) {
    const statusCode = HTTP_STATUS[code];
    // A database error can contain hostnames and paths, which belong in the application's log and not in a response.
    const defaultResponseMessage =
      code === 'store_unavailable' ? 'The webhook store is unavailable. Try again shortly.' : message;
    super({ statusCode, code, message: responseMessage ?? defaultResponseMessage }, statusCode, { cause });
    this.message = message;
    this.code = code;
  }
}

const logger = new Logger('Webhooks');

class ProgrammingError extends WebhookError {
  #isLogged = false;

  constructor(message: string) {
    super('invalid_input', message);
    this.name = 'WebhookError';
    // Exception filters read these two fields of HttpException through getStatus() and getResponse().
    Object.assign(this, {
      status: 500,
      response: { statusCode: 500, code: 'internal_server_error', message: 'Internal server error' },
    });
  }

  /**
   * Logs the error, because Nest does not log an `HttpException`. An exception filter calls this method only for an
   * error that the application did not catch.
   */
  override getResponse(): string | object {
    if (!this.#isLogged) logger.error(this.message, this.stack);
    this.#isLogged = true;
    return super.getResponse();
  }
}

/**
 * An `invalid_input` error caused by the application's code, which no HTTP client can correct. Uncaught in a
 * controller, it is logged and becomes a 500 response that omits `message`.
 */
export function createProgrammingError(message: string): WebhookError {
  return new ProgrammingError(message);
}

export function createInvalidInputError(message: string): WebhookError {
  return new WebhookError('invalid_input', message);
}

/** Formats user-supplied text for a message or a log line: quoted, escaped and truncated. */
export function quoteText(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}

/** Sanitizes external text for storing or logging: truncated, with control characters replaced. */
export function toSingleLine(text: string): string {
  return text
    .slice(0, MAX_ERROR_LENGTH)
    .toWellFormed()
    .replace(/\p{Cc}/gu, ' ');
}

export function getErrorMessage(error: unknown): string {
  if (!Error.isError(error)) return String(error);
  // A connection refused on every address is an AggregateError with no message of its own.
  return error.message || ((error as NodeJS.ErrnoException).code ?? error.name);
}
