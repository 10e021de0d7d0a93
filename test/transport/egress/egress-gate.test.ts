import { EgressGate } from '../../../src/transport/egress/egress-gate.js';
import { createReceiver, LOOPBACK_EGRESS } from '../../support/app.js';
import { ca } from '../../support/certificates.js';
import {
  createErrorWithCode,
  matchTransportError,
  createRequest,
  createStubConnector,
  createTransport,
} from '../harness.js';

// No test connects to a non-loopback address: those are only passed to the gate or to a stub connector.
const checkUrl = (options, url: string) => new EgressGate(options).checkUrl(new URL(url));

describe('without DNS', () => {
  it.each([
    '[::1]',
    '[::]',
    '[fd12::1]',
    '[::ffff:10.1.2.3]',
    '[::ffff:a01:203]',
    '10.0.0.1',
    '127.1',
    '2130706433',
    '0x7f000001',
    '0177.0.0.1',
    '127.0.0.1.',
    '①②⑦.0.0.1',
    '%31%30.0.0.1',
    '0',
    'localhost',
    'localhost.',
    'LOCALHOST',
    'app.localhost',
    'example.com@10.0.0.1',
  ])('rejects https://%s', (host) =>
    expect(checkUrl({}, `https://${host}/`)).toMatch(/not public.*Use a public host/),
  );

  it.each([
    'example.com',
    'example.com:8443',
    '8.8.8.8',
    '[2606:4700::1111]',
    'localhost.example.com',
    'notlocalhost',
    'my_app.example.test',
  ])('allows https://%s', (host) => expect(checkUrl({}, `https://${host}/`)).toBeUndefined());

  it.each([
    'http://example.com/secret',
    'ftp://example.com/secret',
    'file:///secret',
    'wss://example.com/secret',
    'data:,secret',
    'secret:3000/hooks',
  ])('rejects the scheme of %s without including its path in the message', (url) => {
    expect(checkUrl({ allow: ['example.com'] }, url)).toContain('is not HTTPS. Use an https URL');
    expect(checkUrl({}, url)).not.toContain('secret');
  });

  it.each([
    [' LocalHost. ', 'http://localhost:3000', 'http://app.localhost'],
    ['localhost', 'http://localhost.', 'http://127.0.0.1'],
    ['Bücher.test', 'http://xn--bcher-kva.test', 'http://a.xn--bcher-kva.test'],
    ['cafe.de', 'http://cafe.de', 'http://cafe.dev'],
    ['db', 'http://db', 'http://db2'],
    ['127.0.0.1', 'http://localhost', 'http://127.0.0.2'],
    [' 10.1.0.0 / 16 ', 'http://10.1.255.255', 'http://10.2.0.0'],
    ['10.1.2.3/8', 'http://[::ffff:10.0.0.0]', 'http://11.0.0.0'],
    ['::ffff:10.0.0.0/104', 'http://10.255.0.1', 'http://192.168.0.1'],
    ['FD00::/8', 'http://[fd12::1]', 'http://[fc00::1]'],
    ['[::1]', 'http://[::1]', 'http://127.0.0.1'],
    ['::/0', 'http://[fe80::1]', 'http://[::ffff:10.0.0.1]'],
  ])('with %j in allow, allows %s and rejects %s', (entry, allowedUrl, rejectedUrl) => {
    const options = { allow: [entry], allowHttp: true };
    expect(checkUrl(options, allowedUrl)).toBeUndefined();
    expect(checkUrl(options, rejectedUrl)).toBeDefined();
  });

  it('does not permit plain HTTP to any host with only allowHttp', () => {
    expect(checkUrl({ allowHttp: true }, 'http://example.com')).toContain('not HTTPS');
    expect(checkUrl({ allow: ['localhost'], allowHttp: ' False ' }, 'http://localhost')).toContain(
      'not HTTPS',
    );
  });
});

