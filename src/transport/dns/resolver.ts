import type { RecordWithTtl } from 'node:dns';
import { Resolver as DnsClient } from 'node:dns/promises';
import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { LRUCache } from 'lru-cache';
import { IoTimeout } from '../../util/io-timeout.js';
import { isLocalhost, LOOPBACK_ADDRESSES, stripTrailingDot } from '../egress/address.js';
import { getErrorCode, isLocalError } from '../transport-errors.js';
import { expandSearchDomains, readResolverConfig, type ResolverConfig } from './resolver-config.js';

/** Resolves a hostname to IP addresses. It is called before every request, so an implementation does its own caching. */
export abstract class Resolver {
  /** Rejects, or resolves to an empty list, if `name` cannot be resolved. */
  abstract resolve(name: string): Promise<readonly string[]>;
  /** Cancels the queries in progress. */
  close?(): void;
}

/** Overrides the system's name servers and configuration files. */
export interface SystemResolverOptions {
  readonly servers?: readonly string[];
  readonly hostsPath?: string;
  readonly resolvConfPath?: string;
}

interface LookupResult {
  readonly records: readonly RecordWithTtl[];
  /** Limits the cache lifetime of a result that lacks one address family. 0 disables caching. */
  readonly maxTtlMs?: number;
  /** Set if the query for one address family is still pending. Resolves when that query has finished. */
  readonly finalResult?: Promise<LookupResult>;
}

const HOSTS_PATH =
  process.platform === 'win32' ? `${process.env.SystemRoot}/System32/drivers/etc/hosts` : '/etc/hosts';
const MIN_TTL_MS = 1000;
const MAX_TTL_MS = 30_000;
const CONFIG_TTL_MS = 5000;
const MAX_CACHE_ENTRIES = 10_000;
/** How long to wait for AAAA records once A records have arrived. Some name servers never respond for one family. */
const AAAA_TIMEOUT_MS = 250;
/**
 * How long to wait for A records once AAAA records have arrived. It is longer, because many machines have no IPv6
 * route.
 */
const A_TIMEOUT_MS = 2000;
/** How long to wait for a query with a search domain before the name is queried without one. */
const SEARCH_TIMEOUT_MS = 2000;
const NOT_FOUND_CODES = new Set(['ENOTFOUND', 'ENODATA', 'EBADNAME']);

/**
 * Resolves a hostname from the hosts file, then from DNS with the search domains. `dns.lookup` is not used: it runs two
 * lookups at a time on libuv's thread pool and cannot be cancelled, so two hanging lookups would block all others,
 * including the application's.
 */
