import { createCertificate } from '../support/certificates.js';
import { expectErrorResponse, PLATFORMS, startHttpApp } from '../support/http-app.js';
import { CLIENT_SECRET, createAuth } from '../support/token-servers.js';

const url = 'https://customer.example.test/hooks';
const auth = createAuth('https://login.example.test/0123456789abcdef/token?key=token-url-marker');
const tls = await createCertificate(['acme.test']);

test.each(PLATFORMS)(
  'auth and tls are write-only, audited by name and masked for a viewer, on %s',
  async (platform) => {
    await using httpApp = await startHttpApp(platform);
    const { api, viewer } = httpApp.createTenant();
    const created = await api.post('/registrations', { id: 'hook', url, auth, tls });
    expect(created.body.auth).toEqual({ ...auth, clientSecret: undefined, scopes: [], audience: null });
    expect(Date.parse(created.body.tls.expiresAt)).toBeGreaterThan(Date.now());

    const moved = await api.patch('/registrations/hook', { url: 'https://other.example.test/hooks' });
    expectErrorResponse(moved, 400, 'invalid_input', /different origin/);
    const refused = await api.patch('/registrations/hook', {
      auth: { ...auth, tokenUrl: 'ftp://login.example.test' },
      tls,
    });
    expectErrorResponse(refused, 422, 'egress_refused', /tokenUrl/);
    const updated = await api.patch('/registrations/hook', {
      auth: { ...created.body.auth, scopes: ['write'] },
    });
    expect(updated.body).toMatchObject({ auth: { scopes: ['write'] }, tls: created.body.tls });

    const listed = await viewer.get('/registrations');
    expect(listed.body.items[0].auth.tokenUrl).toBe('https://login.example.test/[hidden]/token?key=[hidden]');
    const audit = await api.get('/audit');
    expect(audit.body.items.map(({ fields }) => fields)).toEqual([['auth'], ['id', 'url', 'auth', 'tls']]);
    for (const { text } of [created, moved, refused, updated, listed, audit])
      for (const secret of [CLIENT_SECRET, tls.key.split('\n')[2]]) expect(text).not.toContain(secret);
  },
);
