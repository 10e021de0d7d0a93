// Compiled by catalogue.test.ts against the built declarations, and never run.
import { defineEvents, JobEvent, WebhookModule, type WebhookManager } from 'nestjs-tenant-webhooks';
import * as v from 'valibot';
import { z } from 'zod';

const events = defineEvents({
  'invoice.paid': { schema: z.object({ total: z.number(), currency: z.string().default('EUR') }) },
  'job.completed': { schema: v.object({ pages: v.pipe(v.string(), v.transform(Number)) }) },
  'account.closed': { description: 'It has no schema.' },
});
WebhookModule.forRoot({ events });

declare const manager: WebhookManager<typeof events>;
declare const untyped: WebhookManager;
const tenant = { tenantId: 'acme' };

await manager.dispatch(tenant, { type: 'invoice.paid', jobId: 1, data: { total: 5 } });
await manager.dispatch(tenant, new JobEvent({ type: 'invoice.paid', jobId: 1, data: { total: 5 } }));
await manager.enqueue(tenant, { type: 'job.completed', jobId: 1, data: { pages: '12' } });
await manager.enqueue(tenant, { type: 'account.closed', jobId: 1 });
await manager.enqueue(tenant, { type: 'job.started', jobId: 1, data: { any: 'thing' } });
await untyped.enqueue(tenant, { type: 'any.thing', jobId: 1 });

// @ts-expect-error The type is not in the catalogue.
await manager.dispatch(tenant, { type: 'invoice.payed', jobId: 1, data: { total: 5 } });
// @ts-expect-error The type of the JobEvent is not in the catalogue.
await manager.dispatch(tenant, new JobEvent({ type: 'invoice.payed', jobId: 1, data: { total: 5 } }));
// @ts-expect-error The Zod schema requires total to be a number.
await manager.dispatch(tenant, { type: 'invoice.paid', jobId: 1, data: { total: '5' } });
// @ts-expect-error The data is required.
await manager.enqueue(tenant, { type: 'invoice.paid', jobId: 1 });
// @ts-expect-error The data must have the schema's input type, also for a built-in event type.
await manager.enqueue(tenant, { type: 'job.completed', jobId: 1, data: { pages: 12 } });
// @ts-expect-error This is another type's data.
await manager.enqueue(tenant, { type: 'job.completed', jobId: 1, data: { total: 5 } });
