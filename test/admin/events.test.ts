import { expectErrorResponse, PLATFORMS, startHttpApp, type HttpApp } from '../support/http-app.js';

describe.each(PLATFORMS)('the event routes on %s', (platform) => {
  let httpApp: HttpApp;
  beforeAll(async () => {
    httpApp = await startHttpApp(platform);
  });
  afterAll(() => httpApp.close());

  it("list a tenant's events without data, and read one with it, in the API and the portal", async () => {
    const { api, viewer, createDeadLetter } = httpApp.createTenant();
    const data = { big: JSON.rawJSON('9007199254740993') };
    const deliveryId = await createDeadLetter('broken', { id: 'order/1 é', jobId: undefined, data });
    await createDeadLetter('broken', { id: 'order-2', type: 'job.completed' });
    const encodedId = encodeURIComponent('order/1 é');
    const portal = httpApp.createPortalClient((await api.post('/portal-links', {})).body.url);
    for (const client of [viewer, portal]) {
      const { body: page } = await client.get('/events?limit=1');
      expect(page.items).toMatchObject([{ eventId: 'order-2' }]);
      expect(page.items[0]).not.toHaveProperty('data');
      expect((await client.get(`/events?cursor=${page.nextCursor}`)).body.items).toMatchObject([
        { eventId: 'order/1 é', jobId: null },
      ]);
      expect((await client.get(`/events/${encodedId}`)).text).toContain('"data":{"big":9007199254740993}');
      for (const path of ['/deliveries', '/dead-letters'])
        expect((await client.get(`${path}?eventId=${encodedId}`)).body.items).toMatchObject([
          { deliveryId, eventId: 'order/1 é' },
        ]);
    }
    const other = httpApp.createTenant().api;
    expect((await other.get('/events')).body.items).toEqual([]);
    expectErrorResponse(await other.get('/events/order-2'), 404, 'not_found');
  });

  it.each(['since=yesterday', 'state=dead', 'limit=251', 'cursor=x'])(
    'reject the query %s',
    async (query) => {
      expectErrorResponse(await httpApp.createTenant().api.get(`/events?${query}`), 400, 'invalid_input');
    },
  );
});
