import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SystemResolver } from '../../../src/transport/dns/resolver.js';
import { createReceiver, createTempDirectory, waitUntil } from '../../support/app.js';
import {
  closeAfterTest,
  matchTransportError,
  createRequest,
  runConcurrently,
  createTransport,
} from '../harness.js';
import { startNameServer, type Zone } from './name-server.js';

async function createResolver(zone: Zone, files: { hosts?: string; resolvConf?: string } = {}) {
  const directory = createTempDirectory();
  for (const [name, text] of Object.entries(files)) await writeFile(join(directory, name), text);
  const { address, queriedNames } = await startNameServer(zone);
  const options = {
    servers: [address],
    hostsPath: join(directory, 'hosts'),
    resolvConfPath: join(directory, 'resolvConf'),
  };
  return { resolver: closeAfterTest(new SystemResolver(options)), queriedNames };
}

const IPV4_RECORDS = { A: ['192.0.2.1'] };

it('returns the addresses of both families, IPv4 first', async () => {
  const { resolver } = await createResolver({
    'my_app.test': { AAAA: ['2001:db8::1'], A: ['192.0.2.1', '192.0.2.2'] },
    'six.test': { AAAA: ['2001:db8::6'] },
  });
  expect(await resolver.resolve('my_app.test')).toEqual(['192.0.2.1', '192.0.2.2', '2001:db8::1']);
  expect(await resolver.resolve('six.test.')).toEqual(['2001:db8::6']);
});

it.each(['hang', 'servfail'])(
  'returns one address family when the query for the other ends in %s',
  async (AAAA) => {
    const { resolver } = await createResolver({ 'hook.test': { ...IPV4_RECORDS, AAAA } });
    expect(await resolver.resolve('hook.test')).toEqual(IPV4_RECORDS.A);
  },
);

it('queries once for concurrent lookups, and again after the TTL expires', async () => {
  const zone = { 'hook.test': { ...IPV4_RECORDS, ttl: 1 }, 'lasting.test': IPV4_RECORDS };
  const { resolver, queriedNames } = await createResolver(zone);
  await runConcurrently(50, () => resolver.resolve('hook.test'));
  await resolver.resolve('lasting.test');
  zone['hook.test'].A = ['192.0.2.9'];
  while ((await resolver.resolve('hook.test'))[0] !== '192.0.2.9') await sleep(50);
  await resolver.resolve('lasting.test');
  expect(queriedNames).toEqual(['hook.test', 'lasting.test', 'hook.test']);
});

it('does not cache a failure', async () => {
  const zone = {};
  const { resolver } = await createResolver(zone);
  await expect(resolver.resolve('new.test')).rejects.toMatchObject({ code: 'ENOTFOUND' });
  zone['new.test'] = IPV4_RECORDS;
  expect(await resolver.resolve('new.test')).toEqual(IPV4_RECORDS.A);
});

it.each([
  ['missing.test', 'the hostname does not exist (ENOTFOUND)'],
  ['bare.test', 'the hostname has no address (ENODATA)'],
  ['broken.test', 'the name server failed (ESERVFAIL)'],
  ['a..test', 'EBADNAME'],
  [`${'a'.repeat(64)}.test`, 'EBADNAME'],
])('reports why %s does not resolve', async (name, message) => {
  const { resolver } = await createResolver(
    { 'bare.test': {}, 'broken.test': { A: 'servfail' } },
    { resolvConf: 'search corp.test' },
  );
  const transport = createTransport({ resolve: (host) => resolver.resolve(host) });
  expect(await transport.send(createRequest(`https://${name}/`))).toEqual(
    matchTransportError('dns', message),
  );
});

it('reads the hosts file before DNS', async () => {
  const hosts =
    '# 192.0.2.8 hook.test\r\n 192.0.2.5\tHook.Test alias # note\r\n2001:db8::5 hook.test\nfe80::1%lo0 hook.test\nbad hook.test';
  const { resolver, queriedNames } = await createResolver({ 'hook.test': IPV4_RECORDS }, { hosts });
  expect(await resolver.resolve('hook.test.')).toEqual(['192.0.2.5', '2001:db8::5']);
  expect(await resolver.resolve('alias')).toEqual(['192.0.2.5']);
  expect(queriedNames).toEqual([]);
});

