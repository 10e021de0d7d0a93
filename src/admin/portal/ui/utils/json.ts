/**
 * Parses `text`, and preserves the digits of numbers that a double cannot represent.
 * Returns `undefined` if `text` is not JSON, such as a proxy's error page.
 */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text, (_key: string, value: unknown, context?: { source?: string }) =>
      typeof value === 'number' && context?.source && context.source !== String(value)
        ? JSON.rawJSON(context.source)
        : value,
    );
  } catch {
    return undefined;
  }
}
