import * as fc from 'fast-check';
import {
  parseDeadLetterFilter,
  parseDeadLetterPage,
  parseHistoryQuery,
} from '../../../src/model/query/filters.js';
import { buildPage } from '../../../src/model/query/paging.js';
import { isUuid, generateUuid } from '../../../src/model/uuid.js';
import {
  expectProperty,
  expectThrownWebhookError,
  getResultUnlessRejected,
} from '../../support/properties.js';

const encodeCursor = (position: unknown) => buildPage([position, 'more'], 1, (row) => row).nextCursor;

describe('filters', () => {
  test('default to unreplayed dead letters and a page of 50', () => {
    expect(parseDeadLetterFilter({})).toEqual({ replayed: false });
    expect(parseHistoryQuery({ state: undefined, cursor: null })).toEqual({ limit: 50, cursor: null });
  });

  test('parse query-string values like typed values', () => {
    const queryStringFilter = {
      eventType: ' job.failed ',
      jobId: '7',
      reason: ' Rejected',
      httpStatus: ' 404',
      replayed: 'TRUE',
      since: '2027-01-05',
    };
    const typedFilter = {
      eventType: 'job.failed',
      jobId: 7,
      reason: 'rejected',
      httpStatus: 404,
      replayed: true,
      since: new Date('2027-01-05'),
    };
    const expected = { ...typedFilter, jobId: '7', since: Date.UTC(2027, 0, 5) };
    expect([parseDeadLetterFilter(queryStringFilter), parseDeadLetterFilter(typedFilter)]).toEqual([
      expected,
      expected,
    ]);
    expect(parseHistoryQuery({ state: 'Dead ', limit: '250' })).toEqual({ state: 'dead', limit: 250 });
  });

  test.each([null, 'null'])('parse httpStatus %p as null', (httpStatus) => {
    expect(parseDeadLetterFilter({ httpStatus }).httpStatus).toBeNull();
  });

  // Ignoring any of these fields would make a clear or a replay match more dead letters than intended.
  test.each([
    ['registration_id', 'a'],
    ['tenantId', 'other'],
    ['__proto__', {}],
    ['constructor', 'a'],
    ['registrationId', null],
    ['registrationId', ''],
    ['registrationId', ['a', 'b']],
    ['eventType', ' '],
    ['jobId', 1.5],
    ['reason', 'timeout'],
    ['httpStatus', ''],
    ['httpStatus', '4xx'],
    ['replayed', 'yes'],
    ['replayed', null],
    ['since', null],
    ['until', 'yesterday'],
  ])('reject %s: %j with the field name in the message', (field, value) => {
    expect(() => parseDeadLetterFilter({ [field]: value })).toThrow(
      expectThrownWebhookError(new RegExp(field)),
    );
  });

  test.each([[null], ['billing'], [[]], [new Map([['jobId', '1']])], [Promise.resolve({})]])(
    'reject %p',
    (filter) => {
      expect(() => parseDeadLetterFilter(filter)).toThrow(expectThrownWebhookError(/must be an object/));
    },
  );

  test.each([0, 251, 1e9, -1, 1.5, '', 'all', null])('reject the limit %p', (limit) => {
    expect(() => parseHistoryQuery({ limit })).toThrow(expectThrownWebhookError(/limit.*1 to 250/));
  });

  test('for any value, throw or keep the field', () => {
    const field = fc.constantFrom(
      'registrationId',
      'eventType',
      'jobId',
      'since',
      'until',
      'reason',
      'httpStatus',
    );
    const values = fc.anything({ withBigInt: true, withNullPrototype: true, withDate: true });
    return expectProperty(
      fc.property(field, values, (name, value) => {
        const filter = getResultUnlessRejected(() => parseDeadLetterFilter({ [name]: value }));
        expect(filter === undefined || (filter[name] === undefined) === (value === undefined)).toBe(true);
      }),
    );
  });
});

describe('cursors', () => {
  test('end on the last page, even a full one', () => {
    expect(buildPage([1, 2], 2, String)).toEqual({ items: [1, 2], nextCursor: null });
    expect(buildPage([], 2, String)).toEqual({ items: [], nextCursor: null });
  });

  test('refer to the last returned item, and are URL-safe', () => {
    const ids = [generateUuid(), generateUuid(), generateUuid()];
    const { items, nextCursor } = buildPage(ids, 2, (id) => id);
    expect(items).toEqual(ids.slice(0, 2));
    expect(nextCursor).toMatch(/^[\w-]+$/);
    expect(parseHistoryQuery({ cursor: nextCursor }).cursor).toBe(ids[1]);
  });

  test('of one list are rejected by another', () => {
    const position = [1_800_000_000_001, generateUuid()];
    expect(parseDeadLetterPage({ cursor: encodeCursor(position) }).cursor).toEqual(position);
    expect(() => parseHistoryQuery({ cursor: encodeCursor(position) })).toThrow(
      expectThrownWebhookError(/nextCursor/),
    );
    expect(() => parseDeadLetterPage({ cursor: encodeCursor(generateUuid()) })).toThrow(
      expectThrownWebhookError(/nextCursor/),
    );
  });

  test('that are forged are rejected, or contain a valid position', () => {
    const almostValidPosition = fc.tuple(fc.jsonValue(), fc.oneof(fc.uuid(), fc.jsonValue()));
    const cursors = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.jsonValue().map(encodeCursor),
      almostValidPosition.map(encodeCursor),
    );
    return expectProperty(
      fc.property(cursors, (cursor) => {
        const [time, id] = getResultUnlessRejected(() => parseDeadLetterPage({ cursor }))?.cursor ?? [
          0,
          generateUuid(),
        ];
        expect(Number.isSafeInteger(time) && isUuid(id)).toBe(true);
      }),
    );
  });
});
