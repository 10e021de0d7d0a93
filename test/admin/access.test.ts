import {
  listAllRoutes,
  expectErrorResponse,
  OPERATOR,
  PLATFORMS,
  startHttpApp,
  UNKNOWN_ID,
  type HttpApp,
} from '../support/http-app.js';

const SHARED_ROUTES = listAllRoutes('broken', UNKNOWN_ID);
const ADMIN_ROUTES = [...SHARED_ROUTES, ['POST', '/portal-links'] as const];
const JSON_HEADERS = { 'content-type': 'application/json' };

describe.each(PLATFORMS)('admin route authorization on %s', (platform) => {
  let httpApp: HttpApp;
  beforeAll(async () => {
    httpApp = await startHttpApp(platform);
  });
  afterAll(() => httpApp.close());

  it('returns 401 on every route without a principal', async () => {
    for (const [method, path] of ADMIN_ROUTES)
      expectErrorResponse(await httpApp.createClient({}).sendJsonRequest(method, path), 401, 'unauthorized');
  });

  it('rejects every request if resolvePrincipal is not configured', async () => {
    await using appWithoutResolver = await startHttpApp(platform, {
      webhooks: { resolvePrincipal: undefined },
    });
    for (const [method, path] of ADMIN_ROUTES)
      expectErrorResponse(
        await appWithoutResolver.createTenant().api.sendJsonRequest(method, path),
        401,
        'unauthorized',
        /not authenticated/,
      );
  });

  it('gives a viewer read-only access', async () => {
    const { viewer, createDeadLetter } = httpApp.createTenant();
    const routes = listAllRoutes('broken', await createDeadLetter());
    for (const [method, path] of routes.filter(([method]) => method !== 'GET'))
      expectErrorResponse(await viewer.sendJsonRequest(method, path), 403, 'forbidden', /viewer/);
    for (const [, path] of routes.filter(([method]) => method === 'GET'))
      expect([path, (await viewer.get(path)).status]).toEqual([path, 200]);
    expect((await viewer.get('/audit')).body.items).toEqual([]);
  });

  it("treats another tenant's ids exactly as nonexistent ids, and sends no webhook", async () => {
    const owner = httpApp.createTenant();
    const { api } = httpApp.createTenant();
    const routesWithId = listAllRoutes('broken', UNKNOWN_ID).filter(([, path]) => /broken|0000/.test(path));
    const notFoundResponses = [];
    for (const [method, path] of routesWithId)
      notFoundResponses.push(await api.sendJsonRequest(method, path));
    const id = await owner.createDeadLetter();
    const requestCount = httpApp.receiver.requests.length;
    for (const [index, [method, path]] of routesWithId.entries()) {
      const response = await api.sendJsonRequest(method, path.replace(UNKNOWN_ID, id));
      expectErrorResponse(response, 404, 'not_found');
      expect(response.text.replace(id, UNKNOWN_ID)).toBe(notFoundResponses[index]!.text);
    }
    for (const listPath of [
      'registrations',
      'dead-letters',
      'dead-letters/summary',
      'deliveries',
      'stats',
      'audit',
    ])
      expect((await api.get(`/${listPath}`)).body).toEqual({ items: [], nextCursor: null });
    expect(
      (await api.post('/dead-letters/replay', { filter: { registrationId: 'broken' } })).body.count,
    ).toBe(0);
    expect((await api.delete('/dead-letters')).body.count).toBe(0);
    expect(httpApp.receiver.requests).toHaveLength(requestCount);
    expect((await owner.api.get(`/dead-letters/${id}`)).body.replayed).toBe(false);
    expect((await owner.api.get('/registrations/broken')).body).toMatchObject({
      active: true,
      paused: false,
    });
  });

  it("returns 403 for a tenantId that is not the principal's, and for allTenants", async () => {
    const { api, tenantId } = httpApp.createTenant();
    for (const [method, path] of ADMIN_ROUTES) {
      expectErrorResponse(
        await api.sendJsonRequest(method, `${path}?tenantId=other`),
        403,
        'tenant_mismatch',
      );
      expectErrorResponse(await api.sendJsonRequest(method, `${path}?allTenants=true`), 403, 'forbidden');
      if (method !== 'GET')
        expectErrorResponse(
          await api.sendJsonRequest(method, path, { tenantId: 'other' }),
          403,
          'tenant_mismatch',
        );
    }
    for (const query of [tenantId.toUpperCase(), '', `${tenantId}&tenantId=other`])
      expectErrorResponse(await api.get(`/registrations?tenantId=${query}`), 403, 'tenant_mismatch');
    expectErrorResponse(
      await api.post('/dead-letters/replay', { filter: { tenantId: 'other' } }),
      403,
      'tenant_mismatch',
    );
    expect((await api.get(`/registrations?tenantId=${tenantId}&allTenants=false`)).status).toBe(200);
  });

  it('requires an operator to pass either one tenantId or allTenants', async () => {
    const operator = httpApp.createClientAs(OPERATOR);
    for (const [method, path] of ADMIN_ROUTES)
      expectErrorResponse(await operator.sendJsonRequest(method, path), 400, 'invalid_input', /\?tenantId=/);
    for (const query of [
      'tenantId=',
      'tenantId=a&tenantId=b',
      'tenantId=a&allTenants=true',
      'allTenants=false',
      'allTenants=1',
    ])
      expectErrorResponse(await operator.get(`/registrations?${query}`), 400, 'invalid_input');
    expectErrorResponse(
      await operator.post('/registrations?tenantId=a', { tenantId: 'b' }),
      403,
      'tenant_mismatch',
    );
    expectErrorResponse(
      await operator.post('/dead-letters/replay?allTenants=true', { tenantId: 'a' }),
      400,
      'invalid_input',
    );
  });

  it("limits an operator's request to the tenant in tenantId", async () => {
    const [selectedTenant, otherTenant] = [httpApp.createTenant(), httpApp.createTenant()];
    await otherTenant.createDeadLetter();
    for (const [method, path] of listAllRoutes('broken', await selectedTenant.createDeadLetter())) {
      const body = {
        'POST /registrations': { url: httpApp.receiver.url },
        'POST /filters/test': { filter: {}, event: { type: 'job.completed' } },
      }[`${method} ${path}`];
      const { status, text } = await httpApp
        .createClientAs(OPERATOR)
        .sendJsonRequest(method, `${path}?tenantId=${selectedTenant.tenantId}`, body);
      expect([method, path, status < 300, text.includes(otherTenant.tenantId)]).toEqual([
        method,
        path,
        true,
        false,
      ]);
    }
    expect((await otherTenant.api.get('/dead-letters')).body.items).toHaveLength(1);
  });

  it("allows allTenants on an operator's list and bulk routes, but not on single-tenant routes", async () => {
    await using isolatedApp = await startHttpApp(platform);
    const tenants = [isolatedApp.createTenant(), isolatedApp.createTenant()];
    for (const tenant of tenants) {
      await tenant.createDeadLetter();
      await tenant.api.patch('/registrations/broken', { description: 'changed' });
    }
    const operator = isolatedApp.createClientAs(OPERATOR);
    for (const listPath of [
      'registrations',
      'dead-letters',
      'dead-letters/summary',
      'deliveries',
      'stats',
      'audit',
    ]) {
      const { items } = (await operator.get(`/${listPath}?allTenants=true`)).body;
      expect(new Set(items.map(({ tenantId }: any) => tenantId))).toEqual(
        new Set(tenants.map(({ tenantId }) => tenantId)),
      );
    }
    expect((await operator.post('/dead-letters/replay?allTenants=true', { dryRun: true })).body.count).toBe(
      2,
    );
    expect((await operator.delete('/dead-letters?allTenants=true')).body.count).toBe(2);
    for (const [method, path] of ADMIN_ROUTES.filter(
      ([method, path]) => /broken|0000/.test(path) || `${method} ${path}` === 'POST /registrations',
    ))
      expectErrorResponse(
        await operator.sendJsonRequest(method, `${path}?allTenants=true`),
        400,
        'invalid_input',
        /one tenant/,
      );
  });

  it('rejects every POST and PATCH that an HTML form could submit', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter();
    const formRequests: [Record<string, string>, string?][] = [
      [{}],
      [{}, '{}'],
      [{ 'content-type': 'text/plain' }, '{}'],
      [{ 'content-type': 'text/plain; application/json' }, '{}'],
      [{ 'content-type': 'application/x-www-form-urlencoded' }, 'url=x'],
      [{ 'content-type': 'multipart/form-data; boundary=x' }, '--x--'],
      [{ 'content-type': 'application/jsonp' }, '{}'],
    ];
    for (const [method, path] of ADMIN_ROUTES.filter(([method]) => method.startsWith('P'))) {
      for (const [headers, body] of formRequests)
        expectErrorResponse(
          await api.sendRawRequest(method, path, headers, body),
          415,
          'unsupported_media_type',
        );
    }
    expect((await api.get('/audit')).body.items).toEqual([]);
  });

  it('accepts a JSON content type in any letter case or with a charset, and a chunked or empty body', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter();
    const getPauseStatus = async (headers: Record<string, string>, body?: string) =>
      (await api.sendRawRequest('POST', '/registrations/broken/pause', headers, body)).status;
    expect(await getPauseStatus({ 'content-type': 'Application/JSON; charset=UTF-8' }, '{}')).toBe(200);
    expect(await getPauseStatus({ ...JSON_HEADERS, 'transfer-encoding': 'chunked' }, '{}')).toBe(200);
    expect(await getPauseStatus(JSON_HEADERS)).toBe(200);
    expect((await api.sendRawRequest('DELETE', '/registrations/broken', JSON_HEADERS)).status).toBe(204);
  });

  it('returns the standard error format for an invalid or oversized body', async () => {
    const { api } = httpApp.createTenant();
    const portal = httpApp.createPortalClient((await api.post('/portal-links')).body.url);
    for (const client of [api, portal]) {
      for (const path of [
        '/registrations',
        '/dead-letters/replay',
        `/registrations/${'x'.repeat(200)}/pause`,
      ]) {
        for (const body of ['{"url":', 'null', '"text"', '7', '[]'])
          expectErrorResponse(
            await client.sendRawRequest('POST', path, JSON_HEADERS, body),
            400,
            'invalid_input',
            /JSON object/,
          );
      }
    }
    const oversizedBody = JSON.stringify({ description: 'x'.repeat(2 ** 20) });
    expectErrorResponse(
      await api.sendRawRequest(
        'POST',
        '/registrations',
        { ...JSON_HEADERS, connection: 'keep-alive' },
        oversizedBody,
      ),
      413,
      'payload_too_large',
    );
  });

  it('returns 400 for a path that is not percent-encoded UTF-8', async () => {
    expect((await httpApp.createTenant().api.get('/registrations/%FF')).body).toMatchObject({
      statusCode: 400,
      code: expect.any(String),
      message: expect.any(String),
    });
  });
});
