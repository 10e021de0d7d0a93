import * as fc from 'fast-check';
import { verifyWebhook, WebhookVerificationError } from '../../src/verify.js';
import {
  BODY,
  createNextpdfHeaders,
  getUnixSeconds,
  SECRET,
  createStandardHeaders,
} from './signed-request.js';

fc.configureGlobal({ seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 300) });

const text = fc.string({ unit: 'binary' });
const signers = fc.constantFrom(createStandardHeaders, createNextpdfHeaders);
const verify = (headers: Record<string, string | string[]>, body: string | Buffer = BODY) =>
  verifyWebhook({ body, headers, secret: SECRET, toleranceMs: 86_400_000 });

test('accepts every request from an independent signer', async () => {
  const secrets = fc.string({ unit: 'grapheme' }).map((tail) => `s${tail}`);
  await fc.assert(
    fc.property(signers, fc.json(), secrets, (sign, body, secret) => {
      expect(verifyWebhook({ body, secret, headers: sign({ body, secret }) })).toEqual(JSON.parse(body));
    }),
  );
});

test('rejects random headers with a WebhookVerificationError', async () => {
  const digest = fc.uint8Array({ minLength: 32, maxLength: 32 }).map((bytes) => Buffer.from(bytes));
  const value = fc.oneof(
    text,
    fc.array(text),
    fc.constant(String(getUnixSeconds())),
    digest.map((bytes) => `v1,${bytes.toString('base64')}`),
    digest.map((bytes) => `sha256=${bytes.toString('hex')}`),
    // These have the length of a signature in characters, but not in bytes.
    fc.constantFrom(`v1,${'é'.repeat(44)}`, `sha256=${'é'.repeat(64)}`, 'v1,', 'sha256=', ','),
  );
  const names = Object.keys({ ...createStandardHeaders(), ...createNextpdfHeaders() });
  const headers = fc.record(Object.fromEntries(names.map((name) => [name, value])), { requiredKeys: [] });
  await fc.assert(
    fc.property(headers, (randomHeaders) => {
      expect(() => verify(randomHeaders as Record<string, string>)).toThrow(WebhookVerificationError);
    }),
  );
});

test('rejects a valid request with one character of a header changed', async () => {
  await fc.assert(
    fc.property(signers, fc.nat(), fc.nat(), fc.nat(0x17f), (sign, headerIndex, characterIndex, code) => {
      const headers = sign();
      const [name, value] = Object.entries(headers)[headerIndex % Object.keys(headers).length]!;
      const changed = value
        .split('')
        .with(characterIndex % value.length, String.fromCharCode(code))
        .join('');
      fc.pre(changed.toLowerCase() !== value.toLowerCase());
      expect(() => verify({ ...headers, [name]: changed })).toThrow(WebhookVerificationError);
    }),
  );
});

test('rejects a valid request with one bit of its body changed', async () => {
  await fc.assert(
    fc.property(signers, fc.nat(Buffer.byteLength(BODY) - 1), fc.nat(7), (sign, index, bit) => {
      const body = Buffer.from(BODY);
      body[index]! ^= 1 << bit;
      expect(() => verify(sign(), body)).toThrow(/does not match/);
    }),
  );
});

test.each([' ', ',', 'v1, ', ', '])('rejects a megabyte of %j in the signature header', (filler) => {
  const headers = {
    ...createStandardHeaders(),
    'webhook-signature': `a${filler.repeat(2 ** 20 / filler.length)}a`,
  };
  expect(() => verify(headers)).toThrow(/does not match/);
});
