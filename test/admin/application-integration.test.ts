import { connect } from 'node:http2';
import { json } from 'node:stream/consumers';
import { setImmediate as tick } from 'node:timers/promises';
import {
  Body,
  Catch,
  ClassSerializerInterceptor,
  Controller,
  Header,
  Injectable,
  Module,
  Post,
  SetMetadata,
  UnauthorizedException,
  UseGuards,
  ValidationPipe,
  VersioningType,
  type ArgumentsHost,
  type CallHandler,
  type ExecutionContext,
} from '@nestjs/common';
import { APP_GUARD, NestFactory, Reflector, RouterModule } from '@nestjs/core';
import { map, of, tap } from 'rxjs';
import { sqliteStore, WebhookAdminModule, WebhookModule, WebhookPortal } from '../../src/index.js';
import {
  listAllRoutes,
  expectErrorResponse,
  OPERATOR,
  PLATFORMS,
  createAuthHeaders,
  startHttpApp,
  UNKNOWN_ID,
  type HttpApp,
} from '../support/http-app.js';

const Public = () => SetMetadata('public', true);
const getRequestHeaders = (context: ExecutionContext) => context.switchToHttp().getRequest().headers;

@Injectable()
class SessionService {
  findUser(key: string) {
    return key === 'good' ? { tenantId: 'acme', role: 'manager' } : undefined;
  }
}

@Module({ providers: [SessionService], exports: [SessionService] })
class AuthModule {}

@Injectable()
class SessionGuard {
  constructor(private readonly sessions: SessionService) {}

  canActivate(context: ExecutionContext) {
    const request = context.switchToHttp().getRequest();
    request.user = this.sessions.findUser(request.headers['x-session']);
    if (!request.user) throw new UnauthorizedException('Sign in first.');
    return true;
  }
}

@Controller('webhooks/stripe')
class IncomingController {
  @Post()
  receive(@Body() body: unknown) {
    return body;
  }
}

@Catch()
class CatchAllFilter {
  catch(_error: unknown, argumentsHost: ArgumentsHost) {
    argumentsHost.switchToHttp().getResponse().status(599).send({ handledBy: 'application' });
  }
}

