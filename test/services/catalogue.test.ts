import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import * as v from 'valibot';
import { z } from 'zod';
import { defineEvents, WebhookPayload } from '../../src/index.js';
import { acme, createJobEvent, describeEachStore } from '../support/app.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { countRows } from '../support/store-queries.js';

const SCHEMAS = {
  Zod: z.object({ total: z.number(), currency: z.string().toUpperCase().default('EUR') }),
  'asynchronous Zod': z
    .object({ total: z.number(), currency: z.string().toUpperCase().default('EUR') })
    .refine(async () => true),
  Valibot: v.object({ total: v.number(), currency: v.optional(v.pipe(v.string(), v.toUpperCase()), 'EUR') }),
};
const createInvoicePaidEvent = (data: unknown) => createJobEvent({ type: 'invoice.paid', data });
const matchInvalidInput = (text: string) => ({
  code: 'invalid_input',
  message: expect.stringContaining(text),
});

describeEachStore('the event catalogue', (createStore) => {
  const createAppWithCatalogue = (schema) =>
    createAppWithEndpoint(createStore(), {
      events: defineEvents({ 'invoice.paid': { description: 'Paid.', schema } }),
    });

  test.each(Object.entries(SCHEMAS))(
    'sends the output of a %s schema, and rejects data that fails validation',
    async (_, schema) => {
      const { manager, delivery, receiver, registration, store } = await createAppWithCatalogue(schema);
      await manager.dispatch(acme, createInvoicePaidEvent({ total: 5, internalNote: 'not for customers' }));
      await manager.dispatch(acme, createInvoicePaidEvent({ total: 6, currency: 'usd' }));
      expect(receiver.requests.map(({ json }) => json.data)).toEqual([
        { total: 5, currency: 'EUR' },
        { total: 6, currency: 'USD' },
      ]);

      await expect(manager.dispatch(acme, createInvoicePaidEvent({ total: '5' }))).rejects.toMatchObject(
        matchInvalidInput('data.total'),
      );
      await expect(manager.enqueue(acme, createInvoicePaidEvent(undefined))).rejects.toMatchObject(
        matchInvalidInput('data.total'),
      );
      const payload = WebhookPayload.fromJobEvent({ ...createInvoicePaidEvent({}), ...acme });
      await expect(delivery.deliver(registration, payload)).rejects.toMatchObject(
        matchInvalidInput('data.total'),
      );
      expect(await countRows(store, 'events')).toBe(2);
    },
  );

  test('rejects an unknown type in register, update and dispatch', async () => {
    const { manager, receiver } = await createAppWithCatalogue(SCHEMAS.Zod);
    const expectedError = matchInvalidInput('invoice.payed');
    const events = ['invoice.payed'];
    await expect(manager.register(acme, { url: receiver.url, events })).rejects.toMatchObject(expectedError);
    await expect(manager.update(acme, 'billing', { events })).rejects.toMatchObject(expectedError);
    await expect(manager.dispatch(acme, createJobEvent({ type: events[0] }))).rejects.toMatchObject(
      expectedError,
    );
    await expect(manager.update(acme, 'billing', { events: ['order.*'] })).rejects.toMatchObject(
      matchInvalidInput('order.*'),
    );
  });

  test('always accepts the built-in types and sendTest', async () => {
    const { manager } = await createAppWithCatalogue(SCHEMAS.Valibot);
    await manager.update(acme, 'billing', { events: ['invoice.*', 'job.*'] });
    for (const step of ['started', 'progress', 'completed', 'failed', 'cancelled'])
      expect(await manager.dispatch(acme, createJobEvent({ type: `job.${step}` }))).toBe(1);
    expect((await manager.sendTest(acme, 'billing')).succeeded).toBe(true);
  });
});

test('TypeScript checks events against WebhookManager<typeof events>', () => {
  const project = fileURLToPath(new URL('typed-events', import.meta.url));
  const { status, stdout } = spawnSync('npx', ['tsc', '-p', project], { encoding: 'utf8' });
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
}, 120_000);
