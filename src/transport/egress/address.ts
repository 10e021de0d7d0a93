import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

export type Address = ipaddr.IPv4 | ipaddr.IPv6;
export type AddressRange = readonly [Address, number];

const GLOBAL_UNICAST = ipaddr.IPv6.parseCIDR('2000::/3');
const NAT64 = ipaddr.IPv6.parseCIDR('64:ff9b::/96');
/** Azure's platform address. It is in a public range, but reaches the host agent from inside every virtual machine. */
const AZURE_PLATFORM_ADDRESS = '168.63.129.16';

const RANGE_NAMES: Readonly<Record<string, string>> = {
  unspecified: 'unspecified',
  loopback: 'loopback',
  private: 'private',
  uniqueLocal: 'private',
  linkLocal: 'link-local',
  carrierGradeNat: 'carrier-grade NAT',
  multicast: 'multicast',
  broadcast: 'broadcast',
  '6to4': '6to4',
  teredo: 'Teredo',
};

/**
 * Parses an IP address. An IPv4-mapped IPv6 address becomes its IPv4 address, as it does for a socket. Returns
 * `undefined` for octal and abbreviated IPv4 forms and for an address with a zone id.
 */
export function parseAddress(text: string): Address | undefined {
  const family = isIP(text);
  if (family === 4) return ipaddr.IPv4.parse(text);
  // ipaddr.js parses ::1.2.3.4 as ::ffff:1.2.3.4, so the URL parser first normalizes the address to hexadecimal.
  const url = family === 6 ? URL.parse(`http://[${text}]`) : null;
  return url ? ipaddr.process(getHostname(url)) : undefined;
}

/** Returns the name of the non-public range that contains `address`, or `undefined` for globally routable unicast. */
export function classifyNonPublicAddress(address: Address): string | undefined {
  const range = address.range();
  if (address instanceof ipaddr.IPv6) {
    // An IPv6-only host reaches all of IPv4 through the well-known NAT64 prefix.
    if (address.match(NAT64))
      return classifyNonPublicAddress(ipaddr.fromByteArray(address.toByteArray().slice(12)));
    if (range === 'unicast' && !address.match(GLOBAL_UNICAST)) return 'reserved';
  } else if (address.toString() === AZURE_PLATFORM_ADDRESS) return 'cloud-internal';
  return range === 'unicast' ? undefined : (RANGE_NAMES[range] ?? 'reserved');
}

export function isInRange(address: Address, [networkAddress, prefixLength]: AddressRange): boolean {
  return address.kind() === networkAddress.kind() && address.match(networkAddress, prefixLength);
}

/** Returns the hostname of `url` for a resolver or socket: an IPv6 address has no brackets. */
export function getHostname(url: URL): string {
  return url.hostname.startsWith('[') ? url.hostname.slice(1, -1) : url.hostname;
}

export function stripTrailingDot(name: string): string {
  return name.endsWith('.') ? name.slice(0, -1) : name;
}

export const LOOPBACK_ADDRESSES: readonly string[] = ['127.0.0.1', '::1'];

/** RFC 6761 reserves `localhost` and its subdomains for loopback. */
export function isLocalhost(name: string): boolean {
  return /(?:^|\.)localhost\.?$/.test(name);
}
