import * as fc from 'fast-check';
import { matchesAnyPattern, parsePatterns } from '../../../src/model/event/event-patterns.js';
import {
  expectProperty,
  expectThrownWebhookError,
  getResultUnlessRejected,
} from '../../support/properties.js';

test.each([
  [[], 'anything', true],
  [['*'], 'anything', true],
  [['job.completed'], 'job.completed', true],
  [['job.completed'], 'job.completed.late', false],
  [['job.completed'], 'Job.Completed', false],
  [['job.completed'], 'jobXcompleted', false],
  [['job.*'], 'job.a.b', true],
  [['job.*'], 'job', false],
  [['job.*'], 'jobs.done', false],
  [['job.*'], 'my.job.done', false],
  [['job_%'], 'job_a', false],
  [['a', '注文.*'], '注文.作成', true],
])('%j against %j is %s', (patterns, type, matches) => {
  expect(matchesAnyPattern(parsePatterns(patterns, 'events'), type)).toBe(matches);
});

test('trims entries and removes duplicates', () => {
  expect(parsePatterns([' job.* ', 'job.*\n', 'a'], 'events')).toEqual(['job.*', 'a']);
});

test.each([
  ['job.*', /must be an array/],
  [['*.failed'], /before its end/],
  [['job.**'], /before its end/],
  [[' '], /each entry/],
  [[7], /each entry/],
  [Array(1), /each entry/],
  [['a\nb'], /control characters/],
  [Array(1001).fill('a'), /at most 1000/],
])('rejects an invalid list (%#)', (value, message) => {
  expect(() => parsePatterns(value, 'events')).toThrow(expectThrownWebhookError(message));
});

test('matches as the equivalent regular expression does', () => {
  const word = fc.string({ unit: fc.constantFrom('a', 'b', '.', '+'), minLength: 1, maxLength: 3 });
  return expectProperty(
    fc.property(word, fc.boolean(), word, (prefix, isPrefix, type) => {
      const expected = new RegExp(`^${RegExp.escape(prefix)}${isPrefix ? '' : '$'}`).test(type);
      expect(matchesAnyPattern([isPrefix ? `${prefix}*` : prefix], type)).toBe(expected);
    }),
  );
});

test('for any input, throws or returns a list that parses to itself', () =>
  expectProperty(
    fc.property(fc.oneof(fc.anything(), fc.array(fc.string({ unit: 'binary' }))), (value) => {
      const patterns = getResultUnlessRejected(() => parsePatterns(value, 'events'));
      expect(patterns && parsePatterns(patterns, 'events')).toEqual(patterns);
    }),
  ));
