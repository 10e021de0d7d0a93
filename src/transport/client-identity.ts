import { hash } from 'node:crypto';
import { createSecureContext, type SecureContext } from 'node:tls';
import type { TlsSettings } from '../model/registration/tls-settings.js';

/** A PEM key that is longer than this is RSA of more than 2048 bits. */
const MAX_FAST_KEY_LENGTH = 1800;
const FAST_KEY_INTERVAL_MS = 2;
const SLOW_KEY_INTERVAL_MS = 12;

/** The client certificate and extra roots of a registration's connections. */
export class ClientIdentity {
  /** Equal only for equal `tls` settings. Connections and TLS sessions are keyed by it. */
  readonly digest: string;
  /** Unix milliseconds. */
  readonly expiresAt: number;
  /** The delay before the tenant's next handshake, which exceeds the time that a signature with this key takes. */
  readonly handshakeIntervalMs: number;
  // JSON.stringify, util.inspect and loggers cannot read private fields.
  readonly #settings: TlsSettings;

  constructor(
    readonly tenantId: string,
    settings: TlsSettings,
  ) {
    const { cert, key, ca, expiresAt } = (this.#settings = settings);
    this.digest = hash('sha256', JSON.stringify([cert, key, ca]), 'base64');
    this.expiresAt = expiresAt;
    this.handshakeIntervalMs = key.length > MAX_FAST_KEY_LENGTH ? SLOW_KEY_INTERVAL_MS : FAST_KEY_INTERVAL_MS;
  }

  /** `sharedRoots` are the certificates of `egress.ca`. */
  createSecureContext(sharedRoots: readonly string[]): SecureContext {
    const { cert, key, ca } = this.#settings;
    return createContextWithRoots(ca === null ? sharedRoots : [...sharedRoots, ca], { cert, key });
  }
}

/** Creates a context that trusts `extraRoots` in addition to the default roots. */
export function createContextWithRoots(
  extraRoots: readonly string[],
  clientCertificate?: { cert: string; key: string },
): SecureContext {
  const secureContext = createSecureContext(clientCertificate);
  // The `ca` option replaces the default roots, and getCACertificates() omits those of --use-openssl-ca.
  for (const root of extraRoots) secureContext.context.addCACert(root);
  return secureContext;
}
