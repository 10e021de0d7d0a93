import { createInvalidInputError } from '../errors.js';
import { Field } from '../field.decorator.js';
import { formatPemBlock, parseCertificate, parsePemBlocks, parsePemCertificates } from '../pem.js';
import { IsNullable, IsOptionalNonNull, parseDto, ValidateWith } from '../validation.js';

const CERT_LIMITS = { maxLength: 16_384, maxCount: 8 };
const CA_LIMITS = { maxLength: 32_768, maxCount: 16 };
const MAX_KEY_LENGTH = 16_384;
const MAX_SUBJECT_LENGTH = 512;
const KEY_LABELS = ['PRIVATE KEY', 'RSA PRIVATE KEY', 'EC PRIVATE KEY'];
const ENCRYPTED_KEY = /ENCRYPTED\s+PRIVATE|Proc-Type:/;
const CONTENTS_HINT = "Pass the file's contents, from its BEGIN line to its END line, and not its path.";

export class TlsDto {
  @ValidateWith(Boolean, 'is missing', { type: 'string', maxLength: CERT_LIMITS.maxLength })
  @Field({
    transform: (value, subject) => normalizeCertificates(value, subject, CERT_LIMITS),
    isRequired: true,
    description: 'The client certificate in PEM, followed by any intermediate certificates.',
  })
  cert!: string;

  @IsOptionalNonNull()
  @ValidateWith(Boolean, 'cannot be null', { type: 'string', maxLength: MAX_KEY_LENGTH })
  @Field({
    transform: normalizePrivateKey,
    schema: { format: 'password', writeOnly: true },
    description:
      'The private key in PEM. Required, except in an update that keeps the stored one. It is never returned.',
  })
  key?: string | undefined;

  @IsNullable()
  @Field({
    transform: (value, subject) =>
      typeof value === 'string' && value.trim() === ''
        ? null
        : normalizeCertificates(value, subject, CA_LIMITS),
    schema: { type: 'string', maxLength: CA_LIMITS.maxLength },
    description:
      'Root certificates in PEM, which are trusted for this endpoint in addition to the default ones.',
  })
  ca?: string | null | undefined;
}

/** A registration's `tls`. Each value is PEM. */
export interface TlsInput {
  /** The client certificate, followed by any intermediate certificates. */
  cert: string | Buffer;
  /** Required, except in an `update` that keeps the stored one. It is never returned. */
  key?: string | Buffer | undefined;
  /** Root certificates, which are trusted for this endpoint in addition to the default ones. */
  ca?: string | Buffer | null | undefined;
}

/** A registration's `tls`, without the private key. */
export interface TlsView {
  readonly cert: string;
  readonly ca: string | null;
  /** The client certificate's subject, such as `O=Acme, CN=webhooks`. */
  readonly subject: string;
  /** The client certificate's SHA-256 fingerprint. */
  readonly fingerprint: string;
  /** When the client certificate expires. */
  readonly expiresAt: Date;
}

/** Normalized PEM, and the details of the client certificate, so that reading a registration parses no certificate. */
export interface TlsSettings extends Omit<TlsView, 'expiresAt'> {
  readonly key: string;
  /** Unix milliseconds. */
  readonly expiresAt: number;
}

/** Normalizes the PEM text. `validateTlsSettings` does the checks that take CPU time. */
export function parseTlsInput(value: unknown, subject: string): TlsInput {
  return parseDto(TlsDto, value, subject);
}

/** The first argument is a result of `parseTlsInput`. */
export function buildTlsSettings({ cert, ca }: TlsInput, key: string, subject: string): TlsSettings {
  const certificate = parseCertificate(cert, `${subject}: cert`);
  return {
    cert: cert.toString(),
    key,
    ca: ca?.toString() ?? null,
    // Node.js returns undefined for an empty subject.
    subject: (certificate.subject ?? '').slice(0, MAX_SUBJECT_LENGTH).replaceAll('\n', ', '),
    fingerprint: certificate.fingerprint256,
    expiresAt: certificate.validToDate.getTime(),
  };
}

export function toTlsView({ cert, ca, subject, fingerprint, expiresAt }: TlsSettings): TlsView {
  return Object.freeze({ cert, ca, subject, fingerprint, expiresAt: new Date(expiresAt) });
}

/** Keeps only the certificates. A combined file also contains the private key, which must not be returned with them. */
function normalizeCertificates(
  value: unknown,
  subject: string,
  { maxLength, maxCount }: typeof CERT_LIMITS,
): string {
  const certificates = parsePemCertificates(readPemText(value, subject, maxLength));
  if (certificates.length === 0)
    throw createInvalidInputError(`${subject} contains no PEM certificate. ${CONTENTS_HINT}`);
  if (certificates.length > maxCount)
    throw createInvalidInputError(`${subject} is over the limit of ${maxCount} certificates.`);
  return certificates.map((der) => formatPemBlock('CERTIFICATE', der)).join('');
}

function normalizePrivateKey(value: unknown, subject: string): string {
  const text = readPemText(value, subject, MAX_KEY_LENGTH);
  if (ENCRYPTED_KEY.test(text))
    throw createInvalidInputError(
      `${subject} is encrypted with a passphrase. Decrypt it with: openssl pkey -in key.pem`,
    );
  const [key, ...otherKeys] = parsePemBlocks(text).flatMap((block) => {
    const label = KEY_LABELS.find((candidate) => candidate.replaceAll(' ', '') === block.label);
    return label ? [formatPemBlock(label, block.der)] : [];
  });
  if (!key) throw createInvalidInputError(`${subject} contains no PEM private key. ${CONTENTS_HINT}`);
  if (otherKeys.length > 0)
    throw createInvalidInputError(`${subject} contains more than one private key. Keep one.`);
  return key;
}

function readPemText(value: unknown, subject: string, maxLength: number): string {
  if (typeof value !== 'string' && !Buffer.isBuffer(value))
    throw createInvalidInputError(`${subject} must be PEM text, as a string.`);
  if (value.length > maxLength)
    throw createInvalidInputError(`${subject} is over the limit of ${maxLength} characters.`);
  return value.toString();
}
