import { X509Certificate } from 'node:crypto';
import type { TLSSocket } from 'node:tls';
import { jest } from '@jest/globals';
import { generate } from 'selfsigned';
import type { TestApp } from '../support/app.js';
import {
  acme,
  createReceiver,
  createTestApp,
  describeEachStore,
  globex,
  LOOPBACK_EGRESS,
  registerCleanup,
} from '../support/app.js';
import { ca, createCertificate, loopbackCertificate, type Certificate } from '../support/certificates.js';
import { enqueueEvents, expectDelivery } from '../support/deliveries.js';
import { nginxAvailable, startNginx, type NginxReport } from '../support/nginx-server.js';
import { startProxy } from '../support/proxy.js';
import { createAuth, createStubTokenServer, createTokenResponse } from '../support/token-servers.js';

const acmeTls = await createCertificate(['acme.test']);
const globexTls = await createCertificate(['globex.test']);
const selfSigned = await generate([{ name: 'commonName', value: 'Private endpoint' }], {
  keyType: 'ec',
  algorithm: 'sha256',
  extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
});
const privateCertificate = { cert: selfSigned.cert, key: selfSigned.private };

const getFingerprint = ({ cert }: Certificate) =>
  new X509Certificate(cert).fingerprint.replaceAll(':', '').toLowerCase();

async function sendToNginx({ manager }: TestApp, tenant: typeof acme): Promise<NginxReport> {
  return JSON.parse((await manager.sendTest(tenant, 'hook')).responseBody!);
}

async function createAppWithIdentities(url: string, options = {}): Promise<TestApp> {
  const sender = await createTestApp(options);
  await sender.manager.register(acme, { id: 'hook', url, tls: acmeTls });
  await sender.manager.register(globex, { id: 'hook', url, tls: globexTls });
  await sender.manager.register({ tenantId: 'anonymous' }, { id: 'hook', url });
  return sender;
}

async function createProxyOptions() {
  const proxy = await startProxy({ tls: true });
  registerCleanup(() => proxy.close());
  return { egress: { ...LOOPBACK_EGRESS, proxy: proxy.url } };
}

(nginxAvailable ? describe : describe.skip)('with nginx requiring a client certificate', () => {
  describeEachStore('concurrent deliveries of two tenants to one origin', (createStore) => {
    test('present their own certificates, and reuse only their own connections', async () => {
      const sender = await createAppWithIdentities(await startNginx(), createStore().options);
      const [acmeConnections, globexConnections] = await Promise.all(
        [[acme, acmeTls] as const, [globex, globexTls] as const].map(async ([tenant, tls]) => {
          const connections = new Set();
          for (const id of await enqueueEvents(sender.manager, 40, {}, tenant)) {
            const { attempts } = await expectDelivery(sender, id, { state: 'succeeded' }, tenant);
            const report: NginxReport = JSON.parse(attempts[0].responseBody!);
            expect(report.fingerprint).toBe(getFingerprint(tls));
            connections.add(report.connection);
          }
          return connections;
        }),
      );
      expect(acmeConnections.isDisjointFrom(globexConnections)).toBe(true);
      expect(acmeConnections.size).toBeLessThan(40);
    });
  });

  describe.each([
    ['directly', async () => ({})],
    ['through a proxy', createProxyOptions],
    ['with configureHttp', async () => ({ configureHttp: () => undefined })],
  ])('%s', (_, createOptions) => {
    test('each identity keeps its own connection, and a changed one gets a new connection', async () => {
      const sender = await createAppWithIdentities(await startNginx(), await createOptions());
      const reports = [await sendToNginx(sender, acme), await sendToNginx(sender, globex)];
      expect(reports.map(({ fingerprint }) => fingerprint)).toEqual([acmeTls, globexTls].map(getFingerprint));
      expect((await sender.manager.sendTest({ tenantId: 'anonymous' }, 'hook')).httpStatus).toBe(400);
      expect([await sendToNginx(sender, acme), await sendToNginx(sender, globex)]).toEqual(reports);

      await sender.manager.update(acme, 'hook', { tls: loopbackCertificate });
      expect((await sendToNginx(sender, acme)).fingerprint).toBe(getFingerprint(loopbackCertificate));
      await sender.manager.update(acme, 'hook', { tls: null });
      expect((await sender.manager.sendTest(acme, 'hook')).httpStatus).toBe(400);
    });

    test.each(['TLSv1.2', 'TLSv1.3'])('each identity resumes only its own %s session', async (protocol) => {
      const sender = await createAppWithIdentities(
        `${await startNginx(protocol)}/close`,
        await createOptions(),
      );
      for (const resumed of ['.', 'r']) {
        expect(await sendToNginx(sender, acme)).toMatchObject({
          resumed,
          fingerprint: getFingerprint(acmeTls),
        });
        expect(await sendToNginx(sender, globex)).toMatchObject({
          resumed,
          fingerprint: getFingerprint(globexTls),
        });
        expect((await sender.manager.sendTest({ tenantId: 'anonymous' }, 'hook')).httpStatus).toBe(400);
      }
    });
  });
});

