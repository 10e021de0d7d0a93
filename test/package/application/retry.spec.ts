// A user's test of their own application.
import { Test } from '@nestjs/testing';
import { WebhookManager } from 'nestjs-tenant-webhooks';
import { WebhookTester, WebhookTestingModule } from 'nestjs-tenant-webhooks/testing';

test('retries until the customer accepts', async () => {
  const app = await Test.createTestingModule({ imports: [WebhookTestingModule.forRoot()] }).compile();
  await app.init();
  const manager = app.get(WebhookManager);
  const tester = app.get(WebhookTester);
  const tenant = { tenantId: 'acme' };
  await manager.register(tenant, { url: 'https://customer.example.com/hooks' });

  tester.respondWith(500, new Error('connection reset'));
  await manager.enqueue(tenant, { type: 'job.completed', jobId: 'job-1', data: { pages: 12 } });
  await tester.drain();

  expect(tester.requests.map(({ payload }) => payload.data)).toEqual(Array(3).fill({ pages: 12 }));
  expect(process.connected).toBe(true); // Only in a worker process.
  await app.close();
});
