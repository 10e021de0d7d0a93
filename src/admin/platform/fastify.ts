import type { IncomingHttpHeaders } from 'node:http';
import { Readable } from 'node:stream';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { hasBody, isJson } from '../../tenancy/http-request.js';
import { sendError } from '../json-response.js';
import { toBodyParseError } from './body-parse-error.js';

/** The metadata key of a route's `config` in `@nestjs/platform-fastify`, which is not a dependency of this package. */
export const FASTIFY_ROUTE_CONFIG = '__fastify_route_config__';
export const API_ROUTE_FLAG = 'tenantWebhooks';
/** Marks a route that also matches with a trailing slash. */
export const OPTIONAL_SLASH_FLAG = 'tenantWebhooksOptionalSlash';

interface Request {
  readonly raw: { readonly httpVersionMajor: number };
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  params: Record<string, string>;
}

type Handler = (request: Request, reply: { callNotFound(): void }) => unknown;

interface RouteOptions {
  readonly method: string;
  readonly url: string;
  readonly handler: Handler;
  readonly config?: Record<string, unknown>;
  readonly constraints?: object;
  preParsing?: unknown;
  errorHandler?: unknown;
}

interface Fastify {
  addHook(name: 'onRoute', hook: (route: RouteOptions) => void): void;
  route(route: RouteOptions): void;
}

const adaptedInstances = new WeakSet<Fastify>();

/** Makes this module's routes behave on Fastify as they do on Express. Call it before the routes are added. */
export function adaptFastifyRoutes(adapter: AbstractHttpAdapter): void {
  const fastify = adapter.getInstance<Fastify>();
  if (adaptedInstances.has(fastify)) return;
  adaptedInstances.add(fastify);
  const allowLongId = createLongIdRouter(fastify);
  fastify.addHook('onRoute', (route) => {
    if (route.config?.[OPTIONAL_SLASH_FLAG] && route.method === 'GET') allowTrailingSlash(fastify, route);
    if (!route.config?.[API_ROUTE_FLAG]) return;
    route.preParsing = [route.preParsing ?? [], fillEmptyBody].flat();
    route.errorHandler = (
      error: { code?: unknown; statusCode?: number },
      _request: Request,
      reply: unknown,
    ) => {
      if (!String(error.code).startsWith('FST_ERR_CTP_')) throw error;
      return sendError(adapter, reply, toBodyParseError(error.statusCode));
    };
    allowLongId(route);
  });
}

/**
 * Adds a wildcard route that matches `url` with a trailing slash, which Nest strips from route paths. A static route
 * would conflict with `url` under Fastify's `ignoreTrailingSlash`.
 */
function allowTrailingSlash(fastify: Fastify, { method, url, handler }: RouteOptions): void {
  fastify.route({
    method,
    url: `${url}/*`,
    handler(request, reply) {
      return request.params['*'] === '' ? handler.call(this, request, reply) : reply.callNotFound();
    },
  });
}

/** Fastify rejects a JSON request with an empty body, which is how most clients send a POST without fields. */
async function fillEmptyBody(request: Request, _reply: unknown, payload: Readable): Promise<Readable> {
  // An HTTP/2 request can have a body without a Content-Length or Transfer-Encoding header.
  const isEmpty =
    request.raw.httpVersionMajor === 1 ? !hasBody(request) : request.headers['content-length'] === '0';
  if (!isEmpty || !isJson(request)) return payload;
  request.headers['content-length'] = '2';
  return Readable.from([Buffer.from('{}')]);
}

/**
 * By default, Fastify does not match a path parameter of over 100 characters, but an id may have 255. A wildcard has
 * no limit, so a wildcard route beside `:id` passes longer ids to the same handlers.
 */
function createLongIdRouter(fastify: Fastify): (route: RouteOptions) => void {
  const wildcards = new Map<string, Map<string, Handler>>();
  return ({ method, url, handler, config, constraints }) => {
    const [base = '', action] = url.split(/\/:id\b/);
    // Fastify adds a HEAD route for each GET route automatically.
    if (action === undefined || method === 'HEAD') return;
    const key = JSON.stringify([method, base, constraints]);
    const isFirst = !wildcards.has(key);
    const actions = wildcards.getOrInsert(key, new Map()).set(action, handler);
    if (!isFirst) return;
    const depth = base.split('/').length;
    fastify.route({
      method,
      url: `${base}/*`,
      config,
      constraints,
      handler(request, reply) {
        // The wildcard's value is already decoded, so an encoded slash in the id would look like a path separator.
        const [id = '', ...rest] = request.url.split('?', 1)[0]!.split('/').slice(depth);
        const actionHandler = id === '' ? undefined : actions.get(['', ...rest].join('/'));
        if (!actionHandler) return reply.callNotFound();
        const { '*': _wildcard, ...params } = request.params;
        request.params = { ...params, id: decodeURIComponent(id) };
        return actionHandler.call(this, request, reply);
      },
    });
  };
}
