/*
 * The stored form of an encrypted value, which is called an envelope:
 *
 *   marker (1 byte) | encoding (1) | data key id (12) | nonce (12) | ciphertext | GCM tag (16)
 *
 * A text column holds `TEXT_PREFIX` and the base64 of the envelope.
 */

/** No UTF-8 text contains this byte, so an envelope cannot be mistaken for plaintext JSON. */
export const ENVELOPE_MARKER = 0xff;
export const TEXT_PREFIX = 'enc:1:';

export const ENCODING_OFFSET = 1;
export const KEY_ID_OFFSET = 2;
export const NONCE_OFFSET = 14;
export const CIPHERTEXT_OFFSET = 26;
export const TAG_BYTES = 16;
export const ENVELOPE_OVERHEAD_BYTES = CIPHERTEXT_OFFSET + TAG_BYTES;

export const RAW_ENCODING = 0;
export const ZSTD_ENCODING = 1;

/** The bytes that an envelope encrypts. */
export interface EncodedBytes {
  readonly bytes: Uint8Array;
  readonly encoding: number;
}

/** The result is a valid SQL parameter even if the envelope was altered. */
export function readDataKeyId(envelope: Uint8Array): string {
  return String.fromCharCode(...envelope.subarray(KEY_ID_OFFSET, NONCE_OFFSET)).replace(/[^\w-]/g, '?');
}

export function isEncryptedText(text: string | null): boolean {
  return text !== null && text.startsWith(TEXT_PREFIX);
}

export function parseTextEnvelope(text: string): Buffer {
  return Buffer.from(isEncryptedText(text) ? text.slice(TEXT_PREFIX.length) : '', 'base64');
}
