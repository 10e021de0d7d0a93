import { isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import type { EgressOptions } from '../../model/resolved-options.js';
import { createInvalidInputError, quoteText } from '../../model/errors.js';
import { parseCertificate, parsePemCertificates } from '../../model/pem.js';
import { parseEndpointUrl } from '../../model/registration/endpoint-url.js';
import { assertKnownFields, coerceBoolean } from '../../model/validation.js';
import { parseAddress, stripTrailingDot, type AddressRange } from './address.js';

export interface EgressProxy {
  readonly url: URL;
  readonly authorization: string | undefined;
}

/** `EgressOptions` after validation and normalization. */
export interface ResolvedEgressOptions {
  readonly allowedNames: ReadonlySet<string>;
  readonly allowedRanges: readonly AddressRange[];
  readonly allowHttp: boolean;
  readonly certificates: readonly string[];
  readonly proxy: EgressProxy | undefined;
}

export function parseEgressOptions(options: EgressOptions): ResolvedEgressOptions {
  const fields = assertKnownFields(options, ['allow', 'allowHttp', 'ca', 'proxy'], 'egress');
  const [allow = [], allowHttp = false, ca, proxy] = [
    fields.allow,
    fields.allowHttp,
    fields.ca,
    fields.proxy,
  ].map((value: unknown) => (isBlank(value) ? undefined : value));
  if (!Array.isArray(allow))
    throw createInvalidInputError("egress.allow must be an array, like ['10.0.0.0/8', 'hooks.internal'].");
  const allowed = Array.from(allow, (entry, index) =>
    isBlank(entry) ? [] : [parseAllowEntry(entry, `egress.allow[${index}]`)],
  ).flat();
  const isHttpAllowed = coerceBoolean(allowHttp, 'egress.allowHttp');
  if (typeof isHttpAllowed !== 'boolean')
    throw createInvalidInputError('egress.allowHttp must be true or false.');
  return {
    allowedNames: new Set(allowed.filter((entry) => typeof entry === 'string')),
    allowedRanges: allowed.filter((entry) => typeof entry !== 'string'),
    allowHttp: isHttpAllowed,
    certificates: parseCa(ca),
    proxy: proxy === undefined ? undefined : parseProxy(proxy),
  };
}

/** An empty environment variable gives `''`, or `['']` once it is split into a list. */
function isBlank(value: unknown): boolean {
  return typeof value === 'string' && value.trim() === '';
}

function parseAllowEntry(entry: unknown, subject: string): string | AddressRange {
  const hint =
    'Use a CIDR such as 10.0.0.0/8, an IP address, or a hostname without a scheme, port, path or wildcard.';
  if (typeof entry !== 'string') throw createInvalidInputError(`${subject} must be a string. ${hint}`);
  const allowed = parseRange(entry.trim()) ?? parseHostname(entry.trim());
  if (allowed) return allowed;
  // A URL may contain a password or token, so the message omits it.
  const description = /[@?]|:\/\//.test(entry) ? 'a URL' : quoteText(entry);
  throw createInvalidInputError(
    `${subject}: ${description} is not a CIDR, an IP address or a hostname. ${hint}`,
  );
}

function parseRange(text: string): AddressRange | undefined {
  const [, host = '', prefix] = /^\[?([\da-f:.]+)\]?(?:\s*\/\s*(\d{1,3}))?$/i.exec(text) ?? [];
  const address = parseAddress(host);
  if (!address) return undefined;
  const addressBits = address.kind() === 'ipv4' ? 32 : 128;
  // An IPv4-mapped range is parsed as IPv4, so the leading 96 bits are subtracted from its prefix length.
  const prefixLength =
    prefix === undefined ? addressBits : Number(prefix) - (isIP(host) === 6 ? 128 - addressBits : 0);
  return prefixLength >= 0 && prefixLength <= addressBits ? [address, prefixLength] : undefined;
}

function parseHostname(text: string): string | undefined {
  // domainToASCII would silently drop a path or a line break, and convert 10.1 to 10.0.0.1.
  const name = /[\s/\\?#]/.test(text) ? '' : stripTrailingDot(domainToASCII(text));
  return /^[\w-]+(?:\.[\w-]+)*$/.test(name) && !isIP(name) ? name : undefined;
}

function parseCa(ca: unknown): string[] {
  if (ca === undefined) return [];
  if (!Array.isArray(ca)) return parseCertificates(ca, 'egress.ca');
  return Array.from(ca, (entry, index) =>
    isBlank(entry) ? [] : parseCertificates(entry, `egress.ca[${index}]`),
  ).flat();
}

/** Node.js ignores an invalid certificate in `ca`. Without this check, the only symptom is a TLS error on every request. */
function parseCertificates(entry: unknown, subject: string): string[] {
  const text = typeof entry === 'string' || Buffer.isBuffer(entry) ? entry.toString() : '';
  const blocks = parsePemCertificates(text);
  if (blocks.length === 0)
    throw createInvalidInputError(
      `${subject} contains no PEM certificate. Pass the file's contents, such as readFileSync('ca.pem'), not its path.`,
    );
  return blocks.map((der) => parseCertificate(der, subject).toString());
}

function parseProxy(proxy: unknown): EgressProxy {
  const url = typeof proxy === 'string' ? URL.parse(proxy.trim()) : null;
  if (!url || !/^https?:$/.test(url.protocol) || url.pathname !== '/' || url.search || url.hash) {
    throw createInvalidInputError(
      'egress.proxy must be an http or https URL with no path, like http://user:password@proxy.internal:3128. Percent-encode the password.',
    );
  }
  const { href, authorization } = parseEndpointUrl(url.href, 'egress.proxy');
  return { url: new URL(href), authorization };
}
