import type { ExecutionContext, HttpException } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { getHttpRequest } from '../../tenancy/auth-context.js';
import { createHttpError } from '../../tenancy/http-request.js';

const BEARER = /^Bearer +([\w-]+)$/i;

export function readBearerToken(context: ExecutionContext): string | undefined {
  return BEARER.exec(getHttpRequest(context).headers.authorization ?? '')?.[1];
}

/** Sets the response's `WWW-Authenticate` header, and returns the 401 error to throw. */
export function createBearerError(
  adapter: AbstractHttpAdapter,
  context: ExecutionContext,
  message: string,
): HttpException {
  adapter.setHeader(context.switchToHttp().getResponse(), 'WWW-Authenticate', 'Bearer');
  return createHttpError('unauthorized', message);
}
