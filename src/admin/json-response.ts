import { STATUS_CODES } from 'node:http';
import { HttpException } from '@nestjs/common';
import { type AbstractHttpAdapter } from '@nestjs/core';
import { getField } from '../tenancy/http-request.js';

const CODE_BY_STATUS: Readonly<Record<number, string>> = { 400: 'invalid_input', 413: 'payload_too_large' };

export async function sendJson(
  adapter: AbstractHttpAdapter,
  response: unknown,
  body: unknown,
  status?: number,
): Promise<void> {
  // A timeout middleware of the application may have responded already.
  if (adapter.isHeadersSent(response)) return;
  adapter.setHeader(response, 'Cache-Control', 'no-store');
  adapter.setHeader(response, 'X-Content-Type-Options', 'nosniff');
  if (body !== undefined) adapter.setHeader(response, 'Content-Type', 'application/json; charset=utf-8');
  adapter.reply(response, JSON.stringify(body), status);
  // Fastify's reply is a thenable. Fastify responds twice if the handler ends while an onSend hook is still running.
  await Promise.resolve(response).catch(() => {});
}

/** Responds with `{ statusCode, code, message }` for any `HttpException`, and with the fields of `extra`. */
export function sendError(
  adapter: AbstractHttpAdapter,
  response: unknown,
  error: HttpException,
  extra?: object,
): Promise<void> {
  const statusCode = error.getStatus();
  const getStringField = (name: string): string | undefined => {
    const value = getField(error.getResponse(), name);
    return typeof value === 'string' ? value : undefined;
  };
  const defaultCode =
    CODE_BY_STATUS[statusCode] ?? (STATUS_CODES[statusCode] ?? 'error').toLowerCase().replaceAll(/\W+/g, '_');
  const body = {
    statusCode,
    code: getStringField('code') ?? error.errorCode ?? defaultCode,
    message: getStringField('message') ?? error.message,
    ...extra,
  };
  return sendJson(adapter, response, body, statusCode);
}
