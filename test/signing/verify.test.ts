import { execFileSync } from 'node:child_process';
import { createHmac } from 'node:crypto';
import { jest } from '@jest/globals';
import { verifyWebhook, WebhookVerificationError } from '../../src/verify.js';
import {
  BODY,
  createNextpdfHeaders,
  getUnixSeconds,
  OTHER_SECRET,
  SECRET,
  createStandardHeaders,
} from './signed-request.js';

const PAYLOAD = JSON.parse(BODY);
const verify = (options: object) => verifyWebhook({ body: BODY, headers: {}, secret: SECRET, ...options });

function expectVerificationError(options: object, reason: string, message = /./) {
  expect(() => verify(options)).toThrow(WebhookVerificationError);
  expect(() => verify(options)).toThrow(
    expect.objectContaining({ reason, message: expect.stringMatching(message) }),
  );
}

beforeEach(() => void jest.useFakeTimers({ now: 1_800_000_000_900 }));
afterEach(() => void jest.useRealTimers());

describe.each([
  ['standard', createStandardHeaders, 'webhook-timestamp'],
  ['nextpdf', createNextpdfHeaders, 'X-NextPDF-Timestamp'],
])('the %s scheme', (_scheme, sign, timestampHeader) => {
  test.each([SECRET, 'a plain sécret', ' spaces count '])(
    'returns the payload for the secret %j',
    (secret) => {
      expect(verify({ headers: sign({ secret }), secret })).toEqual(PAYLOAD);
    },
  );

  test.each([
    ['a Buffer', Buffer.from(BODY)],
    ['a view into a larger buffer', new TextEncoder().encode(`xx${BODY}xx`).subarray(2, -2)],
    ['an ArrayBuffer', new TextEncoder().encode(BODY).buffer],
  ])('accepts the body as %s', (_name, body) => {
    expect(verify({ headers: sign(), body })).toEqual(PAYLOAD);
  });

  test.each<[string, (entries: [string, string][]) => unknown]>([
    ['Fetch headers', (entries) => new Headers(entries)],
    ['a Map', (entries) => new Map(entries)],
    ['upper-case names', (entries) => Object.fromEntries(entries.map(([k, v]) => [k.toUpperCase(), v]))],
    ['headersDistinct', (entries) => Object.fromEntries(entries.map(([k, v]) => [k.toLowerCase(), [v]]))],
    ['values with spaces', (entries) => Object.fromEntries(entries.map(([k, v]) => [k, ` ${v} `]))],
  ])('reads %s', (_name, convertHeaders) => {
    expect(verify({ headers: convertHeaders(Object.entries(sign())) })).toEqual(PAYLOAD);
  });

  test('accepts any of several secrets and ignores unset ones', () => {
    expect(verify({ headers: sign(), secret: [undefined, OTHER_SECRET, '', SECRET] })).toEqual(PAYLOAD);
  });

  test('ignores a line break pasted with a whsec_ secret', () => {
    expect(verify({ headers: sign(), secret: ` ${SECRET}\n` })).toEqual(PAYLOAD);
  });

  test('rejects a different secret, a reserialized body and a modified timestamp', () => {
    expectVerificationError({ headers: sign({ secret: OTHER_SECRET }) }, 'signature_mismatch');
    expectVerificationError({ headers: sign(), body: JSON.stringify(PAYLOAD) }, 'signature_mismatch');
    expectVerificationError(
      { headers: { ...sign(), [timestampHeader]: getUnixSeconds() + 1 } },
      'signature_mismatch',
    );
  });

  test('allows a clock difference of at most 300 s in either direction', () => {
    for (const offsetSeconds of [-300, 300])
      expect(verify({ headers: sign({ at: getUnixSeconds() + offsetSeconds }) })).toEqual(PAYLOAD);
    expectVerificationError(
      { headers: sign({ at: getUnixSeconds() - 301 }) },
      'timestamp_out_of_range',
      /301 s old/,
    );
    expectVerificationError(
      { headers: sign({ at: getUnixSeconds() + 301 }) },
      'timestamp_out_of_range',
      /in the future/,
    );
  });

  test('applies toleranceMs', () => {
    const headers = sign({ at: getUnixSeconds() - 600 });
    expect(verify({ headers, toleranceMs: 600_000 })).toEqual(PAYLOAD);
    expectVerificationError({ headers, toleranceMs: 0 }, 'timestamp_out_of_range');
  });

  test('names a missing timestamp header', () => {
    const headers = { ...sign(), [timestampHeader]: undefined };
    expectVerificationError({ headers }, 'missing_header', new RegExp(timestampHeader));
  });

  test.each(['soon', '-1', '1e9', '1800000000.0', '1800000000, 1800000000', '9'.repeat(400)])(
    'rejects the timestamp %j',
    (value) =>
      expectVerificationError({ headers: { ...sign(), [timestampHeader]: value } }, 'malformed_header'),
  );

  test('rejects a signed body that is not JSON', () => {
    expectVerificationError({ headers: sign({ body: 'hello' }), body: 'hello' }, 'invalid_json');
  });
});

