import { isIP } from 'node:net';
import * as fc from 'fast-check';
import { classifyNonPublicAddress, parseAddress } from '../../../src/transport/egress/address.js';
import { EgressGate } from '../../../src/transport/egress/egress-gate.js';
import { createRequest, createStubConnector, createTransport } from '../harness.js';
import { getBoundaryAddresses, isPublicByRegistry, SPECIAL_IPV4, SPECIAL_IPV6 } from './special-ranges.js';

// No test here opens a socket: the stub connector only records the addresses.
const fuzzOptions = { seed: 20_270_105, numRuns: Number(process.env.FUZZ_RUNS ?? 1000) };
const timeoutMs = 30_000 + fuzzOptions.numRuns * 5;

const createBoundaryArbitrary = (ranges: string[]) =>
  fc.constantFrom(...ranges.flatMap((range) => Object.values(getBoundaryAddresses(range)).flat()));
const ipv4 = fc.oneof(fc.ipV4(), createBoundaryArbitrary(SPECIAL_IPV4));
const group = fc.nat(0xffff).map((value) => value.toString(16));
const ipv6 = fc.oneof(
  fc.ipV6().filter((text) => isIP(text) === 6 && !/^::[\d.]+\.\d+$/.test(text)),
  createBoundaryArbitrary(SPECIAL_IPV6),
  fc
    .tuple(fc.constantFrom('2001', '2002', '2620', '2a00', '3fff'), group, group)
    .map((groups) => `${groups.join(':')}::1`),
  fc
    .tuple(fc.constantFrom('::ffff:', '::FFFF:', '64:ff9b::', '64:ff9b:1::', '::ffff:0:'), ipv4)
    .map((parts) => parts.join('')),
);
const address = fc.oneof(ipv4, ipv6);
const specialCharacters = fc.string({
  unit: fc.constantFrom(...Array.from('@:/\\[]#?%.。 \t0x1'), 'localhost', '127.0.0.1', '%2e', '①'),
  maxLength: 4,
});
const host = fc.oneof(
  ipv4,
  fc.ipV4Extended(),
  ipv6.map((text) => `[${text}]`),
  fc.domain(),
  specialCharacters,
);
const optionalSpecialCharacters = fc.oneof({ arbitrary: fc.constant(''), weight: 4 }, specialCharacters);
const url = fc
  .tuple(
    fc.constantFrom('https://', 'https://', 'HTTPS:\\\\', 'https:', 'http://', 'ftp://'),
    optionalSpecialCharacters,
    host,
    optionalSpecialCharacters,
  )
  .map((parts) => parts.join(''));

it(
  'classifies every address as the registries do',
  async () => {
    await fc.assert(
      fc.property(
        address,
        (text) => (classifyNonPublicAddress(parseAddress(text)) === undefined) === isPublicByRegistry(text),
      ),
      fuzzOptions,
    );
  },
  timeoutMs,
);

it(
  'connects only to public addresses over HTTPS, for any URL and DNS result',
  async () => {
    const { dialedAddresses, connect } = createStubConnector();
    let dnsResults = [];
    let dialCount = 0;
    const transport = createTransport({ egress: {}, resolve: async () => dnsResults, connect });
    const property = fc.asyncProperty(
      url,
      fc.array(fc.oneof(address, address, specialCharacters), { maxLength: 3 }),
      async (text, input) => {
        fc.pre(URL.canParse(text));
        dnsResults = input;
        const result = await transport.send(createRequest(text));
        const targets = dialedAddresses.splice(0);
        dialCount += targets.length;
        expect(result.failure).toMatch(targets.length > 0 ? /^connection$/ : /^(?:egress_refused|dns)$/);
        expect(
          targets.filter((target) => !isIP(target) || !isPublicByRegistry(target) || !/^https/i.test(text)),
        ).toEqual([]);
      },
    );
    await fc.assert(property, fuzzOptions);
    expect(dialCount).toBeGreaterThan(0);
  },
  timeoutMs,
);

it(
  'accepts arbitrary options or rejects them as invalid input',
  async () => {
    const value = fc.oneof(
      url,
      host,
      fc.tuple(address, fc.nat(140)).map((parts) => parts.join('/')),
      fc.string({ unit: 'binary' }),
      fc.jsonValue(),
    );
    const options = fc.oneof(
      value.map((entry) => ({ allow: [entry] })),
      fc.dictionary(fc.constantFrom('allow', 'allowHttp', 'ca', 'proxy'), value),
    );
    const property = fc.property(options, (input) => {
      try {
        return new EgressGate(input).checkUrl(new URL('ftp://example.com')) !== undefined;
      } catch (error) {
        return error.code === 'invalid_input' && error.message.startsWith('egress.');
      }
    });
    await fc.assert(property, fuzzOptions);
  },
  timeoutMs,
);
