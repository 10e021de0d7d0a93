import { negateResult, type Evaluation, type MatchResult } from './evaluation.js';

/** Tests a JSON value. The value of a missing field is `undefined`. */
export type Condition = (value: unknown, evaluation: Evaluation) => MatchResult;

const ARRAY_INDEX = /^(?:0|[1-9]\d*)$/;
/** Comparing this many characters of two strings counts as one step. */
const CHARACTERS_PER_STEP = 64;

export function isJsonObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function buildAnd(conditions: readonly Condition[]): Condition {
  if (conditions.length === 1) return conditions[0]!;
  return (value, evaluation) => evaluation.every(conditions, (condition) => condition(value, evaluation));
}

export function buildOr(conditions: readonly Condition[]): Condition {
  if (conditions.length === 1) return conditions[0]!;
  return (value, evaluation) => evaluation.some(conditions, (condition) => condition(value, evaluation));
}

export function buildNot(condition: Condition): Condition {
  return (value, evaluation) => negateResult(condition(value, evaluation));
}

/** Matches an array that has a matching element. */
export function buildAnyElement(condition: Condition): Condition {
  return (value, evaluation) =>
    Array.isArray(value) && evaluation.some(value, (element) => condition(element, evaluation));
}

/** Matches a matching value, and an array that has a matching element. `condition` must not suspend. */
export function buildValueOrElement(condition: Condition): Condition {
  const matchesElement = buildAnyElement(condition);
  return (value, evaluation) => {
    if (!Array.isArray(value)) return condition(value, evaluation);
    // The whole array is tested last, so that a resumption does not test it again.
    const result = matchesElement(value, evaluation);
    return result === false ? condition(value, evaluation) : result;
  };
}

/** Matches if any value at the path matches. Only own properties are read. */
export function buildPath(segments: readonly string[], condition: Condition): Condition {
  return segments.reduceRight((next, segment) => buildSegment(segment, next), condition);
}

/** In an array, a segment selects that field of each object. A numeric segment also selects the element at that index. */
function buildSegment(segment: string, next: Condition): Condition {
  const matchesField: Condition = (value, evaluation) =>
    next(isJsonObject(value) && Object.hasOwn(value, segment) ? value[segment] : undefined, evaluation);
  const isIndex = ARRAY_INDEX.test(segment);
  const matchesElementField = buildAnyElement(
    (element, evaluation) =>
      isJsonObject(element) &&
      (!isIndex || Object.hasOwn(element, segment)) &&
      matchesField(element, evaluation),
  );
  const matchesIndex: Condition = (array, evaluation) =>
    next((array as unknown[]).at(Number(segment)), evaluation);
  const matchesArray = isIndex ? buildOr([matchesIndex, matchesElementField]) : matchesElementField;
  return (value, evaluation) => {
    evaluation.remainingSteps -= 1;
    return Array.isArray(value) ? matchesArray(value, evaluation) : matchesField(value, evaluation);
  };
}

/** Matches a value that equals one of `operands`. `null` also equals a missing field. */
export function buildEqualsAny(operands: readonly unknown[]): Condition {
  const isComposite = (value: unknown): boolean => typeof value === 'object' && value !== null;
  const composites = operands.filter(isComposite);
  const scalars = new Set(operands.filter((operand) => !isComposite(operand)));
  return (value, evaluation) => {
    if (isComposite(value)) return composites.some((operand) => isJsonEqual(operand, value, evaluation));
    chargeForString(value, evaluation);
    return scalars.has(value ?? null);
  };
}

/** Matches a value of the operand's type for which `compare` is true. */
export function buildComparison<Operand extends number | string>(
  operand: Operand,
  compare: (value: Operand, operand: Operand) => boolean,
): Condition {
  return (value, evaluation) => {
    chargeForString(value, evaluation);
    return typeof value === typeof operand && compare(value as Operand, operand);
  };
}

function chargeForString(value: unknown, evaluation: Evaluation): void {
  if (typeof value === 'string') evaluation.remainingSteps -= Math.floor(value.length / CHARACTERS_PER_STEP);
}

/** Ignores the order of keys. The size of `operand` bounds the recursion. */
function isJsonEqual(operand: unknown, value: unknown, evaluation: Evaluation): boolean {
  evaluation.remainingSteps -= 1;
  if (Array.isArray(operand)) {
    return (
      Array.isArray(value) &&
      value.length === operand.length &&
      operand.every((element, index) => isJsonEqual(element, value[index], evaluation))
    );
  }
  if (!isJsonObject(operand) || !isJsonObject(value)) return operand === value;
  const keys = Object.keys(operand);
  evaluation.remainingSteps -= keys.length;
  if (!keys.every((key) => Object.hasOwn(value, key) && isJsonEqual(operand[key], value[key], evaluation)))
    return false;
  return evaluation.countKeys(value) === keys.length;
}
