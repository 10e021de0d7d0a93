import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { rootCertificates } from 'node:tls';
import { createReceiver, createTempDirectory, LOOPBACK_EGRESS } from '../support/app.js';
import { ca } from '../support/certificates.js';
import { startProxy } from '../support/proxy.js';
import { closeAfterTest, matchTransportError, startRawServer } from './harness.js';
import { startNameServer } from './dns/name-server.js';

const getModuleUrl = (name: string) =>
  JSON.stringify(new URL(`../../dist/transport/${name}.js`, import.meta.url));

/** Runs `body` in a child process and returns its result. The process must exit by itself with an empty stderr. */
async function runInChildProcess(
  body: string,
  { egress = LOOPBACK_EGRESS, env = {}, servers, maxOpenFiles } = {},
) {
  const script = `
    import { EgressGate } from ${getModuleUrl('egress/egress-gate')};
    import { HttpTransport } from ${getModuleUrl('http-transport')};
    import { SystemResolver } from ${getModuleUrl('dns/resolver')};
    const { egress, servers } = ${JSON.stringify({ egress, servers })};
    const transport = new HttpTransport(new EgressGate(egress), egress, 8192, new SystemResolver({ servers }));
    const send = (url, timeoutMs = 600000) => transport.send({ url: new URL(url), headers: {}, body: [Buffer.from('{}')], timeoutMs });
    const result = await (async () => { ${body} })();
    await transport.close();
    setTimeout(() => { throw new Error('Kept alive by ' + process.getActiveResourcesInfo()); }, 3000).unref();
    console.log(JSON.stringify(result));`;
  const command = [process.execPath, '--expose-gc', '--input-type=module', '--eval', script];
  if (maxOpenFiles) command.unshift('/bin/sh', '-c', `ulimit -n ${maxOpenFiles} && exec "$@"`, 'sh');
  const { stdout, stderr } = await promisify(execFile)(command[0], command.slice(1), {
    env,
    timeout: 25_000,
  });
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

it('handles empty and oversized responses without crashing', async () => {
  const receiver = await createReceiver();
  receiver.respondWith(204, 304, { body: Buffer.alloc(2_000_000) }, 204);
  const statuses = await runInChildProcess(`
    const statuses = [];
    while (statuses.length < 4) statuses.push((await send('${receiver.url}')).status);
    return statuses;`);
  expect(statuses).toEqual([204, 304, 200, 204]);
});

it('exits after close() with a hanging DNS query, handshake and request', async () => {
  const receiver = await createReceiver({ respond: 'hang' });
  const silent = await startRawServer((socket) => socket.resume());
  const { address } = await startNameServer({ 'hang.test': { A: 'hang', AAAA: 'hang' } });
  const results = await runInChildProcess(
    `const sends = ['${receiver.url}', 'https://127.0.0.1:${silent.port}', 'https://hang.test.'].map((url) => send(url));
     await send('${receiver.url}', 300);
     await transport.close();
     return Promise.all(sends);`,
    { servers: [address] },
  );
  expect(results).toEqual(Array(3).fill(matchTransportError('connection', 'shut down')));
});

it('times out even if garbage collection runs', async () => {
  const receiver = await createReceiver({ respond: 'hang' });
  expect(
    await runInChildProcess(`setInterval(gc, 50).unref(); return send('${receiver.url}', 300);`),
  ).toEqual(matchTransportError('timeout'));
});

it('does not grow the heap over many requests, including failed ones', async () => {
  let count = 0;
  const receiver = await createReceiver({ tls: false, respond: () => (++count % 20 < 2 ? 'reset' : 200) });
  const growth = await runInChildProcess(`
    async function measureHeapAfter(sends) {
      await Promise.all(Array.from({ length: 8 }, async () => { while (sends-- > 0) await send('${receiver.url}'); }));
      gc();
      await new Promise((resolve) => setTimeout(resolve, 20));
      gc();
      return process.memoryUsage().heapUsed;
    }
    const warm = await measureHeapAfter(3000);
    return (await measureHeapAfter(6000)) - warm;`);
  // Leaking one HttpExchange for each request would add several megabytes.
  expect(growth).toBeLessThan(1_500_000);
});

it('ignores proxy variables in the environment', async () => {
  const proxy = closeAfterTest(await startProxy());
  const [tlsReceiver, httpReceiver] = [await createReceiver(), await createReceiver({ tls: false })];
  const names = ['HTTP_PROXY', 'HTTPS_PROXY', 'ALL_PROXY', 'http_proxy', 'https_proxy'];
  const env = { ...Object.fromEntries(names.map((name) => [name, proxy.url])), NODE_USE_ENV_PROXY: '1' };
  const results = await runInChildProcess(
    `return [await send('${tlsReceiver.url}'), await send('${httpReceiver.url}')];`,
    {
      env,
    },
  );
  expect(results).toMatchObject([{ status: 200 }, { status: 200 }]);
  expect(proxy.requests).toEqual([]);

  const configuredProxy = closeAfterTest(await startProxy());
  await runInChildProcess(`return send('${tlsReceiver.url}');`, {
    env,
    egress: { ...LOOPBACK_EGRESS, proxy: configuredProxy.url },
  });
  expect([proxy.requests.length, configuredProxy.requests.length]).toEqual([0, 1]);
});

it('validates certificates despite NODE_TLS_REJECT_UNAUTHORIZED', async () => {
  const receiver = await createReceiver();
  const env = { NODE_TLS_REJECT_UNAUTHORIZED: '0', NODE_NO_WARNINGS: '1' };
  expect(
    await runInChildProcess(`return send('${receiver.url}');`, { egress: { allow: ['127.0.0.1'] }, env }),
  ).toEqual(matchTransportError('tls'));
});

it.each([
  ['NODE_EXTRA_CA_CERTS', ''],
  ['SSL_CERT_FILE', '--use-openssl-ca'],
])('keeps the roots from %s when ca is given', async (variableName, NODE_OPTIONS) => {
  const receiver = await createReceiver();
  const directory = createTempDirectory();
  const env = { [variableName]: join(directory, 'ca.pem'), NODE_OPTIONS };
  await writeFile(env[variableName], ca);
  const egress = { ...LOOPBACK_EGRESS, ca: rootCertificates[0] };
  expect(await runInChildProcess(`return send('${receiver.url}');`, { egress, env })).toMatchObject({
    status: 200,
  });
});

(process.platform === 'win32' ? it.skip : it)(
  'reports EMFILE as a local failure, also in the hosts file and DNS',
  async () => {
    const receiver = await createReceiver({ tls: false });
    const { address } = await startNameServer({
      'a.test': { A: ['127.0.0.1'] },
      'b.test': { A: ['127.0.0.1'] },
    });
    const results = await runInChildProcess(
      `const { openSync, closeSync } = await import('node:fs');
     async function sendWithoutDescriptors(url) {
       const descriptors = [];
       try { for (;;) descriptors.push(openSync('/dev/null')); } catch {}
       const result = await send(url);
       descriptors.forEach((descriptor) => closeSync(descriptor));
       return result;
     }
     return [
       await sendWithoutDescriptors('${receiver.url}'),
       await sendWithoutDescriptors('http://a.test.:${receiver.port}'),
       await send('http://a.test.:${receiver.port}'),
       await sendWithoutDescriptors('http://b.test.:${receiver.port}'),
     ];`,
      { servers: [address], maxOpenFiles: 512 },
    );
    const localFailure = matchTransportError('local', 'EMFILE');
    expect(results).toMatchObject([localFailure, localFailure, { status: 200 }, localFailure]);
  },
);
