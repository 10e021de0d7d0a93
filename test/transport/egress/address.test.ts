import { classifyNonPublicAddress, parseAddress } from '../../../src/transport/egress/address.js';
import { getBoundaryAddresses, isPublicByRegistry, SPECIAL_IPV4, SPECIAL_IPV6 } from './special-ranges.js';

// These addresses are only passed to the classifier. No test connects to them.
const isPublic = (text: string) => classifyNonPublicAddress(parseAddress(text)) === undefined;

it.each(SPECIAL_IPV4)(
  'rejects both boundaries of %s, also embedded in IPv6, and classifies the adjacent addresses',
  (range) => {
    const { inside, outside } = getBoundaryAddresses(range);
    for (const prefix of ['', '::ffff:', '64:ff9b::']) {
      expect(inside.filter((address) => isPublic(prefix + address))).toEqual([]);
      expect(outside.filter((address) => isPublic(prefix + address))).toEqual(
        outside.filter(isPublicByRegistry),
      );
    }
  },
);

it.each(SPECIAL_IPV6)('rejects both boundaries of %s and classifies the adjacent addresses', (range) => {
  const { inside, outside } = getBoundaryAddresses(range);
  expect(inside.filter(isPublic)).toEqual([]);
  expect(outside.filter(isPublic)).toEqual(outside.filter(isPublicByRegistry));
});

it.each([
  '8.8.8.8',
  '100.63.255.255',
  '100.128.0.0',
  '168.63.129.17',
  '223.255.255.255',
  '2606:4700::1111',
  '2001:200::',
  '::ffff:8.8.8.8',
  '64:ff9b::808:808',
])('classifies %s as public', (address) => expect(isPublic(address)).toBe(true));

it.each([
  ['::ffff:10.1.2.3', 'private'],
  ['::FFFF:A01:203', 'private'],
  ['0:0:0:0:0:ffff:7f00:1', 'loopback'],
  ['64:ff9b::a01:203', 'private'],
  ['64:ff9b:1::808:808', 'reserved'],
  ['2002:a01:203::1', '6to4'],
  ['2002:808:808::1', '6to4'],
  ['2001:0:a01:203::1', 'Teredo'],
  ['::8.8.8.8', 'reserved'],
  ['::ffff:0:808:808', 'reserved'],
  ['100.64.0.0', 'carrier-grade NAT'],
  ['168.63.129.16', 'cloud-internal'],
  ['fd12::1', 'private'],
  ['4000::1', 'reserved'],
])('classifies %s as %s', (address, kind) =>
  expect(classifyNonPublicAddress(parseAddress(address))).toBe(kind),
);

it.each([
  '',
  'example.com',
  '010.0.0.1',
  '127.1',
  '0x7f.0.0.1',
  '2130706433',
  ' 8.8.8.8',
  '2606:4700::1%eth0',
  '[::1]',
])('does not parse %j as an address', (text) => expect(parseAddress(text)).toBeUndefined());
