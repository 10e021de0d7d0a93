import { resolveOptions } from '../../../src/webhook-options.js';
import { createSqliteStore } from '../../support/app.js';

const buildBody = () => ({});
const withSignatures = (...signatures: unknown[]) => ({ formats: { acme: { buildBody, signatures } } });

test.each([
  [{ defaultFormat: 'acme' }, /defaultFormat "acme" is not known/],
  [{ formats: [] }, /formats must be an object/],
  [{ formats: { Standard: { buildBody } } }, /name of a built-in or earlier format/],
  [{ formats: { 'acme v2': { buildBody } } }, /must have a name of at most 64/],
  [{ formats: { acme: {} } }, /"acme": buildBody must be a function/],
  [{ formats: { acme: { buildBody, headers: {} } } }, /"headers" is not known/],
  [
    { formats: { acme: { buildBody, contentType: 'text/xml\r\nHost: a' } } },
    /contentType must be a media type/,
  ],
  [withSignatures('stripe'), /signatures\[0\] must be a custom scheme, or an object whose scheme is one of/],
  [withSignatures({ scheme: 'stripe', name: 'X' }), /"name" is not known/],
  [withSignatures({ scheme: 'standard', header: 'X-Acme' }), /only to the schemes stripe and github/],
  [withSignatures({ scheme: 'github', header: 'Host' }), /"Host" is reserved/],
  [withSignatures({ scheme: 'github', header: 'X Acme' }), /a name may contain only/],
  [withSignatures({ scheme: 'standard' }, { scheme: 'standard' }), /two signatures use the header/],
  [
    withSignatures({ scheme: 'github' }, { scheme: 'stripe', header: 'x-hub-signature-256' }),
    /two signatures use the header/,
  ],
  [{ userAgent: 'Acme\nHost: a' }, /userAgent must be at most 255 printable ASCII/],
  [{ signatureSchemes: ['stripe'] }, /signatureSchemes must be an array/],
])('rejects the options %j', (options, message) => {
  expect(() => resolveOptions({ ...createSqliteStore().options, ...options } as never)).toThrow(message);
});

test('accepts a scheme and a default format with spaces and in any letter case', () => {
  const options = { ...withSignatures({ scheme: ' Stripe ', header: ' X-Acme ' }), defaultFormat: ' ACME ' };
  const { defaultFormat } = resolveOptions({ ...createSqliteStore().options, ...options } as never).formats;
  expect(defaultFormat).toMatchObject({
    name: 'acme',
    schemes: [{ name: 'stripe', signatureHeader: 'X-Acme' }],
  });
});
