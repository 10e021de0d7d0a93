import { execFileSync, spawnSync } from 'node:child_process';
import { verify as verifyGithub } from '@octokit/webhooks-methods';
import { HTTP, type CloudEvent } from 'cloudevents';
import { Webhook } from 'standardwebhooks';
import Stripe from 'stripe';
import type { RegistrationInput, WebhookModuleOptions } from '../../src/index.js';
import { verifyWebhook } from '../../src/verify.js';
import { acme, createSqliteStore, createTestApp, describeEachStore, type TestStore } from '../support/app.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { SETTLED } from '../support/fixtures.js';
import { createAcmeFormat, NON_ASCII_DATA } from '../support/formats.js';
import type { ReceivedRequest } from '../support/receiver.js';

const EVENT = { type: 'invoice.paid', data: NON_ASCII_DATA, occurredAt: '2027-01-02T03:04:05.678Z' };
const hasPhpSodium = spawnSync('php', ['-r', 'exit(extension_loaded("sodium") ? 0 : 1);']).status === 0;
const PHP_VERIFIER = `
  $request = json_decode(stream_get_contents(STDIN), true);
  $headers = $request['headers'];
  $content = $headers['webhook-id'] . '.' . $headers['webhook-timestamp'] . '.' . base64_decode($request['body']);
  $key = base64_decode(substr($request['publicKey'], strlen('whpk_')), true);
  foreach (explode(' ', $headers['webhook-signature']) as $signature) {
    [$version, $value] = explode(',', $signature);
    if ($version === 'v1a' && sodium_crypto_sign_verify_detached(base64_decode($value, true), $content, $key)) echo 'valid';
  }`;

function verifyWithSodium({ headers, body }: ReceivedRequest, publicKey: string | null): boolean {
  const input = JSON.stringify({ headers, body: body.toString('base64'), publicKey });
  return execFileSync('php', ['-r', PHP_VERIFIER], { input, encoding: 'utf8' }) === 'valid';
}

/** Sends an event that is retried once, then one during a rotation overlap, and one after it. */
async function sendThroughRotation(
  store: TestStore,
  options: WebhookModuleOptions,
  registration: Partial<RegistrationInput> = {},
) {
  const {
    manager,
    receiver,
    registration: original,
  } = await createAppWithEndpoint(store, { ...options, registration });
  receiver.respondWith(503);
  await manager.dispatch(acme, EVENT, SETTLED);
  const rotated = await manager.rotateSecret(acme, 'billing');
  await manager.dispatch(acme, EVENT, SETTLED);
  await manager.finishRotation(acme, 'billing');
  await manager.dispatch(acme, EVENT, SETTLED);
  const [first, retry, duringOverlap, afterOverlap] = receiver.requests;
  expect(retry.body).toEqual(first.body);
  return { original, rotated, first, retry, duringOverlap, afterOverlap };
}

/** Returns, for each request in order, whether `verify` accepts it with the original and with the rotated registration. */
function tabulateResults(sent: Awaited<ReturnType<typeof sendThroughRotation>>, verify) {
  const isAccepted = (request, registration) =>
    Promise.try(verify, request, registration).then(
      (result) => result !== false,
      () => false,
    );
  return Promise.all(
    [sent.first, sent.retry, sent.duringOverlap, sent.afterOverlap].map(async (request) => [
      await isAccepted(request, sent.original),
      await isAccepted(request, sent.rotated),
    ]),
  );
}

const BOTH_KEYS_DURING_OVERLAP = [
  [true, false],
  [true, false],
  [true, true],
  [false, true],
];
const OLD_KEY_DURING_OVERLAP = [
  [true, false],
  [true, false],
  [true, false],
  [false, true],
];

