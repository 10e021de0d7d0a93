import { isIPv4 } from 'node:net';
import type { TransportError } from '../model/delivery/transport-result.js';

const ERROR_DESCRIPTIONS: Readonly<Record<string, string>> = {
  ENOTFOUND: 'the hostname does not exist',
  ENODATA: 'the hostname has no address',
  ETIMEOUT: 'the name server did not respond',
  ESERVFAIL: 'the name server failed',
  ECONNREFUSED: 'the connection was refused',
  ECONNRESET: 'the connection was reset',
  EPIPE: 'the connection was closed',
  ETIMEDOUT: 'the host did not respond',
  EHOSTUNREACH: 'the host is unreachable',
  ENETUNREACH: 'the network is unreachable',
  ERR_CONNECTION_CLOSED: 'the connection ended without a valid response',
  EMFILE: 'the sender has too many open files',
  ENFILE: 'the sender has too many open files',
  CERT_HAS_EXPIRED: 'the certificate has expired',
  CERT_NOT_YET_VALID: 'the certificate is not valid yet',
  DEPTH_ZERO_SELF_SIGNED_CERT: 'the certificate is self-signed',
  SELF_SIGNED_CERT_IN_CHAIN: "the certificate's authority is not trusted",
  UNABLE_TO_GET_ISSUER_CERT_LOCALLY: "the certificate's authority is not trusted",
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: "the certificate's chain is incomplete or not trusted",
  ERR_TLS_CERT_ALTNAME_INVALID: 'the certificate is for another hostname',
  ERR_SSL_TLSV13_ALERT_CERTIFICATE_REQUIRED: 'the server requires a client certificate',
  ERR_SSL_TLSV1_ALERT_UNKNOWN_CA: "the server does not trust the client certificate's authority",
  ERR_SSL_WRONG_VERSION_NUMBER: 'the port does not use TLS',
  ERR_SSL_PACKET_LENGTH_TOO_LONG: 'the port does not use TLS',
};

const LOCAL_ERROR_CODES = new Set(['EMFILE', 'ENFILE', 'ENOBUFS', 'ENOMEM', 'EADDRINUSE', 'EAGAIN']);

export const TRANSPORT_CLOSED_ERROR: TransportError = {
  failure: 'connection',
  message: 'The sender shut down before a response arrived.',
};

export function createExpiredIdentityError(expiresAt: number): TransportError {
  return {
    failure: 'tls',
    message: `The client certificate expired at ${new Date(expiresAt).toISOString()}. Update tls with a new one.`,
  };
}

/** Wraps a `TransportError` so that an asynchronous step can reject with it. */
export class TransportException extends Error {
  constructor(readonly transportError: TransportError) {
    super(transportError.message);
  }
}

/** Builds a message from `summary` and the code of `error`. The error's own message may contain addresses or headers. */
export function toTransportError(
  kind: TransportError['failure'],
  summary: string,
  error: unknown,
): TransportError {
  if (error instanceof TransportException) return error.transportError;
  const failure = isLocalError(error) ? 'local' : kind;
  if (Error.isError(error) && error.name === 'HTTPParserError')
    return { failure, message: `${summary}: the response is not valid HTTP/1.1.` };
  const code = getErrorCode(error);
  if (code === undefined) return { failure, message: `${summary}.` };
  return {
    failure,
    message: `${summary}${ERROR_DESCRIPTIONS[code] ? `: ${ERROR_DESCRIPTIONS[code]}` : ''} (${code}).`,
  };
}

/** Whether `error` means that this machine has run out of descriptors, memory or ephemeral ports. */
export function isLocalError(error: unknown): boolean {
  if (error instanceof TransportException) return error.transportError.failure === 'local';
  const code = getErrorCode(error) ?? '';
  if (code !== 'EADDRNOTAVAIL') return LOCAL_ERROR_CODES.has(code);
  // This code is permanent for port 0, and for an IPv6 address on a machine without IPv6. A tenant can choose either.
  const { address = '', port = 0 } = error as { address?: string; port?: number };
  return isIPv4(address) && port > 0;
}

export function createConnectionClosedError(): Error {
  return Object.assign(new Error('The connection closed before the response was complete.'), {
    code: 'ERR_CONNECTION_CLOSED',
  });
}

export function getErrorCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' && /^[A-Z][A-Z\d_/]{0,79}$/.test(code) ? code : undefined;
}
