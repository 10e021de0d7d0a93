import { IsBoolean, IsIn, IsOptional, ValidateBy, ValidateIf, validateSync } from 'class-validator';
import { createInvalidInputError, quoteText, setFieldProblem, validateField } from './errors.js';
import { Field, getFieldMetadata, type JsonSchema, type Transformer } from './field.decorator.js';
import { isIdentifier, IDENTIFIER_RULE } from './identifier.js';

export type { Transformer };

export const IDENTIFIER_SCHEMA: JsonSchema = { type: 'string', minLength: 1, maxLength: 255 };

/**
 * Validates `input` against a DTO class with `class-validator` decorators. A field that the class does not declare is
 * an error, because a misspelled filter or option would otherwise be ignored.
 */
export function parseDto<Dto extends object>(
  dtoClass: new () => Dto,
  input: unknown,
  subject: string,
  transformers: { [Name in keyof Dto]?: Transformer } = {},
): Dto {
  const parsed = new dtoClass();
  const fields = Object.keys(parsed) as (keyof Dto & string)[];
  const inputFields = assertKnownFields(input, fields, subject);
  for (const field of fields) {
    const value = inputFields[field];
    if (value === undefined) continue;
    const transform = transformers[field] ?? getFieldMetadata(parsed, field).transform;
    const fieldSubject = `${subject}: ${field}`;
    Reflect.set(
      parsed,
      field,
      transform && value !== null
        ? validateField(field, fieldSubject, () => transform(value, fieldSubject))
        : value,
    );
  }
  const errors = validateSync(parsed, { stopAtFirstError: true, forbidUnknownValues: false });
  if (!errors[0]) return parsed;
  const messages = errors.flatMap((error) => Object.values(error.constraints ?? {}));
  const { property } = errors[0];
  throw setFieldProblem(
    createInvalidInputError(`${subject}: ${messages.join('; ')}.`),
    property,
    `${messages[0]?.replace(property, '')}.`,
  );
}

/**
 * Like `parseDto`, for configuration: a blank string, as an empty environment variable gives, counts as unset.
 * The fields in `literalFields` keep a blank string.
 */
export function parseOptions<Dto extends object>(
  dtoClass: new () => Dto,
  input: unknown,
  subject: string,
  transformers: { [Name in keyof Dto]?: Transformer } = {},
  literalFields: readonly (keyof Dto)[] = [],
): Dto {
  if (!isRecord(input)) return parseDto(dtoClass, input, subject, transformers);
  const blankFields = Object.keys(new dtoClass()).filter((field) => {
    const value = input[field];
    return typeof value === 'string' && value.trim() === '' && !literalFields.includes(field as keyof Dto);
  });
  const unsetValues = Object.fromEntries(blankFields.map((field) => [field, undefined]));
  return parseDto(
    dtoClass,
    blankFields.length === 0 ? input : { ...input, ...unsetValues },
    subject,
    transformers,
  );
}

/** Parses options whose fields are numbers, unless a field has its own `transform`. A number may be a string, as in an environment variable. */
export function parseNumericOptions<Dto extends object>(
  dtoClass: new () => Dto,
  input: unknown,
  subject: string,
): Dto {
  const transformers: { [Name in keyof Dto]?: Transformer } = {};
  const defaults = new dtoClass();
  for (const field of Object.keys(defaults) as (keyof Dto & string)[])
    transformers[field] = getFieldMetadata(defaults, field).transform ?? coerceNumber;
  return parseOptions(dtoClass, input, subject, transformers);
}

/** Converts a string with a non-negative decimal number, and returns any other value unchanged. */
export function coerceNumber(value: unknown): unknown {
  return typeof value === 'string' && /^\s*(?:\d+|\d*\.\d+)\s*$/.test(value) ? Number(value) : value;
}

export function assertKnownFields(
  input: unknown,
  fields: readonly string[],
  subject: string,
): Record<string, unknown> {
  if (!isRecord(input))
    throw createInvalidInputError(`${subject} must be an object. Its fields are ${fields.join(', ')}.`);
  for (const field of Object.keys(input)) {
    if (fields.includes(field)) continue;
    throw createInvalidInputError(
      `${subject}: ${quoteText(field)} is not known. Use one of ${fields.join(', ')}.`,
    );
  }
  return input;
}

/** False for arrays, maps, dates, promises and similar objects, whose content is not in their properties. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === '[object Object]';
}

/** Like `IsOptional`, but rejects `null`. */
export function IsOptionalNonNull(): PropertyDecorator {
  return ValidateIf((_object: unknown, value: unknown) => value !== undefined);
}

/** Accepts `undefined` and `null`. */
export function IsNullable(): PropertyDecorator {
  return combineDecorators(IsOptional(), Field({ schema: { nullable: true } }));
}

/** `rule` completes the error message after the field's name. `schema` describes the same rule in OpenAPI. */
export function ValidateWith(
  validate: (value: unknown) => boolean,
  rule: string,
  schema: JsonSchema = {},
): PropertyDecorator {
  return combineDecorators(
    ValidateBy({ name: rule, validator: { validate, defaultMessage: () => `$property ${rule}` } }),
    Field({ schema }),
  );
}

export function combineDecorators(...decorators: PropertyDecorator[]): PropertyDecorator {
  return (prototype, name) => {
    for (const decorate of decorators) decorate(prototype, name);
  };
}

export function IsIdentifier(): PropertyDecorator {
  return ValidateWith(isIdentifier, IDENTIFIER_RULE, IDENTIFIER_SCHEMA);
}

/** One of `keywords`, in any letter case. */
export function IsKeyword(keywords: readonly string[]): PropertyDecorator {
  return combineDecorators(
    IsIn(keywords),
    Field({ transform: normalizeKeyword, schema: { type: 'string', enum: [...keywords] } }),
  );
}

/** A boolean, or the string "true" or "false" as a query parameter has it. */
export function IsBooleanOrString(): PropertyDecorator {
  return combineDecorators(IsBoolean(), Field({ transform: coerceBoolean, schema: { type: 'boolean' } }));
}

export function IsIntInRange(min: number, max: number): PropertyDecorator {
  return ValidateWith(
    (value) => typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max,
    `must be an integer from ${min} to ${max}`,
    { type: 'integer', minimum: min, maximum: max },
  );
}

const TEN_YEARS_MS = 3650 * 24 * 3_600_000;

export function IsDuration(min = 0, max = TEN_YEARS_MS): PropertyDecorator {
  return IsIntInRange(min, max);
}

export const normalizeKeyword: Transformer = (value) =>
  typeof value === 'string' ? value.trim().toLowerCase() : value;

export const coerceInteger: Transformer = (value) =>
  typeof value === 'string' && /^\s*\d+\s*$/.test(value) ? Number(value) : value;

export const coerceBoolean: Transformer = (value, subject) => {
  const keyword = normalizeKeyword(value, subject);
  return keyword === 'true' || keyword === 'false' ? keyword === 'true' : value;
};
