import { UsageError, type Command } from '../command.js';
import {
  ENCRYPTION_KEY_OPTIONS,
  isPostgresUrl,
  locateExistingStore,
  locatePostgresStore,
  parseEncryptionKeys,
  STORE_OPTIONS,
} from '../store-location.js';
import { formatCount } from '../terminal.js';

export const copyStoreCommand: Command = {
  name: 'copy-store',
  summary: 'Copy a store that no process is using into an empty PostgreSQL schema.',
  options: {
    ...STORE_OPTIONS,
    to: { valueName: 'URL', description: 'The postgres:// URL to copy to. Required.' },
    'to-schema': { valueName: 'NAME', description: 'The schema to copy to. Default: that of --schema.' },
    ...ENCRYPTION_KEY_OPTIONS,
  },
  async run(context) {
    const url = context.requireOption('to');
    if (!isPostgresUrl(url)) throw new UsageError('--to must be a URL that starts with postgres://.');
    const encryptionKeys = parseEncryptionKeys(context.requireOption('encryption-keys'));
    const source = await locateExistingStore(context);
    const target = await locatePostgresStore(
      url,
      context.getOption('to-schema') ?? context.getOption('schema'),
    );
    const { copyStore } = await import('../../store/postgres/copy-store.js');
    const count = await copyStore(source.store, target.store, {
      encryptionKeys,
      onProgress: ({ copied, total }) =>
        context.reportProgress(`Copied ${copied.toLocaleString('en-US')} of ${formatCount(total, 'row')}.`),
    });
    return { json: { count }, lines: [`Copied ${formatCount(count, 'row')} to ${target.label}.`] };
  },
};
