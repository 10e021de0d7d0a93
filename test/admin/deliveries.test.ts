import {
  expectErrorResponse,
  OPERATOR,
  PLATFORMS,
  startHttpApp,
  UNKNOWN_ID,
  type Client,
  type HttpApp,
} from '../support/http-app.js';

describe.each(PLATFORMS)('the dead-letter and history routes on %s', (platform) => {
  let httpApp: HttpApp;
  beforeAll(async () => {
    httpApp = await startHttpApp(platform);
  });
  afterAll(() => httpApp.close());

  const listDeliveryIds = async (api: Client, path: string) =>
    (await api.get(path)).body.items.map(({ deliveryId }: any) => deliveryId);

  /** Updates the endpoint to a URL that returns 200, runs `action` and returns the next `count` received delivery ids. */
  async function collectReceivedIds(api: Client, id: string, count: number, action: () => Promise<void>) {
    await api.patch(`/registrations/${id}`, { url: httpApp.receiver.url });
    const previousCount = httpApp.receiver.requests.length;
    await action();
    return (await httpApp.receiver.waitForRequests(previousCount + count))
      .slice(previousCount)
      .map(({ json }) => json.delivery_id);
  }

  it('returns a dead letter with the exact payload that was sent', async () => {
    const { api, tenantId, createDeadLetter } = httpApp.createTenant();
    const data = { big: JSON.rawJSON('9007199254740993'), markup: '<script>' };
    const id = await createDeadLetter('broken', { jobId: 'job-1', data });
    const response = await api.get(`/dead-letters/${id}`);
    expect(response.body).toMatchObject({
      deliveryId: id,
      tenantId,
      registrationId: 'broken',
      jobId: 'job-1',
      attempts: 1,
      lastHttpStatus: 404,
      reason: 'rejected',
      replayed: false,
    });
    expect(response.text).toContain(`"payload":${httpApp.receiver.requests.at(-1)!.body.toString()}`);
    expect((await api.get('/dead-letters')).body).toEqual({ items: [response.body], nextCursor: null });
    expect((await api.get('/dead-letters/summary')).body).toEqual({
      items: [
        expect.objectContaining({ registrationId: 'broken', reason: 'rejected', httpStatus: 404, count: 1 }),
      ],
      nextCursor: null,
    });
  });

  it('filters and paginates by query parameters in any letter case', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    const firstId = await createDeadLetter('broken', { jobId: 7 });
    const secondId = await createDeadLetter('broken', { type: 'job.started' });
    expect(await listDeliveryIds(api, '/dead-letters?httpStatus=404&reason=Rejected&replayed=false')).toEqual(
      [secondId, firstId],
    );
    expect(await listDeliveryIds(api, '/dead-letters?jobId=7&since=2020-01-01T00:00:00+01:00')).toEqual([
      firstId,
    ]);
    expect(await listDeliveryIds(api, '/dead-letters?httpStatus=null')).toEqual([]);
    expect(await listDeliveryIds(api, '/deliveries?state=DEAD&eventType=job.started')).toEqual([secondId]);
    for (const listPath of ['/dead-letters', '/deliveries']) {
      const { nextCursor } = (await api.get(`${listPath}?limit=1`)).body;
      expect((await api.get(`${listPath}?limit=1&cursor=${nextCursor}`)).body).toMatchObject({
        items: [{ deliveryId: firstId }],
        nextCursor: null,
      });
      expectErrorResponse(
        await api.get(`${listPath}?registration=broken`),
        400,
        'invalid_input',
        /"registration"/,
      );
      expectErrorResponse(await api.get(`${listPath}?jobId=7&jobId=8`), 400, 'invalid_input', /jobId/);
      expectErrorResponse(await api.get(`${listPath}?since=yesterday`), 400, 'invalid_input', /since/);
    }
  });

  it('replays one dead letter with the same id', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    const id = await createDeadLetter();
    const receivedIds = await collectReceivedIds(api, 'broken', 1, async () => {
      expect(await api.post(`/dead-letters/${id}/replay`)).toMatchObject({
        status: 202,
        body: { deliveryId: id },
      });
    });
    expect(receivedIds).toEqual([id]);
    expect(await listDeliveryIds(api, '/dead-letters')).toEqual([]);
  });

  it('rejects a replay to a removed endpoint', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    const id = await createDeadLetter();
    await api.delete('/registrations/broken');
    expectErrorResponse(await api.post(`/dead-letters/${id}/replay`), 409, 'conflict');
  });

  it('marks a dead letter without sending it', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    const id = await createDeadLetter();
    expect((await api.post(`/dead-letters/${id}/mark-replayed`)).body).toMatchObject({
      deliveryId: id,
      replayed: true,
    });
    expect(await listDeliveryIds(api, '/dead-letters')).toEqual([]);
    expect(await listDeliveryIds(api, '/dead-letters?replayed=true')).toEqual([id]);
    expect((await api.get(`/deliveries/${id}`)).body).toMatchObject({ state: 'dead', attemptCount: 1 });
  });

  it('counts a bulk replay in a dry run, then sends only the dead letters that match the filter', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    const matchingId = await createDeadLetter('broken', { jobId: 'matching' });
    const otherId = await createDeadLetter();
    const replayAll = async (body: object) => (await api.post('/dead-letters/replay', body)).body;
    expect(await replayAll({ dryRun: true })).toEqual({ replayId: null, count: 2, dryRun: true });
    expect(await replayAll({ filter: { jobId: 'matching' }, dryRun: 'true' })).toEqual({
      replayId: null,
      count: 1,
      dryRun: true,
    });
    expect(await replayAll({ jobId: 'matching', dryRun: true })).toEqual({
      replayId: null,
      count: 1,
      dryRun: true,
    });
    const receivedIds = await collectReceivedIds(api, 'broken', 1, async () => {
      expect(await replayAll({ filter: { jobId: 'matching' } })).toEqual({
        replayId: expect.any(String),
        count: 1,
        dryRun: false,
      });
    });
    expect(receivedIds).toEqual([matchingId]);
    expect(await listDeliveryIds(api, '/dead-letters')).toEqual([otherId]);
  });

  it('clears only the dead letters that match the filter', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter('broken', { jobId: 'matching' });
    const retainedId = await createDeadLetter();
    expect((await api.delete('/dead-letters?jobId=matching')).body).toEqual({ count: 1 });
    expect(await listDeliveryIds(api, '/dead-letters')).toEqual([retainedId]);
  });

  it('rejects a misplaced, misspelled or empty filter instead of matching all dead letters', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    const id = await createDeadLetter();
    const responses = [
      await api.post('/dead-letters/replay?dryRun=true'),
      await api.post('/dead-letters/replay?jobId=x'),
      await api.post('/dead-letters/replay', { dry_run: true }),
      await api.post('/dead-letters/replay', { dryRun: 'yes' }),
      await api.post('/dead-letters/replay', { dryRun: null }),
      await api.post('/dead-letters/replay', { filter: 'x' }),
      await api.post('/dead-letters/replay', { filter: null }),
      await api.post('/dead-letters/replay', { filter: { jobId: 'x' }, jobId: 'y' }),
      await api.post('/dead-letters/replay', [{ jobId: 'x' }]),
      await api.post(`/dead-letters/${id}/replay`, { dryRun: true }),
      await api.sendJsonRequest('DELETE', '/dead-letters', { jobId: 'x' }),
      await api.delete('/dead-letters?job=x'),
      await api.delete('/dead-letters?registrationId='),
      await api.delete('/dead-letters?dryRun=true'),
    ];
    for (const response of responses) expectErrorResponse(response, 400, 'invalid_input');
    expectErrorResponse(
      await api.sendRawRequest('DELETE', '/dead-letters', { 'content-type': 'text/plain' }, 'jobId=x'),
      415,
      'unsupported_media_type',
    );
    expect((await api.get(`/dead-letters/${id}`)).body).toMatchObject({ replayed: false, attempts: 1 });
  });

  it('returns 404 for an unknown or malformed delivery id', async () => {
    const { api } = httpApp.createTenant();
    for (const id of [UNKNOWN_ID, 'malformed', 'x'.repeat(200)]) {
      expectErrorResponse(await api.get(`/dead-letters/${id}`), 404, 'not_found');
      expectErrorResponse(await api.get(`/deliveries/${id}`), 404, 'not_found');
      expectErrorResponse(await api.post(`/dead-letters/${id}/replay`), 404, 'not_found');
      expectErrorResponse(await api.post(`/dead-letters/${id}/mark-replayed`), 404, 'not_found');
    }
  });

  it('lets an operator find the delivery result of a job in two requests', async () => {
    const { tenantId, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter('broken', { jobId: 'job-9', data: { pages: 12 } });
    const operator = httpApp.createClientAs(OPERATOR);
    const [id] = await listDeliveryIds(operator, `/deliveries?tenantId=${tenantId}&jobId=job-9`);
    expect((await operator.get(`/deliveries/${id}?tenantId=${tenantId}`)).body).toMatchObject({
      state: 'dead',
      payload: { job_id: 'job-9', data: { pages: 12 } },
      attempts: [{ number: 1, httpStatus: 404, responseBody: 'no such hook' }],
    });
  });

  it('returns the statistics of each endpoint', async () => {
    const { api, tenantId, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter();
    expect((await api.get('/stats')).body).toEqual({
      items: [expect.objectContaining({ tenantId, registrationId: 'broken', backlog: 0, deadLetters: 1 })],
      nextCursor: null,
    });
  });
});
