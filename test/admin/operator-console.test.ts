import { ALL_TENANTS, sqliteStore, WebhookPortal } from '../../src/index.js';
import { waitUntil } from '../support/app.js';
import { HOUR_MS, range } from '../support/fixtures.js';
import { expectErrorResponse, OPERATOR, PLATFORMS, startHttpApp, type HttpApp } from '../support/http-app.js';

const CONSOLE_PATHS = ['/operator/summary', '/operator/endpoints', '/operator/search?query=tenant'];

describe.each(PLATFORMS)('on %s', (platform) => {
  let httpApp: HttpApp;
  let portal: WebhookPortal;
  beforeEach(async () => {
    httpApp = await startHttpApp(platform);
    portal = httpApp.app.get(WebhookPortal);
  });
  afterEach(() => httpApp.close());

  const openLink = async (...args: Parameters<WebhookPortal['createLink']>) =>
    httpApp.createPortalClient((await portal.createLink(...args)).url);
  const openConsole = () => openLink({ role: 'operator', actor: 'support' });

  describe('link options', () => {
    test('set the lifetime and the displayed name, in code and over HTTP', async () => {
      const { api, tenantId } = httpApp.createTenant();
      const options = { ttlMs: 7 * 24 * HOUR_MS, tenantName: ' Acme <b>Ltd</b> ' };
      const startedAt = Date.now();
      const links = [
        await portal.createLink({ tenantId, role: 'viewer' }, options),
        (await api.post('/portal-links', options)).body,
      ];
      for (const { url } of links) {
        const { body } = await httpApp.createPortalClient(url).get('/session');
        expect(body).toMatchObject({ tenantId, tenantName: 'Acme <b>Ltd</b>' });
        expect(Date.parse(body.expiresAt)).toBeGreaterThanOrEqual(startedAt + options.ttlMs);
        expect(Date.parse(body.expiresAt)).toBeLessThanOrEqual(Date.now() + options.ttlMs);
      }
      const shortLived = await openLink({ tenantId, role: 'viewer' }, { ttlMs: 1 });
      await waitUntil(async () => expectErrorResponse(await shortLived.get('/session'), 401, 'unauthorized'));
    });

    test('are validated', async () => {
      const { api, tenantId } = httpApp.createTenant();
      for (const options of [
        { ttlMs: 7 * 24 * HOUR_MS + 1 },
        { ttlMs: 0 },
        { ttlMs: null },
        { tenantName: 'a\nb' },
        { ttl: 5 },
      ]) {
        await expect(portal.createLink({ tenantId, role: 'viewer' }, options as never)).rejects.toMatchObject(
          {
            code: 'invalid_input',
          },
        );
        expectErrorResponse(await api.post('/portal-links', options), 400, 'invalid_input');
      }
    });
  });

  test('revokeLinks ends the selected links in another process', async () => {
    await using other = await startHttpApp(platform, {
      webhooks: { store: sqliteStore({ path: httpApp.databasePath }) },
    });
    const clients = [
      await openLink({ tenantId: 'acme', role: 'manager', actor: '42' }),
      await openLink({ tenantId: 'acme', role: 'viewer', actor: 'user-2' }),
      await openLink({ tenantId: 'globex', role: 'viewer', actor: '42' }),
      await openConsole(),
    ];
    const getStatuses = () =>
      Promise.all(clients.map(async (client) => (await client.get('/session')).status));
    const otherPortal = other.app.get(WebhookPortal);
    for (const options of [{ actor: null }, { user: '42' }])
      await expect(otherPortal.revokeLinks(ALL_TENANTS, options as never)).rejects.toMatchObject({
        code: 'invalid_input',
      });
    expect(await getStatuses()).toEqual([200, 200, 200, 200]);
    expect(await otherPortal.revokeLinks({ tenantId: 'acme' }, { actor: 42 as never })).toBe(1);
    expect(await getStatuses()).toEqual([401, 200, 200, 200]);
    expect(await otherPortal.revokeLinks({ tenantId: 'acme' })).toBe(1);
    expect(await getStatuses()).toEqual([401, 401, 200, 200]);
    expect(await otherPortal.revokeLinks(ALL_TENANTS)).toBe(2);
    expect(await getStatuses()).toEqual([401, 401, 401, 401]);
  });

  test('only an operator gets a console link over HTTP, and that is audited', async () => {
    const operator = httpApp.createClientAs(OPERATOR);
    const path = '/portal-links?allTenants=true';
    expectErrorResponse(await httpApp.createTenant().api.post(path), 403, 'forbidden');
    expectErrorResponse(await operator.post(path, { role: 'viewer' }), 400, 'invalid_input', /role/);
    expectErrorResponse(
      await operator.post(path, { tenantName: 'Acme' }),
      400,
      'invalid_input',
      /tenantName/,
    );
    const { body: link } = await operator.post(path);
    const client = httpApp.createPortalClient(link.url);
    expect((await client.get('/session')).body).toEqual({
      role: 'operator',
      actor: 'support',
      expiresAt: link.expiresAt,
    });
    expect((await client.get('/audit?allTenants=true')).body.items).toMatchObject([
      { action: 'portal-link.created', tenantId: null, actor: 'support' },
    ]);
    expect((await client.post(path)).status).toBe(404);
  });

  test("no tenant's link reaches the console's routes or another tenant", async () => {
    const client = await openLink({ tenantId: 'acme', role: 'manager' });
    for (const path of CONSOLE_PATHS) expectErrorResponse(await client.get(path), 403, 'forbidden');
    for (const path of ['/operator/summary', '/endpoint-health', '/audit', '/session']) {
      expectErrorResponse(await client.get(`${path}?allTenants=true`), 403, 'forbidden');
      expectErrorResponse(await client.get(`${path}?tenantId=globex`), 403, 'tenant_mismatch');
    }
  });

  test('the console lists failing endpoints with their trends, and the totals', async () => {
    const { tenantId, createDeadLetter } = httpApp.createTenant();
    await httpApp.manager.register({ tenantId: 'unused' }, { url: httpApp.receiver.url });
    await createDeadLetter();
    const client = await openConsole();
    await waitUntil(async () =>
      expect((await client.get('/operator/endpoints')).body.items).toMatchObject([
        { tenantId, health: 'failing', deadLetters: 1, backlog: 0, hours: [{ succeeded: 0, failed: 1 }] },
        { tenantId: 'unused', health: 'idle', hours: [] },
      ]),
    );
    expect((await client.get('/operator/endpoints?health=paused')).body).toEqual({
      items: [],
      nextCursor: null,
    });
    expect((await client.get('/operator/summary')).body).toEqual({
      backlog: 0,
      oldestWaitingMs: null,
      deadLetters: 1,
      endpoints: { failing: 1, paused: 0, degraded: 0 },
    });
  });

  test('one search finds a tenant, delivery, event or job', async () => {
    const { tenantId, createDeadLetter } = httpApp.createTenant();
    const deliveryId = await createDeadLetter('broken', { id: 'evt_1', jobId: 'job-7' });
    const client = await openConsole();
    const searchIds = (text: string) => client.get(`/operator/search?query=${encodeURIComponent(text)}`);
    for (const [kind, id] of Object.entries({
      tenant: tenantId,
      delivery: deliveryId,
      event: 'evt_1',
      job: 'job-7',
    }))
      expect((await searchIds(` ${id}\n`)).body).toEqual({
        items: [{ kind, tenantId, id }],
        isTruncated: false,
      });
    expect((await searchIds(' ')).body).toMatchObject({
      code: 'invalid_input',
      fieldProblem: { field: 'query' },
    });
    for (const index of range(21))
      await httpApp.manager.register({ tenantId: `shop-${index}` }, { url: httpApp.receiver.url });
    expect((await searchIds('shop')).body).toMatchObject({ items: { length: 20 }, isTruncated: true });
  });

  test("a change in a tenant's portal is audited under the operator's name", async () => {
    const { tenantId, api, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter();
    const client = await openConsole();
    expectErrorResponse(await client.post('/dead-letters/replay'), 400, 'invalid_input', /tenantId/);
    expect((await client.post(`/registrations/broken/pause?tenantId=${tenantId}`)).status).toBe(200);
    expect((await client.post(`/dead-letters/replay?tenantId=${tenantId}`)).body.count).toBe(1);
    const author = { tenantId, actor: 'support', role: 'operator', via: 'portal' };
    expect((await api.get('/audit')).body.items).toMatchObject([
      { ...author, action: 'dead-letters.replayed' },
      { ...author, action: 'registration.paused' },
    ]);
  });
});
