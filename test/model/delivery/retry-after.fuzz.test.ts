import * as fc from 'fast-check';
import { parseRetryAfterMs } from '../../../src/model/delivery/retry-after.js';
import { expectProperty } from '../../support/properties.js';

const NOW = Date.UTC(2027, 0, 5, 8);

test.each([
  '90',
  ' 90 ',
  '090',
  '90.0',
  'Tue, 05 Jan 2027 08:01:30 GMT',
  'tue, 5 jan 2027 08:01:30 utc',
  'Tue, 05 Jan 2027 10:01:30 +0200',
  'Tuesday, 05-Jan-27 08:01:30 GMT',
  'Tue Jan  5 08:01:30 2027',
])('parses %j as 90 seconds', (header) => {
  expect(parseRetryAfterMs(header, NOW)).toBe(90_000);
});

test.each([
  undefined,
  '',
  '-1',
  'soon',
  'soon 2099',
  '1e3',
  '0x10',
  'Infinity',
  'Tue, 05 Jan 2027 07:00:00 GMT',
  'Tue, 05 Foo 2099 08:00:00 GMT',
])('ignores %j', (header) => expect(parseRetryAfterMs(header, NOW)).toBe(0));

test('parses any future HTTP date', () =>
  expectProperty(
    fc.property(fc.nat(1e9), (seconds) => {
      expect(parseRetryAfterMs(new Date(NOW + seconds * 1000).toUTCString(), NOW)).toBe(seconds * 1000);
    }),
  ));

test('never returns a negative delay or NaN', () => {
  const dateLike = fc.stringMatching(
    /^[A-Z][a-z]{2}, \d\d (Jan|Feb|Xyz) \d{2,4} \d\d:\d\d:\d\d (GMT|[-+]\d{4})$/,
  );
  return expectProperty(
    fc.property(fc.oneof(fc.string({ unit: 'binary' }), dateLike, fc.double().map(String)), (header) => {
      expect(parseRetryAfterMs(header, NOW)).toBeGreaterThanOrEqual(0);
    }),
  );
});
