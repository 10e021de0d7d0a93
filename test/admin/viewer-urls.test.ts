import { createReceiver, describeEachStore } from '../support/app.js';
import { listAllRoutes, PLATFORMS, startHttpApp } from '../support/http-app.js';

const PATH_TOKEN = 'Zm9vYmFyYmFycXVxAbCdEfGh';
const REDIRECT_TOKEN = 'redirect0token0123456789';
const PATH = `/services/${PATH_TOKEN}?sig=xyz%2Bq&v=1`;
const MASKED_PATH = '/services/[hidden]?sig=[hidden]&v=[hidden]';
const DATA = { url: 'https://example.com/files/0123456789abcdef?expires=1' };

describeEachStore('URL tokens', (createStore) => {
  test.each(PLATFORMS)('are masked for a viewer and shown to a manager, on %s', async (platform) => {
    const receiver = await createReceiver({
      tls: false,
      respond: () => ({
        status: 307,
        headers: { location: `/moved/${REDIRECT_TOKEN}` },
        body: `Cannot POST ${PATH} {"id":"${PATH_TOKEN}","sig":"xyz+q","retries":1}`,
      }),
    });
    const retryPolicy = { maxAttempts: 1, baseDelayMs: 1, maxDelayMs: 1 };
    await using httpApp = await startHttpApp(platform, {
      webhooks: { ...createStore().options, retryPolicy },
    });
    const { context, api, viewer } = httpApp.createTenant();
    const url = receiver.url + PATH;
    const metadata = { payload: [url], team: 'billing/accounts-receivable' };
    await httpApp.manager.register(context, { id: 'hook', url, description: `Copy of ${url}`, metadata });
    await httpApp.manager.dispatch(
      context,
      { type: 'job.failed', jobId: '1', data: DATA },
      { until: 'settled' },
    );
    const { deliveryId } = (await api.get('/deliveries')).body.items[0];
    const portal = httpApp.createPortalClient((await viewer.post('/portal-links')).body.url);
    const maskedUrl = receiver.url + MASKED_PATH;
    const registration = (await api.get('/registrations/hook')).body;
    const delivery = (await api.get(`/deliveries/${deliveryId}`)).body;
    expect(registration.url).toBe(url);
    expect(delivery.lastError).toContain(REDIRECT_TOKEN);

    for (const client of [viewer, portal]) {
      expect((await client.get('/registrations/hook')).body).toEqual({
        ...registration,
        url: maskedUrl,
        description: `Copy of ${maskedUrl}`,
        metadata: { ...metadata, payload: [maskedUrl] },
      });
      const lastError = delivery.lastError.replace(REDIRECT_TOKEN, '[hidden]');
      const responseBody = `Cannot POST ${MASKED_PATH} {"id":"[hidden]","sig":"[hidden]","retries":1}`;
      expect((await client.get(`/deliveries/${deliveryId}`)).body).toEqual({
        ...delivery,
        lastError,
        attempts: [{ ...delivery.attempts[0], error: lastError, responseBody }],
      });
      for (const [, path] of listAllRoutes('hook', deliveryId).filter(([method]) => method === 'GET')) {
        const { status, text } = await client.get(path);
        const leaks = [PATH_TOKEN, REDIRECT_TOKEN, 'xyz'].filter((token) => text.includes(token));
        expect({ path, status, leaks }).toEqual({ path, status: 200, leaks: [] });
      }
    }
  });
});
