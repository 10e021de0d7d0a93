import { isIP } from 'node:net';
import type { ClientIdentity } from './client-identity.js';
import { getHostname } from './egress/address.js';

/** The parts of a URL that a connection needs. Computed once for each URL. */
export interface Destination {
  /** The origin and the client identity. Only destinations with the same key share connections and TLS sessions. */
  readonly connectionKey: string;
  readonly identity: ClientIdentity | undefined;
  readonly host: string;
  /** The value of the `Host` header. */
  readonly authority: string;
  readonly port: number;
  readonly path: string;
  readonly isSecure: boolean;
  /** The IP address, as a list of one, if the URL's host is an address literal. */
  readonly literalAddresses: readonly string[] | undefined;
}

export function parseDestination(url: URL, identity?: ClientIdentity): Destination {
  const host = getHostname(url);
  const isSecure = url.protocol === 'https:';
  return {
    connectionKey: identity ? `${url.origin} ${identity.digest}` : url.origin,
    identity,
    host,
    authority: url.host,
    port: Number(url.port || (isSecure ? 443 : 80)),
    path: url.pathname + url.search,
    isSecure,
    literalAddresses: isIP(host) ? [host] : undefined,
  };
}
