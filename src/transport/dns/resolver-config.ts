import { readFile } from 'node:fs/promises';
import { isIP } from 'node:net';
import { stripTrailingDot } from '../egress/address.js';
import { isLocalError } from '../transport-errors.js';

/** The parsed contents of the hosts file and resolv.conf. */
export interface ResolverConfig {
  readonly hosts: ReadonlyMap<string, readonly string[]>;
  readonly search: readonly string[];
  readonly ndots: number;
}

export async function readResolverConfig(hostsPath: string, resolvConfPath: string): Promise<ResolverConfig> {
  const [hostLines, directives] = await Promise.all([tokenizeFile(hostsPath), tokenizeFile(resolvConfPath)]);
  const hosts = new Map<string, string[]>();
  for (const [address = '', ...names] of hostLines) {
    // macOS lists fe80::1%lo0 for localhost. A URL cannot contain an address with a zone id.
    if (!isIP(address) || address.includes('%')) continue;
    for (const name of names) hosts.getOrInsert(stripTrailingDot(name), []).push(address);
  }
  const search = directives.findLast(([key]) => key === 'search' || key === 'domain')?.slice(1) ?? [];
  const ndots = directives.flat().findLast((token) => /^ndots:\d+$/.test(token));
  return { hosts, search: search.map(stripTrailingDot).filter(Boolean), ndots: Number(ndots?.slice(6) ?? 1) };
}

/** Returns the names to query for `name`, in the order that resolv.conf(5) specifies. */
export function expandSearchDomains(name: string, { search, ndots }: ResolverConfig): string[] {
  if (name.endsWith('.')) return [name];
  const qualifiedNames = search.map((domain) => `${name}.${domain}`);
  return name.split('.').length > ndots ? [name, ...qualifiedNames] : [...qualifiedNames, name];
}

/** Returns the lower-case tokens of each line, without comments. */
async function tokenizeFile(path: string): Promise<string[][]> {
  // Like the C library, treat a missing or unreadable file as empty.
  const text = await readFile(path, 'utf8').catch((error: unknown) => {
    if (isLocalError(error)) throw error;
    return '';
  });
  return text
    .toLowerCase()
    .split('\n')
    .map((line) =>
      line
        .replace(/[#;].*/s, '')
        .trim()
        .split(/\s+/),
    );
}
