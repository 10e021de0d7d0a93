import { IsString } from 'class-validator';
import { describeFormat } from '../format/format-description.js';
import type { HeaderDescription } from '../format/format.js';
import type { ResolvedWebhookOptions } from '../resolved-options.js';
import { IsOptionalNonNull, parseDto } from '../validation.js';
import type { JsonSchema } from '../field.decorator.js';
import type { EventTypeDescription } from './event-descriptions.js';

/** The `info` of an exported OpenAPI document. */
export interface WebhooksDocumentInfo {
  /** Default: "Webhooks". */
  title?: string | undefined;
  /** Default: "1.0.0". */
  version?: string | undefined;
  description?: string | undefined;
  /** The format whose requests the document describes. Default: the module's `defaultFormat`. */
  format?: string | undefined;
}

/** An OpenAPI 3.1 document that has `webhooks` and no `paths`. */
export interface WebhooksDocument {
  openapi: '3.1.0';
  info: { title: string; version: string; description?: string };
  /** Keyed by event type. */
  webhooks: Record<string, { post: Record<string, unknown> }>;
  components: { schemas: Record<string, JsonSchema>; parameters: Record<string, Record<string, unknown>> };
}

class DocumentInfoDto {
  @IsString() title: string = 'Webhooks';
  @IsString() version: string = '1.0.0';
  @IsOptionalNonNull() @IsString() description?: string;
  @IsOptionalNonNull() @IsString() format?: string;
}

const TEST_EVENT: EventTypeDescription = {
  type: 'webhook.test',
  description: 'A test request, sent on demand whatever the endpoint subscribes to. It is never retried.',
  schema: null,
};

const RESPONSES = {
  '2XX': { description: 'Delivered.' },
  '429': { description: 'Retried later. Retry-After may lengthen the delay.' },
  '4XX': { description: 'Rejected and not retried.' },
  default: { description: 'Retried later. A redirect is never followed.' },
};

/** Generated clients refer to these component names. */
const PARAMETER_NAMES = new Map([
  ['webhook-id', 'StandardId'],
  ['webhook-timestamp', 'StandardTimestamp'],
  ['webhook-signature', 'StandardSignature'],
]);

export function buildWebhooksDocument(
  eventTypes: readonly EventTypeDescription[],
  { formats, headerPrefix }: Pick<ResolvedWebhookOptions, 'formats' | 'headerPrefix'>,
  info: WebhooksDocumentInfo,
): WebhooksDocument {
  const {
    title,
    version,
    description,
    format: formatName,
  } = parseDto(DocumentInfoDto, info, "The document's info");
  const format =
    formatName === undefined
      ? formats.defaultFormat
      : formats.parseName(formatName, "The document's info: format");
  const parameters = buildHeaderParameters(describeFormat(format, false, headerPrefix).headers, headerPrefix);
  const mediaType = format.contentType.split(';', 1)[0]!.trim();
  const schemas = new Map<string, JsonSchema>();
  const webhooks = new Map<string, { post: Record<string, unknown> }>();
  for (const event of [...eventTypes, TEST_EVENT]) {
    if (webhooks.has(event.type)) continue;
    const name = createUniqueName(`${event.type} event`, schemas);
    const path = `#/components/schemas/${name}`;
    const dataSchema = rebaseReferences(`${path}/properties/data`, event.schema ?? {});
    // The shape of a custom format's body is not known.
    schemas.set(
      name,
      format.buildBodySchema?.({ type: 'string', const: event.type }, dataSchema) ??
        (format.description === null ? {} : { description: format.description }),
    );
    const post = {
      operationId: name,
      summary: event.type,
      ...(event.description !== null && { description: event.description }),
      parameters: Object.keys(parameters).map((key) => ({ $ref: `#/components/parameters/${key}` })),
      requestBody: { required: true, content: { [mediaType]: { schema: { $ref: path } } } },
      responses: structuredClone(RESPONSES),
    };
    webhooks.set(event.type, { post });
  }
  return {
    openapi: '3.1.0',
    info: { title, version, ...(description !== undefined && { description }) },
    webhooks: Object.fromEntries(webhooks),
    components: { schemas: Object.fromEntries(schemas), parameters },
  };
}

function buildHeaderParameters(
  headers: readonly HeaderDescription[],
  headerPrefix: string,
): WebhooksDocument['components']['parameters'] {
  const parameters = new Map<string, Record<string, unknown>>();
  for (const { name, description, isRequired } of headers) {
    const shortName = name.startsWith(`${headerPrefix}-`) ? name.slice(headerPrefix.length) : name;
    const componentName = createUniqueName(PARAMETER_NAMES.get(name) ?? shortName, parameters);
    parameters.set(componentName, {
      name,
      in: 'header',
      required: isRequired,
      description,
      schema: { type: 'string' },
    });
  }
  return Object.fromEntries(parameters);
}

/** An event type or header name is free text, but a component name is ASCII and unique: `job.completed` becomes `JobCompleted`. */
function createUniqueName(text: string, taken: ReadonlyMap<string, unknown>): string {
  const words = text.match(/[a-z\d]+/gi) ?? ['Header'];
  const base = words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join('');
  let name = base;
  for (let number = 2; taken.has(name); number++) name = `${base}${number}`;
  return name;
}

/** Rewrites a schema's `$ref`s, which are relative to its root, for its new position `path` in a larger document. */
function rebaseReferences(path: string, schema: JsonSchema): JsonSchema {
  const { $schema: _dialect, $id: _id, ...rest } = schema;
  return JSON.parse(JSON.stringify(rest), (key, value: unknown) =>
    key === '$ref' && typeof value === 'string' && /^#(?:\/|$)/.test(value) ? path + value.slice(1) : value,
  ) as JsonSchema;
}
