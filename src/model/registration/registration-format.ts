import { validateField } from '../errors.js';
import type { FormatRegistry } from '../format/format-registry.js';
import { usesScheme, type ResolvedFormat } from '../format/format.js';
import { createReservedHeaderError } from './custom-headers.js';
import { applyKeyPair } from './key-pair.js';
import { describeRegistration } from './registration-fields.js';
import type { RegistrationRecord } from './secret-rotation.js';
import { validateNewSecret, validateNewStandardSecret } from './secret.js';

/**
 * Resolves the format of `record`, applies that format's rules to the secret and headers, and returns the record to
 * store. Unchanged fields are not validated again.
 */
export function applyFormat(
  record: RegistrationRecord,
  stored: RegistrationRecord | undefined,
  formats: FormatRegistry,
): RegistrationRecord {
  const subject = describeRegistration(record.id);
  const storedFormat = stored?.format === undefined ? undefined : formats.findFormat(stored.format);
  const isReactivated = record.active && !stored?.active;
  const format =
    stored && record.format === stored.format && !isReactivated
      ? storedFormat
      : resolveFormat(record.format, formats, subject);
  const isSecretNew = record.secret !== stored?.secret;
  validateField('secret', `${subject}: secret`, () => {
    if (isSecretNew) validateNewSecret(record.secret, `${subject}: secret`);
    if (signsAsStandard(format) && (isSecretNew || !signsAsStandard(storedFormat)))
      validateNewStandardSecret(record.secret, `${subject}: secret`);
  });
  // This process lacks the stored format, which another process may have.
  if (!format) return applyKeyPair(record, stored, stored?.publicKey !== undefined);
  if (format !== storedFormat || record.headers !== stored?.headers) {
    const conflictingName = Object.keys(record.headers).find((name) =>
      format.fixedHeaderNames.has(name.toLowerCase()),
    );
    if (conflictingName) throw createReservedHeaderError(`${subject}: headers`, conflictingName);
  }
  return applyKeyPair({ ...record, format: format.name }, stored, usesScheme(format, 'ed25519'));
}

function resolveFormat(name: string | undefined, formats: FormatRegistry, subject: string): ResolvedFormat {
  if (name === undefined) return formats.defaultFormat;
  return validateField('format', `${subject}: format`, () => formats.parseName(name, `${subject}: format`));
}

function signsAsStandard(format: ResolvedFormat | undefined): boolean {
  return format !== undefined && usesScheme(format, 'standard');
}
