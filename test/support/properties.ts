import * as fc from 'fast-check';

/** Checks a property with a fixed seed. */
export function expectProperty<Values>(property: fc.Property<Values>) {
  return fc.assert(property, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 200) });
}

/** Returns an asymmetric matcher for a `WebhookError`, for use in `toThrow`. */
export function expectThrownWebhookError(message: RegExp = /./, code = 'invalid_input') {
  return expect.objectContaining({ code, message: expect.stringMatching(message) });
}

/** Returns the result of `parse`, or `undefined` if it throws `invalid_input`. Any other error fails the test. */
export function getResultUnlessRejected<Result>(parse: () => Result): Result | undefined {
  try {
    return parse();
  } catch (error) {
    expect(error).toEqual(expectThrownWebhookError());
    return undefined;
  }
}
