import {
  createCipheriv,
  createDecipheriv,
  createSecretKey,
  randomBytes,
  randomFillSync,
  type KeyObject,
} from 'node:crypto';
import { quoteText, WebhookError } from '../../model/errors.js';
import type { StoredDataKey } from '../encryption-types.js';
import type { Keyring } from '../keyring.js';
import {
  CIPHERTEXT_OFFSET,
  ENCODING_OFFSET,
  ENVELOPE_MARKER,
  ENVELOPE_OVERHEAD_BYTES,
  KEY_ID_OFFSET,
  NONCE_OFFSET,
  RAW_ENCODING,
  readDataKeyId,
  TAG_BYTES,
  TEXT_PREFIX,
  type EncodedBytes,
} from './envelope.js';

const ALGORITHM = 'aes-256-gcm';
const KEY_BYTES = 32;
const KEY_ID_BYTES = 9;
const NONCE_LIFETIME_MS = 1000;

const nonce = Buffer.alloc(CIPHERTEXT_OFFSET - NONCE_OFFSET);
let nonceSeededAt = -Infinity;

/**
 * Returns a shared buffer, which the next call changes. The nonce counts up from a random value that is replaced every
 * second. That is cheaper and less likely to repeat than a random value for each call, and a process that is restored
 * from a snapshot does not continue the same sequence.
 */
function advanceNonce(): Buffer {
  const now = Date.now();
  if (Math.abs(now - nonceSeededAt) >= NONCE_LIFETIME_MS) {
    randomFillSync(nonce);
    nonceSeededAt = now;
  }
  nonce.writeUIntBE((nonce.readUIntBE(6, 6) + 1) % 2 ** 48, 6, 6);
  return nonce;
}

/** Returns the key with this id. Throws an error that names the cause if the key is not available. */
export type DataKeyLookup = (id: string) => DataKey;

/**
 * One tenant's AES-256-GCM key. A value's `subject`, such as "data of event 0198…", is its additional authenticated
 * data, so a ciphertext that is copied to another row or column cannot be decrypted. Subjects must never change.
 */
export class DataKey {
  readonly #key: KeyObject;
  readonly #idBytes: Buffer;

  private constructor(
    readonly id: string,
    readonly tenantId: string,
    keyBytes: Buffer,
  ) {
    this.#key = createSecretKey(keyBytes);
    this.#idBytes = Buffer.from(id);
  }

  static generate(tenantId: string): DataKey {
    return new DataKey(randomBytes(KEY_ID_BYTES).toString('base64url'), tenantId, randomBytes(KEY_BYTES));
  }

  static unwrap({ id, tenantId, wrappedKey, encryptionKeyId }: StoredDataKey, keyring: Keyring): DataKey {
    keyring.getKeyOrThrow(encryptionKeyId);
    try {
      const text = keyring.decrypt({ ...getWrapOwner(id, tenantId), secrets: wrappedKey, encryptionKeyId });
      return new DataKey(id, tenantId, Buffer.from(text, 'base64'));
    } catch {
      throw createAlteredError(`data key ${id} of tenant ${quoteText(tenantId)}`);
    }
  }

  /** Encrypts this key with the first of `encryptionKeys`. */
  wrap(keyring: Keyring): Pick<StoredDataKey, 'wrappedKey' | 'encryptionKeyId'> {
    const { secrets, encryptionKeyId } = keyring.encrypt(
      this.#key.export().toString('base64'),
      getWrapOwner(this.id, this.tenantId),
    );
    return { wrappedKey: secrets, encryptionKeyId: encryptionKeyId! };
  }

  /** Writes the envelope to `target` at `offset`, and returns its size. */
  encryptInto(
    target: Uint8Array,
    offset: number,
    { bytes, encoding }: EncodedBytes,
    subject: string,
  ): number {
    const currentNonce = advanceNonce();
    const cipher = createCipheriv(ALGORITHM, this.#key, currentNonce);
    cipher.setAAD(buildAad(encoding, subject));
    target[offset] = ENVELOPE_MARKER;
    target[offset + ENCODING_OFFSET] = encoding;
    target.set(this.#idBytes, offset + KEY_ID_OFFSET);
    target.set(currentNonce, offset + NONCE_OFFSET);
    target.set(cipher.update(bytes), offset + CIPHERTEXT_OFFSET);
    cipher.final();
    target.set(cipher.getAuthTag(), offset + CIPHERTEXT_OFFSET + bytes.length);
    return bytes.length + ENVELOPE_OVERHEAD_BYTES;
  }

  encrypt(content: EncodedBytes, subject: string): Buffer {
    const envelope = Buffer.allocUnsafe(content.bytes.length + ENVELOPE_OVERHEAD_BYTES);
    this.encryptInto(envelope, 0, content, subject);
    return envelope;
  }

  encryptText(text: string, subject: string): string {
    const envelope = this.encrypt({ bytes: Buffer.from(text), encoding: RAW_ENCODING }, subject);
    return TEXT_PREFIX + envelope.toString('base64');
  }

  /** Throws unless the envelope's key belongs to `tenantId`. `null` accepts any tenant's key. */
  static decrypt(
    envelope: Uint8Array,
    subject: string,
    tenantId: string | null,
    getKey: DataKeyLookup,
  ): { bytes: Buffer; encoding: number } {
    if (envelope[0] !== ENVELOPE_MARKER || envelope.length < ENVELOPE_OVERHEAD_BYTES)
      throw createAlteredError(subject);
    const dataKey = getKey(readDataKeyId(envelope));
    if (tenantId !== null && dataKey.tenantId !== tenantId) throw createAlteredError(subject);
    const encoding = envelope[ENCODING_OFFSET]!;
    const decipher = createDecipheriv(
      ALGORITHM,
      dataKey.#key,
      envelope.subarray(NONCE_OFFSET, CIPHERTEXT_OFFSET),
      { authTagLength: TAG_BYTES },
    );
    decipher.setAAD(buildAad(encoding, subject)).setAuthTag(envelope.subarray(-TAG_BYTES));
    const bytes = decipher.update(envelope.subarray(CIPHERTEXT_OFFSET, -TAG_BYTES));
    try {
      decipher.final();
    } catch {
      throw createAlteredError(subject);
    }
    return { bytes, encoding };
  }
}

function buildAad(encoding: number, subject: string): Buffer {
  return Buffer.from(`${encoding} ${subject}`);
}

/** A registration's id cannot contain a line break, so a wrapped key cannot be decrypted as its format 1 secrets. */
function getWrapOwner(id: string, tenantId: string): { tenantId: string; id: string } {
  return { tenantId, id: `data key\n${id}` };
}

export function createAlteredError(subject: string): WebhookError {
  return new WebhookError(
    'store_unavailable',
    `The ${subject} cannot be decrypted: its ciphertext was modified in the store or belongs to another row. Restore the row from a backup.`,
  );
}
