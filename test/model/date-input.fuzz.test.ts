import * as fc from 'fast-check';
import { parseDateInput } from '../../src/model/date-input.js';
import { expectProperty, expectThrownWebhookError, getResultUnlessRejected } from '../support/properties.js';

const TIMESTAMP_MS = Date.UTC(2027, 0, 5, 8);
const parseSince = (value: unknown) => parseDateInput(value, 'since');

test.each([
  new Date(TIMESTAMP_MS),
  TIMESTAMP_MS,
  TIMESTAMP_MS + 0.9,
  String(TIMESTAMP_MS),
  '2027-01-05T08:00:00Z',
  ' 2027-01-05t08:00:00.000z\n',
  '2027-01-05T08:00:00.000999Z',
  '2027-01-05 08:00 UTC',
  '2027/1/5 08:00:00 GMT',
  '2027-01-05T10:00:00+02:00',
  '2027-01-05T10:00:00 02:00',
  '2027-01-05 10:00:00+02',
  '2027-01-05 02:30:00 -0530',
  'Tue, 05 Jan 2027 08:00:00 GMT',
  'Jan 5, 2027 08:00 UTC',
  'Tue Jan 05 2027 09:00:00 GMT+0100 (Central European Standard Time)',
])('parses %p', (value) => {
  expect(parseSince(value)).toBe(TIMESTAMP_MS);
});

test('parses a date without a time as midnight UTC', () => {
  expect(parseSince('2028-02-29')).toBe(Date.UTC(2028, 1, 29));
});

test.each([
  '2027-01-05T08:00:00',
  '05/01/2027',
  '2027-02-29',
  '2027-13-01',
  '2027-01-05T25:00:00Z',
  '2027-01-05T08:00:00+25:00',
  '30 Feb 2027 08:00:00 GMT',
  'yesterday',
  '2027',
  '20270105',
  '20270105080000',
  '202701050800',
  '',
  new Date(NaN),
  -1,
  Infinity,
  TIMESTAMP_MS * 1000,
  null,
  true,
  [TIMESTAMP_MS],
])('rejects %p as invalid or ambiguous', (value) => {
  expect(() => parseSince(value)).toThrow(
    expectThrownWebhookError(/^since is not a valid, unambiguous time/),
  );
});

test.each([TIMESTAMP_MS / 1000, String(TIMESTAMP_MS / 1000), TIMESTAMP_MS / 1000 + 0.5])(
  'rejects %p as Unix seconds',
  (value) => {
    expect(() => parseSince(value)).toThrow(expectThrownWebhookError(/Unix seconds/));
  },
);

test('parses RFC 3339 in any zone, and HTTP dates', () =>
  expectProperty(
    fc.property(fc.integer({ min: 1e11, max: 2e14 }), fc.integer({ min: -840, max: 840 }), (ms, offset) => {
      const zone = `${offset < 0 ? '-' : '+'}${new Date(Math.abs(offset) * 60_000).toISOString().slice(11, 16)}`;
      expect(parseSince(new Date(ms + offset * 60_000).toISOString().replace('Z', zone))).toBe(ms);
      expect(parseSince(new Date(ms).toUTCString())).toBe(ms - (ms % 1000));
    }),
  ));

test('for any input, throws or returns a time that RFC 3339 can represent', () => {
  const timeLike = fc.stringMatching(/^\d{4}-[01]?\d-[0-3]?\d(T[0-2]\d:\d\d(:\d\d)?(Z|[-+ ]\d\d:?\d\d)?)?$/);
  return expectProperty(
    fc.property(fc.oneof(fc.anything({ withDate: true, withBigInt: true }), timeLike), (value) => {
      expect(new Date(getResultUnlessRejected(() => parseSince(value)) ?? 0).toISOString()).toMatch(
        /^\d{4}-/,
      );
    }),
  );
});
