import { types } from 'node:util';
import {
  createProgrammingError,
  createInvalidInputError,
  getErrorMessage,
  toSingleLine,
  quoteText,
  WebhookError,
} from '../errors.js';
import { isExcludedProperty } from './excluded-properties.js';
import { getTypeName, isOpaqueObject } from './opaque-objects.js';

export const MAX_DEPTH = 128;

/** Returns the bytes that are stored, signed and sent for an event's `data`. */
export function serializeData(data: unknown, maxBytes: number, subject = "The event's data"): Buffer {
  const checker = new JsonLimitChecker(maxBytes, subject);
  let json: string | undefined;
  try {
    checker.visit(data);
    json = JSON.stringify(
      checker.needsConversion ? new JsonConverter(maxBytes, subject).convert(data) : data,
    );
  } catch (error) {
    if (error instanceof WebhookError) throw error;
    throw createProgrammingError(`${subject} cannot be written as JSON: ${getErrorMessage(error)}`);
  }
  if (json === undefined)
    throw createProgrammingError(`${subject} has no JSON form. Pass an object, array or other JSON value.`);
  const bytes = Buffer.from(json);
  if (bytes.length > maxBytes) throw createPayloadTooLargeError(subject, maxBytes);
  return bytes;
}

export function createPayloadTooLargeError(subject: string, maxBytes: number): WebhookError {
  return new WebhookError(
    'payload_too_large',
    `${subject} is over the limit of ${maxBytes} bytes as JSON (maxPayloadBytes). Send a link to large content.`,
    { responseMessage: `${subject} is over the limit of ${maxBytes} bytes as JSON.` },
  );
}

/** Traverses a value and throws as soon as it exceeds a limit, so that an oversized value is never serialized. */
class JsonLimitChecker {
  /** Whether the value contains anything other than primitives, dates, arrays and plain objects. */
  needsConversion = false;
  private readonly limits: JsonLimits;

  constructor(maxBytes: number, subject: string) {
    this.limits = new JsonLimits(maxBytes, subject);
  }

  visit(value: unknown): void {
    this.limits.addValue(value);
    if (typeof value === 'object') {
      if (value !== null) this.visitObject(value);
    } else if (typeof value === 'function' || typeof value === 'symbol' || typeof value === 'bigint') {
      this.needsConversion = true;
    }
  }

  private visitObject(value: object): void {
    if (hasToJson(value)) {
      this.needsConversion ||= value.toJSON !== Date.prototype.toJSON;
      return;
    }
    if (Array.isArray(value)) {
      this.limits.enterObject(value);
      for (const item of value) this.visit(item);
    } else {
      const prototype: unknown = Object.getPrototypeOf(value);
      if (prototype !== Object.prototype) {
        if (JSON.isRawJSON(value)) return this.limits.addBytes(value.rawJSON.length - 1);
        this.needsConversion ||= prototype !== null;
        if (prototype !== null) return;
      }
      this.limits.enterObject(value);
      for (const key of Object.keys(value)) {
        const item = (value as Record<string, unknown>)[key];
        if (item === undefined) continue;
        this.limits.addBytes(key.length + 3);
        this.visit(item);
      }
    }
    this.limits.leaveObject();
  }
}

/** Tracks the nesting and a lower bound of the JSON size during one traversal, and throws when a limit is exceeded. */
class JsonLimits {
  private minimumBytes = 0;
  private readonly ancestors: object[] = [];

  constructor(
    private readonly maxBytes: number,
    private readonly subject: string,
  ) {}

  addValue(value: unknown): void {
    this.addBytes(typeof value === 'string' ? value.length + 2 : 1);
  }

  addBytes(byteCount: number): void {
    this.minimumBytes += byteCount;
    if (this.minimumBytes > this.maxBytes) throw createPayloadTooLargeError(this.subject, this.maxBytes);
  }

  enterObject(value: object): void {
    if (this.ancestors.includes(value))
      throw createProgrammingError(`${this.subject} is circular. Remove the reference to itself.`);
    if (this.ancestors.push(value) > MAX_DEPTH)
      throw createInvalidInputError(`${this.subject} is nested more than ${MAX_DEPTH} deep. Flatten it.`);
  }

  leaveObject(): void {
    this.ancestors.pop();
  }
}

/** Copies a value into one that `JSON.stringify` writes with no content lost and no excluded property. */
class JsonConverter {
  private readonly limits: JsonLimits;
  private readonly path: (string | number)[] = [];

  constructor(
    maxBytes: number,
    private readonly subject: string,
  ) {
    this.limits = new JsonLimits(maxBytes, subject);
  }

