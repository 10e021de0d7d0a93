import { expectErrorResponse, startHttpApp } from '../support/http-app.js';

const CATALOGUE = { 'invoice.paid': {}, 'Job.Failed': {} };

describe.each([
  ['without a catalogue', undefined],
  ['with a catalogue', CATALOGUE],
])('%s', (_title, catalogue) => {
  test('a mistyped entry of events is rejected with its correction', async () => {
    await using httpApp = await startHttpApp('express', { webhooks: { events: catalogue } });
    const { api } = httpApp.createTenant();
    const { url } = httpApp.receiver;
    await api.post('/registrations', { id: 'hook', url });
    const portal = httpApp.createPortalClient((await api.post('/portal-links')).body.url);
    for (const [entry, correction] of [
      ['Job.Completed', 'Did you mean "job.completed"?'],
      [' JOB.* ', 'Did you mean "job.*"?'],
      ['job.started,', 'Did you mean "job.started"?'],
      ['job.started, job.failed', '["job.started", "job.failed"]'],
      ['job.started Job.Progress', '["job.started", "job.progress"]'],
      ['["job.started","job.failed"]', '["job.started", "job.failed"]'],
      ['order.*,invoice.paid', '["order.*", "invoice.paid"]'],
    ] as const) {
      const expected = new RegExp(RegExp.escape(correction));
      expectErrorResponse(
        await api.post('/registrations', { url, events: [entry] }),
        400,
        'invalid_input',
        expected,
      );
      expect(await portal.patch('/registrations/hook', { events: [entry] })).toMatchObject({
        status: 400,
        body: {
          code: 'invalid_input',
          message: expect.stringMatching(expected),
          fieldProblem: { field: 'events' },
        },
      });
    }
    const events = catalogue
      ? Object.keys(catalogue)
      : ['Invoice.Paid', 'Order Created', 'job.archived', 'user.*'];
    expect(await api.post('/registrations', { url, events })).toMatchObject({
      status: 201,
      body: { events },
    });
  });

  test('an eventType filter in the wrong letter case is rejected with its correction', async () => {
    await using httpApp = await startHttpApp('fastify', { webhooks: { events: catalogue } });
    const { api } = httpApp.createTenant();
    const filter = { eventType: 'Job.Started' };
    for (const response of [
      await api.get('/deliveries?eventType=Job.Started'),
      await api.delete('/dead-letters?eventType=Job.Started'),
      await api.post('/dead-letters/replay', filter),
      await api.post('/dead-letters/replay', { filter }),
    ])
      expectErrorResponse(response, 400, 'invalid_input', /Did you mean "job.started"/);
  });
});

test("maxAttempts as a string is accepted up to the HTTP API's limit of 100, and rejected above it", async () => {
  await using httpApp = await startHttpApp('express');
  const { api } = httpApp.createTenant();
  const createBody = (maxAttempts: unknown) => ({
    url: httpApp.receiver.url,
    retryPolicy: { maxAttempts, baseDelayMs: '1000', maxDelayMs: '2000' },
  });
  const { body } = await api.post('/registrations', createBody('100'));
  expect(body.retryPolicy).toEqual({
    maxAttempts: 100,
    baseDelayMs: 1000,
    maxDelayMs: 2000,
    jitter: 0,
    retryStatuses: [],
  });
  for (const maxAttempts of ['101', ' 5000 ', '101.0', '1e3', '0x100', [101]]) {
    expectErrorResponse(
      await api.post('/registrations', createBody(maxAttempts)),
      400,
      'invalid_input',
      /maxAttempts/,
    );
    const response = await api.patch(`/registrations/${body.id}`, createBody(maxAttempts));
    expectErrorResponse(response, 400, 'invalid_input', /maxAttempts/);
  }
});
