import { once } from 'node:events';
import { mkdtempDisposableSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { NestFactory } from '@nestjs/core';
import { WebhookPortal } from 'nestjs-tenant-webhooks';
import { AppModule } from './app.module.js';
import { WebhookReceiver } from './receiver.js';
import { acme, runDemo } from './demo.js';

const { portal } = parseArgs({ options: { portal: { type: 'boolean' } } }).values;

using tempDirectory = mkdtempDisposableSync(join(tmpdir(), 'webhooks-example-'));
const receiver = new WebhookReceiver();
await receiver.listen();
const module = AppModule.forRoot({
  storePath: join(tempDirectory.path, 'webhooks.db'),
  ca: receiver.certificate,
});
const app = await NestFactory.create(module, { logger: ['error'], forceCloseConnections: true });
await app.listen(0, '127.0.0.1');

await runDemo(app, receiver);

if (portal) {
  const stopped = once(process, 'SIGINT');
  const link = await app.get(WebhookPortal).createLink({ ...acme, role: 'manager' });
  console.log(`\nacme's portal, until Ctrl+C: ${new URL(link.url, await app.getUrl()).href}`);
  const consoleLink = await app.get(WebhookPortal).createLink({ role: 'operator', actor: 'example' });
  console.log(`The operator console: ${new URL(consoleLink.url, await app.getUrl()).href}`);
  await stopped;
}
await app.close();
receiver.close();
