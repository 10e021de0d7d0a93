import { Controller, Inject, Post } from '@nestjs/common';
import { WebhookManager, WebhookRegistration } from '../../src/index.js';
import * as errors from '../../src/model/errors.js';
import { expectErrorResponse, PLATFORMS, startHttpApp } from '../support/http-app.js';

const acme = { tenantId: 'acme' };

@Controller('jobs')
class JobsController {
  constructor(@Inject(WebhookManager) private readonly manager: WebhookManager) {}

  @Post('event')
  enqueueEvent() {
    return this.manager.enqueue(acme, { type: 'job.completed', jobId: '1', tenantId: 'globex' });
  }

  @Post('registration')
  registerEndpoint() {
    const fields = {
      id: 'globex-hook',
      tenantId: 'globex',
      url: 'https://localhost/',
      secret: 's'.repeat(32),
    };
    return this.manager.register(acme, new WebhookRegistration(fields));
  }

  @Post('large')
  enqueueLargeEvent() {
    return this.manager.enqueue(acme, { type: 'job.completed', jobId: '1', data: 'x'.repeat(2 ** 20) });
  }

  @Post('programming-error')
  throwProgrammingError() {
    throw errors.createProgrammingError('Pass an open transaction.');
  }
}

function createLogCapture() {
  const lines: string[] = [];
  const recordLine = (message: unknown) => void lines.push(String(message));
  return { lines, logger: { log() {}, warn: recordLine, error: recordLine } };
}

describe.each(PLATFORMS)('on %s', (platform) => {
  test('an uncaught tenant_mismatch discloses no tenant id', async () => {
    await using httpApp = await startHttpApp(platform, { controllers: [JobsController] });
    for (const path of ['/event', '/registration']) {
      expect((await httpApp.createClient({}, '/jobs').post(path)).body).toEqual({
        statusCode: 403,
        code: 'tenant_mismatch',
        message: 'The request refers to data of another tenant.',
      });
    }
    const error = await httpApp.app
      .get(JobsController)
      .enqueueEvent()
      .catch((thrown) => thrown);
    expect(error.message).not.toMatch(/acme|globex/);
    expect(error.cause.message).toBe('Expected tenantId "acme", received "globex".');
  });

  test('an uncaught payload_too_large states the limit without the option name', async () => {
    await using httpApp = await startHttpApp(platform, { controllers: [JobsController] });
    expect((await httpApp.createClient({}, '/jobs').post('/large')).body).toEqual({
      statusCode: 413,
      code: 'payload_too_large',
      message: expect.stringMatching(/is over the limit of 1048576 bytes as JSON\.$/),
    });
  });

  test('a programming error is logged only when uncaught, and returns 500 with a generic message', async () => {
    const { lines, logger } = createLogCapture();
    await using httpApp = await startHttpApp(platform, {
      controllers: [JobsController],
      application: { logger },
    });
    expect(() => httpApp.app.get(JobsController).throwProgrammingError()).toThrow(
      expect.objectContaining({
        name: 'WebhookError',
        code: 'invalid_input',
        message: 'Pass an open transaction.',
      }),
    );
    expect(lines).toEqual([]);
    expect(await httpApp.createClient({}, '/jobs').post('/programming-error')).toMatchObject({
      status: 500,
      body: { statusCode: 500, code: 'internal_server_error', message: 'Internal server error' },
    });
    expect(lines).toEqual(['Pass an open transaction.']);
  });

  test('a missing resolvePrincipal is explained in the log, not in the response', async () => {
    const { lines, logger } = createLogCapture();
    await using httpApp = await startHttpApp(platform, {
      webhooks: { resolvePrincipal: undefined },
      application: { logger },
    });
    const response = await httpApp.createTenant().api.get('/stats');
    expectErrorResponse(response, 401, 'unauthorized', /^The request is not authenticated/);
    expect(lines).toEqual([expect.stringContaining('no resolvePrincipal option')]);
  });

  test('an invalid principal is explained in the log, not in the response', async () => {
    const { lines, logger } = createLogCapture();
    await using httpApp = await startHttpApp(platform, { application: { logger } });
    const response = await httpApp.createClientAs({ role: 'operator', tenantId: 'acme' }).get('/stats');
    expectErrorResponse(response, 403, 'forbidden', /^This account does not have access to webhooks\.$/);
    expect(lines).toEqual([expect.stringContaining('An operator must not have a tenantId')]);
  });
});
