import * as fc from 'fast-check';
import { parseEventFilter } from '../../../src/model/filter/event-filter.js';
import { CompiledFilter, FilterMatcher } from '../../../src/model/filter/filter-matcher.js';
import { range } from '../../support/fixtures.js';
import { expectProperty } from '../../support/properties.js';

const compile = (filter) => new CompiledFilter(JSON.stringify(parseEventFilter(filter, 'filter')));
const createMatcher = (data, jobId: string | null = 'job-1') =>
  new FilterMatcher({ type: 'order.paid', jobId, data: Buffer.from(JSON.stringify(data)) });

/** Evaluates `filter` with `stepCount` steps in each call. */
function evaluate(filter, matcher: FilterMatcher, stepCount = Infinity) {
  const compiled = compile(filter);
  for (let callCount = 1; ; callCount++) {
    matcher.remainingSteps = stepCount;
    const result = matcher.matchFilter(compiled);
    if (result !== undefined) return { result, callCount };
  }
}

const DATA = {
  region: 'eu',
  total: 100,
  note: null,
  paidAt: new Date('2027-01-05T10:00:00Z'),
  tags: ['new', 'gift'],
  sizes: [1, 10],
  matrix: [[1, 2], [3]],
  address: { city: 'Köln', zip: '50667' },
  items: [
    { sku: 'A', count: 1 },
    { sku: 'B', count: 5, codes: ['x', 'y'] },
  ],
  years: [{ 2027: 'yes' }],
};

test.each([
  [{}, true],
  [{ type: 'order.paid', jobId: 'job-1', 'data.region': 'eu' }, true],
  [{ 'data.region': 'eu', 'data.total': 99 }, false],
  [{ 'data.region': 'EU' }, false],
  [{ 'data.total': '100' }, false],
  [{ 'data.total': { $eq: 100, $gte: 100, $lte: 100, $gt: 99, $lt: 101 } }, true],
  [{ 'data.total': { $gt: 100 } }, false],
  [{ 'data.total': { $lt: 100 } }, false],
  [{ 'data.total': { $gt: '1' } }, false],
  [{ 'data.note': { $gte: 0 } }, false],
  [{ 'data.paidAt': { $gt: new Date('2027-01-01T00:00:00Z') } }, true],
  [{ 'data.note': null, 'data.missing': null, 'data.total.x': null }, true],
  [{ 'data.note': { $exists: true }, 'data.missing': { $exists: false } }, true],
  [{ 'data.missing': { $ne: 1, $nin: [1], $not: { $gt: 1 } } }, true],
  [{ 'data.missing': { $ne: null } }, false],
  [{ 'data.missing': { $in: [1, null] } }, true],
  [{ 'data.region': { $in: [] } }, false],
  [{ 'data.tags': 'gift' }, true],
  [{ 'data.tags': ['new', 'gift'] }, true],
  [{ 'data.tags': ['gift', 'new'] }, false],
  [{ 'data.tags': { $ne: 'gift' } }, false],
  [{ 'data.tags': { $nin: ['old', 'gift'] } }, false],
  [{ 'data.tags': { $all: ['gift', 'new'] } }, true],
  [{ 'data.tags': { $all: ['gift', 'old'] } }, false],
  [{ 'data.tags': { $all: [] } }, false],
  [{ 'data.sizes': { $gt: 2, $lt: 9 } }, true],
  [{ 'data.sizes': { $elemMatch: { $gt: 2, $lt: 9 } } }, false],
  [{ 'data.sizes': { $elemMatch: { $not: { $gt: 2 } } } }, true],
  [{ 'data.total': { $elemMatch: { $gt: 2 } } }, false],
  [{ 'data.matrix': 3 }, false],
  [{ 'data.matrix': [3] }, true],
  [{ 'data.matrix': { $elemMatch: { $elemMatch: { $gt: 2 } } } }, true],
  [{ 'data.address': { zip: '50667', city: 'Köln' } }, true],
  [{ 'data.address': { city: 'Köln' } }, false],
  [{ 'data.items.sku': 'A', 'data.items.count': 5 }, true],
  [{ 'data.items': { $elemMatch: { sku: 'A', count: 5 } } }, false],
  [{ 'data.items': { $elemMatch: { $or: [{ sku: 'C' }, { count: { $gt: 4 } }] } } }, true],
  [{ 'data.items': { $all: [{ $elemMatch: { sku: 'A' } }, { $elemMatch: { count: 5 } }] } }, true],
  [{ 'data.items.codes': 'y' }, true],
  [{ 'data.items.codes': null }, true],
  [{ 'data.items.codes': { $exists: false } }, false],
  [{ 'data.items.1.sku': 'B', 'data.tags.0': 'new', 'data.tags.2': { $exists: false } }, true],
  [{ 'data.items.0.sku': 'B' }, false],
  [{ 'data.years.2027': 'yes' }, true],
  [{ $or: [{ 'data.region': 'us' }, { $and: [{ 'data.total': 100 }, { type: 'order.paid' }] }] }, true],
  [{ $not: { 'data.region': 'eu' } }, false],
])('%j is %s', (filter, expected) => {
  expect(evaluate(filter, createMatcher(DATA)).result).toBe(expected);
  expect(evaluate(filter, createMatcher(DATA), 1).result).toBe(expected);
});

