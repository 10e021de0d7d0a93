import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { createInvalidInputError } from '../errors.js';
import { parseCertificate, parsePemCertificates } from '../pem.js';
import type { TlsSettings } from './tls-settings.js';

const MIN_RSA_BITS = 2048;
/** Each handshake signs on the event loop, and the time for an RSA signature grows with the cube of the key size. */
const MAX_RSA_BITS = 4096;
const MAX_RSA_EXPONENT = 2n ** 32n;
const SUPPORTED_CURVES = ['prime256v1', 'secp384r1', 'secp521r1'];
/** The issuer's clock may be ahead of this one. */
const CLOCK_TOLERANCE_MS = 5 * 60_000;

/** Throws `invalid_input` unless a handshake can use `settings` at the time `now`. It takes milliseconds of CPU time. */
export function validateTlsSettings({ cert, key, ca }: TlsSettings, subject: string, now: number): void {
  const chain = parsePemCertificates(cert).map((der) => parseCertificate(der, `${subject}: cert`));
  for (const der of parsePemCertificates(ca ?? '')) parseCertificate(der, `${subject}: ca`);
  const privateKey = parsePrivateKey(key, `${subject}: key`);
  const matchIndex = chain.findIndex((certificate) => certificate.checkPrivateKey(privateKey));
  if (matchIndex < 0)
    throw createInvalidInputError(
      `${subject}: key does not match the certificate. Pass the key for which the certificate was issued.`,
    );
  if (matchIndex > 0)
    throw createInvalidInputError(
      `${subject}: key matches certificate ${matchIndex + 1} of cert. Put that certificate first.`,
    );
  assertValidityPeriod(chain[0]!, `${subject}: cert`, now);
  try {
    createSecureContext({ cert, key });
  } catch (error) {
    const { reason = 'unknown reason' } = error as { reason?: string };
    throw createInvalidInputError(`${subject}: OpenSSL rejects cert (${reason}). Use another certificate.`);
  }
}

function assertValidityPeriod(
  { validFromDate, validToDate }: X509Certificate,
  subject: string,
  now: number,
): void {
  if (Number.isNaN(validFromDate.getTime() + validToDate.getTime()))
    throw createInvalidInputError(`${subject} has a malformed validity period. Use another certificate.`);
  if (validToDate.getTime() < now)
    throw createInvalidInputError(`${subject} expired at ${validToDate.toISOString()}. Renew it.`);
  if (validFromDate.getTime() > now + CLOCK_TOLERANCE_MS)
    throw createInvalidInputError(
      `${subject} is not valid until ${validFromDate.toISOString()}. Pass it after that time.`,
    );
}

function parsePrivateKey(pem: string, subject: string): KeyObject {
  let key: KeyObject;
  try {
    key = createPrivateKey(pem);
  } catch {
    throw createInvalidInputError(
      `${subject} is malformed. Copy it again, from its BEGIN line to its END line.`,
    );
  }
  if (!isSupportedKey(key))
    throw createInvalidInputError(
      `${subject} has an unsupported type or size. Use RSA of ${MIN_RSA_BITS} to ${MAX_RSA_BITS} bits, ECDSA with P-256, P-384 or P-521, or Ed25519.`,
    );
  if (key.asymmetricKeyType === 'rsa' && !hasConsistentRsaParameters(key))
    throw createInvalidInputError(
      `${subject} is malformed: its RSA parameters are inconsistent. Copy it again, or generate a new key.`,
    );
  return key;
}

function isSupportedKey({ asymmetricKeyType, asymmetricKeyDetails }: KeyObject): boolean {
  const { modulusLength = 0, publicExponent = 0n, namedCurve = '' } = asymmetricKeyDetails ?? {};
  if (asymmetricKeyType === 'rsa')
    return (
      modulusLength >= MIN_RSA_BITS && modulusLength <= MAX_RSA_BITS && publicExponent < MAX_RSA_EXPONENT
    );
  return (
    asymmetricKeyType === 'ed25519' || (asymmetricKeyType === 'ec' && SUPPORTED_CURVES.includes(namedCurve))
  );
}

/**
 * OpenSSL compares only the public part of a key with its certificate. Wrong or unbalanced private parameters would
 * make each handshake fail, or take several times as long.
 */
function hasConsistentRsaParameters(key: KeyObject): boolean {
  const jwk = key.export({ format: 'jwk' });
  const decodeInteger = (text = ''): bigint => BigInt(`0x0${Buffer.from(text, 'base64url').toString('hex')}`);
  const modulus = decodeInteger(jwk.n);
  const [p, q] = [decodeInteger(jwk.p), decodeInteger(jwk.q)];
  const isValidFactor = (factor: bigint, exponent: bigint): boolean =>
    // Both factors have about half as many bits as the modulus.
    factor ** 2n < modulus << 64n &&
    exponent < factor &&
    (exponent * decodeInteger(jwk.e)) % (factor - 1n) === 1n;
  const coefficient = decodeInteger(jwk.qi);
  return (
    p * q === modulus &&
    p > 1n &&
    q > 1n &&
    decodeInteger(jwk.d) < modulus &&
    isValidFactor(p, decodeInteger(jwk.dp)) &&
    isValidFactor(q, decodeInteger(jwk.dq)) &&
    coefficient < p &&
    (coefficient * q) % p === 1n
  );
}
