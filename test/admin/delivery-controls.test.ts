import { waitUntil } from '../support/app.js';
import { SLOW_RETRIES } from '../support/controls.js';
import { HOUR_MS } from '../support/fixtures.js';
import {
  expectErrorResponse,
  OPERATOR,
  PLATFORMS,
  startHttpApp,
  UNKNOWN_ID,
  type HttpApp,
} from '../support/http-app.js';

describe.each(PLATFORMS)('the delivery control routes on %s', (platform) => {
  let httpApp: HttpApp;
  beforeAll(async () => {
    httpApp = await startHttpApp(platform, {
      webhooks: { retryPolicy: SLOW_RETRIES, retention: { eventsMs: HOUR_MS } },
    });
  });
  afterAll(() => httpApp.close());

  async function createTenantWithClient(via: string) {
    const tenant = httpApp.createTenant();
    const client =
      via === 'api'
        ? tenant.api
        : httpApp.createPortalClient((await tenant.api.post('/portal-links')).body.url);
    const readLastAuditEntry = async () => (await tenant.api.get('/audit')).body.items[0];
    return { ...tenant, client, readLastAuditEntry };
  }

  it.each(['api', 'portal'])('retry and cancel through the %s, and audit both', async (via) => {
    const { client, context, readLastAuditEntry } = await createTenantWithClient(via);
    await httpApp.manager.register(context, { id: 'billing', url: httpApp.receiver.url });
    httpApp.receiver.respondWith(500, 500);
    const [deliveryId] = (await httpApp.manager.enqueue(context, { type: 'job.failed' })).deliveryIds;
    const expectRetry = (attemptCount: number) =>
      waitUntil(async () =>
        expect((await client.get(`/deliveries/${deliveryId}`)).body).toMatchObject({
          attemptCount,
          waitingFor: 'retry',
        }),
      );
    await expectRetry(1);
    expect(await client.post('/deliveries/retry', { filter: { registrationId: 'billing' } })).toMatchObject({
      status: 200,
      body: { count: 1 },
    });
    expect(await readLastAuditEntry()).toMatchObject({
      action: 'deliveries.retried',
      via,
      registrationId: 'billing',
      count: 1,
    });
    await expectRetry(2);
    expect((await client.post('/deliveries/cancel', { deliveryId })).body).toEqual({ count: 1 });
    expect(await readLastAuditEntry()).toMatchObject({
      action: 'deliveries.cancelled',
      via,
      deliveryId,
      fields: ['deliveryId'],
      count: 1,
    });
  });

  it.each(['api', 'portal'])(
    'backfill through the %s, audit it unless it is a dry run, and show its progress',
    async (via) => {
      const { client, viewer, context, readLastAuditEntry } = await createTenantWithClient(via);
      await httpApp.manager.enqueue(context, { type: 'job.failed' });
      await client.post('/registrations', { id: 'late', url: httpApp.receiver.url });
      const backfill = async (fields = {}) =>
        (await client.post('/registrations/late/backfill', { since: '2020-01-01', ...fields })).body;
      expect(await backfill({ dryRun: true })).toEqual({ replayId: null, count: 1, dryRun: true });
      expect(await readLastAuditEntry()).toMatchObject({ action: 'registration.created' });
      const { replayId } = await backfill();
      expect(await readLastAuditEntry()).toMatchObject({
        action: 'registration.backfilled',
        via,
        registrationId: 'late',
        count: 1,
      });
      const progress = { total: 1, pending: 0, retrying: 0, succeeded: 1, dead: 0, cancelled: 0 };
      await waitUntil(async () => expect((await client.get(`/replays/${replayId}`)).body).toEqual(progress));
      expect((await viewer.get('/replays')).body.items).toMatchObject([
        { replayId, kind: 'backfill', ...progress },
      ]);
      expect(
        (await httpApp.createClientAs(OPERATOR).get(`/replays/${replayId}?allTenants=true`)).body,
      ).toEqual(progress);
      expectErrorResponse(await httpApp.createTenant().api.get(`/replays/${replayId}`), 404, 'not_found');
    },
  );

  it('returns the same replay for a repeated request', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    const body = { filter: { deliveryId: await createDeadLetter() }, idempotencyKey: 'click-1' };
    const first = (await api.post('/dead-letters/replay', body)).body;
    expect(first).toEqual({ replayId: expect.any(String), count: 1, dryRun: false });
    expect((await api.post('/dead-letters/replay', body)).body).toEqual(first);
    expectErrorResponse(
      await api.post('/dead-letters/replay', { idempotencyKey: 'click-1' }),
      409,
      'conflict',
    );
  });

  it('rejects invalid requests, and audits none of them', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter();
    for (const path of ['/deliveries/retry', '/deliveries/cancel']) {
      for (const body of [{}, { filter: {} }])
        expectErrorResponse(await api.post(path, body), 400, 'invalid_input', /is empty/);
      expectErrorResponse(
        await api.post(path, { jobId: 'a', dryRun: true }),
        400,
        'invalid_input',
        /"dryRun"/,
      );
      expectErrorResponse(
        await api.post(path, { filter: { jobId: 'a', tenantId: 'other' } }),
        403,
        'tenant_mismatch',
      );
      const response = await httpApp.createClientAs(OPERATOR).post(`${path}?allTenants=true`, { jobId: 'a' });
      expectErrorResponse(response, 400, 'invalid_input', /one tenant/);
    }
    expectErrorResponse(
      await api.post('/registrations/broken/backfill', {}),
      400,
      'invalid_input',
      /since is required/,
    );
    expectErrorResponse(await api.get(`/replays/${UNKNOWN_ID}`), 404, 'not_found', /Replay/);
    expect((await api.get('/audit')).body.items).toEqual([]);
  });
});
