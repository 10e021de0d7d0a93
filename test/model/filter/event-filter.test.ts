import * as fc from 'fast-check';
import { parseEventFilter } from '../../../src/model/filter/event-filter.js';
import { range } from '../../support/fixtures.js';
import {
  expectProperty,
  expectThrownWebhookError,
  getResultUnlessRejected,
} from '../../support/properties.js';

const parse = (filter) => parseEventFilter(filter, 'filter');
const nestNot = (depth: number) =>
  range(depth - 1).reduce<object>((inner) => ({ $not: inner }), { type: 'a' });
const circular: Record<string, unknown> = {};
circular.$not = circular;

test.each([
  ['$where', { $where: 'true' }, /"\$where" is not supported\. Use one of \$eq/],
  ['$where with a function', { $where: () => true }, /"\$where" is not JSON; received Function/],
  ['$regex', { 'data.a': { $regex: 'a' } }, /"data.a": the operator "\$regex" is not supported/],
  ['$regex in $in', { 'data.a': { $in: [{ $regex: 'a' }] } }, /"\$regex" is not supported/],
  ['$size in $elemMatch', { 'data.a': { $elemMatch: { b: { $size: 1 } } } }, /"\$size" is not supported/],
  ['a RegExp', { 'data.a': /a/ }, /"data.a" is not JSON; received RegExp/],
  ['undefined', { 'data.a': undefined }, /"data.a" is not JSON; received Undefined/],
  ['NaN', { 'data.a': { $gt: NaN } }, /received NaN/],
  ['an operator in upper case', { 'data.a': { $GTE: 1 } }, /Did you mean \$gte\?/],
  ['an operator without a field', { $gt: 1 }, /\$gt needs a field/],
  ['$or inside a field', { 'data.a': { $or: [] } }, /\$or combines whole filters/],
  ['an operator in a nested object', { data: { total: { $gte: 1 } } }, /Give its field a dotted path/],
  ['operators beside fields', { data: { $ne: 1, total: 1 } }, /mixes operators with the field "total"/],
  ['an empty $and', { $and: [] }, /\$and must be an array of at least one/],
  ['$in without an array', { 'data.a': { $in: 'eu' } }, /\$in must be an array/],
  ['$exists with a string', { 'data.a': { $exists: 'false' } }, /\$exists must be true or false/],
  ['$gt with an object', { 'data.a': { $gt: {} } }, /\$gt must be a number or a string/],
  ['$not with a value', { 'data.a': { $not: 1 } }, /\$not must be an object of operators/],
  ['a path without data', { region: 'eu' }, /starts with "data\."/],
  ['a path with a stray space', { 'data.region ': 'eu' }, /spaces around/],
  ['a path with brackets', { 'data.items[0].sku': 'A' }, /"data\.items\.0\.sku"/],
  ['a numeric jobId', { jobId: 42 }, /"jobId" is a string/],
  ['an array', [], /must be an object/],
  ['a string', '{}', /must be an object/],
  ['33 levels', nestNot(33), /too deep: the limit is 32 levels/],
  ['a cycle', circular, /too deep/],
  ['a long path', { [`data${'.a'.repeat(32)}`]: 1 }, /at most 32 fields/],
  ['4,097 bytes', { type: 'é'.repeat(2043) }, /too large: the limit is 4096 bytes/],
  ['a huge array', { 'data.a': { $in: Array.from({ length: 100_000 }, () => 1) } }, /too large/],
])('rejects %s', (_name, filter, message) => {
  expect(() => parse(filter)).toThrow(expectThrownWebhookError(message));
});

test('accepts a filter at each limit', () => {
  for (const filter of [nestNot(32), { type: 'x'.repeat(4085) }]) expect(parse(filter)).toEqual(filter);
});

test('any JSON value is returned unchanged or is invalid_input', async () => {
  const key = fc.constantFrom(
    'data.a',
    'type',
    '__proto__',
    '$and',
    '$not',
    '$all',
    '$elemMatch',
    '$in',
    '$gt',
    'a',
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(1, 'a', null, true),
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(key, tie('value'), { maxKeys: 2 }),
    ),
  }));
  await expectProperty(
    fc.property(fc.dictionary(key, value, { maxKeys: 2 }), (filter) => {
      expect(JSON.stringify(getResultUnlessRejected(() => parse(filter)) ?? filter)).toBe(
        JSON.stringify(filter),
      );
    }),
  );
});
