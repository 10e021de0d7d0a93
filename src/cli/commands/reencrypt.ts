import { reencrypt } from '../../store/open-store.js';
import type { Command } from '../command.js';
import {
  ENCRYPTION_KEY_OPTIONS,
  locateExistingStore,
  parseEncryptionKeys,
  STORE_OPTIONS,
} from '../store-location.js';
import { formatCount } from '../terminal.js';

export const reencryptCommand: Command = {
  name: 'reencrypt',
  summary: 'Encrypt the store with the first key, so that the other keys can be removed.',
  options: { ...STORE_OPTIONS, ...ENCRYPTION_KEY_OPTIONS },
  async run(context) {
    const encryptionKeys = parseEncryptionKeys(context.requireOption('encryption-keys'));
    const { store } = await locateExistingStore(context);
    const count = await reencrypt(store, {
      encryptionKeys,
      onProgress: (progress) =>
        context.reportProgress(`Encrypted ${formatCount(progress.count, 'row')} so far.`),
    });
    return { json: { count }, lines: [`Encrypted ${formatCount(count, 'row')} with the first key.`] };
  },
};
