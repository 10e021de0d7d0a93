import { createBuiltInScheme } from '../../signing/schemes/built-in-schemes.js';
import { DEFAULT_FORMAT_SCHEMES, type SignatureScheme } from '../../signing/schemes/scheme.js';
import { STANDARD_SCHEME } from '../../signing/schemes/standard.js';
import type { StoredEvent } from '../event/payload.js';
import type { JsonSchema } from '../field.decorator.js';
import { DEFAULT_FORMAT } from './default-format.js';
import { JSON_CONTENT_TYPE, resolveSchemes, type ResolvedFormat } from './format.js';
import { buildSlackSummary } from './slack-summary.js';

export const DELIVERY_ID_DESCRIPTION = 'The same for every attempt and replay. Use it to discard duplicates.';
const TIME_SCHEMA = { type: 'string', format: 'date-time', description: 'When the event occurred.' };
const SIGNED_AS_STANDARD = { ...resolveSchemes([STANDARD_SCHEME]), customSchemes: [] };

/** Returns the names of the default format's own headers. */
export function getDefaultHeaderNames(
  headerPrefix: string,
): Record<'deliveryId' | 'eventType' | 'eventId', string> {
  return {
    deliveryId: `${headerPrefix}-Delivery-Id`,
    eventType: `${headerPrefix}-Event`,
    eventId: `${headerPrefix}-Event-Id`,
  };
}

export function createBuiltInFormats(options: {
  headerPrefix: string;
  signatureSchemes: readonly SignatureScheme[];
}): ResolvedFormat[] {
  const { headerPrefix, signatureSchemes } = options;
  const schemes = DEFAULT_FORMAT_SCHEMES.filter((scheme) => signatureSchemes.includes(scheme)).map((scheme) =>
    createBuiltInScheme({ scheme }, headerPrefix, 'signatureSchemes'),
  );
  const prefixedNames = [
    ...Object.values(getDefaultHeaderNames(headerPrefix)),
    `${headerPrefix}-Timestamp`,
    `${headerPrefix}-Signature`,
  ];
  return [
    {
      name: DEFAULT_FORMAT,
      description:
        'JSON with the delivery id, the job id, the event type, its data, its time and the tenant id.',
      contentType: JSON_CONTENT_TYPE,
      ...resolveSchemes(schemes, prefixedNames),
      customSchemes: [],
      buildBodySchema: buildEnvelopeSchema,
    },
    {
      name: 'standard',
      description: 'Standard Webhooks: JSON with the event type, its time and its data.',
      contentType: JSON_CONTENT_TYPE,
      ...SIGNED_AS_STANDARD,
      buildBody: (event) => appendData({ type: event.type, timestamp: new Date(event.occurredAt) }, event),
      buildBodySchema: (type, data) => buildObjectSchema({ type, timestamp: TIME_SCHEMA, data }),
    },
    {
      name: 'cloudevents',
      description: 'CloudEvents 1.0 in structured mode.',
      contentType: 'application/cloudevents+json; charset=utf-8',
      ...SIGNED_AS_STANDARD,
      buildBody: buildCloudEvent,
      buildBodySchema: buildCloudEventSchema,
    },
    {
      name: 'slack',
      description: 'A short text summary for a Slack incoming webhook.',
      contentType: JSON_CONTENT_TYPE,
      ...SIGNED_AS_STANDARD,
      buildBody: (event) => Buffer.from(JSON.stringify({ text: buildSlackSummary(event) })),
      buildBodySchema: () => buildObjectSchema({ text: { type: 'string' } }),
    },
  ];
}

/** Returns the schema of the default format's body, given the schemas of its `event_type` and `data`. */
export function buildEnvelopeSchema(
  eventType: JsonSchema,
  data: JsonSchema,
  jobId: JsonSchema = { type: ['string', 'null'] },
): JsonSchema {
  return buildObjectSchema({
    delivery_id: { type: 'string', format: 'uuid', description: DELIVERY_ID_DESCRIPTION },
    job_id: { ...jobId, description: 'null for an event without a job.' },
    event_type: eventType,
    data,
    timestamp: TIME_SCHEMA,
    tenant_id: { type: 'string' },
  });
}

function buildCloudEvent(event: StoredEvent): Uint8Array {
  const attributes = {
    specversion: '1.0',
    id: event.id,
    source: `/tenants/${encodeURIComponent(event.tenantId)}`,
    type: event.type,
    subject: event.jobId ?? undefined,
    time: new Date(event.occurredAt),
    datacontenttype: JSON_CONTENT_TYPE,
  };
  return appendData(attributes, event);
}

function buildCloudEventSchema(type: JsonSchema, data: JsonSchema): JsonSchema {
  const requiredProperties = {
    specversion: { type: 'string', const: '1.0' },
    id: { type: 'string', description: 'The event id.' },
    source: { type: 'string', format: 'uri-reference', description: '`/tenants/` and the tenant id.' },
    type,
    time: TIME_SCHEMA,
    datacontenttype: { type: 'string', const: JSON_CONTENT_TYPE },
    data,
  };
  return buildObjectSchema(requiredProperties, {
    subject: { type: 'string', description: 'The job id, if the event has one.' },
  });
}

/** Returns the JSON of `fields` with the event's `data` as a last field. The data is not parsed again. */
function appendData(fields: object, { data }: StoredEvent): Uint8Array {
  return Buffer.concat([
    Buffer.from(`${JSON.stringify(fields).slice(0, -1)},"data":`),
    data,
    Buffer.from('}'),
  ]);
}

function buildObjectSchema(
  required: Record<string, JsonSchema>,
  optional: Record<string, JsonSchema> = {},
): JsonSchema {
  return { type: 'object', properties: { ...required, ...optional }, required: Object.keys(required) };
}
