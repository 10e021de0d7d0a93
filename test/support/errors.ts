import { WebhookError } from '../../src/index.js';

/** Asserts that `call` rejects with a `WebhookError`, and returns that error. */
export async function expectWebhookError(call: Promise<unknown>): Promise<WebhookError> {
  const error = await call.then(
    () => 'The call did not reject.',
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(WebhookError);
  return error;
}

export async function getErrorCode(call: Promise<unknown>): Promise<string> {
  return (await expectWebhookError(call)).code;
}
