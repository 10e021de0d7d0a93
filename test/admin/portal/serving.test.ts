import { setImmediate as tick } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import fastifyHelmet from '@fastify/helmet';
import { jest } from '@jest/globals';
import { SetMetadata, UnauthorizedException, type CallHandler, type ExecutionContext } from '@nestjs/common';
import { APP_GUARD, Reflector } from '@nestjs/core';
import { JwtService } from '@nestjs/jwt';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import helmet from 'helmet';
import { map } from 'rxjs';
import { WebhookAdminModule, WebhookModule } from '../../../src/index.js';
import { registerCleanup, createSqliteStore } from '../../support/app.js';
import { PLATFORMS, startHttpApp, type HttpApp, type Platform } from '../../support/http-app.js';
import {
  BROWSER_TEST_TIMEOUT_MS,
  getButton,
  expectHeading,
  describeInChromium,
  getLink,
  createPage,
} from './browser.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

const jwt = new JwtService({ secret: 'a-secret-of-the-test-application' });

/** The JWT guard from the NestJS authentication guide. */
function canActivate(context: ExecutionContext): boolean {
  if (new Reflector().getAllAndOverride('isPublic', [context.getHandler(), context.getClass()])) return true;
  const request = context.switchToHttp().getRequest();
  try {
    request.user = jwt.verify(request.headers.authorization.slice('Bearer '.length));
    return true;
  } catch {
    throw new UnauthorizedException();
  }
}

/** Starts an application with a global prefix, a global JWT guard, helmet, and an interceptor that wraps every response. */
function startHardenedApp(platform: Platform): Promise<HttpApp> {
  return startHttpApp(platform, {
    providers: [{ provide: APP_GUARD, useValue: { canActivate } }],
    webhooks: { resolvePrincipal: ({ user }: any) => ({ tenantId: user.org, role: 'manager' }) },
    admin: { path: 'hooks', portal: { decorators: [SetMetadata('isPublic', true)] } },
    async configure(app) {
      app.setGlobalPrefix('api');
      app.useGlobalInterceptors({
        intercept: (_: unknown, next: CallHandler) => next.handle().pipe(map((data) => ({ data }))),
      });
      if (platform === 'express') return void app.use(helmet());
      await app.register(fastifyHelmet);
      app
        .getHttpAdapter()
        .getInstance()
        .addHook('onSend', () => tick());
    },
  });
}

describe.each(PLATFORMS)('the portal’s files on %s', (platform) => {
  let application: HttpApp;
  beforeAll(async () => void (application = await startHardenedApp(platform)));
  afterAll(() => application?.close());

  async function fetchPageAndAssets(pagePath: string) {
    const page = await application.sendRequest('GET', pagePath);
    const urls = Array.from(
      page.text.matchAll(/(?:src|href)="(.*?)"/g),
      ([, url]) => new URL(url!, `http://portal.test${pagePath}`),
    );
    return {
      page,
      urls,
      files: await Promise.all(urls.map((url) => application.sendRequest('GET', url.pathname + url.search))),
    };
  }

  it.each(['/api/hooks/portal', '/api/hooks/portal/', '/api/hooks/portal?next=/'])(
    'are found from the page at %s',
    async (path) => {
      const { page, files } = await fetchPageAndAssets(path);
      expect([page, ...files].map(({ status, headers }) => `${status} ${headers['content-type']}`)).toEqual(
        ['text/html', 'image/svg+xml', 'text/css', 'text/javascript'].map(
          (type) => `200 ${type}; charset=utf-8`,
        ),
      );
    },
  );

  it('are all same-origin, and are under 100 KB gzipped', async () => {
    const { page, urls, files } = await fetchPageAndAssets('/api/hooks/portal/');
    expect(urls.map((url) => url.host)).toEqual(['portal.test', 'portal.test', 'portal.test']);
    expect([page, ...files].reduce((bytes, { text }) => bytes + gzipSync(text).length, 0)).toBeLessThan(
      100_000,
    );
  });

  it('replace helmet’s CSP with one that has no unsafe- source, and keep its other headers', async () => {
    const { headers } = await application.sendRequest('GET', '/api/hooks/portal/');
    expect(headers['content-security-policy']).toMatch(/^default-src 'none'; script-src 'self';/);
    expect(headers['content-security-policy']).not.toContain('unsafe-');
    expect(headers).toMatchObject({ 'referrer-policy': 'no-referrer', 'x-frame-options': 'SAMEORIGIN' });
  });

  it('are cached as immutable only when the URL has the current version', async () => {
    const { page, files } = await fetchPageAndAssets('/api/hooks/portal/');
    const otherRelease = await application.sendRequest('GET', '/api/hooks/portal/assets/portal.js?v=0');
    expect([page, files[2]!, otherRelease].map(({ headers }) => headers['cache-control'])).toEqual([
      'no-cache',
      'max-age=31536000, immutable',
      'no-cache',
    ]);
  });

  it.each(['absent.js', 'constructor', '..%2Fpage-files.js'])('do not include %s', async (name) => {
    expect((await application.sendRequest('GET', `/api/hooks/portal/assets/${name}`)).status).toBe(404);
  });

  it('are not served unless the portal is enabled', async () => {
    await using appWithoutPortal = await startHttpApp(platform, { admin: {} });
    expect((await appWithoutPortal.sendRequest('GET', '/webhooks/portal/')).status).toBe(404);
  });
});

it('serves the page on a Fastify that ignores trailing slashes', async () => {
  const webhooks = WebhookModule.forRoot(createSqliteStore().options);
  const module = await Test.createTestingModule({
    imports: [webhooks, WebhookAdminModule.register({ portal: true })],
  }).compile();
  const app = module.createNestApplication<NestFastifyApplication>(
    new FastifyAdapter({ routerOptions: { ignoreTrailingSlash: true } }),
  );
  registerCleanup(() => app.close());
  await app.init();
  expect((await app.inject('/webhooks/portal/')).body).toContain('src="assets/portal.js');
  expect((await app.inject('/webhooks/portal')).body).toContain('src="portal/assets/portal.js');
  expect((await app.inject('/webhooks/portal/other')).statusCode).toBe(404);
});

describeInChromium('an application with a prefix, a global JWT guard and helmet', () => {
  it.each(PLATFORMS)(
    'lets a link manage endpoints on %s, and rejects its token on the admin routes',
    async (platform) => {
      const application = await startHardenedApp(platform);
      registerCleanup(application.close);
      await application.manager.register(
        { tenantId: 'acme' },
        { url: application.receiver.url, description: 'Billing' },
      );
      const user = application.createClient(
        { authorization: `Bearer ${jwt.sign({ org: 'acme' })}` },
        '/api/hooks',
      );
      const { url } = (await user.post('/portal-links')).body;
      const page = await createPage();

      await page.goto((await application.app.getUrl()) + url.replace('/#', '#'));
      await getLink(page, 'Billing').click();
      await page.goto(page.url().replace('portal#', 'portal/#'));
      await getButton(page, 'Send test').click();
      await expectHeading(page, 'The test was delivered');

      const tokenClient = application.createClient(
        { authorization: `Bearer ${url.split('=')[1]}` },
        '/api/hooks',
      );
      expect((await tokenClient.get('/registrations')).status).toBe(401);
    },
  );
});