test('an event without a job has no jobId field', () => {
  expect(evaluate({ jobId: { $exists: false, $eq: null } }, createMatcher({}, null)).result).toBe(true);
});

test.each(['constructor', '__proto__', 'toString', 'constructor.name', 'region.length', 'tags.length'])(
  'data.%s does not exist, because only own JSON fields are read',
  (path) => {
    expect(evaluate({ [`data.${path}`]: { $exists: true } }, createMatcher(DATA)).result).toBe(false);
  },
);

test('an own field named __proto__ is ordinary data', () => {
  const data = JSON.parse('{"__proto__":{"a":1}}');
  expect(evaluate({ 'data.__proto__.a': 1, data }, createMatcher(data)).result).toBe(true);
  expect(evaluate({ data }, createMatcher({ b: 1 })).result).toBe(false);
});

test('one filter is suspended inside a long array, and resumes where it stopped', () => {
  const data = { items: range(50_000).map((index) => ({ index })) };
  const { result, callCount } = evaluate({ 'data.items.index': 49_999 }, createMatcher(data), 1000);
  expect(result).toBe(true);
  expect(callCount).toBeGreaterThan(50);
  expect(callCount).toBeLessThan(200);
});

test('another filter can start while one is suspended', () => {
  const matcher = createMatcher({ numbers: range(1000) });
  evaluate({ type: 'x' }, matcher);
  matcher.remainingSteps = 500;
  expect(matcher.matchFilter(compile({ 'data.numbers': -1 }))).toBeUndefined();
  expect(evaluate({ 'data.numbers': 0 }, matcher).result).toBe(true);
});

test('the result does not depend on where the evaluation is suspended', async () => {
  const scalar = fc.constantFrom(0, 1, 2, 'a', null);
  const key = fc.constantFrom('a', 'b', '0');
  const path = fc.array(key, { minLength: 1, maxLength: 3 }).map((keys) => keys.join('.'));
  const { value, operators } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      scalar,
      fc.array(tie('value'), { maxLength: 4 }),
      fc.dictionary(key, tie('value'), { maxKeys: 3 }),
    ),
    operators: fc.oneof(
      { maxDepth: 3 },
      fc.record({ $in: fc.array(scalar, { maxLength: 2 }) }),
      fc.record({ $ne: scalar, $lte: fc.constant(1) }),
      fc.record({ $all: fc.array(scalar, { maxLength: 2 }) }),
      fc.record({ $not: tie('operators') }),
      fc.record({ $elemMatch: tie('operators') }),
      fc.record({ $elemMatch: fc.dictionary(path, tie('operators'), { maxKeys: 2 }) }),
    ),
  }));
  const clause = fc.dictionary(
    path.map((text) => `data.${text}`),
    operators,
    { minKeys: 1, maxKeys: 2 },
  );
  const data = fc.record({ a: fc.array(value, { maxLength: 5 }), b: value, 0: value });
  const clauses = fc.array(clause, { minLength: 1, maxLength: 3 });
  await expectProperty(
    fc.property(data, clauses, fc.integer({ min: 1, max: 5 }), (sample, $or, stepCount) => {
      expect(evaluate({ $or }, createMatcher(sample), stepCount).result).toBe(
        evaluate({ $or }, createMatcher(sample)).result,
      );
    }),
  );
});
