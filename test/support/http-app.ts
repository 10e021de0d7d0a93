import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { request, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Module, type ModuleMetadata, type NestApplicationOptions } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import {
  sqliteStore,
  WebhookAdminModule,
  WebhookDelivery,
  WebhookManager,
  WebhookModule,
  type WebhookAdminOptions,
} from '../../src/index.js';
import { startReceiver } from './receiver.js';

export const PLATFORMS = ['express', 'fastify'] as const;
export type Platform = (typeof PLATFORMS)[number];
export type HttpApp = Awaited<ReturnType<typeof startHttpApp>>;
export type Client = ReturnType<HttpApp['createClient']>;

export interface HttpResponse {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
  body: any;
}

interface HttpAppOptions extends ModuleMetadata {
  webhooks?: Record<string, unknown>;
  /** `false` omits `WebhookAdminModule`. */
  admin?: WebhookAdminOptions | false;
  application?: NestApplicationOptions;
  fastify?: object;
  configure?: (app: any) => unknown;
}

export const OPERATOR = { role: 'operator', actor: 'support' };
export const UNKNOWN_ID = '01900000-0000-7000-8000-000000000000';

/** Replaces the application's authentication: reads the principal from the `x-principal` header. */
function resolvePrincipal({ headers }: { headers: Record<string, string | undefined> }) {
  return JSON.parse(decodeURIComponent(headers['x-principal'] ?? 'null'));
}

export function createAuthHeaders(principal: unknown): Record<string, string> {
  return { 'x-principal': encodeURIComponent(JSON.stringify(principal)) };
}

/** The smallest body that a route accepts. */
function createMinimalBody(path: string): object {
  if (/^\/deliveries\/(?:retry|cancel)\b/.test(path)) return { filter: { jobId: 'none' } };
  if (path.startsWith('/filters/test')) return { filter: { type: 'a' }, event: { type: 'a' } };
  return /\/backfill\b/.test(path) ? { since: '2020-01-01T00:00:00Z' } : {};
}

