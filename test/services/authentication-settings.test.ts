import { createPrivateKey, generateKeyPairSync, X509Certificate } from 'node:crypto';
import { inspect } from 'node:util';
import * as fc from 'fast-check';
import { generate } from 'selfsigned';
import { WebhookRegistration } from '../../src/index.js';
import { acme, createTestApp, describeEachStore, generateEncryptionKey } from '../support/app.js';
import { ca, createCertificate } from '../support/certificates.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { expectWebhookError } from '../support/errors.js';
import { expectProperty } from '../support/properties.js';
import { CLIENT_SECRET, createAuth, createStubTokenServer } from '../support/token-servers.js';

const url = 'https://customer.example.test/hooks';
const otherUrl = 'https://other.example.test/hooks';
const auth = createAuth('https://login.example.test/token');
const authWithoutSecret = { ...auth, clientSecret: undefined };
const tls = await createCertificate(['acme.test']);
const otherTls = await createCertificate(['globex.test']);
const expiredTls = await createCertificate(['acme.test'], { expired: true });
const rsa = await generate([{ name: 'commonName', value: 'RSA client' }], { algorithm: 'sha256' });
const futureTls = await generate([{ name: 'commonName', value: 'Future client' }], {
  keyType: 'ec',
  algorithm: 'sha256',
  notBeforeDate: new Date(Date.now() + 86_400_000),
});
const keyLine = tls.key.split('\n')[2];

const exportKey = (key, options = {}) => key.export({ type: 'pkcs8', format: 'pem', ...options });
const createRegistration = (fields) =>
  new WebhookRegistration({ id: 'hook', tenantId: 'acme', url, secret: 'signing-secret', ...fields });

/** Returns the RSA key with one private parameter replaced. It still matches its certificate. */
function alterRsaKey(parameter: string, byteCount: number): string {
  const encodeDer = (tag: number, content: Buffer) => {
    const { length } = content;
    const lengthBytes = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length];
    return Buffer.concat([Buffer.from([tag, ...lengthBytes]), content]);
  };
  const jwk = createPrivateKey(rsa.private).export({ format: 'jwk' });
  const integers = ['n', 'e', 'd', 'p', 'q', 'dp', 'dq', 'qi'].map((name) => {
    const bytes = name === parameter ? Buffer.alloc(byteCount, 0x77) : Buffer.from(jwk[name], 'base64url');
    return encodeDer(2, bytes[0] < 128 ? bytes : Buffer.concat([Buffer.of(0), bytes]));
  });
  const der = encodeDer(0x30, Buffer.concat([encodeDer(2, Buffer.of(0)), ...integers]));
  return exportKey(createPrivateKey({ key: der, format: 'der', type: 'pkcs1' }));
}

describeEachStore('the secrets of auth and tls', (createStore) => {
  test('are encrypted, write-only and redacted', async () => {
    const store = createStore();
    const tokenServer = await createStubTokenServer();
    const { manager, receiver, registration } = await createAppWithEndpoint(store, {
      encryptionKeys: [generateEncryptionKey()],
      // One file with the key and the certificate, as many tools export it.
      registration: {
        auth: createAuth(tokenServer.url),
        tls: { cert: tls.key + tls.cert, key: tls.key + tls.cert },
      },
    });
    receiver.handler = { body: JSON.stringify({ clientSecret: CLIENT_SECRET, key: tls.key }) };
    const attempt = await manager.sendTest(acme, 'billing');
    expect(attempt.responseBody).toContain('"clientSecret":"[hidden]"');
    const rows = await store.query('select * from webhook_registrations');
    const text = inspect([rows, registration, registration.toJSON(), attempt], {
      depth: null,
      showHidden: true,
    });
    for (const secret of [CLIENT_SECRET, keyLine, 'access-token']) expect(text).not.toContain(secret);

    const { fingerprint256, validToDate } = new X509Certificate(tls.cert);
    expect(await manager.registration(acme, 'billing')).toMatchObject({
      auth: { type: 'oauth2', tokenUrl: tokenServer.url, clientId: 'sender', scopes: [], audience: null },
      tls: {
        subject: 'CN=Webhook test receiver',
        fingerprint: fingerprint256,
        expiresAt: new Date(+validToDate),
      },
    });
  });
});

