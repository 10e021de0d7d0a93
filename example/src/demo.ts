import { setTimeout as sleep } from 'node:timers/promises';
import type { INestApplication } from '@nestjs/common';
import { WebhookDelivery, WebhookHistory, WebhookManager, type TenantContext } from 'nestjs-tenant-webhooks';
import type { WebhookReceiver } from './receiver.js';
import { ReportsService } from './reports.service.js';

export const acme = { tenantId: 'acme' };
const globex = { tenantId: 'globex' };

export async function runDemo(app: INestApplication, receiver: WebhookReceiver): Promise<void> {
  const reports = app.get(ReportsService);
  const delivery = app.get(WebhookDelivery);

  async function printOutcome(tenant: TenantContext, jobId: string): Promise<void> {
    const [record] = (await app.get(WebhookHistory).list(tenant, { jobId })).items;
    if (record?.state === 'pending') return sleep(20).then(() => printOutcome(tenant, jobId));
    console.log(`   history: ${record?.state}, attempts: ${record?.attemptCount}`);
  }

  for (const tenant of [acme, globex]) {
    const path = `/${tenant.tenantId}`;
    const { secret } = await app
      .get(WebhookManager)
      .register(tenant, { id: 'reports', url: receiver.getUrl(path), events: ['job.completed'] });
    receiver.secretsByPath.set(path, secret);
  }

  console.log('1. A job for acme completes. Its webhook is signed, sent and verified.');
  await reports.render({ ...acme, id: 'job-1', title: 'Annual report' });
  await printOutcome(acme, 'job-1');

  console.log("2. globex's endpoint is temporarily unavailable. The retry succeeds.");
  receiver.nextStatuses.push(503);
  await reports.render({ ...globex, id: 'job-2', title: 'Price list' });
  await printOutcome(globex, 'job-2');

  console.log("3. acme's endpoint rejects an event, which becomes a dead letter.");
  receiver.nextStatuses.push(404);
  await reports.render({ ...acme, id: 'job-3', title: 'Invoice run' });
  await printOutcome(acme, 'job-3');

  console.log('4. The endpoint is fixed, and the dead letter is replayed.');
  for await (const deadLetter of delivery.deadLetters(acme)) {
    console.log(`   dead letter for ${deadLetter.jobId}: ${deadLetter.lastError}`);
    await delivery.replay(acme, deadLetter.deliveryId);
    await printOutcome(acme, 'job-3');
  }
}