test('names both signature headers if both are missing', () => {
  expectVerificationError({}, 'missing_header', /webhook-signature and X-NextPDF-Signature/);
});

test.each(['X-Acme', 'x-acme-', ' X-ACME '])('applies the header prefix %j', (headerPrefix) => {
  const headers = createNextpdfHeaders({ prefix: 'X-Acme' });
  expect(verify({ headers, headerPrefix })).toEqual(PAYLOAD);
  expectVerificationError({ headers }, 'missing_header');
});

test.each([SECRET, OTHER_SECRET])('during a rotation either secret alone is enough (%#)', (secret) => {
  const both = [OTHER_SECRET, SECRET].map((secret) => createStandardHeaders({ secret })['webhook-signature']);
  for (const list of [both.join(' '), both, `v1a,AAAA ${both.join('  ')}`]) {
    const headers = { ...createNextpdfHeaders(), ...createStandardHeaders(), 'webhook-signature': list };
    expect(verify({ headers, secret })).toEqual(PAYLOAD);
  }
});

test('a current timestamp in one scheme does not validate an expired signature in the other', () => {
  const headers = {
    ...createNextpdfHeaders({ at: getUnixSeconds() - 900 }),
    ...createStandardHeaders({ secret: OTHER_SECRET }),
  };
  expectVerificationError({ headers }, 'signature_mismatch');
});

test('the standard signature covers the id', () => {
  expectVerificationError(
    { headers: { ...createStandardHeaders(), 'webhook-id': 'd-2' } },
    'signature_mismatch',
  );
  expectVerificationError(
    { headers: { ...createStandardHeaders(), 'webhook-id': '' } },
    'missing_header',
    /webhook-id/,
  );
});

test('a signature is not valid for different field boundaries', () => {
  const digest = createHmac('sha256', 'plain').update(`1.a.${getUnixSeconds()}.{}`).digest('base64');
  const headers = {
    'webhook-id': '1.a',
    'webhook-timestamp': getUnixSeconds(),
    'webhook-signature': `v1,${digest}`,
  };
  expectVerificationError({ headers, body: '{}', secret: 'plain' }, 'malformed_header');
});

test.each([
  [{ body: PAYLOAD }, /raw request body.*parsed/],
  [{ body: undefined }, /raw request body/],
  [{ secret: undefined }, /secret is missing/],
  [{ secret: '' }, /secret is missing/],
  [{ secret: [undefined] }, /secret is missing/],
  [{ secret: 42 }, /secret is missing/],
  [{ secret: 'whsec_' }, /16 bytes or more/],
  [{ secret: [SECRET, 'whsec_%%%%'] }, /16 bytes or more/],
  [{ headers: undefined }, /headers must be/],
  [{ toleranceMs: NaN }, /toleranceMs/],
  [{ toleranceMs: '300' }, /toleranceMs/],
  [{ headerPrefix: '' }, /headerPrefix/],
])('throws a TypeError for the invalid options %j', (options, message) => {
  const call = () => verify({ headers: createStandardHeaders(), ...options });
  expect(call).toThrow(TypeError);
  expect(call).toThrow(message);
});

test.each(['await import', 'require'])('loads nothing but node:crypto by %s', (load) => {
  const script = `
    const { registerHooks, createRequire } = await import('node:module');
    const require = createRequire(process.cwd() + '/');
    const seen = new Set();
    registerHooks({ resolve: (name, context, next) => (seen.add(name), next(name, context)) });
    const { verifyWebhook } = ${load}('nestjs-tenant-webhooks/verify');
    console.log(typeof verifyWebhook, [...seen].filter((name) => !name.startsWith('.')).join());`;
  const output = execFileSync(process.execPath, ['--input-type=module', '-e', script], { encoding: 'utf8' });
  expect(output.trim()).toBe('function nestjs-tenant-webhooks/verify,node:crypto');
});
