import { DatabaseSync } from 'node:sqlite';
import { Injectable, Module, VersioningType } from '@nestjs/common';
import { WebhookPortal } from '../../src/index.js';
import { HOUR_MS } from '../support/fixtures.js';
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

const ROUTES = [...listAllRoutes('broken', UNKNOWN_ID), ['GET', '/session'] as const];

const extractToken = (url: string) => url.split('#token=')[1]!;

@Injectable()
class SettingsService {
  constructor(readonly portal: WebhookPortal) {}
}

@Module({ providers: [SettingsService] })
class FeatureModule {}

describe.each(PLATFORMS)('portal links on %s', (platform) => {
  let httpApp: HttpApp;
  beforeAll(async () => {
    httpApp = await startHttpApp(platform, { imports: [FeatureModule] });
  });
  afterAll(() => httpApp.close());

  const getSession = async (link: { body: { url: string } }) =>
    (await httpApp.createPortalClient(link.body.url).get('/session')).body;

  it('has a random token in the fragment, expires after one hour and ignores the Host header', async () => {
    const { api, tenantId } = httpApp.createTenant();
    const startTime = Date.now();
    const link = await api.sendRawRequest(
      'POST',
      '/portal-links',
      { 'content-type': 'application/json', host: 'other.test' },
      '{}',
    );
    expect(link.status).toBe(201);
    expect(link.body).toEqual({
      url: expect.stringMatching(/^\/webhooks\/portal\/#token=[\w-]{43}$/),
      expiresAt: expect.any(String),
    });
    expect(Date.parse(link.body.expiresAt)).toBeGreaterThanOrEqual(startTime + HOUR_MS);
    expect(Date.parse(link.body.expiresAt)).toBeLessThanOrEqual(Date.now() + HOUR_MS);
    expect(await getSession(link)).toEqual({ tenantId, role: 'manager', expiresAt: link.body.expiresAt });
    expect((await api.post('/portal-links')).body.url).not.toBe(link.body.url);
  });

  it('never has a higher role than the caller', async () => {
    const { api, viewer, tenantId } = httpApp.createTenant();
    const operator = httpApp.createClientAs(OPERATOR);
    expect(await getSession(await viewer.post('/portal-links'))).toMatchObject({ tenantId, role: 'viewer' });
    expect(await getSession(await api.post('/portal-links', { role: 'Viewer' }))).toMatchObject({
      tenantId,
      role: 'viewer',
    });
    expect(await getSession(await operator.post(`/portal-links?tenantId=${tenantId}`))).toMatchObject({
      tenantId,
      role: 'manager',
    });
    expectErrorResponse(await viewer.post('/portal-links', { role: 'manager' }), 403, 'forbidden');
    expectErrorResponse(
      await operator.post(`/portal-links?tenantId=${tenantId}`, { role: 'operator' }),
      400,
      'invalid_input',
      /role/,
    );
  });

  it('can be created by a provider in a feature module', async () => {
    const { portal } = httpApp.app.get(SettingsService);
    const link = await portal.createLink({ tenantId: 'acme', role: 'viewer' });
    expect(await getSession({ body: link })).toEqual({
      tenantId: 'acme',
      role: 'viewer',
      expiresAt: link.expiresAt.toISOString(),
    });
    for (const principal of [
      undefined,
      { role: 'operator', tenantId: 'a' },
      { role: 'manager' },
      { tenantId: 'a' },
    ])
      await expect(portal.createLink(principal as never)).rejects.toMatchObject({ code: 'invalid_input' });
  });

  it("authorizes each route for its own tenant, with the admin API's rules", async () => {
    const { api, viewer, createDeadLetter } = httpApp.createTenant();
    const otherTenant = httpApp.createTenant();
    const [ownDeliveryId, foreignDeliveryId] = [
      await createDeadLetter(),
      await otherTenant.createDeadLetter('theirs'),
    ];
    const managerClient = httpApp.createPortalClient((await api.post('/portal-links')).body.url);
    const viewerClient = httpApp.createPortalClient((await viewer.post('/portal-links')).body.url);
    for (const [method, path] of listAllRoutes('theirs', foreignDeliveryId).filter(([, path]) =>
      /theirs|\d/.test(path),
    ))
      expectErrorResponse(await managerClient.sendJsonRequest(method, path), 404, 'not_found');
    expectErrorResponse(
      await managerClient.post('/registrations', { url: httpApp.receiver.url, secret: 'short' }),
      400,
      'invalid_input',
      /16/,
    );
    expectErrorResponse(
      await managerClient.sendRawRequest('POST', '/registrations/broken/pause', {}),
      415,
      'unsupported_media_type',
    );
    for (const [method, path] of listAllRoutes('broken', ownDeliveryId)) {
      expectErrorResponse(
        await managerClient.sendJsonRequest(method, `${path}?tenantId=${otherTenant.tenantId}`),
        403,
        'tenant_mismatch',
      );
      expectErrorResponse(
        await managerClient.sendJsonRequest(method, `${path}?allTenants=true`),
        403,
        'forbidden',
      );
      expect([method, path, (await viewerClient.sendJsonRequest(method, path)).status]).toEqual([
        method,
        path,
        method === 'GET' ? 200 : 403,
      ]);
      const body = method === 'POST' && path === '/registrations' ? { url: httpApp.receiver.url } : undefined;
      const { status, text } = await managerClient.sendJsonRequest(method, path, body);
      expect([method, path, status < 300, text.includes(otherTenant.tenantId)]).toEqual([
        method,
        path,
        true,
        false,
      ]);
    }
  });

  it('cannot access admin routes or create another link', async () => {
    const { url } = (await httpApp.createTenant().api.post('/portal-links')).body;
    const tokenClient = httpApp.createClient({ authorization: `Bearer ${extractToken(url)}` });
    expectErrorResponse(await tokenClient.get('/registrations'), 401, 'unauthorized');
    expectErrorResponse(await tokenClient.post('/portal-links'), 401, 'unauthorized');
    expect((await httpApp.createPortalClient(url).post('/portal-links')).status).toBe(404);
  });

  it('is the only credential that the portal routes accept', async () => {
    const { api, tenantId } = httpApp.createTenant();
    const token = extractToken((await api.post('/portal-links')).body.url);
    const invalidAuthHeaders = [
      {},
      createAuthHeaders({ tenantId, role: 'manager' }),
      { authorization: `Bearer ${token.slice(1)}` },
      { authorization: token },
    ];
    for (const headers of invalidAuthHeaders) {
      for (const [method, path] of ROUTES) {
        const response = await httpApp
          .createClient(headers, '/webhooks/portal/api')
          .sendJsonRequest(method, `${path}?token=${token}`);
        expectErrorResponse(response, 401, 'unauthorized');
        expect(response.headers['www-authenticate']).toBe('Bearer');
      }
    }
    const clientWithBothCredentials = httpApp.createClient(
      { ...createAuthHeaders(OPERATOR), authorization: `bearer ${token}` },
      '/webhooks/portal/api',
    );
    expect((await clientWithBothCredentials.get('/session')).body).toMatchObject({
      tenantId,
      role: 'manager',
    });
  });

  it('is stored as a digest, and is rejected after it expires', async () => {
    const { api, tenantId } = httpApp.createTenant();
    const { url } = (await api.post('/portal-links')).body;
    using db = new DatabaseSync(httpApp.databasePath, { timeout: 5000 });
    const row = db.prepare('select * from webhook_portal_links where tenant_id = ?').get(tenantId)!;
    expect(JSON.stringify(row)).not.toContain(extractToken(url));
    expectErrorResponse(
      await httpApp
        .createPortalClient(url.replace(extractToken(url), String(row.token_digest)))
        .get('/session'),
      401,
      'unauthorized',
    );
    db.prepare('update webhook_portal_links set expires_at = expires_at - ? where tenant_id = ?').run(
      HOUR_MS,
      tenantId,
    );
    for (const [method, path] of ROUTES)
      expectErrorResponse(
        await httpApp.createPortalClient(url).sendJsonRequest(method, path),
        401,
        'unauthorized',
        /expired/,
      );
  });

  it('is rejected after its tenant is erased', async () => {
    const { api, context } = httpApp.createTenant();
    const { url } = (await api.post('/portal-links')).body;
    await httpApp.manager.eraseTenant(context);
    expectErrorResponse(await httpApp.createPortalClient(url).get('/session'), 401, 'unauthorized');
  });

  it('has no routes unless the portal option is enabled', async () => {
    await using appWithoutPortal = await startHttpApp(platform, { admin: {} });
    const { api } = appWithoutPortal.createTenant();
    const responses = [
      await api.post('/portal-links'),
      await api.get('/portal/api/session'),
      await api.get('/portal/'),
      await api.get('/stats'),
    ];
    expect(responses.map(({ status }) => status)).toEqual([404, 404, 404, 200]);
  });

  it('uses baseUrl and the global prefix, and omits the API version', async () => {
    await using prefixedApp = await startHttpApp(platform, {
      admin: { path: '/admin/hooks/', portal: { baseUrl: ' https://App.example.com/ ' } },
      configure: (app) =>
        app.setGlobalPrefix('api').enableVersioning({ type: VersioningType.URI, defaultVersion: '1' }),
    });
    const { url } = (await prefixedApp.createTenant('/api/v1/admin/hooks').api.post('/portal-links')).body;
    expect(url).toMatch(/^https:\/\/app\.example\.com\/api\/admin\/hooks\/portal\/#token=/);
    expect(
      (await prefixedApp.createPortalClient(url.replace('https://app.example.com', '')).get('/session'))
        .status,
    ).toBe(200);
  });
});
