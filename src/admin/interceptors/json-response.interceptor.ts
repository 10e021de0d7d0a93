import { Injectable, type CallHandler, type ExecutionContext, type NestInterceptor } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { concatMap, type Observable } from 'rxjs';

import { sendJson } from '../json-response.js';

/**
 * Sends a route's result directly, so that the application's global interceptors never receive it. A serializer would
 * ignore `toJSON`, an envelope would change the shape, and a cache keyed by URL would show one tenant's response to another.
 */
@Injectable()
export class JsonResponseInterceptor implements NestInterceptor {
  constructor(private readonly adapterHost: HttpAdapterHost) {}

  intercept(context: ExecutionContext, next: CallHandler<unknown>): Observable<void> {
    const response: unknown = context.switchToHttp().getResponse();
    return next.handle().pipe(concatMap((body) => sendJson(this.adapterHost.httpAdapter, response, body)));
  }
}