describeEachStore('requests that other libraries verify', (createStore) => {
  test('stripe and @octokit/webhooks-methods accept a custom format with an imported secret', async () => {
    const sent = await sendThroughRotation(
      createStore(),
      { formats: { acme: createAcmeFormat() }, defaultFormat: 'acme' },
      { secret: 'whsec_not-base64-ü' },
    );
    const verifyStripe = ({ body, headers }, { secret }) =>
      Stripe.webhooks.constructEvent(body, headers['x-acme-signature'], secret);
    expect(verifyStripe(sent.first, sent.original)).toEqual({
      id: expect.any(String),
      type: 'invoice.paid',
      created: 1_798_859_045,
      data: NON_ASCII_DATA,
    });
    expect(await tabulateResults(sent, verifyStripe)).toEqual(BOTH_KEYS_DURING_OVERLAP);
    expect(
      await tabulateResults(sent, ({ body, headers }, { secret }) =>
        verifyGithub(secret, body.toString(), headers['x-hub-signature-256']),
      ),
    ).toEqual(OLD_KEY_DURING_OVERLAP);
    const signatures = [{ scheme: 'stripe', header: 'X-Acme-Signature' }] as const;
    expect(
      await tabulateResults(sent, ({ body, headers }, { secret }) =>
        verifyWebhook({ body, headers, secret, signatures }),
      ),
    ).toEqual(BOTH_KEYS_DURING_OVERLAP);
  });

  (hasPhpSodium ? test : test.skip)(
    "PHP's sodium accepts ed25519, and standardwebhooks the v1 beside it",
    async () => {
      const sent = await sendThroughRotation(createStore(), { signatureSchemes: ['standard', 'ed25519'] });
      expect(sent.original.publicKey).toMatch(/^whpk_[A-Za-z\d+/]{43}=$/);
      expect(
        await tabulateResults(sent, (request, { publicKey }) => verifyWithSodium(request, publicKey)),
      ).toEqual(BOTH_KEYS_DURING_OVERLAP);
      expect(
        await tabulateResults(sent, ({ body, headers }, { secret }) =>
          new Webhook(secret).verify(body, headers),
        ),
      ).toEqual(BOTH_KEYS_DURING_OVERLAP);
      expect(
        await tabulateResults(sent, ({ body, headers }, { publicKey }) =>
          verifyWebhook({ body, headers, publicKey }),
        ),
      ).toEqual(BOTH_KEYS_DURING_OVERLAP);
    },
  );

  test('existing registrations get one key pair when a later boot enables ed25519', async () => {
    const store = createStore();
    const { receiver, registration, close } = await createAppWithEndpoint(store);
    expect(registration.publicKey).toBeNull();
    await close();
    const options = { ...store.options, signatureSchemes: ['ed25519'] } as const;
    const [first, second] = await Promise.all([createTestApp(options), createTestApp(options)]);
    const { publicKey, secret } = (await first.manager.registration(acme, 'billing'))!;
    expect(secret).toBe(registration.secret);
    await second.manager.register(acme, { id: 'billing', url: receiver.url });
    await second.manager.dispatch(acme, EVENT, SETTLED);
    expect(verifyWebhook({ ...receiver.requests[0], publicKey }).data).toEqual(NON_ASCII_DATA);
  });
});

test.each(['standard', 'cloudevents', 'slack'])('standardwebhooks accepts the format %s', async (format) => {
  const sent = await sendThroughRotation(createSqliteStore(), {}, { format });
  expect(
    await tabulateResults(sent, ({ body, headers }, { secret }) => new Webhook(secret).verify(body, headers)),
  ).toEqual(BOTH_KEYS_DURING_OVERLAP);
  expect(Object.keys(sent.first.headers).filter((name) => name.startsWith('x-'))).toEqual([]);
});

test('the standard format has the type, the time and the data', async () => {
  const { first } = await sendThroughRotation(createSqliteStore(), {}, { format: 'standard' });
  expect(first.body.toString()).toBe(
    JSON.stringify({ type: EVENT.type, timestamp: EVENT.occurredAt, data: NON_ASCII_DATA }),
  );
});

test('the cloudevents SDK parses and validates the cloudevents format', async () => {
  const { manager, receiver } = await createAppWithEndpoint(undefined, { defaultFormat: 'cloudevents' });
  const tenant = { tenantId: 'müller & söhne' };
  await manager.register(tenant, { url: receiver.url });
  await manager.dispatch(tenant, { ...EVENT, id: 'evt_1', jobId: 'job-1' }, SETTLED);
  await manager.dispatch(acme, EVENT, SETTLED);
  const [withJob, withoutJob] = receiver.requests.map(
    ({ headers, body }) => HTTP.toEvent({ headers, body: body.toString() }) as CloudEvent<unknown>,
  );
  expect([withJob.validate(), withoutJob.validate()]).toEqual([true, true]);
  expect(withJob).toMatchObject({
    specversion: '1.0',
    id: 'evt_1',
    source: '/tenants/m%C3%BCller%20%26%20s%C3%B6hne',
    type: 'invoice.paid',
    subject: 'job-1',
    time: EVENT.occurredAt,
    data: NON_ASCII_DATA,
  });
  expect(receiver.requests[1].json).not.toHaveProperty('subject');
});
