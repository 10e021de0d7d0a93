import { createInvalidInputError, quoteText } from '../errors.js';
import {
  buildAnd,
  buildAnyElement,
  buildComparison,
  buildEqualsAny,
  buildNot,
  buildOr,
  buildPath,
  buildValueOrElement,
  isJsonObject,
  type Condition,
} from './conditions.js';

const ROOT_FIELDS = ['type', 'jobId', 'data'];
const MAX_PATH_SEGMENTS = 32;
const COMPARISONS = {
  $gt: (value, operand) => value > operand,
  $gte: (value, operand) => value >= operand,
  $lt: (value, operand) => value < operand,
  $lte: (value, operand) => value <= operand,
} satisfies Record<string, (value: number | string, operand: number | string) => boolean>;
export const FILTER_OPERATORS = [
  '$eq',
  '$ne',
  ...Object.keys(COMPARISONS),
  '$in',
  '$nin',
  '$exists',
  '$all',
  '$elemMatch',
  '$and',
  '$or',
  '$not',
];

/** What a set of operators applies to. */
interface Target {
  /** The start of an error message. */
  readonly subject: string;
  /** Empty for an array element inside `$elemMatch`, which is tested as one value even if it is an array. */
  readonly segments: readonly string[];
  /** Whether it is `type` or `jobId`, which are always strings. */
  readonly isString: boolean;
}

/**
 * Compiles a JSON value with MongoDB's query syntax into a condition on `{ type, jobId, data }`.
 *
 * The `sift` package is not used. It reads inherited properties, so `data.constructor.name` and the `length` of a string
 * match, and its evaluation cannot be suspended inside a long array.
 */
export function compileFilter(filter: unknown, subject: string): Condition {
  return compileQuery(filter, subject, true);
}

function compileQuery(query: unknown, subject: string, isRoot: boolean): Condition {
  if (!isJsonObject(query))
    throw createInvalidInputError(`${subject} must be an object, like { "data.region": "eu" }.`);
  const conditions = Object.entries(query).map(([key, operand]) => {
    if (key === '$not') return buildNot(compileQuery(operand, `${subject}: $not`, isRoot));
    if (key === '$and' || key === '$or') {
      if (!Array.isArray(operand) || operand.length === 0)
        throw createInvalidInputError(`${subject}: ${key} must be an array of at least one filter.`);
      const clauses = operand.map((clause, index) =>
        compileQuery(clause, `${subject}: ${key}[${index}]`, isRoot),
      );
      return key === '$and' ? buildAnd(clauses) : buildOr(clauses);
    }
    if (isOperatorName(key))
      throw createOperatorError(key, subject, `needs a field, like { "data.total": { "${key}": … } }`);
    const target = parsePath(key, subject, isRoot);
    return hasOperator(operand)
      ? compileOperators(operand, target)
      : compileEqualsAny([assertNoOperators(operand, target)], target);
  });
  return buildAnd(conditions);
}

function parsePath(path: string, parentSubject: string, isRoot: boolean): Target {
  const subject = `${parentSubject}: ${quoteText(path)}`;
  const segments = path.split('.');
  if (segments.some((segment) => segment === '' || segment !== segment.trim()))
    throw createInvalidInputError(`${subject} has an empty field name, or spaces around one. Remove them.`);
  if (segments.length > MAX_PATH_SEGMENTS)
    throw createInvalidInputError(`${subject} is too deep: a path has at most ${MAX_PATH_SEGMENTS} fields.`);
  if (segments.some((segment) => /\[(?:\d*|\*)\]$/.test(segment)))
    throw createInvalidInputError(
      `${subject} has brackets. Write "data.items.0.sku" for one element, or "data.items.sku" for any element.`,
    );
  const isString = isRoot && segments[0] !== 'data';
  if (isString && !ROOT_FIELDS.includes(path))
    throw createInvalidInputError(
      `${subject} is not a field of an event. Use "type", "jobId" or a path that starts with "data.".`,
    );
  return { subject, segments, isString };
}

function compileOperators(operators: Record<string, unknown>, target: Target): Condition {
  return buildAnd(Object.entries(operators).map(([name, operand]) => compileOperator(name, operand, target)));
}

