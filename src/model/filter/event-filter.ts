import { createInvalidInputError, quoteText } from '../errors.js';
import { Field } from '../field.decorator.js';
import { isRecord } from '../validation.js';
import { compileFilter, FILTER_OPERATORS } from './compile-filter.js';

/** A MongoDB-style query over `{ type, jobId, data }`, such as `{ 'data.region': 'eu', 'data.total': { $gte: 100 } }`. */
export type EventFilter = Readonly<Record<string, unknown>>;

const MAX_FILTER_BYTES = 4096;
const MAX_FILTER_DEPTH = 32;

export function IsEventFilter(): PropertyDecorator {
  return Field({
    transform: parseEventFilter,
    schema: { type: 'object', additionalProperties: true },
    description: `A MongoDB-style query over type, jobId and data, of at most ${MAX_FILTER_BYTES} bytes. Operators: ${FILTER_OPERATORS.join(', ')}.`,
  });
}

/** Validates a filter, and returns a frozen JSON copy of it. */
export function parseEventFilter(input: unknown, subject: string): EventFilter {
  const createSizeError = (): Error =>
    createInvalidInputError(`${subject} is too large: the limit is ${MAX_FILTER_BYTES} bytes as JSON.`);
  // A lower bound of the size so far, so that a huge input is rejected before it has been copied.
  let minByteCount = 0;

  // JSON.stringify would omit or convert other values, and the stored filter would then match different events.
  const copyValue = (value: unknown, key: string, depth: number): unknown => {
    minByteCount += 1 + (typeof value === 'string' ? value.length : 0);
    if (minByteCount > MAX_FILTER_BYTES) throw createSizeError();
    if (value === null || typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value))
      return value;
    const typeTag = Object.prototype.toString.call(value).slice(8, -1);
    if (typeTag === 'Date' && !Number.isNaN(Number(value))) return (value as Date).toISOString();
    if (!Array.isArray(value) && !isRecord(value))
      throw createInvalidInputError(
        `${subject}: the value of ${quoteText(key)} is not JSON; received ${typeTag === 'Number' ? Number(value) : typeTag}.`,
      );
    if (depth > MAX_FILTER_DEPTH)
      throw createInvalidInputError(
        `${subject} is too deep: the limit is ${MAX_FILTER_DEPTH} levels of objects and arrays.`,
      );
    return Object.freeze(
      Array.isArray(value)
        ? Array.from(value, (element) => copyValue(element, key, depth + 1))
        : Object.fromEntries(
            Object.keys(value).map((name) => [name, copyValue(value[name], name, depth + 1)]),
          ),
    );
  };

  if (!isRecord(input))
    throw createInvalidInputError(`${subject} must be an object, like { "data.region": "eu" }.`);
  const filter = copyValue(input, '', 1) as EventFilter;
  if (Buffer.byteLength(JSON.stringify(filter)) > MAX_FILTER_BYTES) throw createSizeError();
  compileFilter(filter, subject);
  return filter;
}
