import type { BenchmarkRun } from './benchmark-run.ts';
import type { Implementation } from './implementations.ts';
import type { Target } from './measurement.ts';

/** The product's median of `measurement`, divided by the median of `peer`. */
export interface Ratio {
  readonly measurement: string;
  readonly peer: Implementation;
  readonly target?: Target;
}

export interface Scenario {
  readonly name: string;
  readonly description: string;
  /** Default: the product on SQLite and on PostgreSQL. */
  readonly implementations?: readonly Implementation[];
  /** Returns the number of rounds for an implementation. Default: 1. */
  readonly rounds?: (implementation: Implementation) => number;
  readonly ratios?: readonly Ratio[];
  /** Seeds the store. Runs in a separate process, so that seeding does not affect the memory measurements. */
  readonly prepare?: (benchmark: BenchmarkRun) => Promise<void>;
  readonly run: (benchmark: BenchmarkRun) => Promise<void>;
}
