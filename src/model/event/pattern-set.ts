/** Matches event types like `matchesAnyPattern`, in time that is logarithmic in the number of patterns. */
export class PatternSet {
  private readonly exactTypes: SortedStrings;
  /** No prefix starts with another, so only the greatest prefix that is `<= type` can match `type`. */
  private readonly prefixes: SortedStrings;

  constructor(patterns: readonly string[]) {
    const allPrefixes = patterns
      .filter((pattern) => pattern.endsWith('*'))
      .map((pattern) => pattern.slice(0, -1));
    const prefixes: string[] = [];
    for (const prefix of patterns.length === 0 ? [''] : allPrefixes.sort()) {
      const previous = prefixes.at(-1);
      if (previous === undefined || !prefix.startsWith(previous)) prefixes.push(prefix);
    }
    this.prefixes = new SortedStrings(prefixes);
    this.exactTypes = new SortedStrings(patterns.filter((pattern) => !pattern.endsWith('*')).sort());
  }

  /** The approximate memory that it uses. */
  get byteSize(): number {
    return this.exactTypes.byteSize + this.prefixes.byteSize;
  }

  matches(type: string): boolean {
    const prefix = this.prefixes.findFloor(type);
    return (prefix !== undefined && type.startsWith(prefix)) || this.exactTypes.findFloor(type) === type;
  }
}

/** Stores sorted strings as one, which uses about half the memory of separate strings and is cheaper to collect. */
class SortedStrings {
  private readonly text: string;
  /** The string at `index` starts at `offsets[index]` and ends at `offsets[index + 1]`. */
  private readonly offsets: Uint32Array;

  constructor(sortedValues: readonly string[]) {
    this.text = sortedValues.join('');
    this.offsets = new Uint32Array(sortedValues.length + 1);
    for (const [index, { length }] of sortedValues.entries())
      this.offsets[index + 1] = this.offsets[index]! + length;
  }

  get byteSize(): number {
    return this.text.length + this.offsets.byteLength;
  }

  /** Returns the greatest string that is less than or equal to `value`. */
  findFloor(value: string): string | undefined {
    let floor: string | undefined;
    for (let low = 0, high = this.offsets.length - 1; low < high;) {
      const middle = (low + high) >>> 1;
      const candidate = this.text.slice(this.offsets[middle], this.offsets[middle + 1]);
      if (candidate <= value) {
        floor = candidate;
        low = middle + 1;
      } else high = middle;
    }
    return floor;
  }
}
