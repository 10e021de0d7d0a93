import { resolve } from 'node:path';
import { inspect } from 'node:util';
import { jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { parseAdminOptions } from '../../src/admin/admin-options.js';
import { sqliteStore, WebhookHealthIndicator, WebhookRetryPolicy } from '../../src/index.js';
import { resolveOptions } from '../../src/webhook-options.js';
import { createTestApp } from '../support/app.js';

const store = sqliteStore({ path: ':memory:' });

/** Replaces the formats with their descriptions, because each call creates new functions for them. */
function resolveTestOptions(options) {
  const resolved = resolveOptions({ store, ...options });
  return { ...resolved, formats: inspect(resolved.formats, { depth: Infinity }) };
}

afterEach(() => void jest.restoreAllMocks());

describe('an empty string', () => {
  test.each([
    'retryPolicy',
    'timeoutMs',
    'egress',
    'signatureSchemes',
    'headerPrefix',
    'concurrency',
    'worker',
    'maxPayloadBytes',
    'retention',
    'circuitBreaker',
  ])('leaves %s unset', (option) => {
    for (const value of ['', ' '])
      expect(resolveTestOptions({ [option]: value })).toEqual(resolveTestOptions({}));
  });

  test('leaves a nested option unset', () => {
    const resolvedOptions = resolveTestOptions({
      concurrency: { total: '', perTenant: '7' },
      retention: { historyMs: '', deadLettersMs: '' },
      retryPolicy: { maxAttempts: 2, baseDelayMs: 1, maxDelayMs: 1, jitter: '' },
    });
    expect(resolvedOptions).toMatchObject({
      concurrency: { total: 1024, perTenant: 7 },
      retention: { historyMs: 2_592_000_000, deadLettersMs: undefined },
      retryPolicy: { jitter: 0 },
    });
  });

  test('leaves an admin option unset', () => {
    expect(parseAdminOptions({ portal: '' }).portal).toBe(false);
    for (const portal of [{ baseUrl: '' }, 'true'])
      expect(parseAdminOptions({ portal })).toEqual(parseAdminOptions({ portal: true }));
  });

  test('leaves a health limit unset', async () => {
    const { app } = await createTestApp();
    const limits = { maxBacklog: '', maxOldestWaitingMs: ' ', maxDeadLetters: '5' };
    expect(await app.get(WebhookHealthIndicator).isHealthy('webhooks', limits)).toMatchObject({
      webhooks: { status: 'up' },
    });
  });

  test.each([
    [{ store: '' }, /store must be/],
    [{ encryptionKeys: '' }, /encryptionKeys must be/],
    [{ encryptionKeys: [''] }, /encryptionKeys\[0\] is missing/],
    [{ circuitBreaker: { failures: '', probeMs: 1 } }, /failures must be/],
    [{ timeout: '' }, /"timeout" is not known/],
  ])('is an error in %j', (options, message) => {
    expect(() => resolveTestOptions(options)).toThrow(message);
  });
});

test('a retry policy accepts numeric strings, in a plain object and in its constructor', () => {
  const init = { maxAttempts: '8', baseDelayMs: ' 10', maxDelayMs: '20', jitter: '.5' };
  const expected = { maxAttempts: 8, baseDelayMs: 10, maxDelayMs: 20, jitter: 0.5, retryStatuses: [] };
  expect(new WebhookRetryPolicy(init)).toEqual(expected);
  expect(resolveTestOptions({ retryPolicy: init }).retryPolicy).toEqual(expected);
});

describe('the default store', () => {
  test.each(['production', 'staging', 'prod', 'dev', 'qa'])(
    'is rejected where NODE_ENV is %s',
    (environment) => {
      jest.replaceProperty(process, 'env', { NODE_ENV: environment });
      expect(() => resolveOptions({})).toThrow(`store must be given where NODE_ENV is ${environment}`);
      expect(resolveOptions({ store }).store).toBe(store);
    },
  );

  test.each([undefined, '', 'development', ' Test '])(
    'applies, with its path logged, where NODE_ENV is %p',
    (environment) => {
      jest.replaceProperty(process, 'env', { NODE_ENV: environment });
      const log = jest.spyOn(Logger.prototype, 'log').mockImplementation(() => {});
      expect(resolveOptions({}).store.kind).toBe('sqlite');
      expect(log.mock.calls).toEqual([[expect.stringContaining(resolve('webhooks.db'))]]);
    },
  );
});
