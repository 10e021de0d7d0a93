import * as v from 'valibot';
import { z } from 'zod';
import { defineEvents, EventTypes } from '../../../src/model/event/event-catalogue.js';
import { expectThrownWebhookError } from '../../support/properties.js';

const validateData = async (types: EventTypes, type: string, data: unknown) =>
  types.validateData(type, data, async (output) => output);

describe.each([
  ['Zod', z.object({ pages: z.array(z.number()), unit: z.string().default('page') })],
  [
    'async Zod',
    z.object({ pages: z.array(z.number()), unit: z.string().default('page') }).refine(async () => true),
  ],
  ['Valibot', v.object({ pages: v.array(v.number()), unit: v.optional(v.string(), 'page') })],
  ['async Valibot', v.objectAsync({ pages: v.array(v.number()), unit: v.optional(v.string(), 'page') })],
])('a schema in %s', (_name, schema) => {
  const types = new EventTypes(defineEvents({ 'job.completed': { schema } }));

  test('returns the parsed output instead of the input', async () => {
    expect(await validateData(types, 'job.completed', { pages: [1], internal: 'x' })).toEqual({
      pages: [1],
      unit: 'page',
    });
  });

  test('reports the path of the invalid field', async () => {
    await expect(validateData(types, 'job.completed', { pages: [1, 'two'] })).rejects.toEqual(
      expectThrownWebhookError(/"job\.completed".*"data\.pages\.1"/),
    );
  });

  test('limits the message length regardless of the issue count', async () => {
    const pages = Array(1000).fill('x'.repeat(1000));
    await expect(validateData(types, 'job.completed', { pages })).rejects.toEqual(
      expectThrownWebhookError(/^.{1,1500}$/),
    );
  });

  test('omits line breaks in the data from the message', async () => {
    await expect(validateData(types, 'job.completed', { pages: ['a\nb'] })).rejects.toEqual(
      expectThrownWebhookError(/^[^\n]+$/),
    );
  });
});

describe('a catalogue', () => {
  const types = new EventTypes(defineEvents({ 'invoice.paid': { description: 'Paid.' } }));

  test.each(['invoice.paid', 'job.started', 'job.progress', 'job.completed', 'job.failed', 'job.cancelled'])(
    'accepts %s',
    async (type) => {
      expect(await validateData(types, type, { a: 1 })).toEqual({ a: 1 });
    },
  );

  test.each(['invoice.payed', 'Invoice.Paid', 'constructor', '__proto__'])(
    'rejects %s, and lists the known types',
    async (type) => {
      await expect(validateData(types, type, {})).rejects.toEqual(
        expectThrownWebhookError(/not in the catalogue.*invoice\.paid/),
      );
      expect(() => types.validatePatterns(['job.*', type])).toThrow(
        expectThrownWebhookError(new RegExp(type)),
      );
    },
  );

  test('accepts a prefix only if some type starts with it', () => {
    expect(() => types.validatePatterns(['*', 'invoice.*', 'job.*'])).not.toThrow();
    expect(() => types.validatePatterns(['order.*'])).toThrow(expectThrownWebhookError(/order/));
  });

  test('that is absent allows every type', async () => {
    const unrestrictedTypes = new EventTypes(undefined);
    expect(() => unrestrictedTypes.validatePatterns(['order.*'])).not.toThrow();
    expect(await validateData(unrestrictedTypes, 'anything', 1)).toBe(1);
  });

  test('with a synchronous schema keeps the order of calls', async () => {
    const typesWithSchema = new EventTypes({ a: { schema: z.number() }, b: {} });
    const order: string[] = [];
    await Promise.all(
      ['a', 'b', 'a'].map((type) => typesWithSchema.validateData(type, 1, async () => order.push(type))),
    );
    expect(order).toEqual(['a', 'b', 'a']);
  });

  test.each([
    [['a'], /must be an object/],
    [{ ' a': {} }, /spaces/],
    [{ a: null }, /must be an object/],
    [{ a: { shema: z.string() } }, /"shema" is not known/],
    [{ a: { description: 1 } }, /description/],
    [{ a: { schema: { type: 'object' } } }, /Standard Schema/],
  ])('that is malformed is rejected (%#)', (catalogue, message) => {
    expect(() => defineEvents(catalogue as never)).toThrow(expectThrownWebhookError(message));
  });
});