test.each([
  ['a new url', { url: otherUrl }, /url has a different origin.*stored auth/],
  [
    'a new url with auth but no secret',
    { url: otherUrl, auth: authWithoutSecret, tls },
    /with its clientSecret/,
  ],
  ['a new url with only auth', { url: otherUrl, auth }, /url has a different origin.*stored tls/],
  ['a new url with tls but no key', { url: otherUrl, auth, tls: { cert: tls.cert } }, /with its key/],
  [
    'a new tokenUrl without the secret',
    { auth: { ...authWithoutSecret, tokenUrl: otherUrl }, tls },
    /tokenUrl has a different origin.*stored auth/,
  ],
  [
    'a new tokenUrl without tls',
    { auth: { ...auth, tokenUrl: otherUrl } },
    /tokenUrl has a different origin.*stored tls/,
  ],
  ['an Authorization header', { headers: { authorization: 'Bearer a' } }, /cannot be combined/],
  ['another certificate without its key', { tls: { cert: otherTls.cert } }, /key does not match/],
])('update rejects %s, and changes nothing', async (_, changes, message) => {
  const { manager } = await createTestApp();
  const registration = await manager.register(acme, { id: 'hook', url, auth, tls });
  const error = await expectWebhookError(manager.update(acme, 'hook', changes));
  expect(error).toMatchObject({ code: 'invalid_input', message: expect.stringMatching(message) });
  expect((await manager.registration(acme, 'hook'))!.toJSON()).toEqual(registration.toJSON());
});

test('update keeps the stored secrets within an origin, and moves only those that are passed again', async () => {
  const tokenServer = await createStubTokenServer();
  const { manager, receiver } = await createAppWithEndpoint(undefined, {
    registration: { auth: createAuth(tokenServer.url), tls },
  });
  await manager.update(acme, 'billing', {
    url: `${receiver.url}/v2`,
    auth: { ...authWithoutSecret, tokenUrl: `${tokenServer.url}/v2`, scopes: ['write'] },
    tls: { cert: tls.cert, ca },
  });
  expect((await manager.sendTest(acme, 'billing')).succeeded).toBe(true);
  expect(tokenServer.requests).toMatchObject([
    { path: '/hooks/v2', headers: { authorization: `Basic ${btoa(`sender:${CLIENT_SECRET}`)}` } },
  ]);
  expect(await manager.update(acme, 'billing', { url, auth, tls })).toMatchObject({ url, tls: { ca: null } });
  const cleared = await manager.update(acme, 'billing', { url: otherUrl, auth: null, tls: null });
  expect(cleared.toJSON()).toMatchObject({ auth: null, tls: null });
});

test('invalid input is rejected with its cause and without a secret', async () => {
  const { manager } = await createTestApp();
  const encryption = { cipher: 'aes-128-cbc', passphrase: 'passphrase' };
  const truncate = (pem: string) => pem.slice(0, 150);
  const cases: [fields: object, message: string][] = [
    [{ auth: { ...auth, type: 'basic' } }, 'auth: type must be one of'],
    [{ auth: CLIENT_SECRET }, 'auth must be an object'],
    [{ auth: authWithoutSecret }, 'auth: clientSecret is missing'],
    [{ auth: { ...auth, clientSecret: `${CLIENT_SECRET}\nx` } }, 'clientSecret must be a string'],
    [{ auth: { ...auth, clientSecret: '\ud800' } }, 'clientSecret must be a string'],
    [{ auth: { ...auth, clientId: ' ' } }, 'clientId must be a string'],
    [{ auth: { ...auth, tokenUrl: undefined } }, 'tokenUrl is missing'],
    [{ auth: { ...auth, tokenUrl: '/token' } }, 'tokenUrl must be an absolute URL'],
    [
      { auth: { ...auth, tokenUrl: `https://a:${CLIENT_SECRET}@login.example.test` } },
      'must not contain a user',
    ],
    [{ auth: { ...auth, scopes: ['"a"'] } }, 'scopes may contain only'],
    [{ auth: { ...auth, scopes: [1] } }, 'scopes must be an array of strings'],
    [{ auth: { ...auth, scope: 'a' } }, '"scope" is not known'],
    [{ auth, url: 'https://user:password@customer.example.test' }, 'cannot be combined'],
    [{ tls, url: 'http://127.0.0.1/hooks' }, 'tls requires an https url'],
    [{ tls: { cert: tls.cert } }, 'tls: key is missing'],
    [{ tls: { key: tls.key } }, 'tls: cert is missing'],
    [{ tls: { ...tls, cert: '/etc/ssl/client.pem' } }, 'cert contains no PEM certificate'],
    [{ tls: { cert: tls.key, key: tls.cert } }, 'cert contains no PEM certificate'],
    [{ tls: { ...tls, key: tls.cert } }, 'key contains no PEM private key'],
    [{ tls: { ...tls, cert: truncate(tls.cert) } }, 'cert contains a malformed certificate'],
    [{ tls: { ...tls, cert: tls.cert + truncate(ca) } }, 'cert contains a malformed certificate'],
    [{ tls: { ...tls, ca: truncate(ca) } }, 'ca contains a malformed certificate'],
    [{ tls: { ...tls, key: truncate(tls.key) } }, 'key is malformed'],
    [{ tls: { ...tls, key: otherTls.key } }, 'key does not match the certificate'],
    [{ tls: { ...tls, key: rsa.private } }, 'key does not match the certificate'],
    [{ tls: { ...tls, key: tls.key + otherTls.key } }, 'more than one private key'],
    [{ tls: { ...tls, cert: ca + tls.cert } }, 'key matches certificate 2 of cert'],
    [{ tls: expiredTls }, 'cert expired at 20'],
    [{ tls: { cert: futureTls.cert, key: futureTls.private } }, 'cert is not valid until 20'],
    [
      { tls: { ...tls, key: exportKey(createPrivateKey(tls.key), encryption) } },
      'encrypted with a passphrase',
    ],
    [
      { tls: { ...tls, key: exportKey(createPrivateKey(tls.key), { ...encryption, type: 'sec1' }) } },
      'encrypted with a passphrase',
    ],
    [
      { tls: { ...tls, key: exportKey(generateKeyPairSync('rsa', { modulusLength: 1024 }).privateKey) } },
      'unsupported type or size',
    ],
    [
      { tls: { ...tls, key: exportKey(generateKeyPairSync('x25519').privateKey) } },
      'unsupported type or size',
    ],
    [{ tls: { cert: rsa.cert, key: alterRsaKey('dp', 200) } }, 'RSA parameters are inconsistent'],
    [{ tls: { cert: rsa.cert, key: alterRsaKey('qi', 100) } }, 'RSA parameters are inconsistent'],
    [{ tls: { ...tls, cert: tls.cert.repeat(9) } }, 'cert is over the limit of 8 certificates'],
    [{ tls: { ...tls, ca: ca.repeat(10_000) } }, 'ca is over the limit of 32768 characters'],
  ];
  for (const [fields, message] of cases) {
    const error = await expectWebhookError(manager.register(acme, { url, ...fields }));
    expect(error).toMatchObject({ code: 'invalid_input', message: expect.stringContaining(message) });
    for (const secret of [CLIENT_SECRET, keyLine]) expect(inspect(error)).not.toContain(secret);
  }
  expect((await manager.registrationPage(acme)).items).toEqual([]);
});