describe('options', () => {
  it.each([
    [null, 'egress must be an object'],
    [{ alow: [] }, 'egress: "alow" is not known. Use one of allow, allowHttp, ca, proxy.'],
    [{ allow: 'localhost' }, 'egress.allow must be an array'],
    [{ allow: ['localhost', undefined] }, 'egress.allow[1] must be a string'],
    ...[
      '10.0.0.0/33',
      '::/129',
      '10.0.0.0/',
      '10.1',
      '010.0.0.1',
      '300.0.0.1',
      '*',
      '*.example.com',
      '.example.com',
      'localhost:3000',
      'a,b',
      'a b',
      'a/b',
      '::ffff:0:0/95',
    ].map((entry) => [
      { allow: [entry] },
      `egress.allow[0]: ${JSON.stringify(entry)} is not a CIDR, an IP address or a hostname. Use`,
    ]),
    [{ allow: ['https://u:marker@example.com'] }, 'egress.allow[0]: a URL is not'],
    [{ allowHttp: 'yes' }, 'egress.allowHttp must be true or false'],
    [{ ca: './ca.pem' }, 'egress.ca contains no PEM certificate'],
    [{ ca: ['x', ''] }, 'egress.ca[0] contains no PEM certificate'],
    [{ ca: '-----BEGIN CERTIFICATE-----\nMIIB' }, 'egress.ca contains a malformed certificate'],
    ...[
      'proxy.test:3128',
      'socks5://u:marker@proxy.test',
      'http://u:marker@proxy.test/path',
      'http://u:1#marker@proxy.test',
      7,
    ].map((proxy) => [{ proxy }, 'egress.proxy must be an http or https URL']),
  ])('rejects %j', (options, message) => {
    expect(() => new EgressGate(options)).toThrow(
      expect.objectContaining({ code: 'invalid_input', message: expect.stringContaining(message) }),
    );
    expect(() => new EgressGate(options)).not.toThrow('marker');
  });

  it.each([
    ['a Buffer', Buffer.from(ca)],
    ['a list', [ca, Buffer.from(ca)]],
    ['an indented bundle with comments', `# Ours\r\n${ca}\n${ca}`.replaceAll('\n', '\r\n    ')],
    ['one line from an environment variable', ca.replaceAll('\n', '\\n')],
  ])('trusts a ca given as %s', async (_name, caOption) => {
    const receiver = await createReceiver();
    expect(
      await createTransport({ egress: { ...LOOPBACK_EGRESS, ca: caOption } }).send(
        createRequest(receiver.url),
      ),
    ).toMatchObject({ status: 200 });
  });
});

