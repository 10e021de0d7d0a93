import { createHmac } from 'node:crypto';
import { sign as signGithub } from '@octokit/webhooks-methods';
import Stripe from 'stripe';
import { generateEd25519KeyPair } from '../../src/signing/schemes/ed25519.js';
import { verifyWebhook, verifyWebhookSignature } from '../../src/verify.js';
import { NON_ASCII_DATA } from '../support/formats.js';

const secret = 'whsec_imported!';
const body = JSON.stringify(NON_ASCII_DATA);
const { publicKey } = generateEd25519KeyPair();
const getUnixSeconds = () => Math.floor(Date.now() / 1000);
const signStripe = (timestamp = getUnixSeconds(), payload = body) =>
  Stripe.webhooks.generateTestHeaderString({ payload, secret, timestamp });
const expectReason = (reason: string) => expect.objectContaining({ reason });

test('accepts the signatures that the stripe and octokit libraries compute', async () => {
  for (const headers of [
    { 'Stripe-Signature': signStripe() },
    { 'X-Hub-Signature-256': await signGithub(secret, body) },
  ]) {
    expect(verifyWebhook({ body, headers, secret })).toEqual(NON_ASCII_DATA);
    expect(() => verifyWebhook({ body: `${body} `, headers, secret })).toThrow(
      expectReason('signature_mismatch'),
    );
    expect(() => verifyWebhook({ body, headers, secret: 'other' })).toThrow(
      expectReason('signature_mismatch'),
    );
  }
});

test.each([
  ['v1=00', 'malformed_header'],
  [`t=${getUnixSeconds()}`, 'signature_mismatch'],
  [signStripe(getUnixSeconds() - 900), 'timestamp_out_of_range'],
])('rejects the stripe header %s', (header, reason) => {
  expect(() => verifyWebhook({ body, headers: { 'stripe-signature': header }, secret })).toThrow(
    expectReason(reason),
  );
});

test('a github signature does not override an expired timestamp, or a list of schemes without it', async () => {
  const github = { 'x-hub-signature-256': await signGithub(secret, body) };
  const headers = { ...github, 'stripe-signature': signStripe(getUnixSeconds() - 900) };
  expect(() => verifyWebhook({ body, headers, secret })).toThrow(expectReason('timestamp_out_of_range'));
  expect(() => verifyWebhook({ body, headers: github, secret, signatures: [{ scheme: 'stripe' }] })).toThrow(
    expectReason('missing_header'),
  );
});

test('verifyWebhookSignature accepts a body that is not JSON, and github only if it is listed', async () => {
  const xml = '<paid/>';
  verifyWebhookSignature({ body: xml, headers: { 'stripe-signature': signStripe(undefined, xml) }, secret });
  const request = { body: xml, headers: { 'x-hub-signature-256': await signGithub(secret, xml) }, secret };
  expect(() => verifyWebhookSignature(request)).toThrow(/pass signatures/);
  verifyWebhookSignature({ ...request, signatures: [{ scheme: 'github' }] });
});

test('a custom scheme verifies the request', () => {
  const computeDigest = (key: string, bytes: Buffer | string) =>
    createHmac('sha1', key).update(bytes).digest('hex');
  const signatures = [
    {
      verify: (input) =>
        input.secrets.some((key) => computeDigest(key, input.body) === input.headers['x-digest']),
    },
  ];
  const headers = { 'X-Digest': computeDigest(secret, body) };
  expect(verifyWebhook({ body, headers, secret, signatures })).toEqual(NON_ASCII_DATA);
  expect(() => verifyWebhook({ body, headers, secret: 'other', signatures })).toThrow(
    expectReason('signature_mismatch'),
  );
});

test('a public key is never used as an HMAC key', async () => {
  const headers = { 'x-hub-signature-256': await signGithub(publicKey, body) };
  expect(() => verifyWebhook({ body, headers, publicKey })).toThrow(expectReason('missing_header'));
  expect(() => verifyWebhook({ body, headers, secret: publicKey })).toThrow(/Pass it as publicKey/);
});

test.each([
  [{ publicKey: 'whpk_AAAA' }, /base64 of 32 bytes/],
  [{ secret, signatures: [] }, /at least one scheme/],
  [{ secret, signatures: [{ scheme: 'ed25519' }] }, /ed25519 requires publicKey/],
  [{ secret, signatures: [{ sign: () => ({}) }] }, /without a verify function/],
  [{ secret, signatures: [{ verify: async () => false }] }, /boolean synchronously/],
])('throws a TypeError for the settings %j', (settings, message) => {
  expect(() => verifyWebhook({ body, headers: {}, ...settings } as never)).toThrow(
    expect.objectContaining({ name: 'TypeError', message: expect.stringMatching(message) }),
  );
});
