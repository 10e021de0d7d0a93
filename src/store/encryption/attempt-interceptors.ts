import type { HealthSample } from '../../model/delivery/endpoint-health.js';
import type { StoredDelivery } from '../types.js';
import {
  decryptTextFields,
  encryptAttemptText,
  getErrorSubject,
  getHealthSubject,
  getResponseSubject,
  isSensitiveText,
  type TextField,
} from './attempt-encryption.js';
import { generateDiscardedKey } from './data-key-repository.js';
import type { DataKey } from './data-key.js';
import type { InterceptorContext, Interceptors } from './interceptor.js';

/** Replaces each item that `hasSensitiveText` with its encrypted copy. */
async function encryptItems<Item>(
  { connection, keys }: InterceptorContext,
  items: readonly Item[],
  hasSensitiveText: (item: Item) => boolean,
  getRegistrationKey: (item: Item) => number,
  encryptItem: (item: Item, dataKey: DataKey) => Item,
): Promise<Item[]> {
  const sensitiveItems = new Set(keys.canEncrypt ? items.filter(hasSensitiveText) : []);
  if (sensitiveItems.size === 0) return [...items];
  const dataKeys = await keys.loadRegistrationKeys(
    connection,
    sensitiveItems.values().map(getRegistrationKey),
  );
  return items.map((item) =>
    sensitiveItems.has(item)
      ? encryptItem(item, dataKeys.getOrInsertComputed(getRegistrationKey(item), generateDiscardedKey))
      : item,
  );
}

function describeField<Field extends string>(
  record: Record<Field, string | null>,
  field: Field,
  subject: string,
  tenantId: string | null,
): TextField {
  return { text: record[field], subject, tenantId, setText: (text) => void (record[field] = text) };
}

async function decryptDeliveries<Rows extends StoredDelivery[] | StoredDelivery | undefined>(
  { connection, keys }: InterceptorContext,
  rows: Rows,
): Promise<Rows> {
  const fields = [rows ?? []]
    .flat()
    .flatMap((row: StoredDelivery) =>
      (['lastError', 'deadError'] as const).map((field) =>
        describeField(row, field, getErrorSubject(row.id), row.tenantId),
      ),
    );
  await decryptTextFields(keys, connection, fields);
  return rows;
}

export const ATTEMPT_INTERCEPTORS: Interceptors = {
  async completeAttempts(context, results, ...args) {
    const encryptedResults = await encryptItems(
      context,
      results,
      ({ error, response }) => isSensitiveText(error) || isSensitiveText(response),
      ({ registrationKey }) => registrationKey,
      (result, dataKey) => ({
        ...result,
        error: encryptAttemptText(dataKey, result.error, getErrorSubject(result.id)),
        response: encryptAttemptText(dataKey, result.response, getResponseSubject(result.id, result.number)),
      }),
    );
    return context.connection.call('completeAttempts', encryptedResults, ...args);
  },

  async recordHealthSamples(context, batch, now) {
    const endpoints = await encryptItems(
      context,
      batch.endpoints,
      ({ samples }) => samples.some(({ error }) => isSensitiveText(error)),
      ({ key }) => key,
      ({ key, samples }, dataKey) => ({
        key,
        samples: samples.map((sample) => ({
          ...sample,
          error: encryptAttemptText(dataKey, sample.error, getHealthSubject(key)),
        })),
      }),
    );
    return context.connection.call('recordHealthSamples', { ...batch, endpoints }, now);
  },

  async findDelivery(context, ...args) {
    return decryptDeliveries(context, await context.connection.call('findDelivery', ...args));
  },
  async markReplayed(context, ...args) {
    return decryptDeliveries(context, await context.connection.call('markReplayed', ...args));
  },
  async listDeliveries(context, ...args) {
    return decryptDeliveries(context, await context.connection.call('listDeliveries', ...args));
  },
  async listDeadLetters(context, ...args) {
    return decryptDeliveries(context, await context.connection.call('listDeadLetters', ...args));
  },

  async listAttempts({ connection, keys, tenantId }, deliveryId, totalAttemptCount) {
    const rows = await connection.call('listAttempts', deliveryId, totalAttemptCount);
    const fields = rows.flatMap((row) => [
      describeField(row, 'error', getErrorSubject(deliveryId), tenantId),
      describeField(row, 'response', getResponseSubject(deliveryId, row.number), tenantId),
    ]);
    await decryptTextFields(keys, connection, fields);
    return rows;
  },

  async listEndpointHealth({ connection, keys }, ...args) {
    const rows = await connection.call('listEndpointHealth', ...args);
    const fields = rows.map((row) =>
      describeField(row, 'lastError', getHealthSubject(row.key), row.tenantId),
    );
    await decryptTextFields(keys, connection, fields);
    return rows;
  },

  async claimAlerts({ connection, keys }, request) {
    const result = await connection.call('claimAlerts', request);
    const fields = result.alerts.map((alert): TextField => {
      const sample = JSON.parse(alert.sample) as HealthSample;
      return {
        text: sample.error,
        subject: getHealthSubject(alert.registrationKey),
        tenantId: alert.tenantId,
        setText: (error) => void (alert.sample = JSON.stringify({ ...sample, error })),
      };
    });
    await decryptTextFields(keys, connection, fields);
    return result;
  },
};
