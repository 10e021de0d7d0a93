import { Webhook } from 'standardwebhooks';
import { expectErrorResponse, OPERATOR, PLATFORMS, startHttpApp, type HttpApp } from '../support/http-app.js';

describe.each(PLATFORMS)('the registration routes on %s', (platform) => {
  let httpApp: HttpApp;
  let url: string;
  beforeAll(async () => {
    httpApp = await startHttpApp(platform);
    url = httpApp.receiver.url;
  });
  afterAll(() => httpApp.close());

  const isLastRequestSignedWith = (secret: string) => {
    const { body, headers } = httpApp.receiver.requests.at(-1)!;
    try {
      return Boolean(new Webhook(secret).verify(body, headers));
    } catch {
      return false;
    }
  };

  it('generates an id, and a secret that signs the deliveries', async () => {
    const { api, tenantId, context } = httpApp.createTenant();
    const created = await api.post('/registrations', { url: ` ${url}\n`, events: ['job.*'] });
    expect(created.status).toBe(201);
    expect(created.headers).toMatchObject({
      'cache-control': 'no-store',
      'content-type': 'application/json; charset=utf-8',
      'x-content-type-options': 'nosniff',
    });
    expect(created.body).toMatchObject({ tenantId, url, events: ['job.*'], active: true, paused: false });
    expect(await httpApp.manager.dispatch(context, { type: 'job.started', jobId: 1 })).toBe(1);
    expect(isLastRequestSignedWith(created.body.secret)).toBe(true);
    const { secret: _secret, standardSecret: _standard, ...view } = created.body;
    expect((await api.get(`/registrations/${view.id}`)).body).toEqual(view);
    expect((await api.get('/registrations')).body).toEqual({ items: [view], nextCursor: null });
  });

  it('returns 409 for an existing id, even a removed one, and changes nothing', async () => {
    const { api } = httpApp.createTenant();
    await api.post('/registrations', { id: 'a', url });
    expectErrorResponse(await api.post('/registrations', { id: 'a', url: `${url}/other` }), 409, 'conflict');
    await api.delete('/registrations/a');
    expectErrorResponse(await api.post('/registrations', { id: 'a', url: `${url}/other` }), 409, 'conflict');
    expect((await api.get('/registrations/a')).body).toMatchObject({ url, active: false });
  });

  it('accepts one of several concurrent POSTs with the same id, and stores its secret', async () => {
    const { api, context } = httpApp.createTenant();
    const responses = await Promise.all(
      Array.from({ length: 6 }, () => api.post('/registrations', { id: 'a', url })),
    );
    expect(responses.map(({ status }) => status).sort((a, b) => a - b)).toEqual([
      201, 409, 409, 409, 409, 409,
    ]);
    const createdResponse = responses.find(({ status }) => status === 201)!;
    expect((await httpApp.manager.registration(context, 'a'))!.secret).toBe(createdResponse.body.secret);
  });

  it('returns a secret only once, and never returns a header value or a password', async () => {
    const { api } = httpApp.createTenant();
    const secrets = {
      first: 'MARKER-secret-number-1',
      patched: 'MARKER-secret-number-2',
      rotated: 'MARKER-secret-number-3',
    };
    const created = await api.post('/registrations', {
      id: 'a',
      url: url.replace('//', '//user:MARKER-password@'),
      secret: secrets.first,
      headers: { 'X-Key': 'MARKER-header' },
    });
    expect(created.body.headerNames.sort()).toEqual(['Authorization', 'X-Key']);
    expect(created.text.match(/MARKER[\w-]*/g)).toEqual([secrets.first]);
    const patched = await api.patch('/registrations/a', { secret: secrets.patched });
    const rotated = await api.post('/registrations/a/rotate-secret', { secret: secrets.rotated });
    expect(rotated.text.match(/MARKER[\w-]*/g)).toEqual([secrets.rotated]);

    const responses = [patched];
    for (const action of ['test', 'pause', 'resume', 'finish-rotation'])
      responses.push(await api.post(`/registrations/a/${action}`));
    for (const path of ['registrations', 'registrations/a', 'deliveries', 'stats', 'audit'])
      responses.push(await api.get(`/${path}`));
    expect(responses.map(({ status }) => status)).toEqual(responses.map(() => 200));
    responses.push(
      await api.patch('/registrations/a', { headers: { 'X-Key: MARKER-header': '' } }),
      await api.patch('/registrations/a', { secret: 'MARKER' }),
      await api.patch('/registrations/a', { url: 'user:MARKER-password@' }),
      await api.sendRawRequest(
        'PATCH',
        '/registrations/a',
        { 'content-type': 'application/json' },
        '{"secret":MARKER}',
      ),
    );
    const basicCredentials = btoa('user:MARKER-password');
    expect(
      responses.filter(({ text }) => /MARKER|whsec_/.test(text) || text.includes(basicCredentials)),
    ).toEqual([]);
  });

  it('requires a user-supplied secret to have at least 16 characters', async () => {
    const { api } = httpApp.createTenant();
    const created = await api.post('/registrations', { id: 'a', url, secret: 'x'.repeat(16) });
    await api.post('/registrations/a/test');
    expect(isLastRequestSignedWith(created.body.standardSecret)).toBe(true);
    for (const secret of ['x'.repeat(15), '😀'.repeat(8), `x${' '.repeat(20)}`]) {
      expectErrorResponse(
        await api.post('/registrations', { url, secret }),
        400,
        'invalid_input',
        /16 characters/,
      );
      expectErrorResponse(
        await api.patch('/registrations/a', { secret }),
        400,
        'invalid_input',
        /16 characters/,
      );
      expectErrorResponse(
        await api.post('/registrations/a/rotate-secret', { secret }),
        400,
        'invalid_input',
        /16 characters/,
      );
    }
  });

  it('limits retryPolicy.maxAttempts to 100', async () => {
    const { api } = httpApp.createTenant();
    const createRetryFields = (maxAttempts: unknown) => ({
      retryPolicy: { maxAttempts, baseDelayMs: 1000, maxDelayMs: 2000 },
    });
    const created = await api.post('/registrations', { id: 'a', url, ...createRetryFields(100) });
    expect(created.body.retryPolicy).toEqual({
      maxAttempts: 100,
      baseDelayMs: 1000,
      maxDelayMs: 2000,
      jitter: 0,
      retryStatuses: [],
    });
    expectErrorResponse(
      await api.post('/registrations', { url, ...createRetryFields(101) }),
      400,
      'invalid_input',
      /1 to 100\./,
    );
    expectErrorResponse(
      await api.patch('/registrations/a', createRetryFields(101)),
      400,
      'invalid_input',
      /1 to 100\./,
    );
    expectErrorResponse(
      await api.patch('/registrations/a', createRetryFields('101')),
      400,
      'invalid_input',
      /maxAttempts/,
    );
  });

  it('identifies the invalid field of a body, and stores nothing', async () => {
    const { api } = httpApp.createTenant();
    expectErrorResponse(await api.post('/registrations', {}), 400, 'invalid_input', /url/);
    expectErrorResponse(
      await api.post('/registrations', { url, evnets: [] }),
      400,
      'invalid_input',
      /"evnets"/,
    );
    expectErrorResponse(
      await api.post('/registrations', { url, headers: { HOST: 'x' } }),
      400,
      'invalid_input',
      /reserved/,
    );
    expectErrorResponse(
      await api.post('/registrations', { url: url.replace('http:', 'ftp:') }),
      422,
      'egress_refused',
    );
    expect((await api.get('/registrations')).body.items).toEqual([]);
  });

  it('updates the fields in a PATCH body, and resets those that are null', async () => {
    const { api, tenantId } = httpApp.createTenant();
    await api.post('/registrations', {
      id: 'a',
      url,
      description: 'old',
      events: ['job.failed'],
      ordered: true,
    });
    const patched = await api.patch('/registrations/a', { tenantId, url: `${url}/new`, description: null });
    expect(patched.body).toMatchObject({
      url: `${url}/new`,
      description: null,
      events: ['job.failed'],
      ordered: true,
    });
    expectErrorResponse(await api.patch('/registrations/a', { id: 'b' }), 400, 'invalid_input', /"id"/);
  });

  it('soft-deletes a registration, and returns 404 for a second DELETE', async () => {
    const { api } = httpApp.createTenant();
    for (const id of ['a', 'b']) await api.post('/registrations', { id, url });
    expect(await api.delete('/registrations/a')).toMatchObject({
      status: 204,
      text: '',
      headers: { 'cache-control': 'no-store' },
    });
    expectErrorResponse(await api.delete('/registrations/a'), 404, 'not_found');
    const listIds = async (query: string) =>
      (await api.get(`/registrations${query}`)).body.items.map(({ id }: any) => id).sort();
    expect([await listIds(''), await listIds('?active=true'), await listIds('?active=FALSE')]).toEqual([
      ['a', 'b'],
      ['b'],
      ['a'],
    ]);
  });

  it('holds deliveries from pause to resume', async () => {
    const { api, context } = httpApp.createTenant();
    await api.post('/registrations', { id: 'a', url });
    expect((await api.post('/registrations/a/pause')).body).toMatchObject({
      paused: true,
      pauseReason: 'manual',
    });
    const previousCount = httpApp.receiver.requests.length;
    expect(await httpApp.manager.dispatch(context, { type: 'job.started', jobId: 'held' })).toBe(0);
    expect(httpApp.receiver.requests).toHaveLength(previousCount);
    expect((await api.post('/registrations/a/resume')).body).toMatchObject({
      paused: false,
      pauseReason: null,
    });
    expect((await httpApp.receiver.waitForRequests(previousCount + 1)).at(-1)!.json.job_id).toBe('held');
  });

  it('signs with both secrets from a rotation until it is finished', async () => {
    const { api } = httpApp.createTenant();
    const oldSecret = (await api.post('/registrations', { id: 'a', url })).body.secret;
    const rotated = (await api.post('/registrations/a/rotate-secret')).body;
    await api.post('/registrations/a/test');
    expect([isLastRequestSignedWith(oldSecret), isLastRequestSignedWith(rotated.secret)]).toEqual([
      true,
      true,
    ]);
    const replacement = (await api.post('/registrations/a/rotate-secret')).body;
    expect(replacement.overlapEndsAt).toBe(rotated.overlapEndsAt);
    expect((await api.post('/registrations/a/finish-rotation')).body.overlapEndsAt).toBeNull();
    await api.post('/registrations/a/test');
    expect([oldSecret, rotated.secret, replacement.secret].map(isLastRequestSignedWith)).toEqual([
      false,
      false,
      true,
    ]);
  });

  it("returns the endpoint's response to a test delivery", async () => {
    const { api } = httpApp.createTenant();
    await api.post('/registrations', { id: 'a', url: `${url}/gone` });
    expect(await api.post('/registrations/a/test')).toMatchObject({
      status: 200,
      body: { succeeded: false, httpStatus: 404, responseBody: 'no such hook' },
    });
    expect((await api.get('/dead-letters')).body.items).toEqual([]);
  });

  it('returns each registration exactly once across pages', async () => {
    const { api, tenantId } = httpApp.createTenant();
    for (const id of 'abcde') await api.post('/registrations', { id, url });
    const listedIds: string[] = [];
    for (let query: string | null = ''; query !== null;) {
      const { items, nextCursor }: any = (
        await httpApp.createClientAs(OPERATOR).get(`/registrations?tenantId=${tenantId}&limit=2${query}`)
      ).body;
      expect(items.length).toBeLessThanOrEqual(2);
      listedIds.push(...items.map(({ id }: any) => id));
      query = nextCursor && `&cursor=${nextCursor}`;
    }
    expect(listedIds.sort()).toEqual(['a', 'b', 'c', 'd', 'e']);
    expect((await api.get('/registrations?limit=250')).status).toBe(200);
    expectErrorResponse(await api.get('/registrations?limit=251'), 400, 'invalid_input', /250/);
    expectErrorResponse(await api.get('/registrations?cursor=malformed'), 400, 'invalid_input', /cursor/);
  });

  it.each([
    ['255 letters', 'x'.repeat(255)],
    ['255 emoji', '😀'.repeat(255)],
    ['slashes and an action', `${'a/'.repeat(120)}/pause`],
    ['reserved URL characters', 'a/b?c=d&e#f;g+h %41 %'],
    ['many reserved URL characters', '/?#;+ %2F:*'.repeat(20)],
    ['leading and trailing spaces', ' a '],
    ['an Object.prototype property name', '__proto__'],
  ])('routes requests for an id with %s', async (_name, id) => {
    const { api } = httpApp.createTenant();
    const portalClient = httpApp.createPortalClient((await api.post('/portal-links')).body.url);
    const path = `/registrations/${encodeURIComponent(id)}`;
    expect((await api.post('/registrations', { id, url })).body.id).toBe(id);
    expect((await api.get(path)).body.id).toBe(id);
    expect((await portalClient.get(path)).body.id).toBe(id);
    expect((await api.sendRawRequest('HEAD', path, {})).status).toBe(200);
    expect((await api.patch(path, { description: 'd' })).body).toMatchObject({ id, description: 'd' });
    expect(
      (await api.sendRawRequest('POST', `${path}/pause`, { 'content-type': 'application/json' })).body,
    ).toMatchObject({ id, paused: true });
    expect((await api.post(`${path}/unknown-action`)).status).toBe(404);
    expect((await api.post(path)).status).toBe(404);
    expectErrorResponse(await httpApp.createClient({}).get(path), 401, 'unauthorized');
    expect((await api.delete(path)).status).toBe(204);
  });

  it('rejects an id of 256 characters', async () => {
    const { api } = httpApp.createTenant();
    expectErrorResponse(
      await api.post('/registrations', { id: 'x'.repeat(256), url }),
      400,
      'invalid_input',
      /255/,
    );
    expectErrorResponse(await api.get(`/registrations/${'x'.repeat(256)}`), 400, 'invalid_input', /255/);
  });
});
