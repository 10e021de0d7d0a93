import type { WebhookFormat } from '../../src/index.js';

/** Includes characters of two, three and four bytes in UTF-8, and a line separator. */
export const NON_ASCII_DATA = { customer: 'Zoë Ångström', city: '東京', note: '🎉\u2028done' };

export function createAcmeFormat(overrides: Partial<WebhookFormat> = {}): WebhookFormat {
  return {
    description: 'Acme events',
    buildBody: ({ id, type, occurredAt, data }) => ({
      id,
      type,
      created: Math.floor(occurredAt.getTime() / 1000),
      data,
    }),
    buildHeaders: ({ eventType }) => ({ 'X-Acme-Event': eventType }),
    signatures: [{ scheme: 'stripe', header: 'X-Acme-Signature' }, { scheme: 'github' }],
    ...overrides,
  };
}
