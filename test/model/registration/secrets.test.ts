import * as fc from 'fast-check';
import { Webhook } from 'standardwebhooks';
import { parseRegistration } from '../../../src/model/registration/registration-fields.js';
import { WebhookRegistration } from '../../../src/model/registration/registration.js';
import {
  applyRegistration,
  applySecretRotation,
  applyUpdate,
} from '../../../src/model/registration/secret-rotation.js';
import {
  generateSecret,
  parseSecret,
  validateStandardSecret,
} from '../../../src/model/registration/secret.js';
import { STANDARD_SCHEME } from '../../../src/signing/schemes/standard.js';
import { expectProperty, expectThrownWebhookError } from '../../support/properties.js';

const createStandardSecret = (bytes: number) => `whsec_${Buffer.alloc(bytes, 0xfb).toString('base64')}`;
const createInput = (secret: string) => ({ id: 'billing', tenantId: 'acme', url: 'https://a.test/', secret });
const parseFields = (secret: string) => parseRegistration(createInput(secret));

describe('a secret', () => {
  test('is generated from 32 random bytes', () => {
    expect(generateSecret()).toMatch(/^whsec_[A-Za-z\d+/]{43}=$/);
    expect(generateSecret()).not.toBe(generateSecret());
  });

  test.each([
    's',
    ' as typed ',
    'pässword',
    createStandardSecret(16),
    createStandardSecret(16).replaceAll('=', ''),
    createStandardSecret(64),
  ])('is stored verbatim: %j', (secret) => {
    expect(parseSecret(secret, 'secret')).toBe(secret);
  });

  test.each([
    ['whsec_', /base64 of 16 bytes/],
    ['whsec_%%%%', /base64 of 16 bytes/],
    ['whsec_QQ==', /base64 of 16 bytes/],
    [createStandardSecret(15), /base64 of 16 bytes/],
    [createStandardSecret(32).replaceAll('+', '-'), /base64 of 16 bytes/],
    [`${createStandardSecret(32)}\n`, /line break/],
    [` ${createStandardSecret(32)}`, /space/],
    ['', /not blank/],
    ['  ', /not blank/],
    ['\ud800', /must be a string/],
    [Buffer.from('x'), /must be a string/],
  ])('is rejected: %j', (secret, message) => {
    expect(() => validateStandardSecret(parseSecret(secret, 'secret'), 'secret')).toThrow(
      expectThrownWebhookError(message),
    );
  });

  test('has a standardSecret that produces the same signature in the standardwebhooks library', () => {
    const secrets = fc.oneof(
      fc.string({ unit: 'grapheme' }).map((suffix) => `s${suffix}`),
      fc.uint8Array({ minLength: 16 }).map((bytes) => `whsec_${Buffer.from(bytes).toString('base64')}`),
    );
    return expectProperty(
      fc.property(secrets, (secret) => {
        const referenceSigner = new Webhook(new WebhookRegistration(createInput(secret)).standardSecret);
        expect(referenceSigner.sign('id', new Date(5000), '{}')).toBe(
          STANDARD_SCHEME.createSigner([secret])({
            id: 'id',
            timestamp: '5',
            body: ['{}'],
          }),
        );
      }),
    );
  });
});

describe('a rotation', () => {
  const initialRecord = applyRegistration(parseFields('first'), true);
  const rotatingRecord = applySecretRotation(initialRecord, { secret: 'second', overlapMs: 100 }, 1000);

  test('generates a secret and overlaps for 24 hours by default', () => {
    expect(applySecretRotation(initialRecord, {}, 1000)).toMatchObject({
      secret: expect.stringMatching(/^whsec_/),
      overlap: { secret: 'first', endsAt: 1000 + 86_400_000 },
    });
  });

  test('during an overlap replaces the new secret, unless overlapMs 0 ends both old secrets', () => {
    expect(applySecretRotation(rotatingRecord, { secret: 'third' }, 1099)).toMatchObject({
      secret: 'third',
      overlap: rotatingRecord.overlap,
    });
    expect(applySecretRotation(rotatingRecord, { secret: 'third', overlapMs: 0 }, 1099)).toMatchObject({
      secret: 'third',
      overlap: undefined,
    });
    expect(applySecretRotation(rotatingRecord, {}, 1100).overlap?.secret).toBe('second');
  });

  test.each([{ overlapMs: -1 }, { overlapMs: null }, { overlap: 0 }, { secret: null }, { secret: ' ' }])(
    'rejects %j',
    (options) => {
      expect(() => applySecretRotation(initialRecord, options as never, 0)).toThrow(
        expectThrownWebhookError(),
      );
    },
  );

  test('is not reverted by registering again with the original secret, or without a secret', () => {
    const recordWithoutSecret = applyRegistration(parseFields('generated'), false, rotatingRecord);
    expect(recordWithoutSecret).toEqual(rotatingRecord);
    expect(applyRegistration(parseFields('first'), true, recordWithoutSecret)).toEqual(rotatingRecord);
  });

  test('keeps its overlap when the application registers the new secret', () => {
    expect(applyRegistration(parseFields('second'), true, rotatingRecord)).toMatchObject({
      secret: 'second',
      overlap: rotatingRecord.overlap,
    });
  });

  test('ends when register or update sets another secret', () => {
    for (const record of [
      applyRegistration(parseFields('third'), true, rotatingRecord),
      applyUpdate(parseFields('third'), rotatingRecord),
    ])
      expect(record).toMatchObject({ secret: 'third', overlap: undefined });
    expect(applyUpdate(parseFields('second'), rotatingRecord)).toEqual(rotatingRecord);
  });
});
