import { Body, Controller, HttpCode, Injectable, Module, Post, type INestApplication } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { VerifyWebhook } from '../../src/index.js';
import {
  BODY,
  createNextpdfHeaders,
  getUnixSeconds,
  OTHER_SECRET,
  SECRET,
  createStandardHeaders,
} from '../signing/signed-request.js';

@Injectable()
class Secrets {
  async findSecret(sender: string) {
    return new Map([['acme', OTHER_SECRET]]).get(sender);
  }
}

@Controller()
class Hooks {
  @Post('fixed')
  @HttpCode(200)
  @VerifyWebhook({ secret: SECRET })
  fixed(@Body() body: unknown) {
    return body;
  }

  @Post('from/:sender')
  @VerifyWebhook({
    inject: [Secrets],
    secret: (request, secrets: Secrets) => secrets.findSecret(request.params.sender),
  })
  from() {}
}

@Controller('whole')
@VerifyWebhook({ secret: [OTHER_SECRET, SECRET], headerPrefix: 'X-Acme', toleranceMs: 3_600_000 })
class GuardedController {
  @Post()
  receive() {}
}

@Module({ controllers: [Hooks, GuardedController], providers: [Secrets] })
class ReceiverModule {}

describe.each([
  ['Express', () => new ExpressAdapter()],
  ['Fastify', () => new FastifyAdapter()],
])('on %s', (_name, adapter) => {
  const logged: string[] = [];
  const logger = { log() {}, warn() {}, error: (message: string) => void logged.push(message) };
  let app: INestApplication;

  async function startApp(rawBody: boolean) {
    const startedApp = await NestFactory.create(ReceiverModule, adapter(), { rawBody, logger });
    await startedApp.listen(0, '127.0.0.1');
    return startedApp;
  }

  async function post(path: string, headers: Record<string, string>, body = BODY, targetApp = app) {
    const response = await fetch(`${await targetApp.getUrl()}/${path}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body,
    });
    return { status: response.status, body: JSON.parse((await response.text()) || 'null') };
  }

  beforeAll(async () => void (app = await startApp(true)));
  afterAll(() => app.close());

  test.each([createStandardHeaders, createNextpdfHeaders])(
    'passes a request signed by %p to @Body()',
    async (sign) => {
      expect(await post('fixed', sign())).toEqual({ status: 200, body: JSON.parse(BODY) });
    },
  );

  test.each([
    ['missing_header', {}],
    ['signature_mismatch', createStandardHeaders({ secret: OTHER_SECRET })],
    ['signature_mismatch', createStandardHeaders({ body: JSON.stringify(JSON.parse(BODY)) })],
    ['timestamp_out_of_range', createStandardHeaders({ at: getUnixSeconds() - 900 })],
  ])('responds with 401 and the code %s', async (code, headers) => {
    expect(await post('fixed', headers)).toMatchObject({ status: 401, body: { statusCode: 401, code } });
  });

  test('does not log a configuration error for a request without a JSON body', async () => {
    expect((await post('fixed', { ...createStandardHeaders(), 'content-type': 'text/plain' })).status).toBe(
      401,
    );
    // Fastify rejects an empty JSON body itself.
    expect([400, 401]).toContain((await post('fixed', createStandardHeaders(), '')).status);
    expect(logged).toEqual([]);
  });

  test('resolves the secret from the request and a provider', async () => {
    const headers = createStandardHeaders({ secret: OTHER_SECRET });
    expect((await post('from/acme', headers)).status).toBe(201);
    expect((await post('from/acme', createStandardHeaders())).status).toBe(401);
    expect(await post('from/nobody', headers)).toMatchObject({
      status: 401,
      body: { code: 'unknown_sender' },
    });
  });

  test('guards a whole controller, with its prefix and tolerance', async () => {
    expect(
      (await post('whole', createNextpdfHeaders({ prefix: 'X-Acme', at: getUnixSeconds() - 900 }))).status,
    ).toBe(201);
    expect((await post('whole', createNextpdfHeaders())).status).toBe(401);
  });

  test('responds with 500 and names the option if rawBody: true is missing', async () => {
    const appWithoutRawBody = await startApp(false);
    const response = await post('fixed', createStandardHeaders(), BODY, appWithoutRawBody).finally(() =>
      appWithoutRawBody.close(),
    );
    const message = expect.stringContaining('{ rawBody: true }');
    expect(response).toMatchObject({ status: 500, body: { message } });
    expect(logged.splice(0)).toEqual([message]);
  });
});

test.each([
  [undefined, /given no secret/],
  [{ secret: undefined }, /pass a function/],
  [{ secret: 'whsec_QQ==' }, /16 bytes/],
  [{ secret: () => SECRET, toleranceMs: -1 }, /toleranceMs/],
])('rejects the options %j when the decorator is created', (options, message) => {
  expect(() => VerifyWebhook(options as never)).toThrow(message);
});
