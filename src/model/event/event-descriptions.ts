import type { StandardJSONSchemaV1 } from '@standard-schema/spec';
import type { JsonSchema } from '../field.decorator.js';
import type { EventDefinition, EventTypes } from './event-catalogue.js';

/** One event type, as a tenant sees it. */
export interface EventTypeDescription {
  type: string;
  description: string | null;
  /** The JSON Schema (2020-12) of the `data` that is sent, or `null` if the type's schema cannot provide one. */
  schema: JsonSchema | null;
}

// Without these options, a single date or transform makes the library throw instead of returning a schema.
const LENIENT_OPTIONS_BY_VENDOR: Readonly<Record<string, Record<string, unknown>>> = {
  zod: { unrepresentable: 'any' },
  valibot: { errorMode: 'ignore' },
};

export function describeEventTypes({ definitions }: EventTypes): EventTypeDescription[] {
  return Array.from(definitions, ([type, definition]) => ({
    type,
    description: definition.description ?? null,
    schema: toJsonSchema(definition),
  }));
}

function toJsonSchema({ schema }: EventDefinition): JsonSchema | null {
  const standard = schema?.['~standard'] as Partial<StandardJSONSchemaV1.Props> | undefined;
  if (!standard?.jsonSchema) return null;
  try {
    const libraryOptions = LENIENT_OPTIONS_BY_VENDOR[standard.vendor ?? ''];
    // Serializing and parsing removes the non-JSON properties that some libraries add to their result.
    return JSON.parse(
      JSON.stringify(standard.jsonSchema.output({ target: 'draft-2020-12', libraryOptions })),
    ) as JsonSchema;
  } catch {
    // Standard Schema specifies that the converter throws if the schema has no JSON Schema equivalent.
    return null;
  }
}
