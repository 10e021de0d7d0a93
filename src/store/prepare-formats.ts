import { quoteText, WebhookError } from '../model/errors.js';
import type { FormatRegistry } from '../model/format/format-registry.js';
import { usesScheme } from '../model/format/format.js';
import { applyKeyPair } from '../model/registration/key-pair.js';
import { decodeRegistration, encodeRegistration } from './registration-codec.js';
import type { Store } from './store.js';

/**
 * Runs at boot. Rejects if `formats` lacks a format that an active registration names, and generates a key pair for
 * each registration whose format has gained the `ed25519` scheme.
 */
export async function prepareFormats(store: Store, formats: FormatRegistry): Promise<void> {
  const activeNames = await store.forTenant(null).listActiveFormats();
  const missingNames = activeNames.filter((name) => !formats.findFormat(name));
  if (missingNames.length > 0) {
    throw new WebhookError(
      'store_unavailable',
      `The store has active registrations whose format is not in the formats option: ${missingNames.map(quoteText).join(', ')}. ` +
        'Add each format again. Remove it only after its registrations have moved to another format.',
    );
  }
  const keyPairFormats = activeNames.filter((name) => usesScheme(formats.findFormat(name)!, 'ed25519'));
  if (keyPairFormats.length > 0) await addMissingKeyPairs(store, keyPairFormats);
}

async function addMissingKeyPairs(store: Store, formatNames: string[]): Promise<void> {
  const operations = store.forTenant(null);
  for (let afterKey = 0; ;) {
    const rows = await operations.listRegistrationsWithoutPublicKey(formatNames, afterKey);
    if (rows.length === 0) return;
    const results = await Promise.all(
      rows.map((row) => {
        const stored = decodeRegistration(row);
        return operations.saveRegistration(
          encodeRegistration(applyKeyPair(stored, stored, true)),
          row,
          Infinity,
        );
      }),
    );
    if (!results.includes('stale')) afterKey = rows.at(-1)!.key;
  }
}
