import { createAcmeFormat } from '../support/formats.js';
import { expectErrorResponse, startHttpApp } from '../support/http-app.js';

const formats = {
  acme: createAcmeFormat({
    signatures: [
      { scheme: 'stripe', header: 'X-Acme-Signature' },
      { scheme: 'ed25519' },
      { sign: () => ({ 'X-Digest': '1' }) },
    ],
  }),
};

test('GET /formats describes each format to the API and to the portal', async () => {
  await using httpApp = await startHttpApp('express', { webhooks: { formats, defaultFormat: 'acme' } });
  const { api } = httpApp.createTenant();
  const { items } = (await api.get('/formats')).body;
  expect(items.map(({ name, isDefault }) => [name, isDefault])).toEqual(
    ['default', 'standard', 'cloudevents', 'slack', 'acme'].map((name) => [name, name === 'acme']),
  );
  expect(items[4]).toMatchObject({
    description: 'Acme events',
    contentType: 'application/json',
    headers: [
      'X-Acme-Event',
      'X-Acme-Signature',
      'webhook-id',
      'webhook-timestamp',
      'webhook-signature',
      'X-Digest',
    ].map((name) => ({ name })),
    signatures: [
      { scheme: 'stripe', header: 'X-Acme-Signature', timestampHeader: null, idHeader: null },
      {
        scheme: 'ed25519',
        header: 'webhook-signature',
        timestampHeader: 'webhook-timestamp',
        idHeader: 'webhook-id',
      },
      { scheme: 'custom', header: 'X-Digest' },
    ],
  });
  const portal = httpApp.createPortalClient((await api.post('/portal-links')).body.url);
  expect((await portal.get('/formats')).body.items).toEqual(items);
});

test('a registration takes format and paused over HTTP, and returns its public key', async () => {
  await using httpApp = await startHttpApp('express', { webhooks: { formats } });
  const { api } = httpApp.createTenant();
  const { url } = httpApp.receiver;
  const created = await api.post('/registrations', { id: 'hook', url, format: 'acme', paused: true });
  expect(created.body).toMatchObject({
    format: 'acme',
    paused: true,
    publicKey: expect.stringMatching(/^whpk_/),
  });
  expect((await api.get('/registrations/hook')).body.publicKey).toBe(created.body.publicKey);
  expect((await api.patch('/registrations/hook', { format: 'slack' })).body).toMatchObject({
    format: 'slack',
    publicKey: null,
  });
  expectErrorResponse(
    await api.patch('/registrations/hook', { format: 'xml' }),
    400,
    'invalid_input',
    /format "xml" is not known/,
  );
  expect((await api.get('/audit')).body.items.map(({ fields }) => fields)).toEqual([
    ['format'],
    ['id', 'url', 'format', 'paused'],
  ]);
});
