import type { AbstractHttpAdapter } from '@nestjs/core';
import { createInvalidInputError } from '../../model/errors.js';
import { sendError } from '../json-response.js';
import { toBodyParseError } from './body-parse-error.js';

interface ParserError {
  readonly type?: string;
  readonly status?: number;
}

const PARSER_ERROR = /^(?:entity|charset|encoding|parameters)\./;

/**
 * Express rejects a malformed body or path before it selects a route, so `WebhookExceptionFilter` never sees that error.
 * Call this after the routes are added and before Nest adds its own error handler.
 */
export function registerExpressErrorHandler(adapter: AbstractHttpAdapter, paths: string[]): void {
  adapter.use(
    paths,
    (error: ParserError, _request: unknown, response: unknown, next: (error: unknown) => void) => {
      if (PARSER_ERROR.test(error.type ?? ''))
        return sendError(adapter, response, toBodyParseError(error.status));
      if (Error.isError(error) && error.name === 'URIError' && (error as ParserError).status === 400)
        return sendError(
          adapter,
          response,
          createInvalidInputError('The id in the path is not percent-encoded UTF-8.'),
        );
      return next(error);
    },
  );
}
