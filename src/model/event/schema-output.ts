import { isError, isPlainObject, MAX_DEPTH } from './event-data.js';
import { isExcludedProperty } from './excluded-properties.js';

/**
 * Returns a schema's `output` without the private properties of its `input`. A schema that allows unknown keys copies
 * an entity or an error into a plain object, which no longer has the class that marks them. Neither argument is changed.
 */
export function omitPrivateProperties(output: unknown, input: unknown, depth = 0): unknown {
  if (output === input || !isObject(output) || !isObject(input) || depth > MAX_DEPTH) return output;
  if (Array.isArray(output))
    return output.map((item, index) => omitPrivateProperties(item, input[index], depth + 1));
  if (!isPlainObject(output)) return output;
  const isInstance = !isPlainObject(input);
  let result = output;
  for (const key of Object.keys(output)) {
    const value = output[key];
    if (!(isInstance || isObject(value)) || !Object.hasOwn(input, key)) continue;
    const isPrivate =
      isExcludedProperty(input, key) || (isError(input) && isObject(value) && value === input[key]);
    const filtered = isPrivate ? undefined : omitPrivateProperties(value, input[key], depth + 1);
    if (Object.is(filtered, value)) continue;
    if (result === output) result = { ...output };
    result[key] = filtered;
  }
  return result;
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}
