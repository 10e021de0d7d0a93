export const PRODUCT_IMPLEMENTATIONS = ['sqlite', 'postgres'] as const;
export const IMPLEMENTATIONS = [
  ...PRODUCT_IMPLEMENTATIONS,
  'bullmq-http',
  'bullmq-undici',
  'pg-boss',
  'graphile',
] as const;
/** The product as built in the checkout given by `--baseline`. */
export const BASELINE_IMPLEMENTATIONS = PRODUCT_IMPLEMENTATIONS.map((name) => `${name}-baseline` as const);
export type Implementation = (typeof IMPLEMENTATIONS | typeof BASELINE_IMPLEMENTATIONS)[number];

export function isProduct(
  implementation: Implementation,
): implementation is (typeof PRODUCT_IMPLEMENTATIONS)[number] {
  return PRODUCT_IMPLEMENTATIONS.some((name) => name === implementation);
}

export function isBaseline(implementation: Implementation): boolean {
  return implementation.endsWith('-baseline');
}

export function usesSqlite(implementation: Implementation): boolean {
  return implementation.startsWith('sqlite');
}