test.each([
  ['PKCS #1', rsa.cert, exportKey(createPrivateKey(rsa.private), { type: 'pkcs1' })],
  [
    'SEC 1',
    tls.cert,
    `-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n${exportKey(createPrivateKey(tls.key), { type: 'sec1' })}`,
  ],
  ['a Buffer', Buffer.from(`${tls.cert}\n${ca}`), Buffer.from(tls.key)],
])('a key is accepted as %s', async (_, cert, key) => {
  const { manager } = await createTestApp();
  const registration = await manager.register(acme, { url, tls: { cert, key, ca: ' ' } });
  expect(registration.tls).toMatchObject({ fingerprint: new X509Certificate(cert).fingerprint256, ca: null });
});

test('pasted PEM is stored as clean PEM is', () => {
  const getStoredTls = (input) =>
    (WebhookRegistration as any).getFields(createRegistration({ tls: input })).tls;
  const expected = getStoredTls({ ...tls, ca });
  expect(expected.cert).toBe(new X509Certificate(tls.cert).toString());
  const lineBreak = fc.constantFrom(
    '\r\n',
    '\r',
    '\\n',
    '\\r\\n',
    '\\\\n',
    ' ',
    '',
    ' \n\t ',
    '\n\n',
    '\u00a0\n',
  );
  const prefix = fc.constantFrom('', '\ufeff', '  ', '"', 'Bag Attributes\n    friendlyName: my-client\n');
  return expectProperty(
    fc.property(lineBreak, prefix, (separator, before) => {
      const paste = (pem: string) => `${before}${pem.replaceAll('\n', separator)} `;
      expect(getStoredTls({ cert: paste(tls.cert), key: paste(tls.key), ca: paste(ca) })).toEqual(expected);
    }),
  );
});

test('typed auth is stored as clean auth is', () => {
  const getStoredAuth = (input) =>
    (WebhookRegistration as any).getFields(createRegistration({ auth: input })).auth;
  const typed = {
    type: ' OAuth2',
    tokenUrl: ' HTTPS://Login.example.test/token\n',
    clientId: 'sender ',
    clientSecret: `${CLIENT_SECRET}\r\n`,
    scopes: ' read  write read',
    audience: ' ',
  };
  expect(getStoredAuth(typed)).toEqual({ ...auth, scopes: ['read', 'write'], audience: null });
});

test("one tenant's burst of certificates does not delay another tenant's", async () => {
  const order: string[] = [];
  const { manager } = await createTestApp({
    validateRegistration: ({ tenantId }) => void order.push(tenantId),
  });
  const tenantIds = [...Array(40).fill('acme'), 'globex'];
  await Promise.all(tenantIds.map((tenantId) => manager.register({ tenantId }, { url, tls })));
  expect(order.indexOf('globex')).toBeLessThan(20);
});
