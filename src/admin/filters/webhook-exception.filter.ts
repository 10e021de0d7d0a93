import { Catch, HttpException, Logger, type ArgumentsHost, type ExceptionFilter } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { getFieldProblem, WebhookError } from '../../model/errors.js';
import { getAuthContext } from '../../tenancy/auth-context.js';
import { sendError } from '../json-response.js';

/** Gives every `HttpException` one response shape, including those of the application's guards. Other errors are left to the application. */
@Catch(HttpException)
export class WebhookExceptionFilter implements ExceptionFilter<HttpException> {
  private readonly logger = new Logger('WebhookAdmin');
  private lastLoggedMessage = '';

  constructor(private readonly adapterHost: HttpAdapterHost) {}

  catch(error: HttpException, host: ArgumentsHost): Promise<void> {
    // The response omits the cause, so it is logged: once, however many requests fail during an outage.
    if (
      error instanceof WebhookError &&
      error.code === 'store_unavailable' &&
      error.message !== this.lastLoggedMessage
    ) {
      this.lastLoggedMessage = error.message;
      this.logger.warn(error.message);
    }
    const fieldProblem = getAuthContext(host)?.via === 'portal' ? getFieldProblem(error) : undefined;
    return sendError(this.adapterHost.httpAdapter, host.switchToHttp().getResponse(), error, {
      fieldProblem,
    });
  }
}
