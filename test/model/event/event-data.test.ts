import * as fc from 'fast-check';
import { serializeData } from '../../../src/model/event/event-data.js';
import { expectProperty, expectThrownWebhookError } from '../../support/properties.js';

const MIB = 2 ** 20;
const serialize = (data: unknown, maxBytes = MIB) => serializeData(data, maxBytes).toString();
const payloadTooLargeError = expectThrownWebhookError(
  /limit of \d+ bytes.*maxPayloadBytes/,
  'payload_too_large',
);

function createNestedValue(depth: number, wrapValue: (inner: unknown) => unknown) {
  let value: unknown = 1;
  for (let level = 0; level < depth; level++) value = wrapValue(value);
  return value;
}

describe('size', () => {
  test('is measured in bytes of JSON, and the limit is inclusive', () => {
    expect(serialize('a'.repeat(MIB - 2))).toHaveLength(MIB);
    for (const text of ['a'.repeat(MIB - 1), 'ü'.repeat(MIB / 2), '"'.repeat(MIB / 2)])
      expect(() => serialize(text)).toThrow(payloadTooLargeError);
  });

  test('equals the serialized byte length of any value', () => {
    const binary = fc.oneof(
      fc.float64Array(),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    );
    const values = fc.anything({
      withDate: true,
      withSparseArray: true,
    });
    return expectProperty(
      fc.property(
        fc.oneof(
          values,
          binary,
          fc.integer().map((n) => JSON.rawJSON(String(n))),
        ),
        (value) => {
          const json = JSON.stringify([value]);
          expect(serialize([value], Buffer.byteLength(json))).toBe(json);
          expect(() => serialize([value], Buffer.byteLength(json) - 1)).toThrow(payloadTooLargeError);
        },
      ),
    );
  });

  // Serializing any of these values would require gigabytes of memory or would not terminate.
  test.each([
    ['a long string, many times', () => Array(1000).fill('a'.repeat(1e8))],
    ['a sparse array', () => Array(2 ** 32 - 1)],
    ['a shared branch', () => createNestedValue(100, (inner) => [inner, inner])],
    ['a Buffer', () => ({ file: Buffer.alloc(1e9) })],
    ['a typed array', () => ({ file: new Uint8Array(1e9) })],
    ['raw JSON, many times', () => Array(100_000).fill(JSON.rawJSON(`"${'a'.repeat(100_000)}"`))],
    ['a Buffer, many times', () => Array(100_000).fill(Buffer.alloc(100_000))],
  ])('far above the limit is rejected before serialization: %s', (_name, createData) => {
    expect(() => serialize(createData())).toThrow(payloadTooLargeError);
  });
});

describe.each([
  ['arrays', (inner: unknown) => [inner]],
  ['objects', (inner: unknown) => ({ inner })],
  ['toJSON', (inner: unknown) => ({ toJSON: () => [inner] })],
])('depth through %s', (_name, wrapValue) => {
  test('is limited to 128', () => {
    expect(serialize(createNestedValue(128, wrapValue))).toBe(
      JSON.stringify(createNestedValue(128, wrapValue)),
    );
    expect(() => serialize(createNestedValue(129, wrapValue))).toThrow(
      expectThrownWebhookError(/more than 128 deep/),
    );
  });

  test('far above the limit is rejected, and does not overflow the stack', () => {
    expect(() => serialize(createNestedValue(100_000, wrapValue))).toThrow(expectThrownWebhookError());
  });
});

test('rejects a circular reference, but not a value used twice', () => {
  const shared: Record<string, unknown> = {};
  expect(serialize([shared, shared])).toBe('[{},{}]');
  shared.self = [shared];
  expect(() => serialize(shared)).toThrow(expectThrownWebhookError(/circular/));
});

test('rejects a bigint and suggests JSON.rawJSON', () => {
  expect(() => serialize({ id: [1n] })).toThrow(expectThrownWebhookError(/bigint.*JSON\.rawJSON/));
});

test.each([() => {}, Symbol('s'), { toJSON() {} }])('rejects %p, which has no JSON form', (value) => {
  expect(() => serialize(value)).toThrow(expectThrownWebhookError(/no JSON form/));
});

test('reports a getter that throws', () => {
  const data = {
    get lazy() {
      throw new Error('not loaded');
    },
  };
  expect(() => serialize(data)).toThrow(expectThrownWebhookError(/not loaded/));
});