test('ca is trusted only for its own registration, in addition to the roots of the module', async () => {
  const privateReceiver = await createReceiver({ certificate: privateCertificate });
  const { manager } = await createAppWithIdentities(privateReceiver.url);
  const tls = { ...globexTls, ca: privateCertificate.cert };
  await manager.update(acme, 'hook', { tls });
  expect((await manager.sendTest(acme, 'hook')).succeeded).toBe(true);
  for (const tenant of [globex, { tenantId: 'anonymous' }])
    expect((await manager.sendTest(tenant, 'hook')).error).toContain('the certificate is self-signed');
  await manager.update(acme, 'hook', { url: (await createReceiver()).url, tls });
  expect((await manager.sendTest(acme, 'hook')).succeeded).toBe(true);
});

test("a registration's ca is not trusted for the proxy", async () => {
  await using proxy = await startProxy({ tls: true });
  const { manager } = await createTestApp({ egress: { allow: ['127.0.0.1'], proxy: proxy.url } });
  await manager.register(acme, { id: 'hook', url: (await createReceiver()).url, tls: { ...acmeTls, ca } });
  expect((await manager.sendTest(acme, 'hook')).error).toContain('The egress proxy could not be reached');
  expect(proxy.requests).toEqual([]);
});

test('the token request presents the client certificate and trusts ca', async () => {
  const tokenServer = await createStubTokenServer({
    certificate: { ...privateCertificate, ca, requestCert: true } as Certificate,
    respond: (_, { socket }) =>
      createTokenResponse((socket as TLSSocket).getPeerCertificate().fingerprint256),
  });
  const receiver = await createReceiver();
  const { manager } = await createTestApp();
  const { tls } = await manager.register(acme, {
    id: 'hook',
    url: receiver.url,
    auth: createAuth(tokenServer.url),
    tls: { ...acmeTls, ca: privateCertificate.cert },
  });
  await manager.sendTest(acme, 'hook');
  expect(receiver.requests[0].headers.authorization).toBe(`Bearer ${tls!.fingerprint}`);
});

test('an endpoint that requires a client certificate is named as the cause', async () => {
  const receiver = await createReceiver({
    certificate: { ...loopbackCertificate, ca, requestCert: true } as Certificate,
  });
  const { manager } = await createAppWithIdentities(receiver.url);
  const { error } = await manager.sendTest({ tenantId: 'anonymous' }, 'hook');
  expect(error).toContain('the server requires a client certificate');
});

test('an expired client certificate fails the attempt, even on an open connection, and blocks no other change', async () => {
  const receiver = await createReceiver();
  const { manager } = await createAppWithIdentities(receiver.url);
  expect((await manager.sendTest(acme, 'hook')).succeeded).toBe(true);
  const { expiresAt } = (await manager.registration(acme, 'hook'))!.tls!;
  const clock = jest.spyOn(Date, 'now').mockReturnValue(expiresAt.getTime() + 1);
  registerCleanup(() => clock.mockRestore());
  expect((await manager.sendTest(acme, 'hook')).error).toBe(
    `The client certificate expired at ${expiresAt.toISOString()}. Update tls with a new one.`,
  );
  expect(receiver.requests).toHaveLength(1);
  // An application may pass the same registration at each boot.
  const registered = manager.register(acme, { id: 'hook', url: receiver.url, tls: acmeTls, ordered: true });
  await expect(registered).resolves.toMatchObject({ ordered: true });
});
