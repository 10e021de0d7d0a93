export type JsonSchema = Record<string, unknown>;

/** Normalizes a field's value before validation. It returns a value that it does not recognize unchanged. */
export type Transformer = (value: unknown, subject: string) => unknown;

export interface FieldMetadata {
  /** Runs before validation, unless the value is `undefined` or `null`. It may throw `invalid_input` itself. */
  readonly transform?: Transformer;
  /** OpenAPI 3.0 keywords. They are merged with those that the field's other decorators add. */
  readonly schema?: JsonSchema;
  readonly description?: string;
  readonly isRequired?: boolean;
  /** Omits the field from the OpenAPI document. */
  readonly isHidden?: boolean;
}

const FIELD_METADATA = Symbol('FieldMetadata');

/** Describes a DTO's field, so that its normalization and OpenAPI schema are declared beside its validation. */
export function Field(metadata: FieldMetadata): PropertyDecorator {
  return (prototype, name) => {
    const existing = getFieldMetadata(prototype, name);
    const merged = { ...existing, ...metadata, schema: { ...existing.schema, ...metadata.schema } };
    Reflect.defineMetadata(FIELD_METADATA, merged, prototype, name);
  };
}

/** Includes the metadata that `dto` inherits. */
export function getFieldMetadata(dto: object, name: string | symbol): FieldMetadata {
  return (Reflect.getMetadata(FIELD_METADATA, dto, name) as FieldMetadata | undefined) ?? {};
}

/** Returns the OpenAPI 3.0 schema of each documented field of `dtoClass`. */
export function buildFieldSchemas(dtoClass: new () => object): Record<string, JsonSchema> {
  const dto = new dtoClass();
  const entries = Object.entries(dto).flatMap(([name, defaultValue]): [string, JsonSchema][] => {
    const { schema, description, isHidden } = getFieldMetadata(dto, name);
    if (isHidden) return [];
    return [
      [
        name,
        {
          ...schema,
          ...(description && { description }),
          ...(defaultValue !== undefined && { default: defaultValue }),
        },
      ],
    ];
  });
  return Object.fromEntries(entries);
}

/** Returns the OpenAPI 3.0 schema of an object that `dtoClass` validates. Unknown fields are errors. */
export function buildDtoSchema(dtoClass: new () => object): JsonSchema {
  const properties = buildFieldSchemas(dtoClass);
  const required = Object.keys(properties).filter(
    (name) => getFieldMetadata(dtoClass.prototype as object, name).isRequired,
  );
  return {
    type: 'object',
    properties,
    additionalProperties: false,
    ...(required.length > 0 && { required }),
  };
}
