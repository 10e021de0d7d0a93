import { inspect } from 'node:util';
import * as fc from 'fast-check';
import { applyChanges, parseRegistration } from '../../../src/model/registration/registration-fields.js';
import { WebhookRegistration } from '../../../src/model/registration/registration.js';
import {
  expectProperty,
  expectThrownWebhookError,
  getResultUnlessRejected,
} from '../../support/properties.js';

const REQUIRED_FIELDS = { id: 'billing', tenantId: 'acme', url: 'https://a.test/h', secret: 'marker-secret' };
const createRegistration = (overrides: object = {}) =>
  new WebhookRegistration({ ...REQUIRED_FIELDS, ...overrides });

describe('WebhookRegistration', () => {
  test('is active and subscribes to every event type by default', () => {
    expect(createRegistration()).toMatchObject({ active: true, paused: false, ordered: false, events: [] });
    expect(
      [createRegistration(), createRegistration({ events: ['job.*'] })].map((registration) =>
        registration.subscribesTo('x'),
      ),
    ).toEqual([true, false]);
  });

  test('returns an inactive copy from deactivate', () => {
    const original = createRegistration({ headers: { A: 'b' } });
    expect(original.deactivate()).toMatchObject({
      active: false,
      secret: REQUIRED_FIELDS.secret,
      headers: { A: 'b' },
    });
    expect(original.active).toBe(true);
  });

  test('is frozen, and is unaffected by later changes to its input', () => {
    const input = { events: ['a'], headers: { A: 'b' }, metadata: { team: { name: 'x' } } };
    const registration = createRegistration(input);
    input.events.push('b');
    input.headers.A = 'c';
    input.metadata.team.name = 'y';
    expect(registration).toMatchObject({
      events: ['a'],
      headers: { A: 'b' },
      metadata: { team: { name: 'x' } },
    });
    const { events, headers, metadata } = registration;
    expect([registration, events, headers, metadata].every(Object.isFrozen)).toBe(true);
  });

  test('omits its secrets from JSON, inspect and structuredClone', () => {
    const registration = createRegistration({
      url: 'https://u:marker@a.test/h',
      headers: { 'X-Key': 'marker-header' },
    });
    const serializedForms = [
      JSON.stringify(registration),
      inspect(registration, { showHidden: true }),
      inspect(structuredClone(registration)),
    ];
    expect(serializedForms.join()).not.toMatch(/marker|Basic/);
    expect(registration.toJSON().headerNames).toEqual(['X-Key', 'Authorization']);
  });
});

describe('the URL', () => {
  test.each([
    [' https://a.test/h \n', 'https://a.test/h'],
    ['HTTPS://A.TEST:443/x/../H', 'https://a.test/H'],
    ['https://bücher.test/ü?q=a b', 'https://xn--bcher-kva.test/%C3%BC?q=a%20b'],
    ['https://my_app.example.test', 'https://my_app.example.test/'],
    ['https://[2001:DB8:0::1]/h', 'https://[2001:db8::1]/h'],
  ])('%j is stored as %s', (url, expectedUrl) => {
    expect(createRegistration({ url }).url).toBe(expectedUrl);
  });

  test.each([
    ['u:p%40w', 'u:p@w'],
    ['token', 'token:'],
    ['u:100%', 'u:100%'],
    ['u:pä+ss', 'u:pä+ss'],
  ])('converts the userinfo %s to Basic authorization', (userinfo, credentials) => {
    expect(createRegistration({ url: `https://${userinfo}@a.test/h` })).toMatchObject({
      url: 'https://a.test/h',
      headers: { Authorization: `Basic ${Buffer.from(credentials).toString('base64')}` },
    });
  });

  test('may have 2,048 characters once normalised', () => {
    const createUrl = (length: number, filler = 'a') => 'https://a.test/'.padEnd(length, filler);
    expect(createRegistration({ url: createUrl(2048) }).url).toHaveLength(2048);
    for (const longUrl of [createUrl(2049), createUrl(1000, 'ü'), createUrl(1e7)])
      expect(() => createRegistration({ url: longUrl })).toThrow(expectThrownWebhookError(/limit of 2048/));
  });
});

