export type Target = { atLeast: number } | { atMost: number };

/** One value reported by one run. `name` includes the unit. */
export interface Measurement {
  readonly name: string;
  readonly value: number;
  readonly target?: Target | undefined;
}
