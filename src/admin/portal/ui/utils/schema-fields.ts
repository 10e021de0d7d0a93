export interface SchemaField {
  path: string;
  type: string;
  required: boolean;
  description: string | undefined;
}

/** The JSON Schema keywords that the field list uses. */
interface Schema {
  $ref?: string;
  type?: string | string[];
  nullable?: boolean;
  format?: string;
  description?: string;
  const?: unknown;
  enum?: unknown[];
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
}

/** Shared definitions can expand to exponentially many fields. */
const MAX_FIELD_COUNT = 500;
const MAX_TYPE_DEPTH = 4;

/** Lists the fields of an object schema, including those of nested objects, arrays, unions and local references. */
export function listSchemaFields(schema: unknown): SchemaField[] {
  const root = (schema ?? {}) as Schema;
  const fields: SchemaField[] = [];

  /** `ancestors` are the object schemas that are being listed. A recursive reference to one is not expanded again. */
  function addFields(schemas: Schema[], prefix: string, ancestors: Schema[]): void {
    const parts = expandSchemas(root, schemas).filter((part) => !ancestors.includes(part));
    const properties = parts.flatMap((part) => Object.entries(part.properties ?? {}));
    const nestedAncestors = [...ancestors, ...parts.filter((part) => part.properties ?? part.items)];
    for (const [name, entries] of Map.groupBy(properties, ([propertyName]) => propertyName)) {
      if (fields.length >= MAX_FIELD_COUNT) return;
      const variants = entries.map(([, variant]) => variant);
      const path = prefix ? `${prefix}.${name}` : name;
      fields.push({
        path,
        type: formatSchemaType(root, variants, 0),
        required: schemas.every((parent) => isRequired(root, parent, name, []) ?? true),
        description: expandSchemas(root, variants).find((part) => part.description)?.description,
      });
      addFields(variants, path, nestedAncestors);
    }
    const items = parts.flatMap((part) => part.items ?? []);
    if (items.length > 0) addFields(items, `${prefix}[]`, nestedAncestors);
  }

  addFields([root], '', []);
  return fields;
}

/** Returns the schemas that `schema` always includes: its `allOf` entries and the target of its local `$ref`. */
function listIncludedSchemas(root: Schema, { $ref, allOf = [] }: Schema): Schema[] {
  if (typeof $ref !== 'string' || !/^#(?:\/|$)/.test($ref)) return allOf;
  const pointer = $ref.replaceAll(/(?:%[\da-f]{2})+/gi, decodeURIComponent);
  const target = pointer
    .split('/')
    .slice(1)
    .reduce<unknown>(
      (parent, token) =>
        (parent as Record<string, unknown> | undefined)?.[token.replaceAll('~1', '/').replaceAll('~0', '~')],
      root,
    );
  return target ? [target, ...allOf] : allOf;
}

/** Returns `schemas` and every schema that they include or have as a variant, each once. */
function expandSchemas(root: Schema, schemas: Schema[]): Schema[] {
  const expanded = new Set(schemas);
  for (const schema of expanded)
    for (const part of [...listIncludedSchemas(root, schema), ...(schema.anyOf ?? schema.oneOf ?? [])])
      expanded.add(part);
  return [...expanded];
}

/** Whether every object that `schema` accepts has the property `name`. Returns `undefined` if it describes no object. */
function isRequired(root: Schema, schema: Schema, name: string, ancestors: Schema[]): boolean | undefined {
  if (ancestors.includes(schema)) return undefined;
  const check = (parts: Schema[]): boolean[] =>
    parts.flatMap((part) => isRequired(root, part, name, [...ancestors, schema]) ?? []);
  const variantResults = check(schema.anyOf ?? schema.oneOf ?? []);
  const results = check(listIncludedSchemas(root, schema));
  if (variantResults.length > 0) results.push(variantResults.every(Boolean));
  if (schema.properties ?? schema.required) results.push(schema.required?.includes(name) ?? false);
  return results.length > 0 ? results.some(Boolean) : undefined;
}

function formatSchemaType(root: Schema, schemas: Schema[], depth: number): string {
  const names = expandSchemas(root, schemas).flatMap((schema) => {
    const values = schema.const === undefined ? schema.enum : [schema.const];
    if (values) return values.map((value) => JSON.stringify(value));
    const types = [schema.type ?? (schema.properties ? 'object' : schema.items ? 'array' : [])].flat();
    return [...types, ...(schema.nullable ? ['null'] : [])].map((type) => {
      if (type === 'array' && schema.items && depth < MAX_TYPE_DEPTH) {
        const itemType = formatSchemaType(root, [schema.items], depth + 1);
        return `array of ${itemType.includes(' | ') ? `(${itemType})` : itemType}`;
      }
      return schema.format && type !== 'null' ? `${type} (${schema.format})` : type;
    });
  });
  // "null" is listed last.
  return [...new Set(names)].sort((a, b) => Number(a === 'null') - Number(b === 'null')).join(' | ') || 'any';
}
