import type { FieldProblem } from '../../../../model/errors.js';
import { InputError } from '../utils/input.js';

/** A failed API request. `status` is 0 if no response was received. */
export class ApiError extends InputError {
  constructor(
    message: string,
    readonly status: number,
    field?: string,
  ) {
    super(field, message);
  }

  /** Whether the server may have applied the request. */
  get isOutcomeUnknown(): boolean {
    return this.status === 0 || this.status >= 500;
  }
}

/** The server's messages for these codes name ids and methods, which mean nothing to the portal's user. */
const MESSAGES_BY_CODE: Record<string, string> = {
  not_found: 'It no longer exists.',
  conflict: 'It was changed or removed in the meantime, so nothing was done.',
};

export function createResponseError(status: number, body: unknown): ApiError {
  const {
    code = '',
    message,
    fieldProblem,
  } = (body ?? {}) as { code?: string; message?: unknown; fieldProblem?: FieldProblem };
  if (fieldProblem) return new ApiError(fieldProblem.message, status, fieldProblem.field);
  if (typeof message !== 'string')
    return new ApiError(`The server returned an unexpected response (${status}). Try again shortly.`, status);
  return new ApiError(
    // The application's own checks can return the same codes, and their messages are for the user.
    (/^(?:Registration|Delivery|Dead letter|The registration)\b/.test(message) && MESSAGES_BY_CODE[code]) ||
      message
        .replace(/^Registration "(?:[^"\\]|\\.)*"/, 'This endpoint')
        .replace(/^The tenant has/, 'You have')
        .replace('active registrations. Unregister', 'endpoints. Remove'),
    status,
  );
}

export function createNoResponseError(isMutation: boolean, isTimeout: boolean): ApiError {
  const cause = isTimeout ? 'The server did not respond in time' : 'The connection to the server failed';
  return new ApiError(
    isMutation
      ? `${cause}, so this may or may not have been done. It is safe to try again.`
      : `${cause}. Check your connection and try again.`,
    0,
  );
}