it('never queries DNS for a localhost name', async () => {
  const { resolver } = await createResolver({ 'app.localhost': IPV4_RECORDS });
  expect(await resolver.resolve('app.localhost')).toEqual(['127.0.0.1', '::1']);
});

it.each([
  ['billing', 'search a.test b.test', ['billing.a.test', 'billing.b.test']],
  ['billing', 'search a.test\ndomain b.test.', ['billing.b.test']],
  ['billing.prod', 'search b.test', ['billing.prod', 'billing.prod.b.test']],
  ['billing.prod', 'search b.test\noptions edns0 ndots:5', ['billing.prod.b.test']],
  ['hook.test', 'search b.test\noptions ndots:5', ['hook.test.b.test', 'hook.test']],
  ['hook.test.', 'search b.test\noptions ndots:5', ['hook.test']],
])('resolves %s with resolv.conf %j', async (name, resolvConf, expected) => {
  const { resolver, queriedNames } = await createResolver(
    { 'billing.b.test': IPV4_RECORDS, 'billing.prod.b.test': IPV4_RECORDS, 'hook.test': IPV4_RECORDS },
    { resolvConf },
  );
  expect(await resolver.resolve(name)).toEqual(IPV4_RECORDS.A);
  expect(queriedNames).toEqual(expected);
});

it('delivers to one hostname while 50 lookups hang, and cancels those at close()', async () => {
  const names = Array.from({ length: 50 }, (_, index) => `hang-${index}.test`);
  const zone = Object.fromEntries(names.map((name) => [name, { A: 'hang', AAAA: 'hang' }]));
  const { resolver, queriedNames } = await createResolver({ ...zone, 'hook.test': { A: ['127.0.0.1'] } });
  const receiver = await createReceiver({ tls: false });
  const hanging = Promise.allSettled(names.map((name) => resolver.resolve(name)));
  await waitUntil(() => expect(new Set(queriedNames).size).toBe(50));

  const transport = createTransport({ resolve: (host) => resolver.resolve(host) });
  expect(await transport.send(createRequest(`http://hook.test:${receiver.port}/`))).toMatchObject({
    status: 200,
  });
  resolver.close();
  expect((await hanging).map((result) => result.reason.code)).toEqual(Array(50).fill('ECANCELLED'));
});

const DUAL_STACK = { A: ['192.0.2.1'], AAAA: ['2001:db8::1'] };

it('waits for A records that arrive 300 ms after the AAAA records', async () => {
  const { resolver } = await createResolver({ 'hook.test': { ...DUAL_STACK, delayMs: { A: 300 } } });
  expect(await resolver.resolve('hook.test')).toEqual(['192.0.2.1', '2001:db8::1']);
});

it('adds late AAAA records to the cached result', async () => {
  const { resolver } = await createResolver({ 'hook.test': { ...DUAL_STACK, delayMs: { AAAA: 400 } } });
  await resolver.resolve('hook.test');
  await sleep(800);
  expect(await resolver.resolve('hook.test')).toEqual(['192.0.2.1', '2001:db8::1']);
});

it('does not cache a result whose A query failed', async () => {
  const zone = { 'hook.test': { ...DUAL_STACK, A: 'servfail' } };
  const { resolver } = await createResolver(zone);
  expect(await resolver.resolve('hook.test')).toEqual(DUAL_STACK.AAAA);
  zone['hook.test'] = DUAL_STACK;
  expect(await resolver.resolve('hook.test')).toEqual(['192.0.2.1', '2001:db8::1']);
});

it.each(['refused', 'hang'])(
  'queries the name as given after a search domain fails (%s)',
  async (failureMode) => {
    const { resolver } = await createResolver(
      {
        'hook.test.a.test': { A: failureMode, AAAA: failureMode },
        'hook.test.b.test': { A: ['192.0.2.9'] },
        'hook.test': IPV4_RECORDS,
      },
      { resolvConf: 'search a.test b.test\noptions ndots:5' },
    );
    expect(await resolver.resolve('hook.test')).toEqual(IPV4_RECORDS.A);
  },
);
