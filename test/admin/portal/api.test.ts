import { WebhookPortal } from '../../../src/index.js';
import { waitUntil } from '../../support/app.js';
import { expectErrorResponse, startHttpApp, type HttpApp } from '../../support/http-app.js';

describe('the routes that the portal’s page uses', () => {
  let application: HttpApp;
  beforeAll(async () => void (application = await startHttpApp('fastify')));
  afterAll(() => application?.close());

  async function createPortalClient(tenantId: string) {
    const { url } = await application.app.get(WebhookPortal).createLink({ tenantId, role: 'manager' });
    return application.createPortalClient(url);
  }

  it('name the field of an error, which the admin API does not', async () => {
    const { tenantId, api } = application.createTenant();
    const body = { url: application.receiver.url, timeoutMs: 30_000 };
    const response = await (await createPortalClient(tenantId)).post('/registrations', body);
    expect(response.body.fieldProblem).toEqual({
      field: 'timeoutMs',
      message: ' must be at most 15 seconds.',
    });
    expectErrorResponse(await api.post('/registrations', body), 400, 'invalid_input');
  });

  it('return nothing of another tenant', async () => {
    const deliveryId = await application.createTenant().createDeadLetter();
    const client = await createPortalClient(application.createTenant().tenantId);
    expect((await client.get('/views/dead-letters')).body.items).toEqual([]);
    for (const path of [`/views/deliveries/${deliveryId}`, `/views/deliveries/${deliveryId}/body`])
      expectErrorResponse(await client.get(path), 404, 'not_found');
  });

  it('reject a replay whose ifFinishedAt is stale', async () => {
    const { api, createDeadLetter } = application.createTenant();
    const path = `/dead-letters/${await createDeadLetter()}`;
    const { failedAt } = (await api.get(path)).body;
    expect((await api.post(`${path}/replay`, { ifFinishedAt: failedAt })).status).toBe(202);
    await waitUntil(async () => expect((await api.get(path)).body.failedAt).not.toBe(failedAt));
    expectErrorResponse(
      await api.post(`${path}/replay`, { ifFinishedAt: failedAt }),
      409,
      'conflict',
      /ifFinishedAt/,
    );
  });
});
