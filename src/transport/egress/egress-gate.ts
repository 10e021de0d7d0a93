import { isIP } from 'node:net';
import type { EgressOptions } from '../../model/resolved-options.js';
import {
  getHostname,
  isLocalhost,
  isInRange,
  LOOPBACK_ADDRESSES,
  classifyNonPublicAddress,
  parseAddress,
  stripTrailingDot,
  type AddressRange,
} from './address.js';
import { parseEgressOptions } from './egress-options.js';

/** Decides which destinations are allowed. Tenants see its messages, so they never contain a resolved IP address. */
export class EgressGate {
  readonly #allowedNames: ReadonlySet<string>;
  readonly #allowedRanges: readonly AddressRange[];
  readonly #allowHttp: boolean;

  constructor(options: EgressOptions) {
    const settings = parseEgressOptions(options);
    this.#allowedNames = settings.allowedNames;
    this.#allowedRanges = settings.allowedRanges;
    this.#allowHttp = settings.allowHttp;
  }

  /** Checks the scheme, an address literal and a localhost name, without DNS. Returns the reason if `url` is rejected. */
  checkUrl(url: URL): string | undefined {
    const host = getHostname(url);
    if (isIP(host)) return this.checkAddresses(url, [host]);
    if (isLocalhost(host) && !LOOPBACK_ADDRESSES.some((address) => this.#isInAllowedRange(address)))
      return this.checkAddresses(url, LOOPBACK_ADDRESSES);
    return this.checkAddresses(url, []);
  }

  /** Checks `url` with its resolved `addresses`. Returns the reason if the scheme or any one address is rejected. */
  checkAddresses(url: URL, addresses: readonly string[]): string | undefined {
    const isHttp = url.protocol === 'http:';
    if (!isHttp && url.protocol !== 'https:') return 'The URL is not HTTPS. Use an https URL.';
    if (isHttp && !this.#allowHttp) return formatNotHttpsMessage(url);
    if (this.#allowedNames.has(stripTrailingDot(url.hostname))) return undefined;
    if (isHttp && this.#allowedRanges.length === 0) return formatNotHttpsMessage(url);
    for (const text of addresses) {
      if (this.#isInAllowedRange(text)) continue;
      const address = parseAddress(text);
      const kind = address ? classifyNonPublicAddress(address) : 'malformed';
      if (kind) {
        const verb = isIP(getHostname(url)) ? 'is' : 'resolves to';
        return `${url.hostname} ${verb} an address that is not public (${kind}). Use a public host.`;
      }
      if (isHttp) return formatNotHttpsMessage(url);
    }
    return undefined;
  }

  #isInAllowedRange(text: string): boolean {
    const address = parseAddress(text);
    return address !== undefined && this.#allowedRanges.some((range) => isInRange(address, range));
  }
}

function formatNotHttpsMessage(url: URL): string {
  return `${url.origin} is not HTTPS. Use an https URL.`;
}
