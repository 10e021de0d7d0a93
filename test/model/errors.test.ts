import { getErrorMessage, quoteText, WebhookError } from '../../src/model/errors.js';

test('quoteText escapes line breaks and truncates long text', () => {
  expect(quoteText('a\r\nb')).toBe('"a\\r\\nb"');
  expect(quoteText('x'.repeat(10_000))).toHaveLength(83);
});

test.each([
  ['invalid_input', 400],
  ['tenant_mismatch', 403],
  ['not_found', 404],
  ['conflict', 409],
  ['payload_too_large', 413],
  ['egress_refused', 422],
  ['overloaded', 503],
] as const)('%s has the HTTP status %d', (code, statusCode) => {
  const error = new WebhookError(code, 'Why.');
  expect([error.getStatus(), error.getResponse()]).toEqual([
    statusCode,
    { statusCode, code, message: 'Why.' },
  ]);
});

test('a database error is in the message and not in the response', () => {
  const error = new WebhookError('store_unavailable', 'db.internal rejected');
  expect([error.getStatus(), error.message]).toEqual([503, 'db.internal rejected']);
  expect(JSON.stringify(error.getResponse())).not.toContain('db.internal');
});

test('describes an error that has no message', () => {
  expect(getErrorMessage(Object.assign(new AggregateError([]), { code: 'ECONNREFUSED' }))).toBe(
    'ECONNREFUSED',
  );
  expect(getErrorMessage('thrown text')).toBe('thrown text');
});
