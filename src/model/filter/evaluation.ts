/** The result of a condition, or `undefined` if its evaluation is suspended. */
export type MatchResult = boolean | undefined;

const STEPS_PER_COUNTED_KEY = 4;
/** The key count of a larger object is cached. */
const MAX_RECOUNTED_KEYS = 64;

/**
 * Lets a filter be evaluated in parts. Every loop of a compiled filter is a call of `some`, and a condition makes at most
 * one such call directly. The indexes of the open loops are therefore the whole state of a suspended evaluation, and
 * running the same condition on the same value resumes it.
 */
export class Evaluation {
  /** One step is about one comparison. The evaluation is suspended at the first loop iteration that finds none left. */
  remainingSteps = 0;
  /** The index of each open loop, with the outermost last. */
  private readonly resumeIndexes: number[] = [];
  private keyCounts: WeakMap<object, number> | undefined;

  /** Discards a suspended evaluation, so that another condition can start. */
  reset(): void {
    this.resumeIndexes.length = 0;
  }

  some<Item>(items: readonly Item[], test: (item: Item, index: number) => MatchResult): MatchResult {
    const { resumeIndexes } = this;
    const resumeIndex = resumeIndexes.pop();
    for (let index = resumeIndex ?? 0; index < items.length; index++) {
      // The resumed iteration needs no step, so that each resumption makes progress.
      const canContinue = index === resumeIndex || this.remainingSteps-- > 0;
      const result = canContinue ? test(items[index]!, index) : undefined;
      if (result === false) continue;
      if (result === undefined) resumeIndexes.push(index);
      return result;
    }
    return false;
  }

  every<Item>(items: readonly Item[], test: (item: Item) => MatchResult): MatchResult {
    return negateResult(this.some(items, (item) => negateResult(test(item))));
  }

  /** Counting cannot be suspended, so a large object is counted only once. */
  countKeys(object: object): number {
    const cachedCount = this.keyCounts?.get(object);
    if (cachedCount !== undefined) return cachedCount;
    const keyCount = Object.keys(object).length;
    this.remainingSteps -= keyCount * STEPS_PER_COUNTED_KEY;
    if (keyCount > MAX_RECOUNTED_KEYS) (this.keyCounts ??= new WeakMap()).set(object, keyCount);
    return keyCount;
  }
}

export function negateResult(result: MatchResult): MatchResult {
  return result === undefined ? undefined : !result;
}
