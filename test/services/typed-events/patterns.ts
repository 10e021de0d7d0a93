// Compiled by catalogue.test.ts against the built declarations, and never run.
import type { INestApplicationContext } from '@nestjs/common';
import {
  defineEvents,
  WebhookHistory,
  WebhookManager,
  WebhookModule,
  type HistoryQuery,
  type JobEvents,
  type RegistrationInput,
  type WebhookDelivery,
  type WebhookRegistration,
} from 'nestjs-tenant-webhooks';
import { WebhookTester } from 'nestjs-tenant-webhooks/testing';
import { z } from 'zod';

export const events = defineEvents({
  'invoice.paid': { schema: z.object({ total: z.string().transform(Number), paidAt: z.date() }) },
  'account.closed': {},
});
export const ownEvents = defineEvents({ 'order.shipped': {} }, { builtIn: false });
WebhookModule.forRoot({ events: ownEvents });

declare const app: INestApplicationContext;
const manager: WebhookManager<typeof events> = app.get(WebhookManager);
const history: WebhookHistory<typeof events> = app.get(WebhookHistory);
const tester: WebhookTester<typeof events> = app.get(WebhookTester);
declare const delivery: WebhookDelivery<typeof events>;
declare const ownManager: WebhookManager<typeof ownEvents>;
declare const ownBus: JobEvents<typeof ownEvents>;
const tenant = { tenantId: 'acme' };
const url = 'https://customer.example.com/hooks';

await manager.register(tenant, { url });
await manager.register(tenant, { url, events: [] });
await manager.register(tenant, { url, events: ['invoice.paid', 'job.completed', 'acc*', 'job.*', '*'] });
await manager.update(tenant, 'id', { events: null });
// @ts-expect-error The second type is not in the catalogue.
await manager.register(tenant, { url, events: ['invoice.paid', 'invoice.payed'] });
// @ts-expect-error No type has this prefix.
await manager.create(tenant, { url, events: ['invoices.*'] });
// @ts-expect-error The type is not in the catalogue.
await manager.update(tenant, 'id', { events: ['invoice'] });
// @ts-expect-error The field does not exist.
await manager.register(tenant, { url, event: ['invoice.paid'] });

// A value of type string is checked only at run time.
declare const types: string[];
declare const input: RegistrationInput;
declare const registration: WebhookRegistration;
declare const query: HistoryQuery;
await manager.register(tenant, { url, events: types });
await manager.register(tenant, { url, events: [...types, 'invoice.paid'] });
await manager.register(tenant, input);
await manager.register(tenant, registration);
await history.list(tenant, query);
await app.get(WebhookManager).register(tenant, { url, events: ['any.thing'] });
await app.get(WebhookHistory).list(tenant, { eventType: 'any.thing' });

await history.list(tenant, { eventType: 'invoice.*', state: 'dead' });
await history.listEvents(tenant, { eventType: 'account.closed' });
await delivery.replayAll(tenant, { eventType: 'job.failed' });
// @ts-expect-error The type is not in the catalogue.
await history.list(tenant, { eventType: 'invoice.payed' });
// @ts-expect-error The type is not in the catalogue.
await history.listEvents(tenant, { eventType: 'invoice.payed' });
// @ts-expect-error The type is not in the catalogue.
await delivery.deadLetterPage(tenant, { eventType: 'invoice.payed' });

await ownManager.enqueue(tenant, { type: 'order.shipped' });
await ownManager.register(tenant, { url, events: ['order.*'] });
// @ts-expect-error The built-in types are left out.
await ownManager.enqueue(tenant, { type: 'job.completed', jobId: 1 });
// @ts-expect-error The built-in types are left out.
await ownBus.emit(tenant, { type: 'job.started', jobId: 1 });
// @ts-expect-error The built-in types are left out.
await ownManager.register(tenant, { url, events: ['job.*'] });

for (const { payload } of tester.requests) {
  // @ts-expect-error The type is not in the catalogue.
  if (payload.event_type === 'invoice.payed') continue;
  if (payload.event_type !== 'invoice.paid') continue;
  payload.data satisfies { total: number; paidAt: string };
  // @ts-expect-error The data is the schema's output, in which total is a number.
  payload.data.total satisfies string;
}
export const untypedEventType: string | undefined = app.get(WebhookTester).requests[0]?.payload.event_type;
