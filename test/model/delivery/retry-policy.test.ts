import * as fc from 'fast-check';
import { toRetryPolicy, WebhookRetryPolicy } from '../../../src/model/delivery/retry-policy.js';
import { expectProperty, expectThrownWebhookError } from '../../support/properties.js';

const listDelays = (policy: WebhookRetryPolicy) =>
  Array.from({ length: policy.maxAttempts - 1 }, (_, index) => policy.delayForAttempt(index + 1));
const POLICY_FIELDS = { maxAttempts: 3, baseDelayMs: 10, maxDelayMs: 100 };

test.each([
  ['default', [5, 1000, 300_000, 0], 15],
  ['aggressive', [10, 2000, 600_000, 0], 1022],
  ['persistent', [24, 5000, 21_600_000, 0.2], 256_955],
] as const)(
  '%s() has its documented parameters',
  (name, [maxAttempts, baseDelayMs, maxDelayMs, jitter], seconds) => {
    const policy = WebhookRetryPolicy[name]();
    expect(policy).toEqual({ maxAttempts, baseDelayMs, maxDelayMs, jitter, retryStatuses: [] });
    expect(listDelays(policy).reduce((sum, ms) => sum + ms)).toBe(seconds * 1000);
  },
);

test('doubles the delay up to maxDelayMs', () => {
  expect(listDelays(new WebhookRetryPolicy({ ...POLICY_FIELDS, maxAttempts: 7 }))).toEqual([
    10, 20, 40, 80, 100, 100,
  ]);
});

test.each([31, 32, 64, 1100, 2 ** 53])('does not overflow at attempt %d', (attempt) => {
  expect(WebhookRetryPolicy.default().delayForAttempt(attempt)).toBe(300_000);
  expect(new WebhookRetryPolicy({ ...POLICY_FIELDS, baseDelayMs: 0 }).delayForAttempt(attempt)).toBe(0);
});

test('delayForAttempt matches BigInt arithmetic and ignores jitter', () =>
  expectProperty(
    fc.property(
      fc.nat(1e7),
      fc.nat(1e9),
      fc.integer({ min: 1, max: 80 }),
      (baseDelayMs, maxDelayMs, attempt) => {
        const policy = new WebhookRetryPolicy({ maxAttempts: 40, baseDelayMs, maxDelayMs, jitter: 1 });
        const doubled = BigInt(baseDelayMs) << BigInt(attempt - 1);
        expect(policy.delayForAttempt(attempt)).toBe(doubled < maxDelayMs ? Number(doubled) : maxDelayMs);
      },
    ),
  ));

test('counts the first attempt among maxAttempts', () => {
  expect([1, 2, 3, 4].map((n) => toRetryPolicy(POLICY_FIELDS).shouldRetry(n))).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

test.each([0, -1, 1.5, NaN])('rejects the attempt number %d', (attempt) => {
  expect(() => WebhookRetryPolicy.default().delayForAttempt(attempt)).toThrow(
    expectThrownWebhookError(/at least 1/),
  );
});

test.each([
  ['maxAttempts', 0],
  ['maxAttempts', Infinity],
  ['maxAttempts', 'three'],
  ['baseDelayMs', -1],
  ['baseDelayMs', undefined],
  ['maxDelayMs', NaN],
  ['jitter', 1.01],
  ['jitter', null],
  ['baseDelay', 5],
])('rejects %s: %p with the field name in the message', (field, value) => {
  expect(() => toRetryPolicy({ ...POLICY_FIELDS, [field]: value })).toThrow(
    expectThrownWebhookError(new RegExp(field)),
  );
});

test('is immutable and round-trips through JSON', () => {
  const policy = WebhookRetryPolicy.persistent();
  expect(Object.isFrozen(policy)).toBe(true);
  expect(toRetryPolicy(JSON.parse(JSON.stringify(policy)))).toStrictEqual(policy);
});
