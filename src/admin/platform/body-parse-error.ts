import type { HttpException } from '@nestjs/common';
import { createInvalidInputError, WebhookError } from '../../model/errors.js';
import { JSON_REQUIRED_MESSAGE } from '../../tenancy/access-rules.js';
import { createHttpError } from '../../tenancy/http-request.js';

/** Replaces the error of the platform's body parser, whose message may quote a secret from the body. */
export function toBodyParseError(status: number | undefined): HttpException {
  if (status === 415) return createHttpError('unsupported_media_type', JSON_REQUIRED_MESSAGE);
  return status === 413
    ? new WebhookError('payload_too_large', "The body is over this server's size limit.")
    : createInvalidInputError('The body must be a JSON object, and could not be parsed as one.');
}