  convert(source: unknown): unknown {
    // Each element takes at least a digit and a comma. The digit is counted later, after Buffer's toJSON has copied it.
    if (types.isTypedArray(source)) this.limits.addBytes(source.length);
    const value = this.applyToJson(source);
    if (typeof value === 'object' && value !== null) return this.convertObject(value, source);
    if (typeof value === 'bigint')
      throw this.createError('a bigint', 'Send it as a string, or as JSON.rawJSON(String(value)).');
    if (typeof value === 'function' || typeof value === 'symbol') throw this.createTypeError(value);
    if (value !== undefined || typeof this.path.at(-1) === 'number') this.limits.addValue(value);
    return value;
  }

  private applyToJson(source: unknown): unknown {
    if (isError(source) || !hasToJson(source)) return source;
    const key = String(this.path.at(-1) ?? '');
    const result = source.toJSON(key);
    // JSON.stringify calls toJSON once, and would write a returned Date or URL as {}.
    return hasToJson(result) && !isError(result) && Object.keys(result).length === 0
      ? result.toJSON(key)
      : result;
  }

  /** `source` is the object whose `toJSON` returned `value`, or `value` itself. */
  private convertObject(value: object, source: unknown): unknown {
    if (JSON.isRawJSON(value)) {
      this.limits.addBytes(value.rawJSON.length);
      return value;
    }
    if (types.isTypedArray(value) && !hasToJson(value)) return value;
    if (types.isBoxedPrimitive(value)) return this.convert(value.valueOf());
    this.limits.addBytes(1);
    this.limits.enterObject(value);
    const copy =
      Array.isArray(value) || types.isSet(value) || value instanceof Set
        ? Array.from(value as Iterable<unknown>, (item, index) => this.convertChild(index, item))
        : this.convertEntries(this.listEntries(value, source));
    this.limits.leaveObject();
    return copy;
  }

  private convertEntries(entries: Iterable<[string, unknown]>): object {
    const copy = Object.create(null) as Record<string, unknown>;
    for (const [key, item] of entries) {
      if (key in copy)
        throw this.createError(`a Map with two keys written as ${quoteText(key)}`, 'Use distinct keys.');
      copy[key] = this.convertChild(key, item);
      if (copy[key] !== undefined) this.limits.addBytes(key.length);
    }
    return copy;
  }

  private *listEntries(value: object, source: unknown): Iterable<[string, unknown]> {
    if (isError(value)) {
      yield ['name', value.name];
      yield ['message', value.message];
    } else if (types.isMap(value) || value instanceof Map) {
      for (const [key, item] of value) yield [this.formatMapKey(key), item];
    } else {
      if (isOpaqueObject(value)) throw this.createTypeError(value);
      const isInstance = !isPlainObject(value);
      const owner = Object(source) as object;
      for (const key of Object.keys(value)) {
        // The second check covers a toJSON that copies the properties of its instance.
        if (isExcludedProperty(value, key) || (Object.hasOwn(owner, key) && isExcludedProperty(owner, key)))
          continue;
        const item: unknown = Reflect.get(value, key);
        const isMethod = typeof item === 'function' && (isInstance || key === 'toJSON');
        if (!isMethod) yield [key, item];
      }
    }
  }

  private convertChild(key: string | number, value: unknown): unknown {
    this.path.push(key);
    const copy = this.convert(value);
    this.path.pop();
    return copy;
  }

  private formatMapKey(key: unknown): string {
    if (['string', 'number', 'bigint', 'boolean'].includes(typeof key)) return String(key);
    throw this.createError(`a Map with a key of type ${getTypeName(key)}`, 'Use strings or numbers as keys.');
  }

  private createTypeError(value: unknown): WebhookError {
    return this.createError(
      `a value of type ${getTypeName(value)}`,
      'It has no JSON form. Convert it to a string, an array or a plain object, or remove it.',
    );
  }

  private createError(description: string, correction: string): WebhookError {
    const rootName = this.subject.split(' ').at(-1);
    const segments = this.path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${key}`));
    return createProgrammingError(
      `${this.subject} contains ${description} at ${toSingleLine(rootName + segments.join(''))}. ${correction}`,
    );
  }
}

function hasToJson(value: unknown): value is { toJSON: (key: string) => unknown } {
  return typeof (value as { toJSON?: unknown } | null | undefined)?.toJSON === 'function';
}

export function isPlainObject(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** `instanceof` also matches errors that inherit from `Error.prototype` without calling the constructor. */
export function isError(value: unknown): value is Error {
  return Error.isError(value) || value instanceof Error;
}