export class SystemResolver extends Resolver {
  readonly #dns = new DnsClient();
  readonly #options: SystemResolverOptions;
  readonly #cache = new LRUCache<string, Promise<readonly string[]>>({
    max: MAX_CACHE_ENTRIES,
    ttl: MAX_TTL_MS,
    ttlResolution: 0,
  });
  #cachedConfig: { readonly config: Promise<ResolverConfig>; readonly expiresAt: number } | undefined;
  #isClosed = false;

  constructor(options: SystemResolverOptions = {}) {
    super();
    this.#options = options;
    if (options.servers) this.#dns.setServers(options.servers);
  }

  resolve(name: string): Promise<readonly string[]> {
    const cached = this.#cache.get(name);
    if (cached) return cached;
    const lookup: Promise<readonly string[]> = this.#lookUpName(name).then(
      (result) => this.#cacheResult(name, result),
      (error: unknown) => {
        this.#cache.delete(name);
        // c-ares reports a failure to open its socket as ECONNREFUSED.
        if (getErrorCode(error) === 'ECONNREFUSED') assertDescriptorAvailable();
        throw error;
      },
    );
    this.#cache.set(name, lookup);
    return lookup;
  }

  override close(): void {
    this.#isClosed = true;
    this.#dns.cancel();
  }

  #cacheResult(
    name: string,
    { records, finalResult, maxTtlMs = MAX_TTL_MS }: LookupResult,
  ): readonly string[] {
    const addresses = records.map((record) => record.address);
    const entry = Promise.resolve(addresses);
    const ttl = Math.min(maxTtlMs, ...records.map((record) => record.ttl * 1000));
    if (maxTtlMs === 0) this.#cache.delete(name);
    else this.#cache.set(name, entry, { ttl: Math.max(ttl, MIN_TTL_MS) });
    void finalResult?.then((result) => {
      if (this.#cache.peek(name) === entry) this.#cacheResult(name, result);
    });
    return addresses;
  }

  async #lookUpName(name: string): Promise<LookupResult> {
    const config = await this.#loadConfig();
    const staticAddresses =
      config.hosts.get(stripTrailingDot(name)) ?? (isLocalhost(name) ? LOOPBACK_ADDRESSES : undefined);
    if (staticAddresses)
      return { records: staticAddresses.map((address) => ({ address, ttl: CONFIG_TTL_MS / 1000 })) };
    const candidates = expandSearchDomains(name, config);
    let lookupError: unknown;
    let slowQuery: Promise<LookupResult> | undefined;
    let isSearchAborted = false;
    for (const [index, candidate] of candidates.entries()) {
      if (this.#isClosed) break;
      // As in glibc, a timeout or REFUSED skips the other search domains, so that it cannot lead to another domain's host.
      if (isSearchAborted && candidate !== name) continue;
      try {
        const query = this.#queryAddresses(candidate);
        const result = await (index < candidates.indexOf(name)
          ? getResultWithTimeout(query, SEARCH_TIMEOUT_MS)
          : query);
        if (result) return result;
        slowQuery = query;
        isSearchAborted = true;
      } catch (error) {
        if (isLocalError(error)) throw error;
        const code = getErrorCode(error);
        if (lookupError === undefined || code !== 'ENOTFOUND') lookupError = error;
        const canContinue =
          isNotFoundError(error) || code === 'ESERVFAIL' || (code === 'EREFUSED' && candidate === name);
        isSearchAborted ||= !canContinue;
      }
    }
    if (slowQuery) return slowQuery;
    throw lookupError;
  }

  async #queryAddresses(name: string): Promise<LookupResult> {
    const errors: unknown[] = [];
    /** Resolves to `undefined` if the query failed, which leaves it unknown whether the family has records. */
    const settleQuery = (query: Promise<RecordWithTtl[]>): Promise<RecordWithTtl[] | undefined> =>
      query.catch((error: unknown) => {
        errors.push(error);
        return isNotFoundError(error) ? [] : undefined;
      });
    const ipv4Query = settleQuery(this.#dns.resolve4(name, { ttl: true }));
    const ipv6Query = settleQuery(this.#dns.resolve6(name, { ttl: true }));
    const finalResult = Promise.all([ipv4Query, ipv6Query]).then(([ipv4, ipv6]): LookupResult => ({
      records: [...(ipv4 ?? []), ...(ipv6 ?? [])],
      maxTtlMs: !ipv4 ? 0 : !ipv6 ? MIN_TTL_MS : MAX_TTL_MS,
    }));
    const first = await Promise.race([
      ipv4Query.then((records) => ({ records, timeoutMs: AAAA_TIMEOUT_MS })),
      ipv6Query.then((records) => ({ records, timeoutMs: A_TIMEOUT_MS })),
    ]);
    if (first.records?.length)
      return (
        (await getResultWithTimeout(finalResult, first.timeoutMs)) ?? { records: first.records, finalResult }
      );
    const result = await finalResult;
    if (result.records.length > 0) return result;
    throw errors.find((error) => !isNotFoundError(error)) ?? errors[0];
  }

  #loadConfig(): Promise<ResolverConfig> {
    if (!this.#cachedConfig || this.#cachedConfig.expiresAt < performance.now()) {
      const { hostsPath = HOSTS_PATH, resolvConfPath = '/etc/resolv.conf' } = this.#options;
      this.#cachedConfig = {
        config: readResolverConfig(hostsPath, resolvConfPath).catch((error: unknown) => {
          this.#cachedConfig = undefined;
          throw error;
        }),
        expiresAt: performance.now() + CONFIG_TTL_MS,
      };
    }
    return this.#cachedConfig.config;
  }
}

/** Resolves to `undefined` if `promise` has not settled after `timeoutMs`. */
function getResultWithTimeout<Result>(
  promise: Promise<Result>,
  timeoutMs: number,
): Promise<Result | undefined> {
  return new Promise((resolve, reject) => {
    const timeout = new IoTimeout(timeoutMs, () => resolve(undefined));
    void promise.then(resolve, reject).finally(() => timeout.clear());
  });
}

/** Throws EMFILE or ENFILE if the process cannot open a file descriptor. */
function assertDescriptorAvailable(): void {
  try {
    closeSync(openSync(devNull, 'r'));
  } catch (error) {
    if (isLocalError(error)) throw error;
  }
}

function isNotFoundError(error: unknown): boolean {
  return NOT_FOUND_CODES.has(getErrorCode(error) ?? '');
}
