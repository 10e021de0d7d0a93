// An attempt's error can contain a redirect's target, a hostname, or event data that a format's exception quotes.
import { getErrorMessage } from '../../model/errors.js';
import type { DataKeyRepository, RawConnection } from './data-key-repository.js';
import { DataKey } from './data-key.js';
import { isEncryptedText, parseTextEnvelope, readDataKeyId } from './envelope.js';

/** This error only repeats the `status` column, which is plaintext. */
const STATUS_ONLY_ERROR = /^The endpoint returned \d{3}\.$/;

/** `attempts.error`, `last_error` and `dead_error` share one ciphertext. */
export function getErrorSubject(deliveryId: string): string {
  return `error of delivery ${deliveryId}`;
}

export function getResponseSubject(deliveryId: string, attemptNumber: number): string {
  return `response to attempt ${attemptNumber} of delivery ${deliveryId}`;
}

/** The store moves these ciphertexts between an endpoint's log, its `last_error` and its alerts. */
export function getHealthSubject(registrationKey: number): string {
  return `health error of registration key ${registrationKey}`;
}

export function isSensitiveText(text: string | null): text is string {
  return Boolean(text) && !STATUS_ONLY_ERROR.test(text!);
}

export function encryptAttemptText(dataKey: DataKey, text: string | null, subject: string): string | null {
  return isSensitiveText(text) ? dataKey.encryptText(text, subject) : text;
}

/** One field of a record that was read. A `tenantId` of `null` accepts any tenant's key. */
export interface TextField {
  readonly text: string | null;
  readonly subject: string;
  readonly tenantId: string | null;
  readonly setText: (text: string) => void;
}

/** A field that cannot be decrypted gets the reason as its text, so that one row cannot fail a list of many tenants. */
export async function decryptTextFields(
  keys: DataKeyRepository,
  connection: RawConnection,
  fields: readonly TextField[],
): Promise<void> {
  const encryptedFields = fields.filter(({ text }) => isEncryptedText(text));
  if (encryptedFields.length === 0) return;
  const envelopes = encryptedFields.map(({ text }) => parseTextEnvelope(text!));
  const getKey = await keys.loadKeys(connection, envelopes.map(readDataKeyId));
  for (const [index, { subject, tenantId, setText }] of encryptedFields.entries()) {
    try {
      setText(DataKey.decrypt(envelopes[index]!, subject, tenantId, getKey).bytes.toString());
    } catch (error) {
      setText(keys.canEncrypt ? `[${getErrorMessage(error)}]` : '[encrypted]');
    }
  }
}
