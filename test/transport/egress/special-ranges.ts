import { BlockList, isIPv4 } from 'node:net';
import ipaddr from 'ipaddr.js';

/** IANA's IPv4 special-purpose registry, then multicast and Azure's platform address. */
export const SPECIAL_IPV4 = `
  0.0.0.0/8 0.0.0.0/32 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.0.0/29
  192.0.0.8/32 192.0.0.9/32 192.0.0.10/32 192.0.0.170/32 192.0.0.171/32 192.0.2.0/24 192.31.196.0/24 192.52.193.0/24
  192.88.99.0/24 192.88.99.2/32 192.168.0.0/16 192.175.48.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4
  255.255.255.255/32
  224.0.0.0/4 168.63.129.16/32`
  .trim()
  .split(/\s+/);

/** IANA's IPv6 special-purpose registry, then site-local, multicast and all that is outside 2000::/3. */
export const SPECIAL_IPV6 = `
  ::1/128 ::/128 ::ffff:0:0/96 64:ff9b::/96 64:ff9b:1::/48 100::/64 100:0:0:1::/64 2001::/23 2001::/32 2001:1::1/128
  2001:1::2/128 2001:1::3/128 2001:2::/48 2001:3::/32 2001:4:112::/48 2001:10::/28 2001:20::/28 2001:30::/28
  2001:db8::/32 2002::/16 2620:4f:8000::/48 3fff::/20 5f00::/16 fc00::/7 fe80::/10
  fec0::/10 ff00::/8 ::/3 4000::/2 8000::/1`
  .trim()
  .split(/\s+/);

function createBlockList(ranges: string[], family: 'ipv4' | 'ipv6'): BlockList {
  const list = new BlockList();
  for (const [first, bits] of ranges.map((range) => range.split('/')))
    list.addSubnet(first, Number(bits), family);
  return list;
}

const ipv4 = createBlockList(SPECIAL_IPV4, 'ipv4');
const ipv6 = createBlockList(SPECIAL_IPV6, 'ipv6');
const ipv4EmbeddingRanges = createBlockList(['::ffff:0:0/96', '64:ff9b::/96'], 'ipv6');

/** An independent classifier, built from the lists above and Node's `BlockList`. */
export function isPublicByRegistry(address: string): boolean {
  if (isIPv4(address)) return !ipv4.check(address, 'ipv4');
  if (!ipv4EmbeddingRanges.check(address, 'ipv6')) return !ipv6.check(address, 'ipv6');
  return isPublicByRegistry(ipaddr.parse(address).toByteArray().slice(12).join('.'));
}

/** Returns the first and last address of `range`, and the addresses just before and after it. */
export function getBoundaryAddresses(range: string): { inside: string[]; outside: string[] } {
  const [address, bits] = ipaddr.parseCIDR(range);
  const bytes = Buffer.from(address.toByteArray());
  const first = BigInt(`0x${bytes.toString('hex')}`);
  const last = first + 2n ** BigInt(bytes.length * 8 - bits) - 1n;
  const formatAddress = (value: bigint) =>
    ipaddr
      .fromByteArray([...Buffer.from(value.toString(16).padStart(bytes.length * 2, '0'), 'hex')])
      .toString();
  const isValidAddress = (value: bigint) => value >= 0n && value < 256n ** BigInt(bytes.length);
  return {
    inside: [first, last].map(formatAddress),
    outside: [first - 1n, last + 1n].filter(isValidAddress).map(formatAddress),
  };
}
