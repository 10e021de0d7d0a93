import { defineEvents, WebhookCatalogue } from '../../src/index.js';
import { acme, createJobEvent } from '../support/app.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { getErrorCode } from '../support/errors.js';
import { expectThrownWebhookError } from '../support/properties.js';

const events = defineEvents({ 'order.paid': {} }, { builtIn: false });

test('builtIn: false leaves the job types out, also from a catalogue that is spread into another', async () => {
  const { app, manager } = await createAppWithEndpoint(undefined, {
    events: { ...events, 'job.failed': {} },
  });
  expect(
    app
      .get(WebhookCatalogue)
      .eventTypes()
      .map(({ type }) => type),
  ).toEqual(['order.paid', 'job.failed']);
  expect(await manager.dispatch(acme, { type: 'order.paid' })).toBe(1);
  expect(await getErrorCode(manager.enqueue(acme, createJobEvent()))).toBe('invalid_input');
  expect(await getErrorCode(manager.update(acme, 'billing', { events: ['job.started'] }))).toBe(
    'invalid_input',
  );
  expect(await manager.sendTest(acme, 'billing')).toMatchObject({ succeeded: true });
});

test.each([
  [{ a: {} }, { builtin: false }, /"builtin" is not known/],
  [{ a: {} }, { builtIn: 'false' }, /builtIn must be true or false/],
  [{}, { builtIn: false }, /at least one event type/],
])('defineEvents(%j, %j) is rejected', (catalogue, options, message) => {
  expect(() => defineEvents(catalogue, options as never)).toThrow(expectThrownWebhookError(message));
});
