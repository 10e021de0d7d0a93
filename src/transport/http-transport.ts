import type { TransportResult } from '../model/delivery/transport-result.js';
import type { EgressOptions } from '../model/resolved-options.js';
import { ConnectionPool } from './connection/connection-pool.js';
import { parseDestination, type Destination } from './destination.js';
import { connectTcp, Dialer, type Connector } from './connection/dialer.js';
import { SystemResolver, type Resolver } from './dns/resolver.js';
import type { EgressGate } from './egress/egress-gate.js';
import { parseEgressOptions } from './egress/egress-options.js';
import { HttpExchange } from './http-exchange.js';
import { createExpiredIdentityError, TRANSPORT_CLOSED_ERROR, toTransportError } from './transport-errors.js';
import { Transport, type OutgoingRequest } from './transport.js';

/** Cached for each URL. The gate's rules never change, so its decision is valid until the resolved addresses change. */
interface Route {
  destination: Destination;
  readonly rejectionReason: string | undefined;
  approvedAddresses?: readonly string[];
}

/** Sends over the network: resolves the hostname, checks its addresses with the egress gate and connects to one of them. */
export class HttpTransport extends Transport {
  readonly #gate: EgressGate;
  readonly #resolver: Resolver;
  readonly #pool: ConnectionPool;
  readonly #routes = new WeakMap<URL, Route>();
  readonly #activeExchanges = new Set<HttpExchange>();
  #isClosed = false;

  constructor(
    gate: EgressGate,
    options: EgressOptions,
    maxConnections: number,
    resolver: Resolver = new SystemResolver(),
    connector: Connector = connectTcp,
  ) {
    super();
    this.#gate = gate;
    this.#resolver = resolver;
    this.#pool = new ConnectionPool(new Dialer(parseEgressOptions(options), connector), maxConnections);
  }

  /** The number of origins that have a connection or a connection attempt. */
  get originCount(): number {
    return this.#pool.size;
  }

  send(request: OutgoingRequest): Promise<TransportResult> {
    return new Promise((resolve) => {
      if (this.#isClosed) return resolve(TRANSPORT_CLOSED_ERROR);
      const route = this.#routes.getOrInsertComputed(request.url, (url) => ({
        destination: parseDestination(url),
        rejectionReason: this.#gate.checkUrl(url),
      }));
      if (route.rejectionReason)
        return resolve({ failure: 'egress_refused', message: route.rejectionReason });
      const { url, identity } = request;
      if (identity && identity.expiresAt < Date.now())
        return resolve(createExpiredIdentityError(identity.expiresAt));
      if (route.destination.identity !== identity) route.destination = parseDestination(url, identity);
      const exchange = new HttpExchange(request, route.destination, this.#pool, (result) => {
        this.#activeExchanges.delete(exchange);
        resolve(result);
      });
      this.#activeExchanges.add(exchange);
      if (route.destination.literalAddresses) exchange.start(route.destination.literalAddresses);
      else void this.#resolveAndStart(exchange, url, route);
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const exchange of this.#activeExchanges) exchange.fail(TRANSPORT_CLOSED_ERROR);
    this.#pool.close();
    this.#resolver.close?.();
  }

  async #resolveAndStart(exchange: HttpExchange, url: URL, route: Route): Promise<void> {
    const { host } = route.destination;
    try {
      const addresses = await this.#resolver.resolve(host);
      if (!route.approvedAddresses || !isSameList(addresses, route.approvedAddresses)) {
        if (addresses.length === 0)
          return exchange.fail({ failure: 'dns', message: `${host} has no address.` });
        const rejectionReason = this.#gate.checkAddresses(url, addresses);
        if (rejectionReason) return exchange.fail({ failure: 'egress_refused', message: rejectionReason });
        route.approvedAddresses = [...addresses];
      }
      exchange.start(route.approvedAddresses);
    } catch (error) {
      exchange.fail(toTransportError('dns', `Could not resolve ${host}`, error));
    }
  }
}

function isSameList(first: readonly string[], second: readonly string[]): boolean {
  return first.length === second.length && first.every((address, index) => address === second[index]);
}
