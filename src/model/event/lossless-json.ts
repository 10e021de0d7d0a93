/** A double holds every decimal number of up to 15 digits. */
const LONG_NUMBER = /[:,[]-?[\d.]{16}|^-?[\d.]{16}/;

/** Parses compact JSON. A number that a double cannot hold becomes a `JSON.rawJSON` value, which keeps its digits. */
export function parseJsonLosslessly(json: string): unknown {
  // A reviver makes parsing several times slower.
  if (!LONG_NUMBER.test(json)) return JSON.parse(json);
  return JSON.parse(json, (_key: string, value: unknown, context?: { source?: string }) =>
    typeof value === 'number' && context?.source && context.source !== String(value)
      ? JSON.rawJSON(context.source)
      : value,
  );
}
