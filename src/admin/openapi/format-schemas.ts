import type { JsonSchema } from '../../model/field.decorator.js';
import { BUILT_IN_SCHEME_NAMES } from '../../signing/schemes/built-in-schemes.js';

const STRING = { type: 'string' };
const NULLABLE_STRING = { type: 'string', nullable: true };
const BOOLEAN = { type: 'boolean' };

function describeList(properties: Record<string, JsonSchema>): JsonSchema {
  return { type: 'array', items: { type: 'object', properties, required: Object.keys(properties) } };
}

/** The OpenAPI 3.0 properties of a `FormatDescription`. */
export const FORMAT_PROPERTIES = {
  name: STRING,
  description: NULLABLE_STRING,
  isDefault: { ...BOOLEAN, description: 'Whether a new endpoint that names no format gets this one.' },
  contentType: STRING,
  headers: describeList({ name: STRING, description: STRING, isRequired: BOOLEAN }),
  signatures: describeList({
    scheme: { type: 'string', enum: [...BUILT_IN_SCHEME_NAMES, 'custom'] },
    description: STRING,
    header: NULLABLE_STRING,
    timestampHeader: NULLABLE_STRING,
    idHeader: NULLABLE_STRING,
  }),
};
