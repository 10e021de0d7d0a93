import * as fc from 'fast-check';
import { parseTokenResponse } from '../../../src/transport/oauth2/token-response.js';
import { expectProperty } from '../../support/properties.js';

const parseFields = (fields: unknown, status = 200) =>
  parseTokenResponse({ status, body: Buffer.from(JSON.stringify(fields)) }, 0);

test.each([
  [3600, 3_540_000],
  ['3600', 3_540_000],
  [10, 8000],
  [0, 0],
  [1e300, 86_340_000],
  [undefined, 240_000],
  [-1, 240_000],
])('a token with expires_in %p is refreshed after %p ms', (expiresIn, refreshAt) => {
  expect(parseFields({ access_token: 'a', token_type: 'bearer', expires_in: expiresIn })).toEqual({
    value: 'a',
    refreshAt,
  });
});

test.each([
  [[], 'not a JSON object'],
  [{ access_token: 7 }, 'no access_token'],
  [{ access_token: 'a\r\nX-Injected: 1' }, 'printable ASCII'],
  [{ access_token: 'a'.repeat(16_385) }, 'at most 16384'],
  [{ access_token: 'a', token_type: 'DPoP' }, 'not Bearer'],
])('an unusable response is a failure that names its cause: %#', (fields, cause) => {
  expect(parseFields(fields)).toEqual({ failure: 'auth', message: expect.stringContaining(cause) });
});

test('no text of a response reaches the message', () => {
  const text = fc.string().map((suffix) => `marker${suffix}`);
  const fields = fc.record({ error: text, error_description: text, access_token: text, token_type: text });
  return expectProperty(
    fc.property(fields, fc.integer({ min: 200, max: 599 }), (body, status) => {
      expect(parseFields(body, status)).toEqual({
        failure: 'auth',
        message: expect.not.stringContaining('marker'),
      });
    }),
  );
});
