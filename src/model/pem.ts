import { X509Certificate } from 'node:crypto';
import { createInvalidInputError } from './errors.js';

export interface PemBlock {
  /** The label without its spaces, such as `CERTIFICATE` or `RSAPRIVATEKEY`. */
  readonly label: string;
  readonly der: Buffer;
}

/** Whitespace, and line breaks escaped as in JSON or an environment variable. */
const IGNORED_TEXT = /\\{1,2}[rnt]|\s/g;
const PEM_BLOCK = /-----BEGIN([A-Z\d]{1,40})-----([^-]*)/g;
const BASE64_LINE = /.{1,64}/g;

/** Returns the PEM blocks of `text` and ignores the text between them. It does not validate their content. */
export function parsePemBlocks(text: string): PemBlock[] {
  return Array.from(text.replace(IGNORED_TEXT, '').matchAll(PEM_BLOCK), ([, label = '', base64 = '']) => ({
    label,
    der: Buffer.from(base64, 'base64'),
  }));
}

/** Returns the DER of each certificate in `text`. */
export function parsePemCertificates(text: string): Buffer[] {
  return parsePemBlocks(text).flatMap(({ label, der }) => (label === 'CERTIFICATE' ? [der] : []));
}

export function parseCertificate(pemOrDer: string | Buffer, subject: string): X509Certificate {
  try {
    return new X509Certificate(pemOrDer);
  } catch {
    throw createInvalidInputError(
      `${subject} contains a malformed certificate. Copy it again, from its BEGIN line to its END line.`,
    );
  }
}

export function formatPemBlock(label: string, der: Buffer): string {
  return `-----BEGIN ${label}-----\n${der.toString('base64').replace(BASE64_LINE, '$&\n')}-----END ${label}-----\n`;
}
