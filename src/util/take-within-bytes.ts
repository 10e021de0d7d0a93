/** Returns the leading rows up to and including the one that reaches `maxBytes`. */
export function takeWithinBytes<Row extends { size: number }>(rows: readonly Row[], maxBytes: number): Row[] {
  let bytes = 0;
  const end = rows.findIndex(({ size }) => (bytes += size) - size >= maxBytes);
  return rows.slice(0, end === -1 ? undefined : end);
}
