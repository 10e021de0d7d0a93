// An application that is bundled into one file. It delivers one webhook, loads the portal and prints a JSON report.
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { WebhookAdminModule, WebhookManager, WebhookModule, WebhookPortal } from 'nestjs-tenant-webhooks';
import { storeOptions } from './store-options.js';

@Module({
  imports: [
    WebhookModule.forRoot({ ...storeOptions, egress: { allow: ['127.0.0.1'], allowHttp: true } }),
    WebhookAdminModule.register({ portal: true }),
  ],
})
class AppModule {}

async function loadPortal(link: URL) {
  const html = await (await fetch(link)).text();
  const assets: Record<string, string> = {};
  for (const [, path, name] of html.matchAll(/(?:href|src)="([^"]*\/([^"?]+)[^"]*)"/g))
    assets[name!] = await (await fetch(new URL(path!, link))).text();
  const headers = { authorization: `Bearer ${link.hash.replace('#token=', '')}` };
  const response = await fetch(new URL('/webhooks/portal/api/deliveries', link), { headers });
  return { assets, deliveries: await response.json() };
}

async function main(): Promise<void> {
  const app = await NestFactory.create(AppModule, new ExpressAdapter(), { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  const manager = app.get(WebhookManager);
  const tenant = { tenantId: 'acme' };
  await manager.register(tenant, { url: process.argv[2]! });
  const event = { type: 'job.completed', jobId: 'job-1', data: { pages: 12 } };
  const deliveredCount = await manager.dispatch(tenant, event);
  const { url } = await app.get(WebhookPortal).createLink({ ...tenant, role: 'viewer' });
  const portal = await loadPortal(new URL(url, await app.getUrl()));
  await app.close();
  console.log(JSON.stringify({ deliveredCount, ...portal }));
}

void main();
