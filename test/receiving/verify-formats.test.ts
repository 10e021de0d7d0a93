import { Body, Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { VerifyWebhook } from '../../src/index.js';
import { acme, createTestApp, registerCleanup } from '../support/app.js';
import { createAcmeFormat } from '../support/formats.js';

const secret = 'an imported secret';
let publicKey: string | null = null;

@Controller()
class Hooks {
  @Post('json')
  @VerifyWebhook({ secret })
  receiveJson(@Body() body: { type?: string; text?: string }) {
    return body.type ?? body.text;
  }

  @Post('stripe')
  @VerifyWebhook({ secret, signatures: [{ scheme: 'stripe', header: 'X-Acme-Signature' }] })
  receiveStripe(@Body() body: { type: string }) {
    return body.type;
  }

  @Post('xml')
  @VerifyWebhook({ publicKey: () => publicKey, contentType: 'application/xml' })
  receiveXml(@Body() body: Buffer) {
    return body.toString();
  }
}

@Module({ controllers: [Hooks] })
class ReceiverModule {}

test.each(['express', 'fastify'])('@VerifyWebhook() accepts each format on %s', async (platform) => {
  const adapter = platform === 'express' ? new ExpressAdapter() : new FastifyAdapter();
  const app = await NestFactory.create(ReceiverModule, adapter, { rawBody: true, logger: false });
  registerCleanup(() => app.close());
  await app.init();
  if (adapter instanceof FastifyAdapter)
    adapter.useBodyParser(['application/cloudevents+json', 'application/xml'], true);
  await app.listen(0, '127.0.0.1');
  const baseUrl = await app.getUrl();
  const xml = createAcmeFormat({
    buildBody: ({ type }) => `<${type}/>`,
    contentType: 'application/xml',
    signatures: [{ scheme: 'ed25519' }],
  });
  const { manager } = await createTestApp({ formats: { acme: createAcmeFormat(), xml } });
  const sendTest = async (format: string, path: string, fields = {}) => {
    const registration = await manager.register(acme, {
      url: `${baseUrl}/${path}`,
      format,
      secret,
      ...fields,
    });
    publicKey ??= registration.publicKey;
    const { httpStatus, responseBody } = await manager.sendTest(acme, registration.id);
    return httpStatus === 201 ? responseBody : httpStatus;
  };
  publicKey = null;

  for (const format of ['standard', 'cloudevents', 'slack', 'acme']) {
    expect(await sendTest(format, 'json')).toContain('webhook.test');
    expect(await sendTest(format, 'json', { secret: 'another secret' })).toBe(401);
  }
  expect(await sendTest('acme', 'stripe')).toBe('webhook.test');
  expect(await sendTest('standard', 'stripe')).toBe(401);
  expect(await sendTest('xml', 'xml')).toBe('<webhook.test/>');
  // A second registration has another key pair.
  expect(await sendTest('xml', 'xml')).toBe(401);
  expect(await sendTest('xml', 'json')).toBe(401);
});
