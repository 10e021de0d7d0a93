import * as fc from 'fast-check';
import { decideOutcome, classifyResponse } from '../../../src/model/delivery/outcome.js';
import { WebhookRetryPolicy } from '../../../src/model/delivery/retry-policy.js';
import { formatAttemptError, redactResponseBody } from '../../../src/request/response-redactor.js';
import { expectProperty } from '../../support/properties.js';

const NOW = Date.UTC(2027, 0, 5, 8);
const policy = new WebhookRetryPolicy({
  maxAttempts: 3,
  baseDelayMs: 1000,
  maxDelayMs: 300_000,
  jitter: 0.5,
});
const createResponse = (status: number, overrides = {}) => ({ status, body: new Uint8Array(), ...overrides });
const listStatuses = (first: number, last: number) =>
  Array.from({ length: last - first + 1 }, (_, i) => first + i);

describe('the outcome', () => {
  test('of every status from 100 to 999 is succeeded, rejected or retryable', () => {
    const statusesByClass = Object.groupBy(listStatuses(100, 999), (status) =>
      classifyResponse(createResponse(status)),
    );
    expect(statusesByClass).toEqual({
      succeeded: listStatuses(200, 299),
      rejected: [...listStatuses(400, 428), ...listStatuses(430, 499)],
      retryable: [...listStatuses(100, 199), ...listStatuses(300, 399), 429, ...listStatuses(500, 999)],
    });
  });

  test.each([
    createResponse(302),
    createResponse(429),
    createResponse(503),
    ...(['dns', 'timeout', 'tls', 'connection'] as const).map((failure) => ({ failure, message: '' })),
  ])('of %j is a retry until the last attempt', (result) => {
    expect([1, 2, 3].map((attempt) => decideOutcome(result, attempt, policy, NOW, 0))).toEqual([
      { state: 'pending', delayMs: 1000 },
      { state: 'pending', delayMs: 2000 },
      { state: 'dead', reason: 'exhausted' },
    ]);
  });

  test.each([
    [createResponse(204), { state: 'succeeded' }],
    [createResponse(404, { retryAfter: '5' }), { state: 'dead', reason: 'rejected' }],
    [
      { failure: 'egress_refused' as const, message: '' },
      { state: 'dead', reason: 'egress_refused' },
    ],
  ])('of %j is final at any attempt', (result, outcome) => {
    for (const attempt of [1, 3]) expect(decideOutcome(result, attempt, policy, NOW, 0)).toEqual(outcome);
  });

  test.each([
    [undefined, 500],
    ['90', 90_000],
    ['Tue, 05 Jan 2027 08:02:00 GMT', 120_000],
    ['0', 500],
    ['-1', 500],
    ['soon', 500],
    ['99999999999', 300_000],
    ['9'.repeat(400), 300_000],
  ])('with full jitter and Retry-After %j waits %d ms', (retryAfter, delayMs) => {
    expect(decideOutcome(createResponse(429, { retryAfter }), 1, policy, NOW, 1)).toEqual({
      state: 'pending',
      delayMs,
    });
  });

  test('never delays less than Retry-After requests, or more than maxDelayMs', () =>
    expectProperty(
      fc.property(fc.nat(400), fc.double({ min: 0, max: 1, noNaN: true }), (seconds, random) => {
        const outcome = decideOutcome(
          createResponse(503, { retryAfter: String(seconds) }),
          2,
          policy,
          NOW,
          random,
        );
        const { delayMs } = outcome as { delayMs: number };
        const requestedMs = Math.min(seconds * 1000, 300_000);
        expect(Number.isInteger(delayMs)).toBe(true);
        expect(delayMs).toBeGreaterThanOrEqual(Math.max(requestedMs, 1000));
        expect(delayMs).toBeLessThanOrEqual(Math.max(requestedMs, 2000));
      }),
    ));
});

describe('the error text', () => {
  test('is null for a success and includes any other status', () => {
    expect([formatAttemptError(createResponse(200)), formatAttemptError(createResponse(404))]).toEqual([
      null,
      'The endpoint returned 404.',
    ]);
  });

  test.each([
    'https://b.test/new?token=marker#marker',
    'https://user:marker@b.test/new',
    `https://user:${'marker'.repeat(100)}@b.test/new`,
  ])('includes the redirect target without its credentials (%#)', (location) => {
    const text = formatAttemptError(createResponse(302, { location }));
    expect(text).toContain('302, a redirect to https://b.test/new that was not followed');
    expect(text).not.toContain('marker');
  });

  test('is one well-formed line of at most 500 characters, without NUL', () => {
    const text = formatAttemptError({ failure: 'connection', message: `a\0b\r\nc${'😀'.repeat(5000)}` })!;
    expect(text).toMatch(/^a b {2}c😀/);
    expect(text).toHaveLength(500);
    expect(formatAttemptError({ failure: 'tls', message: `a${'😀'.repeat(500)}` })!.isWellFormed()).toBe(
      true,
    );
  });
});

describe('the response snippet', () => {
  const redactText = (body: string, secrets: string[] = []) =>
    redactResponseBody(createResponse(200, { body: Buffer.from(body) }), secrets);

  test('is null with no response, and has no NUL', () => {
    expect(redactResponseBody({ failure: 'dns', message: '' }, [])).toBeNull();
    expect([redactText(''), redactText('o\0k')]).toEqual(['', 'o\uFFFDk']);
  });

  test('redacts secrets that the receiver echoes', () => {
    expect(redactText('got s3cret$&, s3cret$&', ['s3cret$&'])).toBe('got [hidden], [hidden]');
  });

  test('redacts a secret that contains another one, and ignores an empty secret', () => {
    expect(redactText('got token-and-more', ['', 'token', 'token-and-more'])).toBe('got [hidden]');
  });

  test('is well-formed text of at most 2 KiB for any bytes', () =>
    expectProperty(
      fc.property(fc.uint8Array({ maxLength: 2048, size: 'max' }), (body) => {
        const text = redactResponseBody(createResponse(500, { body }), [])!;
        expect(Buffer.byteLength(text)).toBeLessThanOrEqual(2048);
        expect(text.isWellFormed() && !text.includes('\0')).toBe(true);
      }),
    ));
});

describe('redaction', () => {
  const secret = 'k+y/<é>&0123456789';

  test.each([
    secret,
    encodeURIComponent(secret),
    'k\\u002By\\/\\u003c\\u00e9\\u003e\\u00260123456789',
    'k&#x2B;y&#47;&lt;é&gt;&amp;0123456789',
    Buffer.from(secret).toString('base64url'),
  ])('removes %s, wherever the body is truncated', (echo) => {
    const body = Buffer.from(`: ${echo}`);
    expect(redactResponseBody(createResponse(200, { body }), [secret])).toBe(': [hidden]');
    for (let length = 2; length < body.length; length++)
      expect(
        redactResponseBody(createResponse(200, { body: body.subarray(0, length), isTruncated: true }), [
          secret,
        ]),
      ).toBe(': ');
  });

  test('removes the decoded password of Basic credentials', () => {
    const response = createResponse(401, { body: Buffer.from('wrong: password-1') });
    expect(redactResponseBody(response, [`Basic ${btoa('user:password-1')}`])).toBe('wrong: [hidden]');
  });

  test('removes secrets from a redirect target', () => {
    const location = 'https://a-long-hostname.example.test/secret-1/new';
    expect(formatAttemptError(createResponse(302, { location }), ['secret-1'])).toContain(
      'to https://a-long-hostname.example.test/[hidden]/new that',
    );
  });
});