/** Starts an HTTP application with a SQLite store, and a receiver that returns 404 for paths that end in `/gone`. */
export async function startHttpApp(platform: Platform, options: HttpAppOptions = {}) {
  const {
    webhooks,
    admin = { portal: true },
    application,
    fastify,
    configure,
    imports = [],
    ...metadata
  } = options;
  const receiver = await startReceiver({
    tls: false,
    respond: ({ path }) => (path.endsWith('/gone') ? { status: 404, body: 'no such hook' } : 200),
  });
  const directory = mkdtempSync(join(tmpdir(), 'webhooks-admin-'));
  const releaseResources = () =>
    receiver.close().then(() => rmSync(directory, { recursive: true, force: true }));
  const databasePath = join(directory, 'webhooks.db');

  @Module({
    ...metadata,
    imports: [
      WebhookModule.forRoot({
        store: sqliteStore({ path: databasePath }),
        egress: receiver.egress,
        resolvePrincipal,
        ...webhooks,
      }),
      ...(admin ? [WebhookAdminModule.register(admin)] : []),
      ...imports,
    ],
  })
  class AppModule {}

  const adapter = platform === 'express' ? new ExpressAdapter() : new FastifyAdapter(fastify);
  const app = await NestFactory.create(AppModule, adapter, {
    logger: false,
    abortOnError: false,
    ...application,
  });
  await configure?.(app);
  await app.listen(0, '127.0.0.1');
  const { port } = app.getHttpServer().address() as AddressInfo;
  const manager = app.get(WebhookManager);

  /** Sends `path` verbatim, whereas `fetch` would normalize it. */
  async function sendRequest(
    method: string,
    path: string,
    headers: Record<string, string> = {},
    body?: string,
  ) {
    const lengthHeader =
      body === undefined || headers['transfer-encoding'] ? {} : { 'content-length': Buffer.byteLength(body) };
    const clientRequest = request({
      host: '127.0.0.1',
      port,
      method,
      path,
      headers: { ...lengthHeader, ...headers },
      agent: false,
    });
    const [response] = (await once(clientRequest.end(body), 'response')) as [IncomingMessage];
    const responseText = await text(response);
    const isJson = responseText !== '' && response.headers['content-type']?.startsWith('application/json');
    return {
      status: response.statusCode!,
      headers: response.headers,
      text: responseText,
      body: isJson ? JSON.parse(responseText) : undefined,
    } as HttpResponse;
  }

  function createClient(headers: Record<string, string>, basePath = '/webhooks') {
    const sendJsonRequest = (
      method: string,
      path: string,
      body: unknown = method.startsWith('P') ? createMinimalBody(path) : undefined,
    ) =>
      body === undefined
        ? sendRequest(method, basePath + path, headers)
        : sendRequest(
            method,
            basePath + path,
            { ...headers, 'content-type': 'application/json' },
            JSON.stringify(body),
          );
    return {
      sendJsonRequest,
      get: (path: string) => sendJsonRequest('GET', path),
      post: (path: string, body?: unknown) => sendJsonRequest('POST', path, body),
      patch: (path: string, body?: unknown) => sendJsonRequest('PATCH', path, body),
      delete: (path: string) => sendJsonRequest('DELETE', path),
      sendRawRequest: (method: string, path: string, extraHeaders: Record<string, string>, body?: string) =>
        sendRequest(method, basePath + path, { ...headers, ...extraHeaders }, body),
    };
  }

  const createClientAs = (principal: unknown, basePath?: string) =>
    createClient(createAuthHeaders(principal), basePath);

  /** Creates a unique tenant, with a manager client (`api`) and a viewer client. */
  function createTenant(basePath?: string) {
    const tenantId = `tenant-${randomUUID()}`;
    const context = { tenantId };
    return {
      tenantId,
      context,
      api: createClientAs({ tenantId, role: 'manager', actor: 'ann' }, basePath),
      viewer: createClientAs({ tenantId, role: 'viewer', actor: 'vic' }, basePath),
      /** Registers an endpoint that returns 404, dispatches `event` to it and returns the dead letter's delivery id. */
      async createDeadLetter(this: void, id = 'broken', event: object = {}): Promise<string> {
        await manager.register(context, { id, url: `${receiver.url}/gone`, events: [] });
        const jobId = randomUUID();
        await manager.dispatch(context, { type: 'job.failed', jobId, ...event }, { until: 'settled' });
        const deadLetters = await Array.fromAsync(
          app.get(WebhookDelivery).deadLetters(context, { registrationId: id }),
        );
        return deadLetters[0]!.deliveryId;
      },
    };
  }

  const closeApp = () => app.close().finally(releaseResources);
  return {
    app,
    port,
    databasePath,
    receiver,
    manager,
    sendRequest,
    createClient,
    createClientAs,
    createTenant,
    /** Creates a portal API client that authenticates with the token in the portal link `url`. */
    createPortalClient(url: string) {
      const [pageUrl, token] = url.split('#token=');
      return createClient({ authorization: `Bearer ${token}` }, `${pageUrl}api`);
    },
    close: closeApp,
    [Symbol.asyncDispose]: closeApp,
  };
}

/** Lists the routes that the admin API and the portal API have in common. */
export function listAllRoutes(registrationId: string, deliveryId: string): [method: string, path: string][] {
  const registration = `/registrations/${registrationId}`;
  return [
    ['GET', '/registrations'],
    ['POST', '/registrations'],
    ['GET', registration],
    ['PATCH', registration],
    ['POST', `${registration}/pause`],
    ['POST', `${registration}/resume`],
    ['POST', `${registration}/rotate-secret`],
    ['POST', `${registration}/finish-rotation`],
    ['POST', `${registration}/test`],
    ['POST', `${registration}/backfill`],
    ['POST', '/filters/test'],
    ['GET', '/dead-letters'],
    ['GET', '/dead-letters/summary'],
    ['GET', `/dead-letters/${deliveryId}`],
    ['POST', `/dead-letters/${deliveryId}/mark-replayed`],
    ['POST', `/dead-letters/${deliveryId}/replay`],
    ['POST', '/dead-letters/replay'],
    ['GET', '/deliveries'],
    ['GET', `/deliveries/${deliveryId}`],
    ['POST', '/deliveries/retry'],
    ['POST', '/deliveries/cancel'],
    ['GET', '/replays'],
    ['GET', '/events'],
    ['GET', '/stats'],
    ['GET', '/endpoint-health'],
    ['GET', '/event-types'],
    ['GET', '/formats'],
    ['GET', '/audit'],
    ['DELETE', '/dead-letters'],
    ['DELETE', registration],
  ];
}

/** Asserts the status, a body of exactly `statusCode`, `code` and `message`, and `Cache-Control: no-store`. */
export function expectErrorResponse(
  response: HttpResponse,
  statusCode: number,
  code: string,
  message: RegExp = /./,
): void {
  expect({ status: response.status, body: response.body, cache: response.headers['cache-control'] }).toEqual({
    status: statusCode,
    body: { statusCode, code, message: expect.stringMatching(message) },
    cache: 'no-store',
  });
}
