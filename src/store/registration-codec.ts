import { WebhookRetryPolicy } from '../model/delivery/retry-policy.js';
import type { EventFilter } from '../model/filter/event-filter.js';
import { DEFAULT_FORMAT } from '../model/format/default-format.js';
import { isPullEndpoint } from '../model/registration/pull-mode.js';
import type { RegistrationFields } from '../model/registration/registration-fields.js';
import { WebhookRegistration } from '../model/registration/registration.js';
import type { RegistrationRecord } from '../model/registration/secret-rotation.js';
import { readRegistrationColumn } from './encryption/registration-encryption.js';
import type { EncodedRegistration, StoredEndpoint, StoredRegistration } from './types.js';

export type StoredSettings = Pick<RegistrationFields, 'ordered' | 'timeoutMs' | 'retryPolicy'>;
type StoredDetails = Pick<RegistrationFields, 'description' | 'metadata'>;
type StoredSecrets = Pick<
  RegistrationRecord,
  | 'secret'
  | 'headers'
  | 'hasUrlCredentials'
  | 'auth'
  | 'tls'
  | 'registeredDigest'
  | 'retiredDigests'
  | 'overlap'
  | 'keyPair'
>;

/** Returns plaintext, which the store encrypts. */
export function encodeRegistration(record: RegistrationRecord): EncodedRegistration {
  const {
    events,
    ordered,
    timeoutMs,
    retryPolicy,
    description,
    metadata,
    secret,
    headers,
    hasUrlCredentials,
    registeredDigest,
    retiredDigests,
    overlap,
  } = record;
  return {
    tenantId: record.tenantId,
    id: record.id,
    active: Number(record.active),
    url: record.url,
    rateLimit: record.rateLimitPerSecond ?? null,
    format: record.format ?? DEFAULT_FORMAT,
    publicKey: record.publicKey ?? null,
    pullTokenDigest: record.pullTokenDigest ?? null,
    eventPatterns: JSON.stringify(events),
    eventFilter: record.filter ? JSON.stringify(record.filter) : null,
    settings: JSON.stringify({ ordered, timeoutMs, retryPolicy } satisfies StoredSettings),
    details: JSON.stringify({ description, metadata } satisfies StoredDetails),
    encryptionKeyId: null,
    dataKeyId: null,
    secrets: JSON.stringify({
      secret,
      headers,
      hasUrlCredentials,
      registeredDigest,
      retiredDigests,
      overlap,
      keyPair: record.keyPair,
      auth: record.auth,
      tls: record.tls,
    } satisfies StoredSecrets),
  };
}

export function decodeSettings(row: StoredEndpoint): StoredSettings {
  const { retryPolicy, ...settings } = JSON.parse(row.settings) as StoredSettings;
  return { ...settings, retryPolicy: retryPolicy && new WebhookRetryPolicy(retryPolicy) };
}

/** The other columns are optional, because sending does not read them. */
export function decodeRegistration(row: StoredEndpoint & Partial<StoredRegistration>): RegistrationRecord {
  const filterJson = readRegistrationColumn(row, 'eventFilter');
  return {
    id: row.id,
    tenantId: row.tenantId,
    mode: isPullEndpoint(row) ? 'pull' : 'push',
    pullTokenDigest: row.pullTokenDigest ?? undefined,
    active: row.active === 1,
    url: readRegistrationColumn(row, 'url') ?? '',
    rateLimitPerSecond: row.rateLimit ?? undefined,
    events: JSON.parse(row.eventPatterns ?? '[]') as string[],
    filter: filterJson ? (JSON.parse(filterJson) as EventFilter) : undefined,
    format: row.format,
    publicKey: row.publicKey ?? undefined,
    ...decodeSettings(row),
    ...(JSON.parse(readRegistrationColumn(row, 'details') ?? '{}') as StoredDetails),
    ...(JSON.parse(readRegistrationColumn(row, 'secrets')!) as StoredSecrets),
  };
}

export function toWebhookRegistration(row: StoredRegistration, pullToken?: string): WebhookRegistration {
  const record = decodeRegistration(row);
  return WebhookRegistration.restore(record, {
    pauseReason: row.pauseReason,
    overlapEndsAt: record.overlap?.endsAt,
    createdAt: row.createdAt,
    updatedAt: row.updatedAt,
    pullToken,
  });
}
