import { createCipheriv, createDecipheriv, hash, randomBytes } from 'node:crypto';
import { createInvalidInputError, WebhookError } from '../model/errors.js';

export const KEY_GENERATION_HINT = 'Generate a key with: openssl rand -base64 32';

const KEY_PATTERN = /^[\w+/-]{43}=?$/;
const IV_BYTES = 12;
const TAG_BYTES = 16;

export interface EncryptedSecrets {
  secrets: string;
  /** The id of the encryption key, or `null` if `secrets` is plaintext. */
  encryptionKeyId: string | null;
}

/** Identifies the row that the secrets belong to. */
interface SecretsOwner {
  tenantId: string;
  id: string;
}

/**
 * Holds `encryptionKeys`, and wraps data keys with AES-256-GCM. The first key encrypts, and every key can decrypt.
 * Format 1 encrypted each registration's secrets in the same way.
 */
export class Keyring {
  readonly #keys: ReadonlyMap<string, Buffer>;

  constructor(keys: unknown) {
    if (keys !== undefined && (!Array.isArray(keys) || keys.length === 0)) {
      throw createInvalidInputError(
        `encryptionKeys must be an array of at least one key. ${KEY_GENERATION_HINT}`,
      );
    }
    this.#keys = new Map(
      Array.from(keys ?? [], (text: unknown, index) => {
        if (typeof text !== 'string' || !KEY_PATTERN.test(text.trim())) {
          throw createInvalidInputError(
            `encryptionKeys[${index}] ${text ? 'must be 32 bytes encoded as base64' : 'is missing'}. ${KEY_GENERATION_HINT}`,
          );
        }
        const key = Buffer.from(text.trim(), 'base64');
        return [hash('sha256', key).slice(0, 12), key];
      }),
    );
  }

  /** The id of the key that encrypts. A key's id is the first 12 hex digits of its SHA-256. */
  get currentKeyId(): string | undefined {
    return this.#keys.keys().next().value;
  }

  getKeyOrThrow(keyId: string): Buffer {
    const key = this.#keys.get(keyId);
    if (key) return key;
    throw new WebhookError(
      'store_unavailable',
      `The store contains secrets encrypted with the key ${keyId}, which is not in encryptionKeys. Add the key that earlier deployments ` +
        `of this store used; a new key cannot decrypt them. To compute a key's id: echo "$KEY" | base64 -d | sha256sum | cut -c1-12`,
    );
  }

  encrypt(text: string, owner: SecretsOwner): EncryptedSecrets {
    const keyId = this.currentKeyId;
    if (keyId === undefined) return { secrets: text, encryptionKeyId: null };
    const iv = randomBytes(IV_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.getKeyOrThrow(keyId), iv).setAAD(buildAad(owner));
    const encrypted = Buffer.concat([iv, cipher.update(text), cipher.final(), cipher.getAuthTag()]);
    return { secrets: encrypted.toString('base64'), encryptionKeyId: keyId };
  }

  decrypt(row: EncryptedSecrets & SecretsOwner): string {
    if (row.encryptionKeyId === null) return row.secrets;
    const key = this.getKeyOrThrow(row.encryptionKeyId);
    const encrypted = Buffer.from(row.secrets, 'base64');
    try {
      const decipher = createDecipheriv('aes-256-gcm', key, encrypted.subarray(0, IV_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAAD(buildAad(row)).setAuthTag(encrypted.subarray(-TAG_BYTES));
      return Buffer.concat([
        decipher.update(encrypted.subarray(IV_BYTES, -TAG_BYTES)),
        decipher.final(),
      ]).toString();
    } catch {
      throw new WebhookError(
        'store_unavailable',
        `The secrets of registration ${JSON.stringify(row.id)} cannot be decrypted: they were modified in the store or belong to another row. Restore the row from a backup.`,
      );
    }
  }
}

/** The additional authenticated data, which makes decryption fail if the ciphertext is copied to another row. */
function buildAad(owner: SecretsOwner): Buffer {
  return Buffer.from(JSON.stringify([owner.tenantId, owner.id]));
}