describe('for each request', () => {
  async function sendWithDnsResult(dnsResults: string[], egress = {}, url = 'https://hook.test/') {
    const { dialedAddresses, connect } = createStubConnector();
    const result = await createTransport({ egress, resolve: async () => dnsResults, connect }).send(
      createRequest(url),
    );
    return { result, dialedAddresses };
  }

  it.each(['127.0.0.1', 'localhost', 'hook.test'])(
    'makes no connection to a receiver at %s by default',
    async (host) => {
      const receiver = await createReceiver();
      const result = await createTransport({ egress: { ca } }).send(
        createRequest(`https://${host}:${receiver.port}/`),
      );
      expect(result).toEqual(matchTransportError('egress_refused', 'loopback'));
      expect(receiver.connections).toBe(0);
    },
  );

  it.each([
    ['8.8.8.8', '10.0.0.1'],
    ['10.0.0.1', '8.8.8.8'],
    ['8.8.8.8', 'fd00::1'],
    ['2606:4700::1111', '::ffff:10.0.0.1'],
    ['8.8.8.8', 'inner.test'],
  ])('rejects a hostname that resolves to both %s and %s', async (...dnsResults) => {
    expect(await sendWithDnsResult(dnsResults)).toEqual({
      result: matchTransportError('egress_refused', 'hook.test resolves to'),
      dialedAddresses: [],
    });
  });

  it('connects to the approved addresses, never to the hostname', async () => {
    expect((await sendWithDnsResult(['8.8.8.8', '64:ff9b::808:808'])).dialedAddresses).toEqual([
      '8.8.8.8',
      '64:ff9b::808:808',
    ]);
  });

  it('permits a private address only for the allowed hostname', async () => {
    expect((await sendWithDnsResult(['10.0.0.1'], { allow: ['hook.test'] })).dialedAddresses).toEqual([
      '10.0.0.1',
    ]);
    expect((await sendWithDnsResult(['10.0.0.1'], { allow: ['other.test'] })).dialedAddresses).toEqual([]);
  });

  it('sends plain HTTP to a hostname only if all its addresses are allowed', async () => {
    const egress = { allow: ['10.0.0.0/8'], allowHttp: true };
    expect((await sendWithDnsResult(['10.0.0.1'], egress, 'http://hook.test/')).dialedAddresses).toEqual([
      '10.0.0.1',
    ]);
    expect(await sendWithDnsResult(['10.0.0.1', '8.8.8.8'], egress, 'http://hook.test/')).toEqual({
      result: matchTransportError('egress_refused', 'not HTTPS'),
      dialedAddresses: [],
    });
  });

  it('treats an empty DNS result as a DNS failure', async () => {
    expect(await sendWithDnsResult([])).toEqual({
      result: matchTransportError('dns', 'hook.test has no address'),
      dialedAddresses: [],
    });
  });

  it('rejects a hostname that starts to resolve to a private address, even with an open connection', async () => {
    const receiver = await createReceiver({ tls: false });
    const dnsResults = ['127.0.0.1'];
    const transport = createTransport({ resolve: async () => dnsResults });
    const request = createRequest(`http://hook.test:${receiver.port}/`);
    expect(await transport.send(request)).toMatchObject({ status: 200 });
    dnsResults[0] = '10.0.0.1';
    expect(await transport.send(request)).toEqual(matchTransportError('egress_refused'));
    expect(receiver.requests).toHaveLength(1);
  });

  it('does not resolve again between the address check and the connection', async () => {
    const { dialedAddresses, connect } = createStubConnector();
    const dnsResults = [['8.8.8.8'], ['10.0.0.1']];
    await createTransport({ egress: {}, resolve: async () => dnsResults.shift(), connect }).send(
      createRequest('https://hook.test/'),
    );
    expect({ dialedAddresses, dnsResults }).toEqual({
      dialedAddresses: ['8.8.8.8'],
      dnsResults: [['10.0.0.1']],
    });
  });

  it('treats a DNS error as transient, not as an egress rejection', async () => {
    const receiver = await createReceiver({ tls: false });
    let callCount = 0;
    const transport = createTransport({
      resolve: async () => (callCount++ ? ['127.0.0.1'] : Promise.reject(createErrorWithCode('EAI_AGAIN'))),
    });
    const request = createRequest(`http://hook.test:${receiver.port}/`);
    expect(await transport.send(request)).toEqual({
      failure: 'dns',
      message: 'Could not resolve hook.test (EAI_AGAIN).',
    });
    expect(await transport.send(request)).toMatchObject({ status: 200 });
  });

  it('includes DNS in the timeout and does not connect after a late DNS result', async () => {
    const { dialedAddresses, connect } = createStubConnector();
    const delayedLookup = Promise.withResolvers<string[]>();
    const transport = createTransport({ resolve: () => delayedLookup.promise, connect });
    expect(await transport.send(createRequest('https://hook.test/', { timeoutMs: 20 }))).toEqual(
      matchTransportError('timeout', 'DNS'),
    );
    delayedLookup.resolve(['127.0.0.1']);
    await new Promise(setImmediate);
    expect(dialedAddresses).toEqual([]);
  });
});
