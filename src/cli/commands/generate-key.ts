import { randomBytes } from 'node:crypto';
import type { Command } from '../command.js';

export const generateKeyCommand: Command = {
  name: 'generate-key',
  summary: 'Print a new key for encryptionKeys.',
  options: {},
  async run() {
    const key = randomBytes(32).toString('base64');
    return { json: { key }, lines: [key] };
  },
};