function compileOperator(name: string, operand: unknown, target: Target): Condition {
  const createOperandError = (expected: string): Error =>
    createInvalidInputError(`${target.subject}: ${name} must be ${expected}.`);
  switch (name) {
    case '$eq':
      return compileEqualsAny([operand], target);
    case '$ne':
      return buildNot(compileEqualsAny([operand], target));
    case '$gt':
    case '$gte':
    case '$lt':
    case '$lte':
      if (typeof operand !== 'number' && typeof operand !== 'string')
        throw createOperandError('a number or a string');
      assertComparable(operand, target);
      return applyToValues(buildComparison(operand, COMPARISONS[name]), target);
    case '$in':
    case '$nin': {
      if (!Array.isArray(operand)) throw createOperandError('an array');
      const condition = compileEqualsAny(assertNoOperators(operand, target), target);
      return name === '$in' ? condition : buildNot(condition);
    }
    case '$exists': {
      if (typeof operand !== 'boolean' && operand !== 0 && operand !== 1)
        throw createOperandError('true or false');
      const condition = buildPath(target.segments, (value) => value !== undefined);
      return operand ? condition : buildNot(condition);
    }
    case '$all':
      if (!Array.isArray(operand)) throw createOperandError('an array');
      return operand.length === 0
        ? () => false
        : buildAnd(operand.map((entry) => compileAllEntry(entry, target)));
    case '$elemMatch':
      if (!isJsonObject(operand)) throw createOperandError('an object, like { "sku": "A-1" }');
      return buildPath(
        target.segments,
        buildAnyElement(compileElement(operand, `${target.subject}: ${name}`)),
      );
    case '$not':
      if (!hasOperator(operand)) throw createOperandError('an object of operators, like { "$gt": 5 }');
      return buildNot(compileOperators(operand, target));
  }
  if (isOperatorName(name))
    throw createOperatorError(name, target.subject, 'combines whole filters, so move it out of this field');
  throw createInvalidInputError(
    `${target.subject} mixes operators with the field ${quoteText(name)}. Give that field its own dotted path.`,
  );
}

function compileAllEntry(entry: unknown, target: Target): Condition {
  return isJsonObject(entry) && Object.hasOwn(entry, '$elemMatch')
    ? compileOperators(entry, target)
    : compileEqualsAny([assertNoOperators(entry, target)], target);
}

/** The operand of `$elemMatch` is either operators for the element itself or a query on the element's fields. */
function compileElement(operand: Record<string, unknown>, subject: string): Condition {
  if (testsElementItself(operand))
    return compileOperators(operand, { subject, segments: [], isString: false });
  const query = compileQuery(operand, subject, false);
  return (element, evaluation) => isJsonObject(element) && query(element, evaluation);
}

function testsElementItself(operand: unknown): boolean {
  return (
    isJsonObject(operand) &&
    Object.entries(operand).some(([key, value]) =>
      key === '$not' ? testsElementItself(value) : isOperatorName(key) && key !== '$and' && key !== '$or',
    )
  );
}

function compileEqualsAny(operands: readonly unknown[], target: Target): Condition {
  for (const operand of operands) assertComparable(operand, target);
  return applyToValues(buildEqualsAny(operands), target);
}

function applyToValues(condition: Condition, { segments }: Target): Condition {
  return segments.length === 0 ? condition : buildPath(segments, buildValueOrElement(condition));
}

function assertComparable(operand: unknown, { subject, isString }: Target): void {
  if (!isString || typeof operand === 'string' || operand === null) return;
  throw createInvalidInputError(
    `${subject} is a string, so it never matches ${quoteText(JSON.stringify(operand))}. ` +
      'Compare it with a string, or use $in for several.',
  );
}

/** An operator inside a literal would be compared as data, and the filter would silently never match. */
function assertNoOperators<Literal>(literal: Literal, target: Target): Literal {
  if (typeof literal !== 'object' || literal === null) return literal;
  for (const [key, value] of Object.entries(literal)) {
    if (isOperatorName(key))
      throw createOperatorError(key, target.subject, 'is inside a value. Give its field a dotted path');
    assertNoOperators(value, target);
  }
  return literal;
}

function isOperatorName(key: string): boolean {
  return key.trimStart().startsWith('$');
}

function hasOperator(value: unknown): value is Record<string, unknown> {
  return isJsonObject(value) && Object.keys(value).some(isOperatorName);
}

/** `misuse` completes the message for a supported operator that is in the wrong position. */
function createOperatorError(name: string, subject: string, misuse: string): Error {
  if (FILTER_OPERATORS.includes(name)) return createInvalidInputError(`${subject}: ${name} ${misuse}.`);
  const spelling = FILTER_OPERATORS.find((known) => known.toLowerCase() === name.trim().toLowerCase());
  const advice = spelling ? `Did you mean ${spelling}?` : `Use one of ${FILTER_OPERATORS.join(', ')}.`;
  return createInvalidInputError(`${subject}: the operator ${quoteText(name)} is not supported. ${advice}`);
}