describe('an invalid field', () => {
  test.each([
    [{ id: '' }, /id must be/],
    [{ tenantId: 7 }, /tenantId must be/],
    [{ url: undefined }, /url is missing/],
    [{ url: 'a.test/h?marker' }, /absolute URL/],
    [{ url: null }, /url/],
    [{ secret: undefined }, /secret is missing/],
    [{ secret: 'whsec_marker\n' }, /line break/],
    [{ event: ['a'] }, /"event" is not known/],
    [{ active: 'false' }, /active/],
    [{ ordered: 1 }, /ordered/],
    [{ timeoutMs: 0 }, /timeoutMs/],
    [{ rateLimitPerSecond: 0 }, /rateLimitPerSecond/],
    [{ description: 'x'.repeat(2049) }, /description/],
    [{ metadata: [] }, /metadata/],
    [{ metadata: { a: 'x'.repeat(65_536) } }, /metadata.*65536/],
    [{ retryPolicy: { maxAttempts: 1 } }, /retryPolicy/],
    [{ headers: { A: 'marker\r\nB: c' } }, /printable ASCII/],
    [{ headers: { A: 'marker ü' } }, /printable ASCII/],
    [{ headers: { A: 1 } }, /string/],
    [{ headers: { 'Authorization: marker': '' } }, /a name may contain/],
    [{ headers: { A: 'marker', a: 'b' } }, /twice/],
    [{ headers: { A: 'marker'.repeat(3000) } }, /limit of 16384/],
    [{ headers: new Headers({ A: 'marker' }) }, /must be an object/],
    [{ url: 'https://u:marker@a.test', headers: { authorization: 'marker' } }, /Keep one/],
  ])('is rejected with a message that identifies it and contains no secret (%#)', (fields, message) => {
    expect(() => createRegistration(fields)).toThrow(expectThrownWebhookError(message));
    expect(() => createRegistration(fields)).not.toThrow(/marker/);
  });

  test.each([
    'Webhook-ID',
    'HOST',
    'content-length',
    ' Content-Type ',
    'Transfer-Encoding',
    'Proxy-Authorization',
    '__proto__',
  ])('such as the header %j is reserved', (name) =>
    expect(() => createRegistration({ headers: { [name]: 'x' } })).toThrow(
      expectThrownWebhookError(/reserved/),
    ),
  );

  test('causes only a WebhookError, and accepted input parses idempotently', () => {
    const names = [
      ...Object.keys(REQUIRED_FIELDS),
      'events',
      'headers',
      'metadata',
      'retryPolicy',
      'timeoutMs',
      'description',
    ];
    const values = fc.anything({ withBigInt: true, withNullPrototype: true, withMap: true, withDate: true });
    return expectProperty(
      fc.property(fc.constantFrom(...names), values, (name, value) => {
        const fields = getResultUnlessRejected(() =>
          parseRegistration({ ...REQUIRED_FIELDS, [name]: value }),
        );
        const { hasUrlCredentials: _hasUrlCredentials, ...input } = fields ?? {};
        expect(fields && parseRegistration(input)).toEqual(fields);
      }),
    );
  });
});

describe('applyChanges', () => {
  const optionalFields = {
    events: ['a'],
    headers: { authorization: 'old', A: 'b' },
    description: 'd',
    metadata: { a: 1 },
    timeoutMs: 5,
    rateLimitPerSecond: 2,
    ordered: true,
  };
  const current = parseRegistration({ ...REQUIRED_FIELDS, ...optionalFields });

  test('preserves omitted and undefined fields', () => {
    expect(applyChanges(current, { description: 'new', events: undefined })).toEqual({
      ...current,
      description: 'new',
    });
  });

  test('resets a null field to its default', () => {
    const nullFields = Object.fromEntries(Object.keys(optionalFields).map((name) => [name, null]));
    expect(applyChanges(current, nullFields)).toEqual(parseRegistration(REQUIRED_FIELDS));
  });

  test('replaces the Authorization header when the URL has new userinfo', () => {
    const url = Object.assign(new URL(current.url), { username: 'u', password: 'p' }).href;
    expect(applyChanges(current, { url }).headers).toEqual({
      A: 'b',
      Authorization: 'Basic dTpw',
    });
  });

  test.each([{ id: 'x' }, { tenantId: 'x' }, { active: false }, { url: null }, { secret: null }])(
    'rejects %j',
    (changes) => {
      expect(() => applyChanges(current, changes)).toThrow(
        expectThrownWebhookError(new RegExp(Object.keys(changes)[0]!)),
      );
    },
  );
});
