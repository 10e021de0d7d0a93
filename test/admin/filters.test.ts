import { expectErrorResponse, PLATFORMS, startHttpApp } from '../support/http-app.js';

const filter = { 'data.total': { $gte: 100 } };
const createBody = (total: unknown) => ({ filter, event: { type: 'order.paid', data: { total } } });

describe.each(PLATFORMS)('on %s', (platform) => {
  test('POST /filters/test evaluates a filter in the admin API and the portal API, and stores nothing', async () => {
    await using httpApp = await startHttpApp(platform);
    const { api, viewer } = httpApp.createTenant();
    await api.post('/registrations', { url: httpApp.receiver.url });
    const portal = httpApp.createPortalClient((await api.post('/portal-links')).body.url);
    for (const client of [api, portal]) {
      expect(await client.post('/filters/test', createBody(100))).toMatchObject({
        status: 200,
        body: { matches: true },
      });
      expect((await client.post('/filters/test', createBody(99))).body).toEqual({ matches: false });
    }
    expectErrorResponse(await viewer.post('/filters/test', createBody(100)), 403, 'forbidden');
    expect((await api.get('/deliveries')).body.items).toEqual([]);
  });

  test('POST /filters/test names the cause of invalid input', async () => {
    await using httpApp = await startHttpApp(platform, { webhooks: { maxPayloadBytes: 100 } });
    const { api } = httpApp.createTenant();
    for (const [body, message] of [
      [{ ...createBody(1), filter: { type: { $regex: 'a' } } }, /\$regex/],
      [{ event: { type: 'a' } }, /filter must be an object/],
      [{ filter }, /event must be an object/],
      [{ filter, event: { data: {} } }, /type/],
      [createBody('x'.repeat(100)), /100 bytes/],
    ] as const)
      expectErrorResponse(await api.post('/filters/test', body), 400, 'invalid_input', message);
  });

  test('a registration takes and returns filter and retryStatuses', async () => {
    await using httpApp = await startHttpApp(platform);
    const { api } = httpApp.createTenant();
    const retryPolicy = { maxAttempts: 3, baseDelayMs: 1000, maxDelayMs: 1000, retryStatuses: [404] };
    await api.post('/registrations', { id: 'a', url: httpApp.receiver.url, filter, retryPolicy });
    expect((await api.get('/registrations/a')).body).toMatchObject({ filter, retryPolicy });
    expectErrorResponse(
      await api.patch('/registrations/a', { filter: { $where: '1' } }),
      400,
      'invalid_input',
      /\$where/,
    );
    expect((await api.patch('/registrations/a', { filter: null })).body.filter).toBeNull();
  });
});