/** Sends a fixed sequence of requests and returns each status and body, with ids, times, secrets and ports masked. */
async function recordResponses(httpApp: HttpApp): Promise<string[]> {
  const { api, createDeadLetter } = httpApp.createTenant();
  const unusualKeys = { constructor: 'kept', _hidden: 1, nested: { toString: 'kept' } };
  const id = await createDeadLetter('broken', {
    jobId: 1,
    data: { ...unusualKeys, big: JSON.rawJSON('9007199254740993') },
  });
  const responses = [
    await api.post('/registrations', {
      id: '007',
      url: httpApp.receiver.url,
      metadata: unusualKeys,
      headers: { 'X-Key': 'k' },
    }),
    await api.post('/registrations', { url: httpApp.receiver.url, unknown: 1 }),
    await api.post('/registrations', { url: httpApp.receiver.url, timeoutMs: '5' }),
    await api.patch('/registrations/007', { events: ['job.*'] }),
    await api.get('/registrations/007'),
    await api.get('/dead-letters?httpStatus=404&limit=1'),
    await api.get(`/dead-letters/${id}`),
    await api.delete('/registrations/007'),
  ];
  const volatilePattern = /[\da-f]{8}-[\da-f-]{27}|\d{4}-[\d-]+T[\d:.]+Z|whsec_[^"]+|127\.0\.0\.1:\d+/g;
  return responses.map(({ status, text }) => `${status} ${text.replaceAll(volatilePattern, '*')}`);
}

let baselineResponses: string[];
beforeAll(async () => {
  await using httpApp = await startHttpApp('express');
  baselineResponses = await recordResponses(httpApp);
});

describe.each(PLATFORMS)('the admin module in an application on %s', (platform) => {
  it('has no routes unless it is imported', async () => {
    await using httpApp = await startHttpApp(platform, { admin: false });
    expect((await httpApp.createTenant().api.get('/registrations')).status).toBe(404);
  });

  const strictPipeOptions = {
    whitelist: true,
    forbidNonWhitelisted: true,
    transform: true,
    validateCustomDecorators: true,
  };
  const envelopeInterceptor = {
    intercept: (_: unknown, next: CallHandler) => next.handle().pipe(map((data) => ({ data }))),
  };
  const lateHeaderInterceptor = {
    intercept: (context: ExecutionContext, next: CallHandler) =>
      next.handle().pipe(tap(() => context.switchToHttp().getResponse().header('X-Took', '1'))),
  };
  it.each<[string, (app: any) => unknown]>([
    ['no global enhancer', () => {}],
    ['a strict ValidationPipe', (app) => app.useGlobalPipes(new ValidationPipe(strictPipeOptions))],
    [
      'a serializer',
      (app) =>
        app.useGlobalInterceptors(
          new ClassSerializerInterceptor(app.get(Reflector), { strategy: 'excludeAll' }),
        ),
    ],
    ['a response envelope interceptor', (app) => app.useGlobalInterceptors(envelopeInterceptor)],
    ['a header set after the response is sent', (app) => app.useGlobalInterceptors(lateHeaderInterceptor)],
    ['a catch-all exception filter', (app) => app.useGlobalFilters(new CatchAllFilter())],
  ])('returns the same responses with %s', async (_name, configure) => {
    await using httpApp = await startHttpApp(platform, { configure });
    expect(baselineResponses.map((line) => Number.parseInt(line))).toEqual([
      201, 400, 400, 200, 200, 200, 200, 204,
    ]);
    expect(await recordResponses(httpApp)).toEqual(baselineResponses);
  });

  it('does not leak data between tenants through a cache interceptor keyed by URL', async () => {
    const cache = new Map<string, unknown>();
    const intercept = (context: ExecutionContext, next: CallHandler) => {
      const { url } = context.switchToHttp().getRequest();
      return cache.get(url) ? of(cache.get(url)) : next.handle().pipe(tap((value) => cache.set(url, value)));
    };
    await using httpApp = await startHttpApp(platform, {
      configure: (app) => app.useGlobalInterceptors({ intercept }),
    });
    const firstTenant = httpApp.createTenant();
    await firstTenant.createDeadLetter();
    expect((await firstTenant.api.get('/registrations')).body.items).toHaveLength(1);
    expect((await httpApp.createTenant().api.get('/registrations')).body.items).toEqual([]);
  });

  it("runs the application's guards before its own guard, and not on portal routes", async () => {
    await using httpApp = await startHttpApp(platform, {
      webhooks: { resolvePrincipal: async (request: any) => request.user },
      admin: {
        guards: [SessionGuard, { canActivate: (context) => !getRequestHeaders(context)['x-banned'] }],
        imports: [AuthModule],
        portal: true,
      },
    });
    for (const [method, path] of listAllRoutes('a', UNKNOWN_ID))
      expectErrorResponse(
        await httpApp.createClient({}).sendJsonRequest(method, path),
        401,
        'unauthorized',
        /^Sign in first\.$/,
      );
    expectErrorResponse(
      await httpApp.createClient({ 'x-session': 'good', 'x-banned': '1' }).get('/stats'),
      403,
      'forbidden',
    );
    const link = await httpApp.createClient({ 'x-session': 'good' }).post('/portal-links');
    expect((await httpApp.createPortalClient(link.body.url).get('/session')).body.tenantId).toBe('acme');
  });

  it.each(['getHandler', 'getClass'] as const)(
    'is subject to a global guard that reads %s(), and portal.decorators exempts only the portal',
    async (target) => {
      const canActivate = (context: ExecutionContext) =>
        Reflect.getMetadata('public', context[target]()) === true ||
        getRequestHeaders(context)['x-session'] === 'good';
      const providers = [{ provide: APP_GUARD, useValue: { canActivate } }];
      await using exemptApp = await startHttpApp(platform, {
        providers,
        admin: { portal: { decorators: [Public()] } },
      });
      await using guardedApp = await startHttpApp(platform, { providers });
      const createViewerPortalClient = async (httpApp: HttpApp) =>
        httpApp.createPortalClient(
          (await httpApp.app.get(WebhookPortal).createLink({ tenantId: 'acme', role: 'viewer' })).url,
        );

      for (const [method, path] of [...listAllRoutes('a', UNKNOWN_ID), ['POST', '/portal-links'] as const])
        expectErrorResponse(
          await exemptApp.createTenant().api.sendJsonRequest(method, path),
          403,
          'forbidden',
          /Forbidden resource/,
        );
      const user = exemptApp.createClient({
        'x-session': 'good',
        ...createAuthHeaders({ tenantId: 'acme', role: 'viewer' }),
      });
      expect((await user.get('/registrations')).status).toBe(200);
      expect((await (await createViewerPortalClient(exemptApp)).get('/registrations')).status).toBe(200);
      expectErrorResponse(
        await exemptApp.createClient({}).get('/portal/api/registrations'),
        401,
        'unauthorized',
      );
      expectErrorResponse(
        await (await createViewerPortalClient(guardedApp)).get('/registrations'),
        403,
        'forbidden',
      );
    },
  );

  it('applies each of portal.decorators once to a portal route, and never to an admin route', async () => {
    let guardCallCount = 0;
    const decorators = [Header('X-Portal', 'yes'), UseGuards({ canActivate: () => ++guardCallCount > 0 })];
    await using httpApp = await startHttpApp(platform, { admin: { portal: { decorators } } });
    const link = await httpApp.createTenant().api.post('/portal-links');
    expect([link.headers['x-portal'], guardCallCount]).toEqual([undefined, 0]);
    expect([
      (await httpApp.createPortalClient(link.body.url).get('/stats')).headers['x-portal'],
      guardCallCount,
    ]).toEqual(['yes', 1]);
  });

  it.each<[string, string, (app: any) => unknown]>([
    ['a global prefix', '/api/webhooks', (app) => app.setGlobalPrefix('/api/')],
    [
      'two URI versions',
      '/v2/webhooks',
      (app) => app.enableVersioning({ type: VersioningType.URI, defaultVersion: ['1', '2'] }),
    ],
    [
      'a version in a header',
      '/webhooks',
      (app) => app.enableVersioning({ type: VersioningType.HEADER, header: 'x-v', defaultVersion: '1' }),
    ],
  ])(
    'supports long ids, the standard error format and portal links with %s',
    async (_name, basePath, configure) => {
      await using httpApp = await startHttpApp(platform, { configure });
      const api = httpApp.createClient(
        { ...createAuthHeaders({ tenantId: 'acme', role: 'manager' }), 'x-v': '1' },
        basePath,
      );
      const id = 'x'.repeat(255);
      await api.post('/registrations', { id, url: httpApp.receiver.url });
      expect((await api.post(`/registrations/${id}/pause`)).body).toMatchObject({ id, paused: true });
      expectErrorResponse(
        await api.sendRawRequest('POST', '/registrations', { 'content-type': 'application/json' }, '{'),
        400,
        'invalid_input',
      );
      expect(
        (
          await httpApp
            .createPortalClient((await api.post('/portal-links')).body.url)
            .get(`/registrations/${id}`)
        ).status,
      ).toBe(200);
    },
  );

  it("uses the path prefix from the application's RouterModule", async () => {
    await using httpApp = await startHttpApp(platform, {
      imports: [RouterModule.register([{ path: 'admin', module: WebhookAdminModule }])],
    });
    const { api } = httpApp.createTenant('/admin/webhooks');
    expectErrorResponse(
      await api.sendRawRequest('POST', '/registrations', { 'content-type': 'application/json' }, '{'),
      400,
      'invalid_input',
    );
    expect(
      (await httpApp.createPortalClient((await api.post('/portal-links')).body.url).get('/session')).status,
    ).toBe(200);
  });

  it('validates a :tenantId path parameter against the principal', async () => {
    await using httpApp = await startHttpApp(platform, {
      admin: { path: 'tenants/:tenantId/webhooks', portal: true },
    });
    const principal = { tenantId: 'a/b c', role: 'manager' };
    expectErrorResponse(
      await httpApp.createClientAs(principal, '/tenants/other/webhooks').get('/stats'),
      403,
      'tenant_mismatch',
    );
    expectErrorResponse(
      await httpApp
        .createClientAs(principal, '/tenants/other/webhooks')
        .get(`/registrations/${'x'.repeat(200)}`),
      403,
      'tenant_mismatch',
    );
    const link = await httpApp.createClientAs(principal, '/tenants/a%2Fb%20c/webhooks').post('/portal-links');
    expect((await httpApp.createPortalClient(link.body.url).get('/session')).body.tenantId).toBe('a/b c');
  });

  it('can be mounted twice, each time with its own guards', async () => {
    const internalAdminModule = WebhookAdminModule.register({
      path: '',
      guards: [{ canActivate: (context) => 'x-staff' in getRequestHeaders(context) }],
    });
    await using httpApp = await startHttpApp(platform, { imports: [internalAdminModule] });
    expect((await httpApp.createTenant().api.get('/stats')).status).toBe(200);
    expectErrorResponse(await httpApp.createTenant('').api.get('/stats'), 403, 'forbidden');
    expect(
      (
        await httpApp
          .createClient({ ...createAuthHeaders(OPERATOR), 'x-staff': '1' }, '')
          .get('/stats?allTenants=true')
      ).status,
    ).toBe(200);
  });

  it("does not handle the application's routes under the same path, or the application's errors", async () => {
    await using httpApp = await startHttpApp(platform, {
      controllers: [IncomingController],
      webhooks: { resolvePrincipal: (request: any) => request.user.principal },
      configure: (app) => app.useGlobalFilters(new CatchAllFilter()),
    });
    const client = httpApp.createClient({});
    expect((await client.post('/stripe', { a: 1 })).body).toEqual({ a: 1 });
    expect(
      (await client.sendRawRequest('POST', '/stripe', { 'content-type': 'application/json' }, '{')).body,
    ).toEqual({
      handledBy: 'application',
    });
    expect((await client.get('/stats')).body).toEqual({ handledBy: 'application' });
  });
});

describe('the admin module with a non-default application configuration', () => {
  it('rejects a body when the Express body parser is disabled, instead of treating it as an empty filter', async () => {
    await using httpApp = await startHttpApp('express', { application: { bodyParser: false } });
    const { api, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter();
    expectErrorResponse(
      await api.post('/dead-letters/replay', { dryRun: true }),
      500,
      'internal_server_error',
      /^Internal server error$/,
    );
  });

  it("responds once with async Fastify onSend hooks, and passes hook errors to the application's filter", async () => {
    let onSendCount = 0;
    await using httpApp = await startHttpApp('fastify', {
      configure: (app) =>
        app
          .useGlobalFilters(new CatchAllFilter())
          .getHttpAdapter()
          .getInstance()
          .addHook('onSend', async () => {
            await tick(onSendCount++);
          })
          .addHook('preHandler', async ({ headers }: any) => {
            if (headers['x-banned']) throw new Error('banned');
          }),
    });
    const { api } = httpApp.createTenant();
    expect([
      (await api.get('/stats')).status,
      (await api.get('/registrations/absent')).status,
      onSendCount,
    ]).toEqual([200, 404, 2]);
    for (const path of ['/stats', `/registrations/${'x'.repeat(200)}`])
      expect((await api.sendRawRequest('GET', path, { 'x-banned': '1' })).body).toEqual({
        handledBy: 'application',
      });
  });

  it('reads an HTTP/2 body that has no Content-Length', async () => {
    await using httpApp = await startHttpApp('fastify', { fastify: { http2: true } });
    const session = connect(`http://127.0.0.1:${httpApp.port}`);
    const headers = {
      ...createAuthHeaders({ tenantId: 'acme', role: 'manager' }),
      'content-type': 'application/json',
    };
    const stream = session.request({
      ':method': 'POST',
      ':path': '/webhooks/dead-letters/replay',
      ...headers,
    });
    const response = await json(stream.end('{"dryRun":true}')).finally(() => session.destroy());
    expect(response).toEqual({ replayId: null, count: 0, dryRun: true });
  });

  it('creates portal links in a process that has no HTTP server', async () => {
    await using httpApp = await startHttpApp('express');
    @Module({
      imports: [
        WebhookModule.forRoot({ store: sqliteStore({ path: httpApp.databasePath }) }),
        WebhookAdminModule.register({ portal: true }),
      ],
    })
    class WorkerModule {}
    const worker = await NestFactory.createApplicationContext(WorkerModule, {
      logger: false,
      abortOnError: false,
    });
    const link = await worker
      .get(WebhookPortal)
      .createLink({ tenantId: 'acme', role: 'viewer' })
      .finally(() => worker.close());
    expect((await httpApp.createPortalClient(link.url).get('/session')).body.tenantId).toBe('acme');
  });

  it.each<[unknown, RegExp]>([
    [null, /must be an object/],
    [{ guard: [] }, /"guard" is not known\. Use one of path, guards, imports, portal/],
    [{ path: 7 }, /path must be a string/],
    [{ path: 'hooks/*' }, /path may contain/],
    [{ path: '../hooks' }, /path may contain/],
    [{ guards: SessionGuard }, /guards must be an array/],
    [{ guards: [undefined] }, /guards must be an array/],
    [{ guards: [() => true] }, /guards must be an array/],
    [{ imports: [undefined] }, /imports must be an array/],
    [{ portal: 'no' }, /portal must be true, false or/],
    [{ portal: null }, /portal must be true, false or/],
    [{ portal: { decorator: [] } }, /portal: "decorator" is not known/],
    [{ portal: { decorators: Public() } }, /decorators must be an array/],
    [{ portal: { decorators: [Public] } }, /decorators.*Public\(\)/],
    [{ portal: { baseUrl: 'app.example.com' } }, /baseUrl must be an http or https URL/],
    [{ portal: { baseUrl: 'https://app.example.com/?a' } }, /baseUrl must be an http or https URL/],
  ])('register rejects the options %j', (options, message) => {
    expect(() => WebhookAdminModule.register(options as never)).toThrow(message);
  });
});
